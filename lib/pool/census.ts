// Who is in the pool, who is out and why. Being in is decided by the rule that hands proxies out.
import { isBeingProbed, isStale, poolRule } from "../proxies/pool.ts";
import { sitesOver } from "../proxies/site.ts";
import { type Tally, verdictName } from "../proxies/verdict.ts";
import type { FleetProxy } from "../proxies/view.ts";
import type { FleetView } from "./fleet-view.ts";
import type { Pool } from "./reader.ts";

/** The questions that can be asked of a proxy at one time, for one site or for none. */
export interface Judge {
  readonly isStale: (proxy: FleetProxy) => boolean;
  /** A hold lasts only while something probes. After that its verdicts are stale. */
  readonly isHeld: (check: Pick<FleetProxy, "heldFor" | "fleet">) => boolean;
  /** Zero if it is not paused. */
  readonly pausedUntil: (proxy: FleetProxy) => number;
  readonly isBanned: (proxy: FleetProxy) => boolean;
  readonly failsCheck: (proxy: FleetProxy) => boolean;
  /** It is healthy, but its last probe failed, and that counts. */
  readonly isShaky: (proxy: FleetProxy) => boolean;
  /** Its verdict's reason, or Paused, Held, Waiting, Banned or FailsCheck. Nothing if it is in the pool. */
  readonly whyOut: (proxy: FleetProxy) => string | undefined;
}

/** With no `site`, `isBanned` and `failsCheck` speak of any site, and neither puts a proxy out. */
export function judgeOf({ fleets, restrictions }: Pool, now: number, site?: string): Judge {
  const probed = new Set(fleets.filter((fleet) => isBeingProbed(fleet, now)).map(({ name }) => name));
  const isInPool = poolRule(fleets, { site, restrictions });
  const over = site === undefined ? undefined : sitesOver(site);
  const applies = (it: string): boolean => over?.includes(it) ?? true;
  const isHeld: Judge["isHeld"] = ({ heldFor, fleet }) => Boolean(heldFor) && probed.has(fleet);
  const pausedUntil = (proxy: FleetProxy): number => restrictions.pauses.until(proxy);
  const isBanned = ({ name }: FleetProxy): boolean =>
    restrictions.bansOf(name)?.some((it) => applies(it.site)) ?? false;
  return {
    isStale: (proxy) => (proxy.heldFor ? !isHeld(proxy) : isStale(proxy, now)),
    isHeld,
    pausedUntil,
    isBanned,
    failsCheck: (proxy) => failedSites(proxy).some(applies),
    isShaky: ({ healthy, consecutiveFailures, heldFor }) => healthy === true && consecutiveFailures > 0 && !heldFor,
    whyOut(proxy) {
      if (isInPool(proxy)) return undefined;
      if (pausedUntil(proxy) > 0) return "Paused";
      if (proxy.healthy) return isBanned(proxy) ? "Banned" : "FailsCheck";
      return proxy.reason ?? (isHeld(proxy) ? "Held" : "Waiting");
    },
  };
}

function failedSites({ checks }: FleetProxy): string[] {
  const sites: string[] = [];
  // It runs for every proxy, and most have no site check.
  for (const name in checks) if (checks[name]?.healthy === false) sites.push(...checks[name].sites);
  return sites;
}

export interface Census extends Readonly<Tally> {
  readonly total: number;
  readonly inPool: number;
  /** Those that are out, by cause. Failures come first, the commonest at the top. */
  readonly out: readonly { readonly reason: string; readonly isDown: boolean; readonly amount: number }[];
  /** Unhealthy, and not paused. */
  readonly down: number;
  readonly paused: number;
  /** When the last pause ends. */
  readonly pausedUntil: number;
  /** Of those in the pool. */
  readonly banned: number;
  readonly failing: number;
  readonly shaky: number;
  readonly stale: number;
  readonly held: number;
  /** Empty if there was none. */
  readonly lastProbe: string;
  /** "Not probed" means that each is skipped, as when a budget is used up, and so no result is coming. */
  readonly freshness: "No results yet" | "Not probed" | "Fresh" | "Held" | "Partly stale" | "Stale";
}

