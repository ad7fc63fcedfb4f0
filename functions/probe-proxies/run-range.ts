import { CLOCK_SKEW_MILLIS } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import type { ProxyRecord } from "../../lib/proxies/proxy.ts";
import { sitesOf } from "../../lib/proxies/site-check.ts";
import type { CheckSites } from "../../lib/proxies/view.ts";
import { withCredentials } from "../../lib/sources/credentials.ts";
import type { ListedProxy, Listing } from "../../lib/sources/source.ts";
import { type Bucket, eachBucket, type Range } from "../../lib/state/buckets.ts";
import type { Fleet } from "../../lib/state/fleets.ts";
import { storeId } from "../../lib/state/store-id.ts";
import { readUnsavedMarks } from "../../lib/state/unsaved.ts";
import type { Lease } from "../../lib/store/lease.ts";
import { count } from "../../lib/text.ts";
import { applyList, newestListOf } from "./apply-list.ts";
import type { Context, Options } from "./context.ts";
import { probeDue } from "./engine/driver.ts";
import type { Engine } from "./engine/engine.ts";
import type { ProbeCounts } from "./engine/report.ts";
import { announceVerdicts, logEvents } from "./events.ts";
import { withRangeLease } from "./range-lease.ts";
import { RangeState } from "./range-state.ts";
import { publishStatus } from "./status-publisher.ts";

/** The part of a fleet that one process probes. */
interface RangeWork {
  readonly fleet: Fleet;
  readonly listing: Listing;
  readonly range: Range;
  readonly engine: Engine;
  /** Takes the list again. A worker that was sent its list has no way to. */
  readonly relist?: () => Promise<Listing>;
}

export interface RangeResult extends ProbeCounts {
  /** The proxies of this run's list, in its order. */
  readonly listed: readonly ProxyRecord[];
  /** Those, and the range's proxies in other namespaces. */
  readonly all: readonly ProxyRecord[];
  /** If they may differ from what the fleet's document says, as in a dry run. */
  readonly checks?: CheckSites;
}

/** Probes one range of buckets, under its lease unless it is a dry run. */
export function runRange(context: Context, work: RangeWork, options: Options): Promise<RangeResult> {
  if (options.dryRun) return probeRange(context, work, options);
  const onWait = (): void => context.observer?.waiting?.(work.fleet.name);
  return withRangeLease(context, { fleetId: work.fleet.id, range: work.range, onWait }, (lease) =>
    probeRange({ ...context, signal: lease.signal }, work, options, lease),
  );
}

async function probeRange(context: Context, work: RangeWork, options: Options, lease?: Lease): Promise<RangeResult> {
  const { store, journal } = context;
  const { fleet } = work;
  const { resource } = work.listing;
  const cluster = resource && context.cluster;
  const ownId = cluster && lease && (await storeId(store));

  // Load, and apply the list.
  const { state, proxies } = await openRange(context, work, { lease, ownId, jitter: options.until !== undefined });

  // Publish what is committed, beside the probes.
  const publishing = Promise.all([
    lease && announceVerdicts(context, state.commits()),
    lease && logEvents(context, fleet, state),
    ownId && publishStatus(context, state.commits(), { ...options, cluster, resource, proxies, storeId: ownId, lease }),
  ]);

  // Probe, and commit.
  const probing = probeDue(context, state, { ...options, ...work, proxies, beganAt: work.listing.listedAt });
  const counts = await probing.finally(async () => {
    await state.close().catch((error: unknown) => {
      journal.faults.push({ scope: "job", message: `${fleet.name}: results were not saved: ${messageOf(error)}` });
    });
    await publishing;
  });

  // Report.
  const listed = proxies.flatMap(({ name }) => state.recordOf(name) ?? []);
  for (const { proxy, checks } of listed) {
    const { skip, error } = checks.default;
    if (skip && skip !== "NoHost") journal.faults.push({ scope: "object", message: `${proxy.name}: ${error}.` });
  }
  const lost = state.lostCount();
  if (lost > 0) {
    journal.warnings.push(
      `${fleet.name}: another run saved first, so results for ${count(lost, "proxy", "proxies")} were dropped.`,
    );
  }
  return { ...counts, listed, all: state.records(), checks: { ...fleet.checks, ...sitesOf(context.settings.checks) } };
}

/** A function of its own, so that the buckets as they were read do not stay in memory during the probes. */
async function openRange(
  context: Context,
  work: RangeWork,
  { lease, ownId, jitter }: { lease?: Lease; ownId?: string; jitter: boolean },
): Promise<{ state: RangeState; proxies: readonly ListedProxy[] }> {
  const { store, clock, journal } = context;
  const { fleet, range } = work;
  const cluster = work.listing.resource && context.cluster;
  const buckets: Bucket[] = [];
  for await (const bucket of eachBucket(store, fleet, { range, now: clock.now(), toWrite: !!lease }))
    buckets.push(bucket);
  const marks = await readUnsavedMarks(store, fleet.id);
  const { listedAt, ...listing } = await newestListing(context, work, buckets, lease);
  const proxies = cluster ? await withCredentials(context, cluster.kube, listing.proxies) : listing.proxies;

  const { checks: own = {} } = context.settings;
  const sites = { checks: Object.values(own), foreign: Object.keys(fleet.checks).filter((name) => !own[name]) };
  const { drafts, faults, warnings } = applyList({ ...listing, listedAt, proxies }, oneByOne(buckets), {
    now: clock.now(),
    bucketCount: fleet.bucketCount,
    sites,
    jitter,
    storeId: ownId,
    wasSent: !work.relist,
  });
  journal.faults.push(...faults);
  journal.warnings.push(...warnings);
  return { state: new RangeState(context, drafts, { fleetId: fleet.id, listedAt, lease, marks }), proxies };
}

/** Empties the array as it goes, so that a large fleet is never held twice. */
function* oneByOne(buckets: Bucket[]): Iterable<Bucket> {
  for (let bucket; (bucket = buckets.shift());) yield bucket;
}

/** Takes the list again if the buckets may know a newer one. */
async function newestListing(
  { clock, signal }: Context,
  { listing, relist }: RangeWork,
  buckets: readonly Bucket[],
  lease: Lease | undefined,
): Promise<Listing> {
  const newest = newestListOf(buckets, clock.now());
  // Of two lists taken within the skew of each other, the clocks cannot say which is the newer.
  if (!relist || (!lease?.waited && newest < listing.listedAt - CLOCK_SKEW_MILLIS)) return listing;
  if (newest > clock.now()) await clock.sleep(Math.min(newest - clock.now(), CLOCK_SKEW_MILLIS), signal);
  const again = await relist();
  if (again.key !== listing.key) throw new Error(`${listing.name} was replaced while this run waited.`);
  return again;
}
