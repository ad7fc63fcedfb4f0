import * as z from "zod";
import { type Clock, DAY } from "../clock.ts";
import { shortHash } from "../hash.ts";
import { eventId, type ProxyEvent } from "../proxies/event.ts";
import type { FlipGroup } from "../proxies/flip-groups.ts";
import { changeDocument, decodeDocument, type DocumentType, writeDocument } from "../store/documents.ts";
import type { Item, Key, Store } from "../store/store.ts";
import { eventColumns } from "./bucket-format.ts";
import { fleetPartition } from "./fleets.ts";

const OUTBOX_KEPT_MILLIS = 30 * DAY;
const UNTOLD_KEPT_MILLIS = 7 * DAY;
const UNTOLD_PREFIX = "untold/";
/** A backlog goes out in several digests. This is more than a round can add. */
const UNTOLD_A_DIGEST = 1000;

const change = z.object({ kind: z.string(), subject: z.string(), message: z.string() });

/** `counts` is by kind, and also covers the changes that did not fit. */
const notices = z.object({ counts: z.record(z.string(), z.number()), changes: z.array(change) });
export type Notices = z.infer<typeof notices>;

const group: z.ZodType<FlipGroup> = z.object({
  name: z.string(),
  check: z.string(),
  to: z.enum(["healthy", "unhealthy"]),
  proxies: z.number(),
  flips: z.number(),
  subnets: z.number(),
  since: z.string(),
  reasons: z.record(z.string(), z.number()),
  message: z.string(),
});

/** The webhook's body. */
const digest = z.object({
  id: z.string(),
  job: z.string(),
  /** The store, which tells one deployment from another. */
  state: z.string(),
  time: z.string(),
  title: z.string(),
  fleet: z.string().optional(),
  /** The fleet's verdicts at that time. */
  verdicts: z.object({ healthy: z.number(), unhealthy: z.number(), unknown: z.number() }).optional(),
  groups: z.array(group),
  ...notices.shape,
  omitted: z.number(),
});
export type Digest = z.infer<typeof digest>;

/** What a pager has one alert for. */
const problem = z.object({
  topic: z.string(),
  key: z.string(),
  name: z.string(),
  severity: z.enum(["critical", "warning"]),
  subject: z.string(),
  message: z.string(),
  /** It waits until `since`, and one that has ended is kept until the pager knows. */
  phase: z.enum(["waiting", "open", "ended"]),
  since: z.number(),
  /** When a run last had its topic, or found that it had ended. */
  seenAt: z.number(),
  sentAt: z.number().optional(),
});
export type Problem = z.infer<typeof problem>;

const outbox = z.object({
  /** It is sent as it is until the receiver takes it. No other is made before then. */
  digest: digest.optional(),
  /** A run is sending it, or the receiver has asked for a rest. */
  notBefore: z.number(),
  /** Why the last try failed. Runs fail with it while they wait for the next. */
  failure: z.string().optional(),
  /** Only in a job's outbox for a pager. */
  problems: z.array(problem).optional(),
  /** For the next digest. */
  notices,
  /** The conditions that hold: since when, and whether that has been told. */
  conditions: z.array(z.object({ key: z.string(), since: z.number(), isTold: z.boolean() })),
  /** The names of the untold flips that a digest has taken in, and that may not be deleted yet. */
  taken: z.array(z.string()),
  /** The end of the last pause whose proxies a digest has taken in. */
  resumedAt: z.number().optional(),
  writtenAt: z.number(),
});
/** What is to be told of one fleet, rule or job. */
export type Outbox = z.infer<typeof outbox>;

export const OUTBOX: DocumentType<Outbox> = { format: 1, schema: outbox, compressed: true };

const UNTOLD: DocumentType<readonly ProxyEvent[]> = {
  format: 1,
  schema: eventColumns.schema,
  encode: (events) => eventColumns.encode(events),
  compressed: true,
};

export const NO_NOTICES: Notices = { counts: {}, changes: [] };
const EMPTY_OUTBOX: Outbox = { notBefore: 0, notices: NO_NOTICES, conditions: [], taken: [], writtenAt: 0 };

export function jobOutbox(job: string, name = "changes"): Key {
  return { partition: `${job}#alerts`, name };
}

export function fleetOutbox(fleetId: string): Key {
  return { partition: fleetPartition(fleetId), name: "alerts" };
}

/** `change` gives nothing to leave it as it is, and is called again if another run wrote first. */
export async function changeOutbox(
  { store, clock }: { store: Store; clock: Clock },
  key: Key,
  change: (before: Outbox, damage?: Error) => Outbox | undefined | Promise<Outbox | undefined>,
): Promise<void> {
  await changeDocument(store, OUTBOX, key, async ({ value = EMPTY_OUTBOX, damage }) => {
    const next = await change(value, damage);
    return next && { value: { ...next, writtenAt: clock.now() }, expiresAt: clock.now() + OUTBOX_KEPT_MILLIS };
  });
}

/**
 * Sets flips aside for the fleet's next digest, which deletes them. So it does not matter how late they come. A run
 * with no webhook does this too, if some other run tells of the fleet.
 */
export async function keepUntold(
  store: Store,
  fleetId: string,
  events: readonly ProxyEvent[],
  { hasWebhook, now }: { hasWebhook?: boolean; now: number },
): Promise<void> {
  const flips = events.filter(({ kind }) => kind === "flip");
  if (!flips[0] || !(hasWebhook || (await store.get(fleetOutbox(fleetId))))) return;
  // If the write loses, these very flips are there already.
  const name = `${UNTOLD_PREFIX}${flips[0].at}-${shortHash(flips.map(eventId).join("\n"), 12)}`;
  const key = { partition: fleetPartition(fleetId), name };
  await writeDocument(store, UNTOLD, { key, version: undefined, value: flips, expiresAt: now + UNTOLD_KEPT_MILLIS });
}

/** Oldest first. */
export function listUntold(store: Store, fleetId: string): Promise<Item[]> {
  return store.list(fleetPartition(fleetId), UNTOLD_PREFIX, { limit: UNTOLD_A_DIGEST });
}

/** Each once, oldest first. */
export function flipsIn(untold: readonly Item[]): { flips: ProxyEvent[]; problems: string[] } {
  const documents = untold.map((item) => decodeDocument(UNTOLD, item));
  const all = documents.flatMap((document) => ("value" in document ? document.value : []));
  return {
    flips: [...new Map(all.map((flip) => [eventId(flip), flip])).values()].sort((a, b) => a.at - b.at),
    problems: documents.flatMap((document) => ("value" in document ? [] : document.message)),
  };
}
