import * as z from "zod";
import { DAY } from "../clock.ts";
import { groupBy } from "../group-by.ts";
import { EVENT_KINDS, eventId, type FleetEvent, type ProxyEvent } from "../proxies/event.ts";
import type { Proxy } from "../proxies/proxy.ts";
import { VERDICT_NAMES, type VerdictName } from "../proxies/verdict.ts";
import {
  decodeDocument,
  type DocumentType,
  encodeDocument,
  listDocuments,
  UnreadableDocumentError,
  writeDocument,
} from "../store/documents.ts";
import { MAX_BODY_BYTES, type Store } from "../store/store.ts";
import { eventColumns } from "./bucket-format.ts";
import { type Bucket, bucketPartition } from "./buckets.ts";
import { dayOf, endOfDay, expiryOf, KEPT_DAYS } from "./day-log.ts";
import { fleetPartition } from "./fleets.ts";

const PREFIX = "events/";
/**
 * To add to a part is to write all of it again, so a day goes on in a new one after this many. A proxy that flaps all
 * day has 576 events by default, which take about 6 KB.
 */
const EVENTS_A_PART = 200;
const PARTS_A_READ = 100;

export interface LoggedEvent extends ProxyEvent {
  /** With the event of its leaving its list, so that a proxy stays in its groups after it is forgotten. */
  readonly left?: Pick<Proxy, "endpoint" | "labels">;
}

const departures = z.array(
  z.tuple([z.int(), z.object({ endpoint: z.string(), labels: z.record(z.string(), z.string()) })]),
);

function column<T>(isValid: (value: T) => boolean): z.ZodType<T[]> {
  return z.custom<T[]>((values) => Array.isArray(values) && values.every(isValid));
}
const texts = column<string>((value) => typeof value === "string");
const verdicts = column<VerdictName>((value) => VERDICT_NAMES.includes(value));

/** What `eventColumns` writes. A month is read at once, and this is quicker than its schema. */
const columns = z
  .object({
    at: column<number>(Number.isFinite),
    proxy: texts,
    check: texts,
    kind: column<ProxyEvent["kind"]>((value) => EVENT_KINDS.includes(value)),
    from: verdicts,
    to: verdicts,
    reason: texts,
    error: texts,
    left: departures.default([]),
  })
  .refine((stored) =>
    Object.entries(stored).every(([name, { length }]) => name === "left" || length === stored.at.length),
  );

const EVENTS: DocumentType<readonly LoggedEvent[]> = {
  format: 1,
  schema: columns.transform(({ at: times, proxy, check, kind, from, to, reason, error, left }) => {
    const events = times.map((at, row) => ({
      at,
      proxy: proxy[row],
      check: check[row],
      kind: kind[row],
      from: from[row],
      to: to[row],
      reason: reason[row],
      error: error[row],
    })) as LoggedEvent[];
    for (const [row, departed] of left) Object.assign(events[row] ?? {}, { left: departed });
    return events;
  }),
  encode: (events) => ({
    ...eventColumns.encode(events),
    left: events.flatMap(({ left }, row) => (left ? [[row, left]] : [])),
  }),
  compressed: true,
};

const FLEET_EVENT: DocumentType<FleetEvent> = {
  format: 1,
  schema: z.object({ at: z.number(), kind: z.literal("shrink"), from: z.number(), to: z.number() }),
};

interface Appending {
  /** What the bucket has of a proxy. */
  readonly proxyOf?: (name: string) => Proxy | undefined;
  /** Is given the events that the log lacks. Until it has succeeded, the log does not take them. */
  readonly beforeWrite?: (added: readonly ProxyEvent[]) => Promise<void>;
}

/** Adds a bucket's events to the log of their days. Events that were added last are not added again. */
export async function appendEvents(
  store: Store,
  fleetId: string,
  index: number,
  events: readonly ProxyEvent[],
  { proxyOf, beforeWrite }: Appending = {},
): Promise<void> {
  function logged(event: ProxyEvent): LoggedEvent {
    const proxy = event.reason === "Unlisted" ? proxyOf?.(event.proxy) : undefined;
    return proxy ? { ...event, left: { endpoint: proxy.endpoint, labels: proxy.labels } } : event;
  }

  // A bucket holds its newest events, so those that the log has are in this many parts.
  const parts = 1 + Math.ceil((events.length - 1) / EVENTS_A_PART);
  for (const day of new Set(events.map(({ at }) => dayOf(at)))) {
    const { last, recent, nextKey } = await endOfDay(
      store,
      EVENTS,
      bucketPartition(fleetId, index),
      PREFIX + day,
      parts,
    );
    const known = new Set(recent.flat().map(eventId));
    const added = events.filter((event) => dayOf(event.at) === day && !known.has(eventId(event)));
    if (added.length === 0) continue;
    await beforeWrite?.(added);

    const part = last && last.value.length < EVENTS_A_PART ? last : { key: nextKey, version: undefined, value: [] };
    const labelled = [...part.value, ...added.map(logged)];
    const value = encodeDocument(EVENTS, labelled).length <= MAX_BODY_BYTES ? labelled : [...part.value, ...added];
    if (!(await writeDocument(store, EVENTS, { ...part, value, expiresAt: expiryOf(day) }))) {
      throw new Error("another run wrote to it first");
    }
  }
}

