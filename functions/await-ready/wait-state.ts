import { MINUTE, SECOND } from "../../lib/clock.ts";
import { conditionsOf } from "../../lib/kube/conditions.ts";
import { qualifiedKind } from "../../lib/kube/kinds.ts";
import { type KubeObject, nameOf } from "../../lib/kube/kube.ts";
import { describeTarget, type ObjectState, type Target, type Wait } from "../../lib/state/waits.ts";
import { endOfJob, type Event } from "./events.ts";
import { failed, invalid, type Judgement, type Related, withWarnings } from "./readiness/judgement.ts";
import { judge } from "./readiness/rules.ts";
import { type Drift, templateOf } from "./release/drift.ts";

/** A Job's last Event can arrive after its TTL has removed it. */
const EVENT_LAG_MILLIS = 2 * SECOND;
/** A cluster keeps Events for an hour by default, and some hooks run before the other objects are applied. */
const EVENT_LIFE_MILLIS = 45 * MINUTE;
const ABSENT_HOOK = "a hook that is not there";

/** A wait, whether a process holds it or the store does. */
export type WaitState = Omit<Wait, "id" | "cluster">;

/** One name, as a read found it. */
export interface Observation {
  readonly name: string;
  readonly object: KubeObject | undefined;
  readonly related?: Related;
  readonly drift?: Drift;
  /** Those of a Job that is not there. */
  readonly events?: readonly Event[] | "unreadable";
}

/** A run can freeze during a read, so each rule takes the end of this span that makes it slower to give up. */
interface Span {
  readonly from: number;
  readonly to: number;
}

export function begin(
  wait: Pick<Wait, "targets" | "condition" | "settleMillis" | "createdAt" | "deadline">,
): WaitState {
  const standings = wait.targets.map((target, index) => pending(describeTarget(target), index, "not read yet"));
  return { ...wait, standings, outcome: "waiting", message: "not read yet" };
}

/** The wait after a read. `observations` has one list for each target. */
export function advance<T extends WaitState>(
  wait: T,
  observations: readonly (readonly Observation[])[],
  span: Span,
): T {
  const before = new Map(wait.standings.map((it) => [`${it.target} ${it.object}`, it]));
  const ofRelease = observations.filter((_, index) => !wait.targets[index]?.hook).flat();
  const appliedAt = ofRelease.reduce((latest, { drift }) => Math.max(latest, drift?.appliedAt ?? 0), 0);
  const standings = wait.targets.flatMap((target, index) => {
    const seen = (observations[index] ?? []).map((observation) => {
      const object = `${target.resource.kind} ${nameOf({ namespace: target.namespace, name: observation.name })}`;
      const last = before.get(`${index} ${object}`) ?? pending(object, index, "");
      const run = judgeHookRun(target, last, observation, { appliedAt, now: span.from });
      return run ?? nextState(wait, target, last, observation, span);
    });
    return seen.length > 0 ? seen : pending(describeTarget(target), index, "no object matches yet");
  });
  const having = (outcome: ObjectState["outcome"]): ObjectState[] => standings.filter((it) => it.outcome === outcome);
  const [broken, unready] = [having("failed"), having("pending")];
  if (broken.length > 0) return end({ ...wait, standings }, "failed", explain(broken), span.to);
  if (unready.length === 0) return end({ ...wait, standings }, "ready", explain(standings), span.to);
  const next = { ...wait, standings, message: explain(unready) };
  return span.from >= wait.deadline ? end(next, "timedOut", next.message, span.to) : next;
}

/** Ends a wait whose objects cannot be read, with the last that was seen of them. */
export function giveUp<T extends WaitState>(wait: T, readError: string, now: number): T {
  const last = withReadError(wait, readError);
  return end(last, "timedOut", last.message, now);
}

export function withReadError<T extends WaitState>(wait: T, readError: string): T {
  const note = (message: string): string => `${message} (the last read failed: ${readError})`;
  const standings = wait.standings.map((it) => (it.outcome === "pending" ? { ...it, message: note(it.message) } : it));
  return { ...wait, standings, message: note(wait.message) };
}

export function end<T extends WaitState>(wait: T, outcome: Wait["outcome"], message: string, now: number): T {
  return { ...wait, outcome, message, settledAt: now };
}

/** When time alone could next change the wait. */
export function nextDueAt({ standings, settleMillis, deadline }: WaitState): number {
  return standings.reduce(
    (at, { invalid: it }) => (it ? Math.min(at, it.since + (it.settleMillis ?? settleMillis)) : at),
    deadline,
  );
}

export function isJob({ resource }: Target): boolean {
  return qualifiedKind(resource) === "Job.batch";
}

/** Whether a hook has run for this release. Gives nothing where its last run, or its absence, is judged as usual. */
function judgeHookRun(
  target: Target,
  before: ObjectState,
  { object, events }: Observation,
  { appliedAt, now }: { appliedAt: number; now: number },
): ObjectState | undefined {
  if (!target.hook) return undefined;
  const unrun = pending(before.object, before.target, "a hook that has not run for this release");
  const absent = (warning: string): ObjectState => ({ ...unrun, outcome: "ready", message: ABSENT_HOOK, warning });
  const known = events === "unreadable" ? undefined : events;
  const end = known && endOfJob(known);
  const isEarlier = Date.parse((object ? endTimeOf(object) : end?.at) ?? "") < appliedAt;
  if (isEarlier && target.mustRun === "last") return unrun;
  if (object || before.seen || before.predecessor) return undefined;
  // A rollback runs no hook of an upgrade, so the failure that caused it stays the last run.
  if (isEarlier && end?.isWarning) return absent(`it failed at ${end.at}, before the other objects were last applied`);
  if (!target.mustRun || known?.length || events === "unreadable") return undefined;
  const isForgotten = known && appliedAt > 0 && now - appliedAt > EVENT_LIFE_MILLIS;
  return isForgotten ? absent("its Events may have expired, so it may have failed or never run") : unrun;
}

