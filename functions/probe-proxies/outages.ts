// A fleet's verdicts as problems that last, for a pager. A chat hears of them as flips.
import { groupBy } from "../../lib/group-by.ts";
import { pausedNote } from "../../lib/proxies/alert-rules.ts";
import type { CheckState } from "../../lib/proxies/check-state.ts";
import { describeHold, holdsOf } from "../../lib/proxies/hold.ts";
import { labelsOf } from "../../lib/proxies/labels.ts";
import type { ProxyRecord } from "../../lib/proxies/proxy.ts";
import { labelValue } from "../../lib/proxies/selector.ts";
import { verdictOf } from "../../lib/proxies/verdict.ts";
import type { Runtime } from "../../lib/runtime/job.ts";
import type { Condition } from "../../lib/runtime/outbox.ts";
import type { Fleet } from "../../lib/state/fleets.ts";
import { readPauses } from "../../lib/state/pauses.ts";
import { count, grouped } from "../../lib/text.ts";

interface Judged {
  /** Its `vendor` label, if it has one. */
  readonly vendor: string;
  readonly isPaused: boolean;
  readonly state: CheckState;
}

/** Paused proxies are left out, and a site's check counts only the healthy ones. */
export async function outages(
  { store, clock }: Runtime,
  fleet: Fleet,
  records: readonly ProxyRecord[],
): Promise<Condition[]> {
  const now = clock.now();
  const { pauses } = await readPauses(store, now);
  const probed = records.flatMap(({ proxy, checks }) => {
    const labels = labelsOf(fleet.name, proxy);
    const isPaused = pauses.covers({ name: proxy.name, labels }, now);
    return checks.default.skip ? [] : { vendor: labelValue(labels, "vendor") ?? "", isPaused, checks };
  });
  return ["default", ...Object.keys(fleet.checks)].flatMap((check) => {
    const judged = probed.flatMap(({ vendor, isPaused, checks }): Judged[] => {
      const state = checks[check];
      return state && (check === "default" || checks.default.healthy) ? [{ vendor, isPaused, state }] : [];
    });
    const byVendor = [...groupBy(judged, ({ vendor }) => vendor)];
    return [...held(fleet.name, check, judged), ...byVendor.flatMap(([at, some]) => down(fleet.name, check, at, some))];
  });
}

/** A large vendor always has a few down, so an outage is another alert, which that one cannot hide. */
function down(subject: string, check: string, vendor: string, all: readonly Judged[]): Condition[] {
  const proxies = all.filter(({ isPaused }) => !isPaused);
  const failing = proxies.map(({ state }) => state).filter((state) => verdictOf(state).healthy === false);
  const [commonest] = [...groupBy(failing, ({ reason }) => reason).values()].sort((a, b) => b.length - a.length);
  if (!commonest?.[0]) return [];
  const { reason, error } = commonest.find((state) => state.error) ?? commonest[0];
  const message = [
    `${grouped(failing.length)} of ${count(proxies.length, "proxy", "proxies")} down`,
    vendor && ` at ${vendor}`,
    check === "default" ? "" : ` for ${check}`,
    pausedNote(all.length - proxies.length),
    `: ${commonest.length < failing.length ? "most often " : ""}${reason}`,
    error && ` (${error})`,
  ].join("");
  const alert: Condition["alert"] =
    2 * failing.length > proxies.length
      ? { name: "RoundsMostProxiesDown", severity: "critical" }
      : { name: "RoundsProxiesDown", severity: "warning" };
  return [
    { key: `${alert.name} ${check} ${vendor}`, holds: true, alert, change: { kind: "problem", subject, message } },
  ];
}

function held(subject: string, check: string, proxies: readonly Judged[]): Condition[] {
  const holds = holdsOf(
    proxies.flatMap(({ state, isPaused }) => (isPaused ? [] : state)),
    ({ error }) => error,
  );
  return holds.map(({ target, words, verdicts }) => {
    const message = `the verdicts of ${count(verdicts, "proxy", "proxies")} are held: ${describeHold(target, words)}`;
    const alert = { name: "RoundsVerdictsHeld", severity: "warning" } as const;
    return { key: `held ${check} ${target}`, holds: true, alert, change: { kind: "refusal", subject, message } };
  });
}
