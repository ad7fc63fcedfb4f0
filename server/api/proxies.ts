import { ReadableStream } from "node:stream/web";
import type { Handler } from "hono";
import * as z from "zod";
import type { FoundLogins } from "../../functions/probe-proxies/job.ts";
import { timestamp } from "../../lib/clock.ts";
import {
  countStale,
  problemsOf,
  staleWarnings,
  unlistedWarnings,
  whyAwaited,
  whyUnknown,
} from "../../lib/pool/doubts.ts";
import type { FleetView } from "../../lib/pool/fleet-view.ts";
import { describeHold } from "../../lib/proxies/hold.ts";
import { missingLogins, render, TEXT_FORMATS } from "../../lib/proxies/pool-text.ts";
import { bestFirst, chosenFleets, isStale, poolRule } from "../../lib/proxies/pool.ts";
import { pricesOf } from "../../lib/proxies/prices.ts";
import type { Restrictions } from "../../lib/proxies/restrictions.ts";
import { matches, selector } from "../../lib/proxies/selector.ts";
import { site } from "../../lib/proxies/site.ts";
import type { Span } from "../../lib/proxies/spans.ts";
import { loginFields, type Upstream, withoutLogin } from "../../lib/proxies/upstream.ts";
import type { FleetProxy } from "../../lib/proxies/view.ts";
import type { Host } from "../../lib/runtime/job.ts";
import { describeIssues } from "../../lib/schema-errors.ts";
import type { Called } from "../callers.ts";
import type { History } from "../history.ts";
import type { ServedPool } from "../served-pool.ts";

const wholeNumber = z.string().regex(/^\d+$/, "write a whole number").transform(Number);

const proxiesQuery = z.strictObject({
  fleet: z.string().min(1).optional(),
  selector: selector.optional(),
  site: site.optional(),
  maxLatencyMillis: wholeNumber.optional(),
  order: z.enum(["latency", "random"]).default("latency"),
  limit: z.coerce.number().int().min(1).optional(),
  credentials: z.stringbool().default(false),
  format: z.enum(["json", ...TEXT_FORMATS]).default("json"),
});

export const PROXIES_PATH = "/api/proxies";

const NOT_SHARED = "this server gives no credentials. Set serve.shareCredentials and serve.token.";
const NO_LOGINS: FoundLogins = { upstreamOf: withoutLogin, isUnlisted: () => false, problems: [] };

export function proxiesRoute(host: Host, served: ServedPool, history: History): Handler<Called> {
  const prices = pricesOf(host.config);
  const ranking = rankings(prices);
  return async (c) => {
    const parameters = Object.entries(c.req.queries());
    // Taking only the first of two selectors would hand out what the second excludes.
    const repeated = parameters.flatMap(([name, values]) => (values.length > 1 ? `${name}: give it only once` : []));
    const { data: query, error } = proxiesQuery.safeParse(c.req.query());
    if (!query || repeated.length > 0) return c.json({ errors: error ? describeIssues(error) : repeated }, 400);
    if (query.credentials && !host.config.serve?.shareCredentials) return c.json({ errors: [NOT_SHARED] }, 403);

    const pool = await served.get();
    const { restrictions } = pool;
    const now = host.clock.now();
    const { selector: bounds } = c.var.caller;
    const wanted = [...bounds, ...(query.selector ?? [])];
    // Not even a warning may tell a client of fleets that it has no part in.
    const isShown = ({ proxies: all }: FleetView): boolean => all.some(({ labels }) => matches(bounds, labels));
    const fleets = chosenFleets(bounds.length > 0 ? pool.fleets.filter(isShown) : pool.fleets, query);
    const isUsable = poolRule(fleets, { ...query, selector: wanted, restrictions });
    const usable = ranking(fleets, now).filter(({ proxy }) => isUsable(proxy));
    const proxies = usable.map(({ proxy }) => proxy);
    const { upstreamOf, isUnlisted, problems } = query.credentials ? await served.loginsOf(fleets, proxies) : NO_LOGINS;
    const ordered = query.order === "random" ? shuffled(usable, prices) : usable;
    const given: Ranked[] = [];
    const upstreams: Upstream[] = [];
    const unlisted: FleetProxy[] = [];
    for (const entry of ordered) {
      if (given.length === query.limit) break;
      const upstream = upstreamOf(entry.proxy);
      if (upstream) upstreams.push(upstream);
      if (upstream || !query.credentials) given.push(entry);
      else if (isUnlisted(entry.proxy)) unlisted.push(entry.proxy);
    }

    const errors = [...problemsOf(pool, fleets), ...problems];
    const isUnknown = given.length === 0 && problems.length === 0;
    const waiting = [
      ...whyAwaited(pool, served.stillAwaited(pool), query.fleet),
      ...(isUnknown ? whyUnknown(fleets, wanted, proxies) : unlistedWarnings(unlisted)),
    ];
    const stale = staleWarnings(fleets, now);
    // A crawler would take an empty list for a dead fleet.
    if (given.length === 0 && errors.length + waiting.length > 0) {
      return c.json({ errors: [...errors, ...waiting] }, 503, { "Retry-After": "5" });
    }
    if (query.fleet && fleets.length === 0) return c.json({ errors: ["no fleet has that name."] }, 404);

    if (query.format === "json") {
      const past = await history.lastDay({ mayWait: pool.readFailure === undefined });
      const rows = given.map((entry, at) => {
        if (entry.past !== past?.window) {
          const uptime = past?.uptimeOf(entry.proxy) ?? null;
          Object.assign(entry, { past: past?.window, uptime, row: uptime === entry.uptime ? entry.row : undefined });
        }
        if (query.credentials) return jsonOf(entry, restrictions, upstreams[at]);
        // Bans come and go between reads, so a row that has any is not kept.
        return restrictions.bansOf(entry.proxy.name)
          ? jsonOf(entry, restrictions)
          : (entry.row ??= jsonOf(entry, restrictions));
      });
      const body = jsonBody(rows, { readAt: timestamp(pool.readAt), errors, warnings: [...waiting, ...stale] });
      // A Response copies a buffer twice, but hands a stream on as it is.
      return c.body(ReadableStream.from([body]) as globalThis.ReadableStream, 200, {
        "Content-Type": "application/json",
        "Content-Length": `${body.length}`,
      });
    }
    const { text, warnings } = render(query.format, upstreams);
    // A header cannot hold every fleet's name.
    const doubts = [
      ...(errors.length + waiting.length > 0 ? ["proxies may be missing or dead. The JSON answer says why."] : []),
      ...(stale.length > 0 ? ["some verdicts are stale. Probing has stopped, or is behind."] : []),
    ];
    for (const warning of [...missingLogins(upstreams, "Add credentials=true."), ...warnings, ...doubts]) {
      c.header("X-Rounds-Warning", warning, { append: true });
    }
    return c.text(text);
  };
}

