// Traffic by UTC day. Writers add to a day's document in batches.
import { randomUUID } from "node:crypto";
import * as z from "zod";
import { HOUR } from "../clock.ts";
import { monthStart } from "../proxies/prices.ts";
import { columnsOf } from "../store/columns.ts";
import { changeDocument, type DocumentType, listDocuments } from "../store/documents.ts";
import type { Store } from "../store/store.ts";
import { dayOf, expiryOf } from "./day-log.ts";

export const USAGE_PARTITION = "probe-proxies#usage";
/** The client of all probes. */
export const PROBES = "probes";
/** Stands for the sites with the least traffic. */
export const OTHER_SITES = "(other)";

/** What usage can be split by. */
export const USAGE_GROUPS = ["fleet", "site", "client"] as const;
export type UsageGroup = (typeof USAGE_GROUPS)[number];

/** Rows that name a site, in one document. With the longest names they still fit. */
const MAX_NAMED_ROWS = 1000;
const BATCHES_REMEMBERED = 200;

export interface Figures {
  requests: number;
  failed: number;
  /** Sent and received, as the vendor sees them. */
  bytes: number;
  /** At the price of that time. */
  cost: number;
}

export interface UsageRow extends Figures {
  readonly fleet: string;
  readonly site: string;
  readonly client: string;
}

/** To write one again, after a failure that may have been a success, adds nothing twice. */
export interface Batch {
  readonly id: string;
  readonly day: string;
  readonly rows: readonly UsageRow[];
}

const columns = columnsOf<UsageRow>({
  fleet: z.string(),
  site: z.string(),
  client: z.string(),
  requests: z.number(),
  failed: z.number(),
  bytes: z.number(),
  cost: z.number(),
});

const USAGE: DocumentType<{ rows: UsageRow[]; batches: string[] }> = {
  format: 1,
  schema: z.object({ rows: columns.schema, batches: z.array(z.string()) }),
  encode: ({ rows, batches }) => ({ rows: columns.encode(rows), batches }),
  compressed: true,
};

export function newBatch(rows: readonly UsageRow[], now: number): Batch {
  return { id: randomUUID().slice(-12), day: dayOf(now), rows };
}

/** Writers that would often meet each take a `part` of their own. */
export async function addUsage(store: Store, part: string, { id, day, rows }: Batch): Promise<void> {
  await changeDocument(store, USAGE, { partition: USAGE_PARTITION, name: `${day}/${part}` }, ({ value: stored }) => {
    const { rows: before = [], batches = [] } = stored ?? {};
    if (batches.includes(id)) return undefined;
    const value = { rows: bounded([...before, ...rows]), batches: [...batches, id].slice(-BATCHES_REMEMBERED) };
    return { value, expiresAt: expiryOf(day) };
  });
}

/** Of each day from that of `from` on. A day comes once for each part. */
export async function readUsage(
  store: Store,
  from: number,
): Promise<{ days: { day: string; part: string; rows: UsageRow[] }[]; problems: string[] }> {
  const { documents, unreadable } = await listDocuments(store, USAGE, USAGE_PARTITION, "", { from: dayOf(from) });
  return {
    days: documents.map(({ key: { name }, value: { rows } }) => ({
      day: name.slice(0, 10),
      part: name.slice(11),
      rows,
    })),
    problems: unreadable.map(({ message }) => message),
  };
}

/** Gives the bytes of this UTC month, by fleet. After its first call it reads only the days that may still change. */
export function monthReader(store: Store): (now: number) => Promise<Map<string, number>> {
  let known: { month: number; readAt: number; parts: Map<string, UsageRow[]> } | undefined;
  const byFleet = (rows: UsageRow[]): UsageRow[] => [...summed(rows, ({ fleet }) => fleet).values()];
  return async (now) => {
    const month = monthStart(now);
    const { readAt = 0, parts = new Map<string, UsageRow[]>() } = known?.month === month ? known : {};
    const { days } = await readUsage(store, Math.max(month, Math.min(now, readAt) - HOUR));
    for (const { day, part, rows } of days) {
      if (Date.parse(day) < monthStart(now, 1)) parts.set(`${day}/${part}`, byFleet(rows));
    }
    known = { month, readAt: now, parts };
    return new Map(byFleet([...parts.values()].flat()).map(({ fleet, bytes }) => [fleet, bytes]));
  };
}

export function sumOf(rows: readonly Figures[]): Figures {
  const sum = (figure: keyof Figures): number => rows.reduce((total, row) => total + row[figure], 0);
  return { requests: sum("requests"), failed: sum("failed"), bytes: sum("bytes"), cost: sum("cost") };
}

export function dearestFirst(a: Figures, b: Figures): number {
  return b.cost - a.cost || b.bytes - a.bytes;
}

/** Each sum has the names of the first row that went into it. */
export function summed<Row extends Figures>(rows: Iterable<Row>, keyOf: (row: Row) => string): Map<string, Row> {
  const sums = new Map<string, Row>();
  for (const row of rows) {
    const key = keyOf(row);
    const sum = sums.get(key);
    if (!sum) sums.set(key, { ...row });
    else for (const figure of ["requests", "failed", "bytes", "cost"] as const) sum[figure] += row[figure];
  }
  return sums;
}

export function rowKey({ fleet, site, client }: Omit<UsageRow, keyof Figures>): string {
  return `${fleet}\n${site}\n${client}`;
}

/** One row for each fleet, site and client. Past the limit, the smallest lose their site, so every other sum holds. */
export function bounded(rows: Iterable<UsageRow>): UsageRow[] {
  const all = [...summed(rows, rowKey).values()];
  const named = all.filter(({ site }) => site !== OTHER_SITES).sort(dearestFirst);
  if (named.length <= MAX_NAMED_ROWS) return all;
  const unnamed = named.splice(MAX_NAMED_ROWS).map((row) => ({ ...row, site: OTHER_SITES }));
  return [...named, ...summed([...all.filter(({ site }) => site === OTHER_SITES), ...unnamed], rowKey).values()];
}
