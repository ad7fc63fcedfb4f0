import type { Clock } from "../../lib/clock.ts";
import { kumaKey } from "../../lib/kuma/config.ts";
import { labelsOf } from "../../lib/proxies/labels.ts";
import { chosenFleets } from "../../lib/proxies/pool.ts";
import type { CheckStates, Labels } from "../../lib/proxies/proxy.ts";
import { labelValue } from "../../lib/proxies/selector.ts";
import { type Tally, tally, verdictName, verdictOf } from "../../lib/proxies/verdict.ts";
import type { Config } from "../../lib/runtime/config/config.ts";
import { eachBucket, listedRecords } from "../../lib/state/buckets.ts";
import { withRoles } from "../../lib/state/fleet-roles.ts";
import { listFleets } from "../../lib/state/fleets.ts";
import { readMonitors } from "../../lib/state/monitors.ts";
import { readLastRun } from "../../lib/state/runs.ts";
import { monthReader } from "../../lib/state/usage.ts";
import { UnreadableDocumentError } from "../../lib/store/documents.ts";
import type { Store } from "../../lib/store/store.ts";
import { seriesLabelOf } from "./config.ts";
import { labelText } from "./metric.ts";

export const NO_VERDICT_YET = "NoVerdictYet";

/** For each fleet. There are fewer countries than this. */
const MAX_GROUPS = 300;
const OTHER = "(other)";

/** What the built-in gauges need of the other jobs' state. */
export interface StateSummary {
  /** By the value of their label. */
  readonly fleets: ReadonlyMap<string, FleetSummary>;
  readonly orphans: number | undefined;
  readonly notSynced: number | undefined;
  readonly skipped?: number | undefined;
  readonly jobs: readonly { name: string; lastSuccessAt?: number; isUndelivered?: boolean }[];
}

/** It is added up bucket by bucket, so that no proxy need be kept. */
export interface FleetSummary {
  /** A reason belongs to one verdict, so it is the key. */
  readonly reasons: Map<string, { verdict: string; proxies: number }>;
  /** Of the healthy proxies. */
  readonly latenciesMillis: number[];
  /** Among those being probed. Infinity if there is none. */
  oldestProbeAt: number;
  firstDueAt: number;
  /** How many verdicts are held, by the target that nothing can fetch. */
  readonly held: Map<string, number>;
  probeBytes: number;
  /** The share of this month's budget, if it has one. */
  budgetUsed?: number;
  /** Each site check's verdicts on the healthy proxies. */
  readonly checks: Map<string, { tally: Tally; held: number }>;
  /** One for each set of values of `gauges.proxyLabels`. */
  readonly groups: Map<string, { labels: Labels; tally: Tally }>;
}

export function emptySummary(): FleetSummary {
  return {
    reasons: new Map(),
    latenciesMillis: [],
    oldestProbeAt: Infinity,
    firstDueAt: Infinity,
    held: new Map(),
    probeBytes: 0,
    checks: new Map(),
    groups: new Map(),
  };
}

/**
 * A document that cannot be read is named in `problems`, and what it counts towards is left out: a count of the
 * rest would pass for the whole. A store that cannot be read throws.
 */
export async function readStateSummary(
  store: Store,
  clock: Clock,
  config: Config,
): Promise<StateSummary & { problems: string[] }> {
  const [proxies, monitors] = await Promise.all([
    summarizeFleets(store, clock, config),
    readMonitors(store, clock.now(), config.monitors && kumaKey(config.monitors)),
  ]);
  const problems = [...proxies.problems, ...monitors.problems];
  const runs = await Promise.all(
    Object.entries(config.jobs).map(async ([name, isOn]) => {
      try {
        const run = await readLastRun(store, name);
        const isUndelivered = run?.failedIn?.includes("alert");
        return run || isOn ? [{ name, lastSuccessAt: run?.lastSuccessAt, isUndelivered }] : [];
      } catch (error) {
        if (!(error instanceof UnreadableDocumentError)) throw error;
        problems.push(error.message);
        return [];
      }
    }),
  );
  const orphans = monitors.problems.length > 0 ? undefined : monitors.orphans.length;
  const { notSynced, stranded } = monitors;
  return { fleets: proxies.fleets, orphans, notSynced, skipped: stranded?.length, jobs: runs.flat(), problems };
}

