import { randomUUID } from "node:crypto";
import * as z from "zod";
import { type Clock, DAY } from "../clock.ts";
import { UsageError } from "../errors.ts";
import { type Labelled, type Pause, Pauses, type Scope, scopeTest } from "../proxies/pauses.ts";
import { selector } from "../proxies/selector.ts";
import { type Document, type DocumentType, listDocuments, writeDocument } from "../store/documents.ts";
import type { ListRange, Store } from "../store/store.ts";
import { grouped } from "../text.ts";
import { KEPT_DAYS } from "./day-log.ts";

export const PAUSES_PARTITION = "probe-proxies#pauses";
export const MAX_PAUSE_MILLIS = 90 * DAY;
const KEPT_MILLIS = KEPT_DAYS * DAY;

/** Of those that hold at one time. Every process reads them again and again, and tests each selector on each proxy. */
const LIMITS = [
  { most: 1000, what: "pauses", sizeOf: (): number => 1 },
  { most: 50, what: "pauses by selector", sizeOf: ({ names }: Scope): number => (names ? 0 : 1) },
  { most: 10_000, what: "proxies paused by name", sizeOf: ({ names }: Scope): number => names?.length ?? 0 },
];

const scope = z.object({
  names: z.array(z.string()).optional(),
  selector: z
    .string()
    .refine((text) => selector.safeParse(text).success)
    .optional(),
});

export const PAUSE: DocumentType<Pause> = {
  format: 1,
  schema: scope.extend({ from: z.number(), until: z.number(), resumed: z.array(scope.extend({ at: z.number() })) }),
  compressed: true,
};

interface Context {
  readonly store: Store;
  readonly clock: Clock;
}

/** A pause's name starts with its end, so that those that still hold are read without the history. */
export function endingAfter(time: number): ListRange {
  return { from: timeInName(time + 1) };
}

function timeInName(time: number): string {
  return String(Math.max(0, Math.floor(time))).padStart(15, "0");
}

/** Those that had not ended by `since`. */
export async function readPauses(store: Store, since: number): Promise<{ pauses: Pauses; problems: string[] }> {
  const { documents, unreadable } = await listDocuments(store, PAUSE, PAUSES_PARTITION, "", endingAfter(since));
  return {
    pauses: new Pauses(documents.map(({ value }) => value)),
    problems: unreadable.map(({ message }) => message),
  };
}

/** One document, however many proxies it covers. */
export async function addPause({ store, clock }: Context, covered: Scope, millis: number): Promise<Pause> {
  const from = clock.now();
  const pause = { ...covered, from, until: from + millis, resumed: [] };
  const all = [...(await readPauses(store, from)).pauses.all, pause];
  for (const { most, what, sizeOf } of LIMITS) {
    if (sizeOf(pause) > 0 && all.reduce((total, it) => total + sizeOf(it), 0) > most) {
      const limit = `${grouped(most)} ${what}`;
      throw new UsageError(`there can be at most ${limit} at a time. Resume some, or cover many with one selector.`);
    }
  }
  await create(store, pause);
  return pause;
}

/** Takes the proxies of a scope out of every pause that holds. `listed` is every proxy that the store has. */
export async function endPauses({ store, clock }: Context, ended: Scope, listed: readonly Labelled[]): Promise<void> {
  const isAll = !ended.names && ended.selector === undefined;
  const isEnded = scopeTest(ended);
  const listedNames = new Set(listed.map(({ name }) => name));

  /** False if someone else changed it first. */
  async function resume({ key, version, value: pause }: Document<Pause>, at: number): Promise<boolean> {
    const alone = new Pauses([pause]);
    // A proxy that is missing from its list may come back.
    const absent = pause.names?.flatMap((name) => (listedNames.has(name) ? [] : { name, labels: {} })) ?? [];
    const paused = [...listed, ...absent].filter((proxy) => alone.until(proxy) > 0);
    const isWhole = pause.names
      ? paused.length > 0 && paused.every(isEnded)
      : !ended.names && ended.selector === pause.selector;
    if (isAll || isWhole) {
      // The copy comes first, so that a resume that is cut short loses no history.
      await create(store, { ...pause, until: at, resumed: [...pause.resumed, { at }] });
      return store.delete(key, version);
    }
    if (!paused.some(isEnded)) return true;
    const value = { ...pause, resumed: [...pause.resumed, { ...ended, at }] };
    return Boolean(await writeDocument(store, PAUSE, { key, version, value, expiresAt: pause.until + KEPT_MILLIS }));
  }

  for (let isDone = false; !isDone;) {
    const now = clock.now();
    const { documents, unreadable } = await listDocuments(store, PAUSE, PAUSES_PARTITION, "", endingAfter(now));
    for (const { key, version, fault } of unreadable)
      if (isAll && fault === "damaged") await store.delete(key, version);
    isDone = true;
    for (const document of documents) if (!(await resume(document, now))) isDone = false;
  }
}

async function create(store: Store, value: Pause): Promise<void> {
  const key = { partition: PAUSES_PARTITION, name: `${timeInName(value.until)}/${randomUUID()}` };
  await writeDocument(store, PAUSE, { key, version: undefined, value, expiresAt: value.until + KEPT_MILLIS });
}
