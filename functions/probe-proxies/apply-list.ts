import { isDeepStrictEqual } from "node:util";
import { CLOCK_SKEW_MILLIS, HOUR } from "../../lib/clock.ts";
import { groupBy } from "../../lib/group-by.ts";
import { NEVER_PROBED } from "../../lib/proxies/check-state.ts";
import { eventBetween, type ProxyEvent } from "../../lib/proxies/event.ts";
import { proxyId, type ProxyRecord } from "../../lib/proxies/proxy.ts";
import type { Fault } from "../../lib/runtime/journal.ts";
import { covers, type ListedProxy, type Listing } from "../../lib/sources/source.ts";
import { type Bucket, bucketOf, fitInBucket, MAX_STATES_A_BUCKET } from "../../lib/state/buckets.ts";
import { FLEET_KEPT_MILLIS } from "../../lib/state/fleets.ts";
import { count } from "../../lib/text.ts";
import { type SiteSettings, withSiteStates } from "./site-states.ts";
import { MAX_AHEAD_MILLIS, type RunStart, startingRecord } from "./starting-state.ts";

/** A list that was cut short by mistake is usually mended within this time, and then no streak is lost. */
const UNLISTED_KEPT_MILLIS = HOUR;
const MIN_UNLISTED_KEPT = 32;

interface DraftRow {
  readonly record: ProxyRecord;
  /** Missing for a stored proxy that this run's list does not have. */
  readonly listed?: ListedProxy;
  /** What the store has for it. */
  readonly stored?: ProxyRecord["checks"];
  /** Of any of its checks. */
  readonly events: readonly ProxyEvent[];
}

/** A bucket with the list applied, before anything is written. */
export interface BucketDraft {
  readonly bucket: Omit<Bucket, "proxies" | "states">;
  readonly rows: readonly DraftRow[];
  readonly proxiesChanged: boolean;
  /** The labels that the list gives now did not fit. */
  readonly hasFormerLabels?: boolean;
  /** The site checks whose states did not fit. */
  readonly refusedChecks: readonly string[];
  /** When it must be written. `lost`: never, since another run knows better. */
  readonly write: "none" | "atEnd" | "soon" | "lost";
}

interface Settings extends RunStart {
  readonly bucketCount: number;
  readonly sites?: SiteSettings;
  /** The list came in a message, and could not be taken again under the lease. */
  readonly wasSent?: boolean;
}

/** When the newest list applied to these buckets was taken. */
export function newestListOf(buckets: readonly Bucket[], now: number): number {
  return Math.max(0, ...buckets.map(({ listedAt }) => listedAt).filter((time) => time <= now + MAX_AHEAD_MILLIS));
}

/** A proxy with no host has no state. */
export function isStorable({ checks }: ProxyRecord): boolean {
  return checks.default.skip !== "NoHost";
}

/** Gives a draft of each bucket that this run may probe, and says why it may not probe the rest. */
export function applyList(
  listing: Listing,
  buckets: Iterable<Bucket>,
  settings: Settings,
): { drafts: BucketDraft[]; faults: Fault[]; warnings: string[] } {
  const listedIn = groupBy(listing.proxies, ({ name }) => bucketOf(name, settings.bucketCount));

  const drafts: BucketDraft[] = [];
  const problems: string[] = [];
  let outdated = 0;
  let refused = 0;
  let unlabelled = 0;
  for (const bucket of buckets) {
    const { unreadable } = bucket;
    if (unreadable) problems.push(`${unreadable.message} ${CONSEQUENCES[unreadable.fault]}`);
    if (unreadable?.fault === "newer") continue;
    if (newestListOf([bucket], settings.now) > listing.listedAt) {
      outdated += 1;
      continue;
    }
    const listed = listedIn.get(bucket.index) ?? [];
    const draft = draftOf(bucket, listed, listing, settings);
    refused += listed.length - (draft?.rows.filter((row) => row.listed).length ?? 0);
    if (draft?.hasFormerLabels) unlabelled += 1;
    if (draft) drafts.push(draft);
  }
  if (refused > 0) {
    const cause = "their buckets are full. Split the fleet, or shorten its names and labels.";
    problems.push(`${count(refused, "proxy was", "proxies were")} not probed: ${cause}`);
  }
  for (const name of new Set(drafts.flatMap(({ refusedChecks }) => refusedChecks))) {
    const buckets = count(drafts.filter(({ refusedChecks }) => refusedChecks.includes(name)).length, "bucket");
    problems.push(
      `the check ${name} was not run in ${buckets}, for lack of room. Split the fleet, or give checks a selector.`,
    );
  }
  if (unlabelled > 0) {
    const kept = `the proxies of ${count(unlabelled, "bucket")} keep their former labels`;
    problems.push(`${kept}: the new ones do not fit. Split the fleet, or shorten its labels.`);
  }
  return {
    drafts,
    faults: problems.map((problem) => ({ scope: "job", message: `${listing.name}: ${problem}` })),
    warnings: outdated > 0 ? [`${listing.name}: left ${count(outdated, "bucket")} to a run with a newer list.`] : [],
  };
}

