// When a check of a proxy is next probed, how urgently, and which slot that uses up.
import { crc32 } from "node:zlib";
import { DAY, MINUTE, SECOND } from "../../../lib/clock.ts";
import type { CheckState } from "../../../lib/proxies/check-state.ts";
import type { HealthCheck } from "../../../lib/proxies/check.ts";
import type { Options } from "../context.ts";

/** A single pass waits this long for a slot, or from cron it would skip every run that starts a moment early. */
const MAX_LEEWAY_MILLIS = 2 * SECOND;
const MAX_SHIFT_MILLIS = 5 * SECOND;

/** For this long past its window a run still starts probes that were due in it, repeats and confirmations. */
const OVERTIME_MILLIS = 10 * SECOND;
/** From the start of its minute. A run may start late in it, and then wait for the lease of the run before. */
const GRID_MILLIS = 110 * SECOND;
/** However short the fleet's intervals, a probe with the default timeout is never cut off. */
const MIN_OVERRUN_MILLIS = 6 * SECOND;
/** A single pass probes sites for no longer, so that from cron it ends before the next. */
const SITE_PASS_MILLIS = 45 * SECOND;
const SITE_REST_MILLIS = 5 * MINUTE;

/** The time that a run has for one check. */
export interface Window {
  /** When the round began: before its list, and before any wait for the lease. */
  readonly beganAt: number;
  /** Probes that fall due before this are waited for. A single pass has none. */
  readonly until?: number;
  /** No probe starts after this. */
  readonly closesAt: number;
  /** A probe that hangs for `overrunMillis` past this time is cut off. */
  readonly endsAt: number;
  readonly overrunMillis: number;
  /** The schedule's minute that this run is for, in Lambda. */
  readonly minute?: number;
  /** What was last probed before this time is due. */
  readonly allBefore?: number;
  /** A probe that did not count is not made again for this long, or for its interval if that is shorter. */
  readonly restMillis: number;
}

const SLOTS_A_FULL_PROBE = 10;

export type Priority = "working" | "inStreak" | "confirmation" | "failing";

export interface Turn {
  readonly at: number;
  readonly priority: Priority;
  /** It was due when the run began. */
  readonly isFirst?: boolean;
}

/** `shortestSlot` is that of the range's health checks. */
export function windowOf(run: Options & { beganAt: number }, now: number, shortestSlot: number | "site"): Window {
  const { beganAt, until, minute, all, sentAt = Infinity } = run;
  const common = { beganAt, until, minute, allBefore: all ? Math.min(sentAt, now + 1) : undefined };
  if (shortestSlot === "site") {
    const endsAt = until ?? now + SITE_PASS_MILLIS;
    return { ...common, endsAt, closesAt: endsAt, overrunMillis: MIN_OVERRUN_MILLIS, restMillis: SITE_REST_MILLIS };
  }
  const endsAt = until ?? Infinity;
  const closesAt = Math.max(endsAt, minute ? minute + GRID_MILLIS : 0) + OVERTIME_MILLIS;
  return { ...common, endsAt, closesAt, overrunMillis: Math.max(MIN_OVERRUN_MILLIS, shortestSlot / 2), restMillis: 0 };
}

/** A schedule that keeps a probe waiting for so long has lost a slot. */
export function isLate({ slotMillis }: CheckState, { until }: Window, waitedMillis: number): boolean {
  return until !== undefined && waitedMillis > Math.max(slotMillis, OVERTIME_MILLIS);
}

/** Gives nothing if the proxy's next probe is not this run's. */
export function firstTurn(state: CheckState, check: HealthCheck, window: Window, now: number): Turn | undefined {
  const { until, minute, allBefore = -Infinity } = window;
  const slotAt = slotDueAt(state, window, now);
  const turn = earlierTurn(state, check, slotAt);
  const leeway = until === undefined ? Math.min(MAX_LEEWAY_MILLIS, state.slotMillis / 10) : 0;
  const forcedAt = Math.max(state.probedAt, state.triedAt) < allBefore ? now : Infinity;
  const at = Math.min(turn.at, forcedAt);
  if (at <= now + leeway) return { at, priority: turn.priority, isFirst: true };
  const gridAt = isOnGrid(state, minute) ? startOnGrid(slotAt, minute, now) : Infinity;
  if (gridAt < Infinity) return { at: gridAt, priority: priorityOf(state), isFirst: true };
  return nextTurn(state, check, window, now);
}

/** A later probe in the same run, if there is one. `triedAt` is the start of one that used up no slot. */
export function nextTurn(
  state: CheckState,
  check: HealthCheck,
  window: Window,
  now: number,
  triedAt = -Infinity,
): Turn | undefined {
  const { until, closesAt, minute } = window;
  if (until === undefined) return undefined;
  const turn = earlierTurn(state, check, slotDueAt(state, window, now));
  const at = Math.max(turn.at, triedAt + state.slotMillis);
  if (turn.priority === "confirmation" && at === turn.at) return at < closesAt ? turn : undefined;
  return at < until && !isOnGrid(state, minute) ? { at, priority: priorityOf(state) } : undefined;
}