async function summarizeFleets(
  store: Store,
  clock: Clock,
  config: Config,
): Promise<{ fleets: Map<string, FleetSummary>; problems: string[] }> {
  const { fleets, problems } = await listFleets(store, clock.now());
  const summaries = new Map<string, FleetSummary>();
  const partial = new Set<string>();
  const keys = config.gauges?.proxyLabels ?? [];
  let spent: Map<string, number> | undefined;
  for (const fleet of chosenFleets(withRoles(fleets, config), { withByHand: true })) {
    // Two fleets may bear one name, and a label cannot tell them apart.
    const label = labelText(fleet.name);
    const summary = summaries.get(label) ?? emptySummary();
    summaries.set(label, summary);
    if (fleet.budgetBytes) {
      spent ??= await monthReader(store)(clock.now());
      summary.budgetUsed = (spent.get(fleet.name) ?? 0) / fleet.budgetBytes;
    }
    for (const name of Object.keys(fleet.checks))
      summary.checks.set(name, summary.checks.get(name) ?? { tally: tally([]), held: 0 });
    for await (const bucket of eachBucket(store, fleet, { now: clock.now() })) {
      if (bucket.unreadable) {
        problems.push(bucket.unreadable.message);
        partial.add(label);
      } else {
        summary.probeBytes += bucket.probeBytes ?? 0;
        for (const { proxy, checks } of listedRecords(bucket)) {
          addProxy(summary, checks);
          if (keys.length === 0) continue;
          groupOf(summary, keys, labelsOf(fleet.name, proxy))[verdictName(verdictOf(checks.default))] += 1;
        }
      }
      // Leases are renewed on this thread, and under `rounds serve` probes are timed on it.
      await clock.sleep(0);
    }
    if (summary.groups.size > MAX_GROUPS) {
      problems.push(
        `${fleet.name}: gauges.proxyLabels gives over ${MAX_GROUPS} groups. The rest are counted as ${OTHER}.`,
      );
    }
  }
  return { fleets: new Map([...summaries].filter(([label]) => !partial.has(label))), problems };
}

function addProxy(summary: FleetSummary, checks: CheckStates): void {
  const state = checks.default;
  const { healthy, reason } = verdictOf(state);
  const key = reason ?? NO_VERDICT_YET;
  const verdict = verdictName({ healthy });
  summary.reasons.set(key, { verdict, proxies: (summary.reasons.get(key)?.proxies ?? 0) + 1 });
  if (healthy && state.latencyMillis !== null) summary.latenciesMillis.push(state.latencyMillis);
  if (!state.skip && state.probedAt) {
    summary.oldestProbeAt = Math.min(summary.oldestProbeAt, state.probedAt);
    summary.firstDueAt = Math.min(summary.firstDueAt, state.probedAt + state.slotMillis);
  }
  if (!state.skip && state.heldFor) summary.held.set(state.heldFor, (summary.held.get(state.heldFor) ?? 0) + 1);
  for (const [name, counts] of summary.checks) {
    const ofSite = healthy && checks[name];
    if (!ofSite) continue;
    counts.tally[verdictName(verdictOf(ofSite))] += 1;
    if (ofSite.heldFor) counts.held += 1;
  }
}

function groupOf({ groups }: FleetSummary, keys: readonly string[], labels: Labels): Tally {
  const own = keys.map((key) => labelText(labelValue(labels, key) ?? ""));
  const values = groups.size < MAX_GROUPS || groups.has(JSON.stringify(own)) ? own : keys.map(() => OTHER);
  const id = JSON.stringify(values);
  const group = groups.get(id) ?? {
    labels: Object.fromEntries(keys.map((key, at) => [seriesLabelOf(key), values[at] ?? ""])),
    tally: tally([]),
  };
  groups.set(id, group);
  return group.tally;
}
