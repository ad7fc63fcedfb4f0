import { SECOND } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { describeHold, holdsOf } from "../../lib/proxies/hold.ts";
import { bytesText } from "../../lib/proxies/prices.ts";
import type { ProxyRecord } from "../../lib/proxies/proxy.ts";
import { describeTally, describeVerdicts, tally, verdictOf } from "../../lib/proxies/verdict.ts";
import { asJson, describeDoubts, type ProxyView, viewer, withSharedExits } from "../../lib/proxies/view.ts";
import type { Outcome } from "../../lib/runtime/job.ts";
import type { Measure } from "../../lib/runtime/journal.ts";
import type { Fleet } from "../../lib/state/fleets.ts";
import { LeaseBusyError } from "../../lib/store/lease.ts";
import { count } from "../../lib/text.ts";
import type { Context, Options } from "./context.ts";
import type { RangeResult } from "./run-range.ts";

export interface Result {
  /** The number of probes that gave a result. */
  readonly probed: number;
  readonly proxies: ProxyView[];
  readonly fleets: {
    readonly name: string;
    readonly probed: number;
    /** What this run's probes sent and received. */
    readonly bytes: number;
    /** The number of proxies whose verdicts are held, and the targets that nothing can fetch. */
    readonly held: number;
    readonly heldTargets: string[];
    /** A sentence for each of those targets. */
    readonly heldBecause: string[];
  }[];
  /** How many workers were sent a range, if any were. Their probes are not in `probed`. */
  readonly workers?: number;
}

/** What a run did with one fleet. */
export interface FleetResult extends RangeResult {
  readonly fleet: Fleet;
}

/** `isStuck`: some fleet could not be probed at all. */
export function summarize(
  results: readonly FleetResult[],
  { workers, isStuck }: { workers?: number; isStuck?: boolean } = {},
): Outcome<Result> {
  const probed = results.reduce((total, result) => total + result.probed, 0);
  const proxies = results.flatMap(({ fleet, listed, all, checks = fleet.checks }) => {
    const view = viewer(fleet.name, checks);
    const exits = all.map((record) => record.checks.default);
    return withSharedExits(
      listed.map((record) => asJson(view(record))),
      exits,
    );
  });
  const fleets = results.map(({ fleet, probed, bytes, listed }) => {
    const held = listed.map(({ checks }) => checks.default).filter(({ heldFor }) => heldFor);
    const holds = holdsOf(held, ({ error }) => error);
    const heldTargets = holds.map(({ target }) => target);
    const heldBecause = holds.map(({ target, words }) => describeHold(target, words));
    return { name: fleet.name, probed, bytes, held: held.length, heldTargets, heldBecause };
  });
  return {
    result: { probed, proxies, fleets, workers },
    summary: describeResult({ probed, proxies, fleets, workers }),
    isStuck: isStuck || results.some((result) => result.isStuck),
  };
}

export function describeResult({ probed, proxies, fleets, workers }: Result): string {
  const bytes = fleets.reduce((total, fleet) => total + fleet.bytes, 0);
  const work = workers ? `sent to ${count(workers, "worker")}` : `${count(probed, "probe")} made`;
  const parts = [describeTally(tally(proxies)), ...describeDoubts(proxies), ...describeChecks(proxies), work];
  return `${parts.join("; ")}${bytes > 0 ? ` (${bytesText(bytes)})` : ""}`;
}

/** Each site check's verdicts on the healthy proxies. */
function describeChecks(proxies: readonly ProxyView[]): string[] {
  const usable = proxies.filter(({ healthy }) => healthy);
  const names = new Set(usable.flatMap(({ checks }) => Object.keys(checks)));
  return [...names].map(
    (name) => `for ${name}, ${describeVerdicts(tally(usable.flatMap(({ checks }) => checks[name] ?? [])))}`,
  );
}

/** What the alarms for a stale fleet and for most of a fleet down go by. */
export function alarmMeasures(records: readonly ProxyRecord[], now: number): Measure[] {
  const states = records.map(({ checks }) => checks.default);
  const { healthy, unhealthy } = tally(states.map(verdictOf));
  const overdue = states.reduce(
    (most, { skip, slot, slotMillis }) => (skip || !slot ? most : Math.max(most, now - slot - slotMillis)),
    0,
  );
  return [
    { name: "UnhealthyPercent", unit: "Percent", value: unhealthy && (100 * unhealthy) / (healthy + unhealthy) },
    { name: "OverdueSeconds", unit: "Seconds", value: Math.round(overdue / SECOND) },
    { name: "HeldProxies", unit: "Count", value: states.filter(({ heldFor }) => heldFor).length },
  ];
}

export function noteFailure({ journal }: Context, error: unknown, { until }: Options): void {
  const isBusy = error instanceof LeaseBusyError;
  const message = isBusy
    ? "another run kept probing this fleet. `rounds proxies` shows its verdicts."
    : messageOf(error);
  // On a schedule, the run that holds the lease is doing this one's work.
  if (isBusy && until !== undefined) journal.warnings.push(message);
  else journal.faults.push({ scope: "job", message });
}