function slotDueAt(state: CheckState, { restMillis }: Window, now: number): number {
  const { slot, slotMillis, healthy, skip, triedAt } = state;
  const slotAt = Math.min(slot + slotMillis, healthy === null && !skip ? now : Infinity);
  // Those that gave no result take turns, or the same ones would always be left out.
  return triedAt ? Math.max(slotAt, Math.min(triedAt, now) + Math.min(restMillis, slotMillis)) : slotAt;
}

/** Of its slot, and the confirmation of a streak that runs against its verdict. */
function earlierTurn(state: CheckState, { confirmIntervalSeconds }: HealthCheck, slotAt: number): Turn {
  const against = state.healthy ? state.failures : state.successes;
  const isConfirmed = against > 0 && !state.skip && !state.triedAt && confirmIntervalSeconds;
  const confirmAt = isConfirmed ? state.probedAt + confirmIntervalSeconds * SECOND : Infinity;
  return confirmAt <= slotAt
    ? { at: confirmAt, priority: "confirmation" }
    : { at: slotAt, priority: priorityOf(state) };
}

function priorityOf({ healthy, failures, triedAt }: CheckState): Priority {
  if (triedAt > 0 || (failures > 0 && !healthy)) return "failing";
  return failures > 0 ? "inStreak" : "working";
}

/** A routine probe misses some faults, such as a path that loses large packets. So it may only keep a good verdict, for a while. */
export function needsFullProbe(name: string, state: CheckState | undefined, now: number): boolean {
  if (!state?.healthy || state.failures > 0 || state.unconfirmed) return true;
  const period = SLOTS_A_FULL_PROBE * state.slotMillis;
  const phase = crc32(name);
  return Math.floor((state.probedAt + phase) / period) !== Math.floor((now + phase) / period);
}

/** The slot that a probe of the health check uses up: its start, or a time in it. */
export function slotOf(
  state: CheckState,
  { beganAt, until, minute }: Window,
  { isFirst }: Turn,
  startedAt: number,
): { slot?: number; slotTime: number } {
  // A pass gives all new proxies its own start. From cron, those that it reached late would miss every second pass.
  if (until === undefined && state.healthy === null) {
    return { slotTime: startedAt - (Math.max(0, startedAt - beganAt) % state.slotMillis) };
  }
  // A run that begins in a slot's last moment still serves that slot, which would run out while the list is taken.
  const mayServeEarlier = isFirst && until !== undefined && state.healthy !== null;
  const slotTime = mayServeEarlier ? Math.min(startedAt, Math.max(beganAt, state.slot + state.slotMillis)) : startedAt;
  return { slotTime, slot: isOnGrid(state, minute) ? slotOnGrid(state, minute, startedAt) : undefined };
}

/**
 * EventBridge Scheduler starts a run anywhere in its minute, and a run that waited for its proxies' slots would be
 * billed for the wait. So it serves the slots of its minute at once, and leaves. A shorter interval needs it to stay.
 */
function isOnGrid({ slotMillis }: CheckState, minute: number | undefined): minute is number {
  return minute !== undefined && slotMillis >= MINUTE;
}

/**
 * A run that starts in its minute's last moment probes just after it. The proxy's slots then move back by as much, so
 * that each still holds one probe. Later runs may have to wait that long, so the move is small and is undone daily.
 */
function maxShiftAt(minute: number): number {
  return minute % DAY < MINUTE ? 0 : MAX_SHIFT_MILLIS;
}

/** Infinity if the slot is a later run's. */
function startOnGrid(slotAt: number, minute: number, now: number): number {
  if (slotAt <= Math.max(now, minute + maxShiftAt(minute))) return slotAt;
  return slotAt < minute + MINUTE ? now : Infinity;
}

/** Gives nothing for an extra probe, such as a confirmation. */
function slotOnGrid({ healthy, slot, slotMillis }: CheckState, minute: number, startedAt: number): number | undefined {
  if (healthy !== null && startOnGrid(slot + slotMillis, minute, startedAt) === Infinity) return undefined;
  const due = healthy === null ? minute : slot + slotMillis;
  const shift = (((due - minute) % MINUTE) + MINUTE) % MINUTE;
  const next = shift > maxShiftAt(minute) && slotMillis % MINUTE === 0 ? due - shift : due;
  const overshoot = startedAt + 1 - next - slotMillis;
  if (overshoot > 0 && overshoot + shift - (due - next) <= maxShiftAt(minute)) return next + overshoot;
  // However long a large fleet takes, it uses up no slot of the next run.
  const missed = Math.floor((Math.min(startedAt, minute + MINUTE - 1) - next) / slotMillis);
  return next + Math.max(0, missed) * slotMillis;
}
