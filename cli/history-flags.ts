import { type Command, Option } from "commander";
import * as z from "zod";
import { DAY } from "../lib/clock.ts";
import { UsageError } from "../lib/errors.ts";
import { findProxies, isName, readPoolAround, requireNames, withDeparted } from "../lib/pool/find.ts";
import { type HistoryQuery, pastFleets, readDeparted } from "../lib/pool/past.ts";
import { readPool } from "../lib/pool/reader.ts";
import type { Selector } from "../lib/proxies/selector.ts";
import type { Host } from "../lib/runtime/job.ts";
import { type Journal, newJournal } from "../lib/runtime/journal.ts";
import { duration } from "../lib/schemas.ts";
import { KEPT_DAYS } from "../lib/state/day-log.ts";
import { addSelector, type CommonFlags, fleetName, newCommand, parsedBy } from "./flags.ts";
import { searchOf } from "./proxy-search.ts";

/** Given the time now. */
type Moment = (now: number) => number;

export interface RangeFlags extends CommonFlags {
  since: Moment;
  until?: Moment;
  format: "table" | "csv";
}

export interface HistoryFlags extends RangeFlags {
  fleet?: string;
  selector?: Selector;
}

const moment = parsedBy(
  z.union(
    [
      duration.transform(
        (millis): Moment =>
          (now) =>
            now - millis,
      ),
      z.union([z.iso.date(), z.iso.datetime({ offset: true })]).transform(
        (text): Moment =>
          () =>
            Date.parse(text),
      ),
    ],
    "write how long ago, as in 7d, or a UTC date or a time, as in 2027-01-04 or 2027-01-04T09:30:00Z",
  ),
);

/** A command that reads the past. */
export function newRangeCommand(name: string, description: string, since: string): Command {
  return newCommand(name, description)
    .addOption(
      new Option("--since <when>", "how long ago, or a date or time").argParser(moment).default(moment(since), since),
    )
    .option("--until <when>", "the same, for the end (default: now)", moment)
    .addOption(new Option("--format <format>", "how to print them").choices(["table", "csv"]).default("table"));
}

/** One that reads the past of proxies. */
export function newHistoryCommand(name: string, description: string, since: string): Command {
  return newRangeCommand(name, description, since)
    .argument("[proxy]", "only this proxy: its name, its URL or its HOST:PORT")
    .option("--fleet <name>", "only this fleet", fleetName)
    .option("-l, --selector <selector>", "only proxies with these labels, as in vendor=acme", addSelector);
}

export function windowOf(now: number, flags: RangeFlags): HistoryQuery["window"] {
  const window = { from: flags.since(now), to: Math.min(flags.until?.(now) ?? now, now) };
  if (window.from < now - (KEPT_DAYS + 1) * DAY)
    throw new UsageError(`--since: the past is kept for ${KEPT_DAYS} days.`);
  if (window.from >= window.to) throw new UsageError(`--since must be before ${flags.until ? "--until" : "now"}.`);
  return window;
}

export async function queryOf(host: Host, proxy: string | undefined, flags: HistoryFlags): Promise<HistoryQuery> {
  const window = windowOf(host.clock.now(), flags);
  const query = { window, fleet: flags.fleet, selector: flags.selector };
  const { fleets, all, problems } = await pastFleets(host, query);
  if (query.fleet !== undefined && fleets.length === 0 && problems.length === 0) {
    throw new UsageError(`no fleet has that name. The store has: ${all.map(({ name }) => name).join(", ") || "none"}.`);
  }
  return proxy === undefined ? query : { ...query, names: await namesOf(host, query, proxy) };
}

async function namesOf(host: Host, query: HistoryQuery, proxy: string): Promise<string[]> {
  const now = host.clock.now();
  const ids = new Set((await pastFleets(host, query)).fleets.map(({ id }) => id));
  const names = isName(proxy) ? [proxy.trim()] : undefined;
  const isAsked = ({ id }: { id: string }): boolean => ids.has(id);
  const { fleets } = await (names ? readPoolAround(host, proxy) : readPool(host, (stored) => stored.filter(isAsked)));
  const search = searchOf(host, fleets.filter(isAsked));
  // One that left before the window has nothing to show, but is no mistake.
  for (const from of [query.window.from, now - KEPT_DAYS * DAY]) {
    const { departed, problems } = await readDeparted(host, { window: { from, to: now }, fleet: query.fleet, names });
    // A login finds a proxy that is listed with none only if that is alone at its address.
    for (const among of [withDeparted(search, departed), withDeparted(search, [])]) {
      const found = await findProxies(proxy, among);
      if (found.length > 0) return requireNames(found);
    }
    // It may be in what cannot be read.
    if (names && problems.length > 0) return names;
    if (problems[0]) throw new Error(problems[0]);
  }
  return requireNames([]);
}

export function journalOf(problems: readonly string[]): Journal {
  return { ...newJournal(), faults: [...new Set(problems)].map((message) => ({ scope: "job", message })) };
}
