import { Option } from "commander";
import { UsageError } from "../../lib/errors.ts";
import { oncePerKey } from "../../lib/once.ts";
import { problemsOf, staleWarnings, unlistedWarnings, whyAwaited, whyUnknown } from "../../lib/pool/doubts.ts";
import type { FleetView } from "../../lib/pool/fleet-view.ts";
import { type Pool, readPool, THE_CLUSTER } from "../../lib/pool/reader.ts";
import { missingLogins, render, TEXT_FORMATS, type TextFormat } from "../../lib/proxies/pool-text.ts";
import { chosenFleets, type FleetChoice, pool, selected } from "../../lib/proxies/pool.ts";
import type { Selector } from "../../lib/proxies/selector.ts";
import { site } from "../../lib/proxies/site.ts";
import { loginFields, withoutLogin } from "../../lib/proxies/upstream.ts";
import { describeTally, tally } from "../../lib/proxies/verdict.ts";
import { asJson, describeDoubts, type FleetProxy } from "../../lib/proxies/view.ts";
import { withEnvironment } from "../../lib/runtime/environment.ts";
import type { Environment } from "../../lib/runtime/job.ts";
import { didItsWork } from "../../lib/state/runs.ts";
import { grouped } from "../../lib/text.ts";
import { addSelector, type CommonFlags, fleetName, newClusterCommand, parsedBy } from "../flags.ts";
import { note, print, printProblems, printReport } from "../output.ts";
import { groupCsv, groupsOf, groupTable } from "../proxy-groups.ts";
import { openLogins } from "../proxy-search.ts";
import { proxyCsv, proxyTable } from "../proxy-table.ts";
import { withSession } from "../session.ts";

interface Flags extends CommonFlags {
  fleet?: string;
  selector?: Selector;
  site?: string;
  healthy?: boolean;
  unhealthy?: boolean;
  groupBy?: string;
  credentials?: boolean;
  format: "table" | "csv" | TextFormat;
}

export const proxies = newClusterCommand("proxies", "Show the stored verdicts, or hand out the pool")
  .option("--fleet <name>", "only this fleet, even if it is retired", fleetName)
  .option("-l, --selector <selector>", "only proxies with these labels, as in country=DE", addSelector)
  .option("--healthy", "only the pool: the proxies that may be used")
  .option("--site <host>", "only the pool for this site", parsedBy(site))
  .addOption(
    new Option("--unhealthy", "only the unhealthy proxies; with --site, all that are not in its pool").conflicts(
      "healthy",
    ),
  )
  .addOption(new Option("--group-by <label>", "count the verdicts for each value of a label").conflicts("credentials"))
  .option("--credentials", "add the logins, from the sources")
  .addOption(
    new Option("--format <format>", "how to print them; haproxy and squid imply --healthy")
      .choices(["table", "csv", ...TEXT_FORMATS])
      .default("table"),
  )
  .action((flags: Flags) => {
    const { format, unhealthy, groupBy } = flags;
    const isConfig = format === "haproxy" || format === "squid";
    if (isConfig && unhealthy) throw new UsageError(`--format ${format} gives only healthy proxies.`);
    if (groupBy !== undefined && (isConfig || format === "urls"))
      throw new UsageError("--group-by gives a table or csv.");
    const healthy = flags.healthy || isConfig || (flags.site !== undefined && !unhealthy);
    return withSession(flags, (host) => withEnvironment(host, (it) => showProxies(it, { ...flags, healthy })));
  });

