import { timestamp } from "../../lib/clock.ts";
import { UsageError } from "../../lib/errors.ts";
import { problemsOf } from "../../lib/pool/doubts.ts";
import { findOneProxy, readPoolAround, requireNames, UnknownProxyError } from "../../lib/pool/find.ts";
import type { FleetView } from "../../lib/pool/fleet-view.ts";
import { readPool } from "../../lib/pool/reader.ts";
import { type Scope, scopeTest } from "../../lib/proxies/pauses.ts";
import { selector } from "../../lib/proxies/selector.ts";
import type { FleetProxy } from "../../lib/proxies/view.ts";
import type { Host } from "../../lib/runtime/job.ts";
import { newJournal } from "../../lib/runtime/journal.ts";
import { addPause, endPauses, MAX_PAUSE_MILLIS, readPauses } from "../../lib/state/pauses.ts";
import { count, grouped } from "../../lib/text.ts";
import { type CommonFlags, lengthUpTo, newCommand, parsedBy } from "../flags.ts";
import { printReport } from "../output.ts";
import { searchOf } from "../proxy-search.ts";
import { withSession } from "../session.ts";

interface Flags extends CommonFlags {
  selector?: string;
}

const PROXIES = "names from `rounds proxies`, or the proxies' URLs";
const SELECTOR = [
  "-l, --selector <selector>",
  "the proxies with these labels, as in vendor=acme",
  joinSelector,
] as const;

export const pause = newCommand("pause", "Take proxies out of the pool, the alerts and the uptime for a time")
  .argument("[proxy...]", PROXIES)
  .option(...SELECTOR)
  .requiredOption("--for <duration>", "how long, as in 2h", lengthUpTo(MAX_PAUSE_MILLIS))
  .action((given: string[], flags: Flags & { for: number }) => {
    if (given.length === 0 && !flags.selector) throw new UsageError("name the proxies, or select them with -l.");
    return withSession(flags, async (host) => {
      const [first, second] = given;
      const pool = await (first && !second ? readPoolAround(host, first) : readPool(host));
      const { fleets } = pool;
      const scope = await scopeOf(host, fleets, given, flags);
      const paused = inUse(fleets).filter(scopeTest(scope)).length;
      if (paused === 0) throw new UsageError("no proxy matches, so nothing was paused.");
      const until = timestamp((await addPause(host, scope, flags.for)).until);
      const summary = `Paused ${count(paused, "proxy", "proxies")} until ${until}.`;
      printReport({ ...newJournal(), warnings: problemsOf(pool), result: { paused, until }, summary }, flags, () => "");
    });
  });

export const resume = newCommand("resume", "End a pause early")
  .argument("[proxy...]", PROXIES)
  .option(...SELECTOR)
  .option("--all", "end every pause")
  .action((given: string[], flags: Flags & { all?: boolean }) => {
    if (Boolean(flags.all) === (given.length > 0 || Boolean(flags.selector))) {
      throw new UsageError("name the proxies or select them with -l, or else give --all.");
    }
    return withSession(flags, async (host) => {
      const pool = await readPool(host);
      const { fleets } = pool;
      const { pauses } = pool.restrictions;
      // A proxy that has left its list may still be paused.
      const known = new Set(pauses.all.flatMap(({ names = [] }) => names));
      const scope = await scopeOf(host, fleets, given, flags, known);
      await endPauses(
        host,
        scope,
        fleets.flatMap(({ proxies }) => proxies),
      );

      const after = await readPauses(host.store, host.clock.now());
      const paused = inUse(fleets).filter((proxy) => pauses.until(proxy) > 0);
      const stillPaused = paused.filter((proxy) => after.pauses.until(proxy) > 0).length;
      const resumed = paused.length - stillPaused;
      const summary = `Resumed ${count(resumed, "proxy", "proxies")}.${stillPaused ? ` Still paused: ${grouped(stillPaused)}.` : ""}`;
      const warnings = problemsOf({ ...pool, restrictionProblems: after.problems });
      printReport({ ...newJournal(), warnings, result: { resumed, stillPaused }, summary }, flags, () => "");
    });
  });

/** An empty one, as from a variable that is not set, would cover everything. */
function joinSelector(text: string, earlier?: string): string {
  const joined = earlier ? `${earlier},${text.trim()}` : text.trim();
  parsedBy(selector.refine((requirements) => requirements.length > 0, "the selector is empty"))(joined);
  return joined;
}

async function scopeOf(
  host: Host,
  fleets: readonly FleetView[],
  given: readonly string[],
  flags: Flags,
  known: ReadonlySet<string> = new Set(),
): Promise<Scope> {
  const search = searchOf(host, fleets);
  const names = new Set<string>();
  for (const [at, text] of given.entries()) {
    const found = known.has(text)
      ? [text]
      : await findOneProxy(text, search)
          .then(requireNames)
          .catch((error: unknown) => {
            const isOneOfMany = error instanceof UnknownProxyError && given.length > 1;
            throw isOneOfMany ? new UsageError(`proxy ${at + 1} of ${given.length}: ${error.message}`) : error;
          });
    for (const name of found) names.add(name);
  }
  return { names: names.size > 0 ? [...names] : undefined, selector: flags.selector };
}

function inUse(fleets: readonly FleetView[]): FleetProxy[] {
  return fleets.flatMap(({ role, proxies }) => (role === "retired" ? [] : proxies));
}
