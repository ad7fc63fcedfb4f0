import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { type Clock, DAY, HOUR, SECOND } from "../clock.ts";
import { messageOf } from "../errors.ts";
import type { ProxyEvent } from "../proxies/event.ts";
import type { LabelledFlip } from "../proxies/flip-groups.ts";
import {
  changeOutbox,
  type Digest,
  flipsIn,
  listUntold,
  NO_NOTICES,
  type Outbox,
  type Problem,
} from "../state/alerts.ts";
import type { Item, Key, Store } from "../store/store.ts";
import { StatusError } from "../webhook.ts";
import { digestOf, withChanges } from "./digest.ts";
import type { Change, Journal } from "./journal.ts";

/** While one run sends a digest, the others leave it alone. */
export const CLAIM_MILLIS = 15 * SECOND;
/** A run starts no digest after this long. The rest wait for the next. */
export const SENDING_MILLIS = 8 * SECOND;
const MAX_REST_MILLIS = HOUR;
/** These blame the body. A digest that still gets one after an hour gives way to the next, if there is one. */
const BAD_BODY = { statuses: [400, 413, 422], triedMillis: HOUR };
const DELETES_AT_ONCE = 8;

interface Runtime {
  readonly store: Store;
  readonly clock: Clock;
  readonly journal: Journal;
}

/** A state of affairs that is told once when it begins, and once when it ends. */
export interface Condition {
  readonly key: string;
  /** Missing if this run cannot tell. */
  readonly holds?: boolean;
  /** For how long it must have held. */
  readonly forMillis?: number;
  /** What to say now: that it holds, or that it has ended. */
  readonly change?: Change;
  /** A pager has this alert open while it holds. */
  readonly alert?: Pick<Problem, "name" | "severity">;
}

/** A fleet, a rule or a job. Each has an outbox, and digests of its own. */
export interface Topic {
  readonly key: Key;
  readonly changes?: readonly Change[];
  /** A stored one that is not among them ends without a word. */
  readonly conditions?: readonly Condition[];
  /** More conditions, which only a pager hears of. Gives nothing if this run cannot tell. */
  readonly pagedOnly?: () => Promise<readonly Condition[] | undefined>;
  readonly fleet?: Pick<Digest, "verdicts"> & {
    readonly id: string;
    readonly name: string;
    /** What to tell of these flips, and of the pauses that have ended since `resumedAt`. */
    choose(flips: readonly ProxyEvent[], resumedAt: number | undefined): Promise<ToldFlips>;
  };
}

export interface ToldFlips {
  readonly flips: readonly LabelledFlip[];
  /** The end of the last pause that they tell of. */
  readonly resumedAt?: number;
}

/** Throws unless the receiver has taken the digest. */
type Post = (digest: Digest) => Promise<void>;

type Failure = Required<Pick<Outbox, "failure" | "notBefore">>;

/** Stores what each topic has to tell, and sends it. What is not sent stays for a later run. It never throws. */
export async function tell(runtime: Runtime, job: string, topics: readonly Topic[], post: Post): Promise<void> {
  const { store, clock, journal } = runtime;
  const stopAt = clock.now() + SENDING_MILLIS;
  /** A failure that is not the body's fault, after which this run sends no more. */
  let outage: Failure | undefined;

  /** Gives nothing if the receiver took it. */
  async function send(digest: Digest): Promise<Failure | undefined> {
    try {
      await post(digest);
      return undefined;
    } catch (error) {
      const failed = failureOf(error, clock.now());
      noteUndelivered(journal, failed.failure);
      if (!(error instanceof StatusError && BAD_BODY.statuses.includes(error.status))) outage = failed;
      return failed;
    }
  }

  async function tellOf(topic: Topic, refused?: Digest): Promise<void> {
    const claim = !outage && clock.now() < stopAt;
    const { digest, isLeftOver } = await prepare(runtime, job, topic, { claim, outage, refused });
    if (!digest) return;
    const failed = await send(digest);
    await settle(runtime, topic.key, digest, failed);
    // What has come up behind a digest that was left over goes next.
    const behind = { key: topic.key, fleet: topic.fleet };
    if (!failed && isLeftOver) await tellOf(behind);
    else if (failed && !outage && clock.now() - Date.parse(digest.time) > BAD_BODY.triedMillis)
      await tellOf(behind, digest);
  }

  for (const topic of topics) {
    await tellOf(topic).catch(async (error: unknown) => {
      noteUndelivered(journal, `alerts were not stored: ${messageOf(error)}`);
      // A run's own changes are kept nowhere else.
      const origin = { job, state: store.location, time: new Date(clock.now()).toISOString() };
      const digest = digestOf(origin, withChanges(NO_NOTICES, topic.changes ?? []));
      if (digest && !outage) await send(digest);
    });
  }
}

export function failureOf(error: unknown, now: number): Failure {
  const rest = error instanceof StatusError ? Math.min(error.retryAfterMillis, MAX_REST_MILLIS) : 0;
  return { failure: `alerts.webhook failed: ${messageOf(error)}`, notBefore: rest && now + rest };
}

