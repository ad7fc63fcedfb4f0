import { SECOND, timestamp } from "../clock.ts";
import { oncePerKey } from "../once.ts";
import { count } from "../text.ts";
import { type CheckState, recentResults } from "./check-state.ts";
import { labelsOf } from "./labels.ts";
import type { Labels, ProxyRecord } from "./proxy.ts";
import { type Verdict, verdictOf } from "./verdict.ts";

/** A fleet's named checks, and the sites that each speaks for. */
export type CheckSites = Readonly<Record<string, { readonly sites: readonly string[] }>>;

/** What one check says of a proxy. */
export interface CheckView extends Verdict {
  /** When the verdict began, if it has one and that is known. */
  readonly since: string | null;
  readonly latencyMillis: number | null;
  readonly lastProbe: string | null;
  readonly lastError: string | null;
  readonly consecutiveFailures: number;
  /** The target that nothing can fetch, while the verdict is held. */
  readonly heldFor?: string;
}

export type SiteCheckView = CheckView & CheckSites[string];

/** An entry of `proxies` in JSON output. Its own verdict is the health check's. */
export interface ProxyView extends CheckView {
  readonly name: string;
  readonly endpoint: string | null;
  readonly fleet: string;
  /** With the built-in ones. */
  readonly labels: Labels;
  readonly line?: number;
  readonly exitAddress?: string;
  /** How many other proxies of the fleet have the same exit, if any do. */
  readonly sharesExitWith?: number;
  /** The named checks that have a state for it. */
  readonly checks: Readonly<Record<string, SiteCheckView>>;
}

/** A stored proxy, as the page and the API need it. */
export interface FleetProxy extends ProxyView {
  /** Up to 30 results, oldest first: 1 for a success, 0 for a failure. */
  readonly recent: string;
  /** When its next probe falls due, in epoch ms. Null while it is skipped. */
  readonly dueAt: number | null;
}

/** What a count of verdicts does not show: the proxies that are held, and the healthy ones whose last probe failed. */
export function describeDoubts(proxies: readonly ProxyView[]): string[] {
  const held = proxies.filter(({ heldFor }) => heldFor).length;
  const failing = proxies.filter((it) => it.healthy && it.consecutiveFailures > 0 && !it.heldFor).length;
  return [
    ...(held > 0 ? [`${count(held, "verdict")} held`] : []),
    ...(failing > 0 ? [`${count(failing, "healthy proxy", "healthy proxies")} failing`] : []),
  ];
}

/** Of the healthy ones. */
export function medianLatency(proxies: readonly CheckView[]): number | null {
  const latencies = Float64Array.from(proxies.flatMap((it) => (it.healthy ? (it.latencyMillis ?? []) : []))).sort();
  return latencies[Math.floor(latencies.length / 2)] ?? null;
}

const NO_CHECKS = Object.freeze({});

/** Gives the function that shows a proxy of this fleet. Its `labels` are all that a selector sees. */
export function viewer(fleet: string, sites: CheckSites = {}): (record: ProxyRecord, labels?: Labels) => FleetProxy {
  // A fleet's probes fall in few seconds and have few histories, so each text is made once, and shared.
  const recentOf = oncePerKey((recent: number) => recentResults({ recent }));
  const named = Object.entries(sites);
  const secondOf = oncePerKey((second: number) => timestamp(second * SECOND));
  const timeOf = (millis: number): string => secondOf(Math.floor(millis / SECOND));

  function checksOf({ checks }: ProxyRecord): ProxyView["checks"] {
    if (named.length === 0) return NO_CHECKS;
    const views: Record<string, SiteCheckView> = {};
    for (const [name, check] of named) {
      const state = Object.hasOwn(checks, name) && checks[name];
      if (state) views[name] = Object.assign(checkView(state, timeOf), check);
    }
    return views;
  }

  return (record, labels = labelsOf(fleet, record.proxy)) => {
    const { proxy } = record;
    const state = record.checks.default;
    // A spread here would make a large fleet a tenth slower to read.
    const own = checkView(state, timeOf);
    return {
      name: proxy.name,
      endpoint: proxy.endpoint || null,
      healthy: own.healthy,
      reason: own.reason,
      since: own.since,
      latencyMillis: own.latencyMillis,
      lastProbe: own.lastProbe,
      lastError: own.lastError,
      consecutiveFailures: own.consecutiveFailures,
      heldFor: own.heldFor,
      fleet,
      labels,
      line: proxy.line || undefined,
      exitAddress: state.exitAddress || undefined,
      checks: checksOf(record),
      recent: recentOf(state.recent),
      dueAt: state.skip ? null : state.slot + state.slotMillis,
    };
  };
}

function checkView(state: CheckState, timeOf: typeof timestamp): CheckView {
  const { healthy, reason } = verdictOf(state);
  return {
    healthy,
    reason,
    since: state.since && !state.skip ? timeOf(state.since) : null,
    latencyMillis: state.latencyMillis,
    lastProbe: state.probedAt ? timeOf(state.probedAt) : null,
    lastError: state.error || null,
    consecutiveFailures: state.failures,
    heldFor: state.heldFor || undefined,
  };
}

/** `fleet` has all of the fleet's proxies. */
export function withSharedExits<P extends ProxyView>(
  proxies: readonly P[],
  fleet: readonly Pick<ProxyView, "exitAddress">[] = proxies,
): P[] {
  const exits = new Map<string | undefined, number>();
  for (const { exitAddress } of fleet) if (exitAddress) exits.set(exitAddress, (exits.get(exitAddress) ?? 0) + 1);
  return proxies.map((proxy) => {
    const sharesExitWith = (exits.get(proxy.exitAddress) ?? 1) - 1;
    return sharesExitWith > 0 ? { ...proxy, sharesExitWith } : proxy;
  });
}

/** Without what only the page and the pool's rules need. */
export function asJson({ recent: _recent, dueAt: _dueAt, ...view }: FleetProxy): ProxyView {
  return view;
}
