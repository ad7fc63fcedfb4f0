import { SECOND } from "../clock.ts";
import { count, grouped, truncate } from "../text.ts";
import { type CheckState, recentAfter } from "./check-state.ts";
import type { HealthCheck } from "./check.ts";
import type { ConclusiveResult } from "./result.ts";

export const MAX_ERROR_LENGTH = 200;

export const VERDICT_NAMES = ["healthy", "unhealthy", "unknown"] as const;
export type VerdictName = (typeof VERDICT_NAMES)[number];
export type Tally = Record<VerdictName, number>;

export interface Verdict {
  readonly healthy: boolean | null;
  readonly reason: string | null;
}

/** One probe that counts. */
export interface Probe {
  readonly result: ConclusiveResult;
  readonly check: HealthCheck;
  readonly startedAt: number;
  /** The time whose slot it uses up, if that is not its start. */
  readonly slotTime?: number;
  /** That slot's start, if the run has chosen it. */
  readonly slot?: number;
}

/** The first result is the verdict. After that it flips only on a full streak. */
export function afterProbe(state: CheckState, probe: Probe): CheckState {
  const { result, check, startedAt, slotTime = startedAt, slot = slotAt(state, slotTime) } = probe;
  const error = result.kind === "success" ? "" : truncate(result.message, MAX_ERROR_LENGTH);
  if (result.kind === "refused") return { ...state, slot, skip: "AddressRefused", error, heldFor: "", triedAt: 0 };

  const succeeded = result.kind === "success";
  const successes = succeeded ? state.successes + 1 : 0;
  const failures = succeeded ? 0 : state.failures + 1;
  const isDecisive = successes >= check.successThreshold || failures >= check.failureThreshold;
  const healthy = state.healthy === null || isDecisive ? succeeded : state.healthy;
  return {
    ...state,
    recent: recentAfter(state, succeeded),
    healthy,
    unconfirmed: state.unconfirmed && healthy !== succeeded,
    since: healthy === state.healthy ? state.since : startedAt,
    reason: healthy ? "" : succeeded ? state.reason : result.reason,
    skip: null,
    error,
    failures,
    // Nothing depends on a longer run of successes, and equal numbers compress away.
    successes: Math.min(successes, check.successThreshold),
    latencyMillis: succeeded ? latencyOf(state, result) : state.latencyMillis,
    exitAddress: result.exitAddress ?? (succeeded ? "" : state.exitAddress),
    slot,
    slotMillis: slotMillisOf(healthy, check),
    probedAt: startedAt,
    heldFor: "",
    triedAt: 0,
  };
}

/** Its latest results run against its verdict. */
export function isInStreak({ healthy, failures, successes }: CheckState): boolean {
  return healthy !== null && (healthy ? failures : successes) > 0;
}

export function slotMillisOf(healthy: boolean | null, check: HealthCheck): number {
  return Math.round(((healthy === false && check.downIntervalSeconds) || check.intervalSeconds) * SECOND);
}

/**
 * The slot that a probe at this time uses up. Slots lie whole intervals after a proxy's first probe, so a run that
 * comes a little early or late shifts nothing, and missed slots are never made up.
 */
function slotAt(state: CheckState, time: number): number {
  if (state.healthy === null) return time;
  return state.slot + Math.max(0, Math.floor((time - state.slot) / state.slotMillis)) * state.slotMillis;
}

/** A sample taken while we lagged is better than none, and worse than the one before. */
function latencyOf(state: CheckState, result: Extract<ConclusiveResult, { kind: "success" }>): number {
  const measured = Math.round(result.latencyMillis);
  return result.lagged ? Math.min(measured, state.latencyMillis ?? measured) : measured;
}

/** A proxy that is not being probed has no verdict to show, whatever it had before. */
export function verdictOf(state: CheckState): Verdict {
  if (state.skip || state.healthy === null) return { healthy: null, reason: state.skip };
  return { healthy: state.healthy, reason: state.healthy ? "ProbeSucceeded" : state.reason };
}

export function verdictName({ healthy }: Pick<Verdict, "healthy">): VerdictName {
  return healthy === null ? "unknown" : healthy ? "healthy" : "unhealthy";
}

export function tally(verdicts: readonly Pick<Verdict, "healthy">[]): Tally {
  const counts = { healthy: 0, unhealthy: 0, unknown: 0 };
  for (const verdict of verdicts) counts[verdictName(verdict)] += 1;
  return counts;
}

export function describeTally(counts: Tally): string {
  return `${count(counts.healthy + counts.unhealthy + counts.unknown, "proxy", "proxies")}: ${describeVerdicts(counts)}`;
}

export function describeVerdicts({ healthy, unhealthy, unknown }: Tally): string {
  const parts = [`${grouped(healthy)} healthy`, `${grouped(unhealthy)} unhealthy`];
  if (unknown > 0) parts.push(`${grouped(unknown)} without a verdict`);
  return parts.join(", ");
}