const CONSEQUENCES = { damaged: "What it held starts afresh.", newer: "Its proxies were not probed." };

/** Gives nothing if even the proxies that the bucket already has no longer fit in it. */
function draftOf(
  bucket: Bucket,
  listed: readonly ListedProxy[],
  listing: Listing,
  settings: Settings,
): BucketDraft | undefined {
  const { now } = settings;
  const proxies = new Map(bucket.proxies.map((proxy) => [proxy.name, proxy]));
  const states = new Map(bucket.states.map((state) => [state.id, state]));
  const rowOf = (record: ProxyRecord, listed?: ListedProxy): DraftRow => {
    const { id, name, identity } = record.proxy;
    const before = states.get(id);
    const isNews = before !== undefined || isStorable(record);
    const events = (isNews ? Object.keys({ ...before?.checks, ...record.checks }) : []).flatMap((check) => {
      const [from = NEVER_PROBED, to = NEVER_PROBED] = [before?.checks[check], record.checks[check]];
      return eventBetween(from, to, { at: now, proxy: name, check }) ?? [];
    });
    return { record, listed, events, stored: before?.identity === identity ? before.checks : undefined };
  };

  const started = listed.map((proxy) => {
    const known = proxies.get(proxy.name);
    const id = known?.id ?? proxyId(proxy.name);
    return startingRecord(proxy, { id, endpoint: known?.endpoint, state: states.get(id) }, settings);
  });
  const { sites = { checks: [], foreign: [] } } = settings;
  const place = { fleet: listing.name, areObjects: listing.resource !== undefined, now };
  const { records, refused: refusedChecks } = withSiteStates(started, sites, place);
  const listedRows = records.map((record, at) => rowOf(record, listed[at]));
  const names = new Set(listed.map(({ name }) => name));
  const missing = bucket.proxies.flatMap((proxy) => {
    const state = states.get(proxy.id);
    if (names.has(proxy.name) || state?.identity !== proxy.identity) return [];
    const record = whenMissing({ proxy, checks: state.checks }, listing, now);
    return record ? [rowOf(record)] : [];
  });
  const elsewhere = missing.filter(({ record }) => record.proxy.unlistedAt === 0);
  const unlisted = missing.filter(({ record }) => record.proxy.unlistedAt > 0);

  const proxiesOf = (rows: readonly DraftRow[]): Bucket["proxies"] =>
    rows.flatMap(({ record }) => (isStorable(record) ? record.proxy : []));
  const isUnchanged = (rows: readonly DraftRow[]): boolean => {
    const next = proxiesOf(rows);
    return next.length === proxies.size && next.every((proxy) => isDeepStrictEqual(proxies.get(proxy.name), proxy));
  };
  const withFormerLabels = ({ record, ...row }: DraftRow): DraftRow => {
    const labels = proxies.get(record.proxy.name)?.labels ?? {};
    return { ...row, record: { ...record, proxy: { ...record.proxy, labels } } };
  };
  // Room is made first at the cost of proxies that have left, then of those that are new, then of new labels.
  const storedRows = listedRows.filter(({ stored }) => stored);
  const choices = [
    () => [...listedRows, ...newestOf(unlisted, listed.length)],
    () => listedRows,
    () => storedRows,
    () => storedRows.map(withFormerLabels),
  ];
  for (const choose of choices) {
    const rows = [...choose(), ...elsewhere];
    const proxiesChanged = !isUnchanged(rows);
    const stateCount = rows.reduce((total, { record }) => total + Object.keys(record.checks).length, 0);
    if (choose === choices[0] && stateCount > MAX_STATES_A_BUCKET) continue;
    if (proxiesChanged && !fitInBucket(proxiesOf(rows))) continue;
    // Only a list that is surely the newer one may take a verdict away. Otherwise the bucket is left to the next round.
    const isDoubtful = settings.wasSent && newestListOf([bucket], now) >= listing.listedAt - CLOCK_SKEW_MILLIS;
    const write = isDoubtful && takesAway(bucket, rows) ? "lost" : urgencyOf(bucket, rows, proxiesChanged);
    const hasFormerLabels = choose === choices.at(-1);
    const { proxies: _proxies, states: _states, ...rest } = bucket;
    return {
      bucket: rest,
      rows,
      proxiesChanged: proxiesChanged || bucket.isOld === true,
      hasFormerLabels,
      refusedChecks,
      write,
    };
  }
  return undefined;
}