function endTimeOf({ status }: KubeObject): string | undefined {
  return conditionsOf(status).find(({ type }) => type === "Complete" || type === "Failed")?.lastTransitionTime;
}

function nextState(
  wait: WaitState,
  target: Target,
  before: ObjectState,
  observation: Observation,
  span: Span,
): ObjectState {
  const { object, related, drift = {} } = observation;
  const fresh = pending(before.object, before.target, "");
  const seen = before.seen?.uid === object?.metadata.uid ? before.seen : undefined;
  const judgeIt = (it: KubeObject): Judgement => judge(target, it, { related, wanted: wait.condition, now: span.from });
  const predecessor = drift.difference && !seen ? object?.metadata.uid : before.predecessor;
  // A finalizer keeps a deleted object readable, and its status as good as ever.
  if (!object || object.metadata.deletionTimestamp) {
    const last = object && seen && judgeIt(object);
    const removed = afterRemoval(wait, target, { ...before, predecessor }, { ...observation, last }, span);
    return { ...fresh, seen: before.seen, predecessor, ...removed };
  }
  // A hook is deleted once it has run, and made again for the next release.
  if (before.seen && !seen && !target.hook) {
    return { ...fresh, seen: before.seen, outcome: "failed", message: "deleted and created again during the wait" };
  }
  // This is still the last release, whose faults and whose deletion are not ours.
  if (drift.difference && !seen)
    return { ...fresh, predecessor, message: `not as in the manifest: ${drift.difference}` };

  const { name, uid, generation } = object.metadata;
  const judgement = judgeDrift(drift) ?? judgeIt(object);
  const { state, message, warnings, settleMillis } = withWarnings(judgement, drift.warning ? [drift.warning] : []);
  const judged = {
    ...fresh,
    seen: seen ?? { name, uid, template: templateOf(target.resource, object) },
    message,
    ...(warnings && { warning: warnings.join("; ") }),
  };
  if (state !== "invalid") return { ...judged, outcome: state };
  const since = before.invalid && before.invalid.generation === generation ? before.invalid.since : span.to;
  const hasGivenUp = settleMillis !== undefined;
  const needed = Math.min(wait.settleMillis, settleMillis ?? Infinity);
  const hasFailed = Math.max(0, span.from - since) >= needed || (hasGivenUp && span.from >= wait.deadline);
  const lasting = { since, generation, ...(hasGivenUp && { settleMillis: needed }) };
  return { ...judged, invalid: lasting, outcome: hasFailed ? "failed" : "pending" };
}

/** For an object that was once as its manifest has it. */
function judgeDrift({ difference, isUndone }: Drift): Judgement | undefined {
  if (isUndone) return failed(["rolled back during the wait", difference].filter(Boolean).join(": "));
  return difference ? invalid(`changed during the wait: ${difference}`) : undefined;
}

/** `last` judges an object that we saw alive and that a finalizer still holds. */
function afterRemoval(
  { deadline }: WaitState,
  target: Target,
  before: ObjectState,
  { object, events, last }: Observation & { last?: Judgement },
  span: Span,
): Partial<ObjectState> {
  const mayVanish = target.hook || isJob(target);
  if (mayVanish && last?.state === "invalid") return { outcome: "failed", message: last.message };
  const known = events === "unreadable" ? undefined : events?.filter(({ uid }) => uid !== before.predecessor);
  const end = known && endOfJob(known, before.seen?.uid);
  if (end) {
    const message = `deleted, and its Event of ${end.at} says ${end.text}`;
    const warning = before.seen ? undefined : "it is gone, so only the Events of its name were checked";
    return { outcome: end.isWarning ? "failed" : "ready", message, warning };
  }
  if (mayVanish && before.seen && (last ? last.state : before.outcome) === "ready") {
    return {
      outcome: "ready",
      message: before.warning ? before.message : "complete, and since deleted",
      warning: before.warning,
    };
  }
  // Helm deletes a hook that it has given up on, and one that it is about to replace.
  if (target.hook && known && (before.seen || before.predecessor || known.length > 0)) {
    return { message: "deleted, and its Events show no end of this release's run" };
  }
  const since = before.invalid?.since ?? span.to;
  if (known && before.seen && span.from < Math.min(deadline, since + EVENT_LAG_MILLIS)) {
    return {
      message: "deleted; looking for its end in its Events",
      invalid: { since, settleMillis: EVENT_LAG_MILLIS },
    };
  }
  if (target.hook && (isJob(target) || !before.invalid)) {
    const unknown = events === "unreadable" ? "its Events cannot be read, so it may have failed" : undefined;
    const warning = before.seen ? "it was deleted before it was seen to succeed" : unknown;
    return { outcome: "ready", message: ABSENT_HOOK, warning };
  }
  if (before.seen) return { outcome: "failed", message: "deleted during the wait" };
  return { message: object ? "being deleted; waiting for a new one" : "does not exist yet" };
}

function pending(object: string, target: number, message: string): ObjectState {
  return { object, target, outcome: "pending", message };
}

/** The objects that made a wait end badly. */
export function culpritsOf({ outcome, standings }: WaitState): ObjectState[] {
  if (outcome === "ready" || outcome === "waiting") return [];
  return standings.filter((it) => it.outcome === (outcome === "failed" ? "failed" : "pending"));
}

export function explain([first, ...more]: readonly ObjectState[]): string {
  return `${first?.object}: ${first?.message}${more.length > 0 ? ` (and ${more.length} more)` : ""}`;
}