interface Ranked {
  readonly proxy: FleetProxy;
  readonly stale: boolean;
  uptime: number | null;
  /** The time that `uptime` is for. */
  past?: Span;
  /** Its JSON, with no bans and no login. */
  row?: Buffer;
}

/**
 * Gives the proxies of some fleets, best first. Requests share a thread with the probes, so that is worked out again
 * only when a bucket has changed or a verdict has turned stale.
 */
function rankings(
  prices: ReadonlyMap<string, number>,
): (fleets: readonly FleetView[], now: number) => readonly Ranked[] {
  const kept = new Map<string, { inputs: unknown[]; ranked: Ranked[] }>();
  return (fleets, now) => {
    const choice = fleets.map(({ id }) => id).join("\n");
    const inputs = fleets.flatMap((fleet) => [fleet.parts, countStale(fleet, now)]);
    const last = kept.get(choice);
    if (last?.inputs.every((input, at) => input === inputs[at])) return last.ranked;
    const rows = new Map(last?.ranked.map((entry) => [entry.proxy, entry]));
    const ranked = bestFirst(([] as FleetProxy[]).concat(...fleets.map(({ proxies }) => proxies)), prices, now).map(
      (proxy) => {
        const [known, stale] = [rows.get(proxy), isStale(proxy, now)];
        return known?.stale === stale ? known : { proxy, stale, uptime: null, past: undefined, row: undefined };
      },
    );
    kept.set(choice, { inputs, ranked });
    return ranked;
  };
}

/** Dear and stale ones still come last. */
function shuffled(entries: readonly Ranked[], prices: ReadonlyMap<string, number>): Ranked[] {
  const decks = new Map<number, Ranked[]>();
  for (const entry of entries) {
    const price = prices.get(entry.proxy.fleet) ?? 0;
    const key = entry.stale ? -1 - price : price;
    const deck = decks.get(key) ?? [];
    const place = Math.floor(Math.random() * (deck.length + 1));
    deck.push(deck[place] ?? entry);
    deck[place] = entry;
    decks.set(key, deck);
  }
  return ([] as Ranked[]).concat(...decks.values());
}

function jsonBody(rows: Buffer[], rest: object): Buffer {
  const [first] = rows;
  const parts = first ? rows.with(0, first.subarray(1)) : [];
  return Buffer.concat([Buffer.from('{"proxies":['), ...parts, Buffer.from(`],${JSON.stringify(rest).slice(1)}`)]);
}

/** With the comma that goes before it. */
function jsonOf({ proxy, stale, uptime }: Ranked, restrictions: Restrictions, upstream?: Upstream): Buffer {
  const { name, endpoint, latencyMillis, lastProbe, since, fleet, labels, line, exitAddress, heldFor, checks } = proxy;
  const { bans } = restrictions.of(proxy);
  const row = {
    name,
    endpoint,
    latencyMillis,
    lastProbe,
    since,
    uptime,
    stale,
    fleet,
    labels,
    line,
    exitAddress,
    heldFor,
    heldBecause: heldFor && describeHold(heldFor, proxy.lastError ?? ""),
    checks,
    bans,
  };
  return Buffer.from(`,${JSON.stringify(upstream ? { ...row, ...loginFields(upstream) } : row)}`);
}