/** What becomes of a stored proxy that the list does not have. Gives nothing if it is forgotten. */
function whenMissing(record: ProxyRecord, listing: Listing, now: number): ProxyRecord | undefined {
  const { proxy, checks } = record;
  if (proxy.unlistedAt === 0 && !covers(listing, proxy.name)) {
    return Math.max(checks.default.probedAt, checks.default.slot) > now - FLEET_KEPT_MILLIS ? record : undefined;
  }
  const unlistedAt = Math.min(proxy.unlistedAt || now, now);
  if (now - unlistedAt >= UNLISTED_KEPT_MILLIS) return undefined;
  const state = { ...checks.default, skip: "Unlisted" as const, error: "", heldFor: "" };
  return { proxy: { ...proxy, unlistedAt }, checks: { ...checks, default: state } };
}

/** There is room for the largest group that left at once, and for as many again as are listed. */
function newestOf(unlisted: readonly DraftRow[], listedCount: number): DraftRow[] {
  const groups = new Map<number, number>();
  for (const { proxy } of unlisted.map(({ record }) => record)) {
    groups.set(proxy.unlistedAt, (groups.get(proxy.unlistedAt) ?? 0) + 1);
  }
  return unlisted
    .toSorted((a, b) => b.record.proxy.unlistedAt - a.record.proxy.unlistedAt)
    .slice(0, Math.max(0, ...groups.values()) + Math.max(MIN_UNLISTED_KEPT, listedCount));
}

function takesAway({ states }: Bucket, rows: readonly DraftRow[]): boolean {
  const kept = rows.filter(({ stored, record }) => stored && record.proxy.unlistedAt === 0);
  const ids = new Set(kept.map(({ record }) => record.proxy.id));
  return states.some(({ id, checks }) => checks.default.skip !== "Unlisted" && !ids.has(id));
}

function urgencyOf(bucket: Bucket, rows: readonly DraftRow[], proxiesChanged: boolean): BucketDraft["write"] {
  if (rows.some(({ events }) => events.length > 0)) return "soon";
  const storable = rows.filter(({ record }) => isStorable(record));
  const isSaved =
    storable.length === bucket.states.length &&
    storable.every(({ record, stored }) => isDeepStrictEqual(record.checks, stored));
  return isSaved && !proxiesChanged && !bucket.isOld && !bucket.unreadable ? "none" : "atEnd";
}
