import { expect, it } from "vitest";
import { firstTurn, isLate, needsFullProbe, nextTurn, windowOf } from "../../../functions/probe-proxies/engine/when.ts";
import { NEVER_PROBED } from "../../../lib/proxies/check-state.ts";
import { resolveCheck } from "../../../lib/proxies/check.ts";

const NOW = Date.UTC(2027, 0, 5, 10);
const check = resolveCheck({ url: "http://target.test/" });
const confirming = { ...check, confirmIntervalSeconds: 2 };
const windowFor = (run = {}, slot = 60_000) => windowOf({ beganAt: NOW, ...run }, NOW, slot);
const [PASS, SCHEDULE] = [windowFor(), windowFor({ until: NOW + 60_000 })];
const LAMBDA = windowFor({ until: NOW + 60_000, minute: NOW });

/** A healthy proxy whose next slot begins in so many seconds. */
const dueIn = (seconds, rest = {}) => {
  const slot = NOW + seconds * 1000 - 60_000;
  return { ...NEVER_PROBED, healthy: true, slot, probedAt: slot, slotMillis: 60_000, ...rest };
};
const secondOf = (turn) => turn && (turn.at - NOW) / 1000;

it.each([
  [-30, [-30, -30, -30]],
  [1, [1, 1, 1]],
  [30, [undefined, 30, 0]],
  [60, [undefined, undefined, undefined]],
])("a slot that begins in %i s is served by a pass, a schedule and Lambda at %j", (seconds, expected) => {
  expect([PASS, SCHEDULE, LAMBDA].map((it) => secondOf(firstTurn(dueIn(seconds), check, it, NOW)))).toEqual(expected);
});

it.each([
  [{ healthy: null }, "working"],
  [{ failures: 1 }, "inStreak"],
  [{ healthy: false, failures: 3 }, "failing"],
  [{ healthy: false, successes: 1 }, "working"],
  [{ triedAt: NOW - 1000 }, "failing"],
])("a proxy with %j waits as %s", (state, priority) => {
  expect(firstTurn(dueIn(0, state), check, SCHEDULE, NOW).priority).toBe(priority);
});

it("`all` makes due what was last probed before its message was sent", () => {
  const turnWith = (sentAt) => firstTurn(dueIn(50), check, windowFor({ all: true, sentAt }), NOW);
  expect([NOW, NOW - 20_000].map((sentAt) => secondOf(turnWith(sentAt)))).toEqual([0, undefined]);
});

it("a streak is confirmed in Lambda too, and never in a single pass", () => {
  const state = dueIn(60, { failures: 1 });
  expect([LAMBDA, PASS].map((it) => nextTurn(state, confirming, it, NOW))).toEqual([
    { at: NOW + 2000, priority: "confirmation" },
    undefined,
  ]);
});

it("a probe that was held is not made again before an interval has passed, although it stays due", () => {
  const state = dueIn(-60, { failures: 1, slotMillis: 10_000 });
  expect(secondOf(nextTurn(state, confirming, SCHEDULE, NOW, NOW))).toBe(10);
});

it("a site's probe that did not count rests for five minutes, and the health check's not at all", () => {
  const state = dueIn(-3600, { slotMillis: 1_800_000, triedAt: NOW - 270_000 });
  const turns = ["site", 60_000].map((slot) => firstTurn(state, check, windowFor({ until: NOW + 60_000 }, slot), NOW));
  expect(turns.map(secondOf)).toEqual([30, -270]);
});

it.each([
  [SCHEDULE, 60_000, 61, true],
  [SCHEDULE, 60_000, 59, false],
  [SCHEDULE, 1000, 5, false],
  [PASS, 60_000, 600, false],
])("only a schedule that loses a slot is late, %#", (window, slotMillis, seconds, expected) => {
  expect(isLate({ slotMillis }, window, seconds * 1000)).toBe(expected);
});

it("gives a healthy proxy a full handshake once in ten probes, or in each if they are rare, and any other always", () => {
  const fullOf = (name, minutes, rest = {}) =>
    Array.from({ length: 30 }, (_, at) => NOW + at * minutes * 60_000).flatMap((now, at) =>
      needsFullProbe(name, dueIn(0, { probedAt: now - minutes * 60_000, ...rest }), now) ? at : [],
    );
  const turns = ["a", "b", "c", "d"].map((name) => fullOf(name, 1));
  for (const [first, ...later] of turns) expect(later).toEqual([first + 10, first + 20]);
  expect(new Set(turns.map(([first]) => first)).size).toBeGreaterThan(1);
  expect(fullOf("a", 10)).toHaveLength(30);
  for (const rest of [{ healthy: null }, { healthy: false }, { failures: 1 }, { unconfirmed: true }])
    expect(fullOf("a", 1, rest)).toHaveLength(30);
});