/** Fails the run, once for each cause. */
export function noteUndelivered({ faults }: Journal, message: string): void {
  if (!faults.some((fault) => fault.message === message)) faults.push({ scope: "alert", message });
}

/** A time that is too far ahead came from a wrong clock. */
export function isDue({ notBefore }: Outbox, now: number): boolean {
  return notBefore <= now || notBefore > now + MAX_REST_MILLIS;
}

interface Prepared {
  readonly digest?: Digest;
  readonly isLeftOver: boolean;
  /** Of a digest that waits for its next try. */
  readonly failure?: string;
}

/** Brings a topic's outbox up to date in one write. Gives the digest that this run is to send, if there is one. */
async function prepare(
  runtime: Runtime,
  job: string,
  { key, changes = [], conditions, fleet }: Topic,
  { claim, outage, refused }: { claim: boolean; outage?: Failure; refused?: Digest },
): Promise<Prepared> {
  const { store, clock, journal } = runtime;
  let untold: Item[] = [];
  let prepared: Prepared = { isLeftOver: false };
  await changeOutbox(runtime, key, async (before, damage) => {
    if (damage) journal.warnings.push(`${damage.message} The alerts that it held are lost.`);
    const now = clock.now();
    const judged = judge(before.conditions, conditions, now);
    const notices = withChanges(before.notices, [...changes, ...judged.changes]);
    let next: Outbox = { ...before, notices, conditions: judged.conditions };

    const hasRoom = !before.digest || before.digest.id === refused?.id;
    untold = fleet && hasRoom ? await listUntold(store, fleet.id) : [];
    if (hasRoom) {
      const taken = new Set(before.taken);
      const { flips, problems } = flipsIn(untold.filter((item) => !taken.has(item.key.name)));
      journal.warnings.push(...problems);
      const origin = { job, state: store.location, time: new Date(now).toISOString() };
      const told = await fleet?.choose(flips, before.resumedAt);
      const digest = digestOf(
        { ...origin, ...(fleet && { fleet: fleet.name, verdicts: fleet.verdicts }) },
        notices,
        told?.flips,
      );
      if (told?.resumedAt) next = { ...next, resumedAt: told.resumedAt };
      if (digest) next = { ...next, digest, notices: NO_NOTICES, notBefore: 0, failure: undefined, ...outage };
      if (untold.length > 0) next = { ...next, taken: untold.map((item) => item.key.name) };
    }
    const digest = claim && isDue(next, now) && next.digest?.id !== refused?.id ? next.digest : undefined;
    if (digest) next = { ...next, notBefore: clock.now() + CLAIM_MILLIS };

    // A fleet's outbox also shows runs with no webhook that somebody listens.
    const needsRenewal = (fleet || next.conditions.length > 0) && now - before.writtenAt > DAY;
    prepared = { digest, isLeftOver: !hasRoom, failure: !digest && next.digest ? next.failure : undefined };
    return damage || needsRenewal || !isDeepStrictEqual(next, before) ? next : undefined;
  });
  if (prepared.failure) noteUndelivered(journal, prepared.failure);
  if (refused && prepared.digest) journal.warnings.push(`the digest of ${refused.time} is dropped for a newer one`);
  await deleteTaken(runtime, untold);
  return prepared;
}

async function deleteTaken({ store }: Runtime, untold: readonly Item[]): Promise<void> {
  // What stays is passed over by the next digest, and deleted then.
  const remove = ({ key, version }: Item): Promise<unknown> => store.delete(key, version).catch(() => undefined);
  await pMap(untold, remove, { concurrency: DELETES_AT_ONCE });
}

/** Takes the digest out of its outbox, or leaves one that `failed` for the next try. If this fails, it is sent again. */
async function settle(runtime: Runtime, key: Key, { id }: Digest, failed?: Failure): Promise<void> {
  await changeOutbox(runtime, key, (before) => {
    if (before.digest?.id !== id) return undefined;
    return failed ? { ...before, ...failed } : { ...before, digest: undefined, failure: undefined, notBefore: 0 };
  }).catch((error: unknown) => runtime.journal.warnings.push(`an alert may be sent again: ${messageOf(error)}`));
}

function judge(
  stored: Outbox["conditions"],
  found: readonly Condition[] | undefined,
  now: number,
): { conditions: Outbox["conditions"]; changes: Change[] } {
  if (!found) return { conditions: stored, changes: [] };
  const byKey = new Map(stored.map((condition) => [condition.key, condition]));
  const changes: Change[] = [];
  const conditions = found.flatMap(({ key, holds, forMillis = 0, change }) => {
    const before = byKey.get(key);
    if (holds === undefined) return before ?? [];
    const wasTold = before?.isTold ?? false;
    const since = Math.min(before?.since ?? now, now);
    const isTold = holds && (wasTold || now - since >= forMillis);
    if (change && isTold !== wasTold) changes.push(change);
    return holds ? { key, since, isTold } : [];
  });
  return { conditions, changes };
}