/** `unstored` are listed too, and wait for their first verdict. */
export function censusOf(proxies: readonly FleetProxy[], judge: Judge, unstored = 0): Census {
  const verdicts = { healthy: 0, unhealthy: 0, unknown: unstored };
  const sums = { inPool: 0, down: 0, paused: 0, pausedUntil: 0, banned: 0, failing: 0, shaky: 0, stale: 0, held: 0 };
  const out = new Map(unstored > 0 ? [["Waiting", { reason: "Waiting", isDown: false, amount: unstored }]] : []);
  let [lastProbe, judged] = ["", 0];
  for (const proxy of proxies) {
    verdicts[verdictName(proxy)]++;
    if (proxy.lastProbe && proxy.lastProbe > lastProbe) lastProbe = proxy.lastProbe;
    if (proxy.healthy !== null || proxy.heldFor) judged++;
    if (judge.isHeld(proxy)) sums.held++;
    if (judge.isStale(proxy)) sums.stale++;
    const reason = judge.whyOut(proxy);
    if (reason === undefined) {
      sums.inPool++;
      if (judge.isBanned(proxy)) sums.banned++;
      if (judge.failsCheck(proxy)) sums.failing++;
      if (judge.isShaky(proxy)) sums.shaky++;
      continue;
    }
    const isDown = proxy.healthy === false && reason !== "Paused";
    if (isDown) sums.down++;
    if (reason === "Paused") {
      sums.paused++;
      sums.pausedUntil = Math.max(sums.pausedUntil, judge.pausedUntil(proxy));
    }
    out.set(reason, { reason, isDown, amount: (out.get(reason)?.amount ?? 0) + 1 });
  }
  const unjudged = out.has("Waiting") || proxies.length === 0 ? "No results yet" : "Not probed";
  const age = sums.stale === judged ? "Stale" : sums.stale > 0 ? "Partly stale" : "Fresh";
  return {
    ...verdicts,
    ...sums,
    total: proxies.length + unstored,
    out: [...out.values()].sort((a, b) => Number(b.isDown) - Number(a.isDown) || b.amount - a.amount),
    lastProbe,
    freshness: sums.held > 0 ? "Held" : judged === 0 ? unjudged : age,
  };
}

/** A run stores a list's new proxies a bucket at a time, and all of them by its end. */
export function countUnstored(fleets: readonly FleetView[]): number {
  return fleets.reduce((sum, { listed, samples, proxies, problems }) => {
    const isUnderWay = listed && listed.since > (samples.at(-1)?.at ?? 0) && problems.length === 0;
    return sum + (isUnderWay ? Math.max(0, listed.proxies - proxies.length) : 0);
  }, 0);
}

/** Of the proxies in the pool, how many a site loses. One may be both banned and failing. */
export interface SiteLosses {
  readonly out: number;
  readonly banned: number;
  readonly failing: number;
  /** They stay in its pool, but nothing can fetch what its check asks for. */
  readonly held: number;
}

/**
 * Gives the sites that have a check or a ban, and what any host loses. It visits each proxy once, however many sites
 * there are. `judge` is for no site.
 */
export function siteLosses(
  { fleets, restrictions }: Pick<Pool, "fleets" | "restrictions">,
  proxies: readonly FleetProxy[],
  judge: Judge,
): { sites: string[]; of: (host: string) => SiteLosses } {
  const losses = {
    out: new Map<string, number>(),
    banned: new Map<string, number>(),
    failing: new Map<string, number>(),
    held: new Map<string, number>(),
  };
  const checks = fleets.flatMap((fleet) => Object.values(fleet.checks));
  const sites = new Set(checks.flatMap((check) => check.sites));
  /** A site covers its subdomains, so a proxy counts only at the highest of those that refuse it. */
  function note(counts: Map<string, number>, refusing: ReadonlySet<string>): void {
    for (const site of refusing) {
      const isCovered = refusing.size > 1 && sitesOver(site).some((it) => it !== site && refusing.has(it));
      if (!isCovered) counts.set(site, (counts.get(site) ?? 0) + 1);
    }
  }
  for (const proxy of proxies) {
    const [banned, failing] = [restrictions.bansOf(proxy.name)?.map(({ site }) => site) ?? [], failedSites(proxy)];
    for (const site of banned) sites.add(site);
    const held = Object.values(proxy.checks).flatMap((check) => (check.heldFor ? check.sites : []));
    if (banned.length + failing.length + held.length === 0 || judge.whyOut(proxy)) continue;
    note(losses.banned, new Set(banned));
    note(losses.failing, new Set(failing));
    note(losses.held, new Set(held));
    note(losses.out, new Set([...banned, ...failing]));
  }
  function of(host: string): SiteLosses {
    const sum = (counts: Map<string, number>): number =>
      sitesOver(host).reduce((total, site) => total + (counts.get(site) ?? 0), 0);
    return { out: sum(losses.out), banned: sum(losses.banned), failing: sum(losses.failing), held: sum(losses.held) };
  }
  return { sites: [...sites], of };
}
