import { expect, test } from "vitest";
import { outages } from "../../../functions/probe-proxies/outages.ts";
import { HOUR, systemClock } from "../../../lib/clock.ts";
import { judgeRule } from "../../../lib/proxies/alert-rules.ts";
import { addPause } from "../../../lib/state/pauses.ts";
import { createTable } from "../../simulation/fakes/store.ts";

const UP = { healthy: true };
const down = (reason) => ({ healthy: false, reason, error: "" });

test("a site's outage is a problem of its own, among the proxies that are healthy and probed", async () => {
  const records = [
    { default: UP, shop: UP },
    { default: UP, shop: down("UnexpectedStatus") },
    { default: UP, shop: down("UnexpectedStatus") },
    { default: UP, shop: down("Timeout") },
    { default: down("Unreachable"), shop: down("Unreachable") },
    { default: { ...down("Unreachable"), skip: "OverBudget" } },
  ].map((checks, n) => ({ proxy: { name: `p${n}`, labels: {} }, checks }));
  const runtime = { store: createTable().open(systemClock), clock: systemClock };
  const found = await outages(runtime, { name: "eu", checks: { shop: {} } }, records);
  expect(found.map(({ alert, change }) => `${alert.severity} ${change.message}`)).toEqual([
    "warning 1 of 5 proxies down: Unreachable",
    "critical 3 of 4 proxies down for shop: most often UnexpectedStatus",
  ]);
});

test("a count that leaves paused proxies out says so", async () => {
  const records = [UP, UP, down("Timeout")].map((state, n) => ({
    proxy: { name: `p${n}`, labels: { rack: `r${n}` } },
    checks: { default: state },
  }));
  const runtime = { store: createTable().open(systemClock), clock: systemClock };
  await addPause(runtime, { selector: "rack=r0" }, HOUR);
  const [{ change }] = await outages(runtime, { name: "eu", checks: {} }, records);
  expect(change.message).toBe("1 of 2 proxies down, not counting 1 paused: Timeout");

  const proxies = [true, false].map((isPaused) => ({ labels: {}, healthy: true, reason: "ProbeSucceeded", isPaused }));
  expect(judgeRule({ minHealthy: 2 }, proxies).message).toBe(
    "1 of 1 proxy healthy (100%), below 2, not counting 1 paused",
  );
});