/**
 * A bucket's events from the day of `from` on, a day at a time and newest first: those in the log, and those still in
 * the bucket. One may come twice. What cannot be read is added to `problems`.
 */
export async function* eventsByDay(
  store: Store,
  fleetId: string,
  bucket: Pick<Bucket, "index" | "events">,
  from: number,
  now: number,
  problems: string[],
): AsyncIterable<LoggedEvent[]> {
  const [firstDay, lastDay] = [dayOf(from), dayOf(now + DAY)];
  const days = new Map<string, (readonly LoggedEvent[])[]>();
  const add = (day: string, events: readonly LoggedEvent[]): void =>
    void days.set(day, [events, ...(days.get(day) ?? [])]);
  const unlogged = groupBy(bucket.events, ({ at }) => dayOf(at));
  for (const day of unlogged.keys()) if (day >= firstDay) add(day, []);

  function* daysAfter(day: string): Iterable<LoggedEvent[]> {
    for (const later of [...days.keys()]
      .filter((it) => it > day)
      .sort()
      .reverse()) {
      const events = ([] as LoggedEvent[]).concat(...(days.get(later) ?? []));
      days.delete(later);
      const waiting = unlogged.get(later) ?? [];
      const known = new Set(events.slice(Math.max(0, events.length - waiting.length)).map(eventId));
      events.push(...waiting.filter((event) => !known.has(eventId(event))));
      // Events of one millisecond keep the order in which they were committed.
      yield events.reverse().sort((a, b) => b.at - a.at);
    }
  }

  for (let to = lastDay, isLast = false; !isLast;) {
    const range = { from: firstDay, to, descending: true, limit: PARTS_A_READ };
    const items = await store.list(bucketPartition(fleetId, bucket.index), PREFIX, range);
    isLast = items.length < PARTS_A_READ;
    // A full page's last part begins the next page.
    to = (isLast ? undefined : items.pop()?.key.name.slice(PREFIX.length)) ?? "";
    for (const item of items) {
      const [, day = ""] = item.key.name.split("/");
      yield* daysAfter(day);
      const part = decodeDocument(EVENTS, item);
      if (part instanceof UnreadableDocumentError) problems.push(part.message);
      else add(day, part.value);
    }
  }
  yield* daysAfter("");
}

/** A bucket's events in a span of time, each once and oldest first. */
export async function readEvents(
  store: Store,
  fleetId: string,
  bucket: Pick<Bucket, "index" | "events">,
  { from, to }: { from: number; to: number },
): Promise<{ events: ProxyEvent[]; problems: string[] }> {
  const problems: string[] = [];
  const found = new Map<string, ProxyEvent>();
  for await (const events of eventsByDay(store, fleetId, bucket, from, to, problems)) {
    for (const { left: _, ...event } of events)
      if (event.at >= from && event.at <= to) found.set(eventId(event), event);
  }
  return { events: [...found.values()].reverse(), problems };
}

/** `id` is the same for every run that sees the change, and only the first to write it counts. */
export async function appendFleetEvent(store: Store, fleetId: string, id: string, event: FleetEvent): Promise<void> {
  const key = { partition: fleetPartition(fleetId), name: `${PREFIX}${event.kind}/${id}` };
  const expiresAt = event.at + KEPT_DAYS * DAY;
  await writeDocument(store, FLEET_EVENT, { key, version: undefined, value: event, expiresAt });
}

/** The events of a fleet as a whole, oldest first. */
export async function readFleetEvents(
  store: Store,
  fleetId: string,
  { from, to }: { from: number; to: number },
): Promise<{ events: FleetEvent[]; problems: string[] }> {
  const { documents, unreadable } = await listDocuments(store, FLEET_EVENT, fleetPartition(fleetId), PREFIX);
  const events = documents.map(({ value }) => value).filter(({ at }) => at >= from && at <= to);
  return { events: events.sort((a, b) => a.at - b.at), problems: unreadable.map(({ message }) => message) };
}