async function showProxies(environment: Environment, flags: Flags): Promise<void> {
  const { clock, journal } = environment;
  const { format, groupBy } = flags;
  const choice: FleetChoice = { fleet: flags.fleet, withByHand: true };
  const stored = await readPool(environment, (all) => chosenFleets(all, choice));
  const fleets = chosenFleets(stored.fleets, choice).map((fleet) => inNamespace(fleet, flags.namespace));
  const awaited = flags.healthy ? whyAwaited(stored, stillAwaited(stored, environment.config), flags.fleet) : [];
  if (flags.fleet !== undefined && fleets.length + awaited.length + stored.listProblems.length === 0) {
    throw new UsageError(`no fleet has that name. The store has: ${namesOf(stored.fleets) || "none"}.`);
  }

  const { restrictions } = stored;
  const query = { ...choice, selector: flags.selector, site: flags.site, restrictions };
  const all = selected(fleets, query);
  const usable = pool(fleets, query);
  const shown = flags.healthy ? usable : flags.unhealthy ? unfit(all, usable, flags) : all;
  const logins = flags.credentials ? await (await openLogins()).find(environment, fleets, shown) : undefined;
  const upstreamOf = logins ? oncePerKey(logins.upstreamOf) : withoutLogin;
  const problems = [...problemsOf(stored), ...(logins?.problems ?? [])];
  // A script would take an empty list for a dead fleet.
  if (flags.healthy && problems.length === 0 && !usable.some(upstreamOf)) {
    problems.push(...awaited, ...whyUnknown(fleets, flags.selector, usable));
  } else {
    const unlisted = logins ? shown.filter((proxy) => !upstreamOf(proxy) && logins.isUnlisted(proxy)) : [];
    journal.warnings.push(...awaited, ...unlistedWarnings(unlisted));
  }
  journal.warnings.push(...staleWarnings(fleets, clock.now()));
  journal.faults.push(...problems.map((message) => ({ scope: "job" as const, message })));
  if (!flags.fleet) noteRoles(stored.fleets, flags);

  if (!flags.json && format !== "table" && format !== "csv") {
    const upstreams = shown.flatMap((proxy) => upstreamOf(proxy) ?? []);
    const { text, warnings } = render(format, upstreams);
    journal.warnings.push(...missingLogins(upstreams, "Add --credentials."), ...warnings);
    process.stdout.write(text);
    return printProblems(journal);
  }

  const rows = shown.flatMap((proxy) => {
    const upstream = logins && upstreamOf(proxy);
    // A proxy whose login cannot be had is of no use.
    if (logins && !upstream && flags.healthy) return [];
    return { ...asJson(proxy), ...restrictions.of(proxy), ...(upstream && loginFields(upstream)) };
  });
  const groups = groupBy === undefined ? undefined : { label: groupBy, groups: groupsOf(shown, groupBy) };
  if (!flags.json && format === "csv") {
    print(groups ? groupCsv(groups) : proxyCsv(rows, flags));
    return printProblems(journal);
  }
  const summary =
    all.length > 0
      ? [describeTally(tally(all)), ...describeDoubts(all)].join("; ") + poolNote(all, usable, flags)
      : whyNone(stored.fleets, flags);
  const result = { proxies: rows, groups: groups?.groups };
  printReport({ ...journal, result, summary }, flags, () =>
    groups ? groupTable(groups) : proxyTable(rows, clock.now()),
  );
}

/**
 * After a run with no fault, a source that has no results is known to be empty. That run may have been of another list,
 * so a list must have a stored fleet to show for it. An empty cluster stores none.
 */
function stillAwaited({ awaited, fleets, lastRun }: Pool, config: Environment["config"]): readonly string[] {
  if (!didItsWork(lastRun)) return awaited;
  const { files, fleet = THE_CLUSTER, sources = [] } = config.proxies ?? {};
  const known = [...chosenFleets(fleets, {}), ...sources.filter(({ cluster }) => cluster)].map(({ name }) => name);
  return awaited.filter((name) => !known.includes(name) && (files !== undefined || name !== fleet));
}

function unfit(all: readonly FleetProxy[], usable: readonly FleetProxy[], flags: Flags): FleetProxy[] {
  if (flags.site === undefined) return all.filter(({ healthy }) => healthy === false);
  const inPool = new Set(usable);
  return all.filter((proxy) => !inPool.has(proxy));
}

/** Says why the pool is smaller than the number of healthy proxies. */
function poolNote(all: readonly FleetProxy[], usable: readonly FleetProxy[], flags: Flags): string {
  if (flags.site !== undefined) return `; ${grouped(usable.length)} in the pool for ${flags.site}`;
  const paused = tally(all).healthy - usable.length;
  return paused > 0 ? `; ${grouped(paused)} of the healthy paused` : "";
}

function inNamespace(fleet: FleetView, namespace: string | undefined): FleetView {
  return namespace
    ? { ...fleet, proxies: fleet.proxies.filter(({ name }) => name.startsWith(`${namespace}/`)) }
    : fleet;
}

function noteRoles(fleets: readonly FleetView[], { healthy }: Flags): void {
  const [retired, byHand] = ["retired", "byHand"].map((it) => namesOf(fleets.filter(({ role }) => role === it)));
  if (retired) note(`Retired, and left out: ${retired}. See one with --fleet, or remove it with \`rounds forget\`.`);
  if (byHand && healthy) note(`Shown here, but not in the config, and so not served or exported: ${byHand}.`);
}

function namesOf(fleets: readonly FleetView[]): string {
  return fleets.map(({ name }) => name).join(", ");
}

function whyNone(fleets: readonly FleetView[], flags: Flags): string {
  if (flags.selector && fleets.length > 0) return "No proxy matches the selector.";
  return fleets.length > 0 ? "No proxies to show." : "No verdicts are stored yet. Run `rounds probe` first.";
}
