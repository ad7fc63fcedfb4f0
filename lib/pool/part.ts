import type { Clock } from "../clock.ts";
import { labelsOf } from "../proxies/labels.ts";
import { staleAt } from "../proxies/pool.ts";
import type { Proxy } from "../proxies/proxy.ts";
import { type FleetProxy, viewer } from "../proxies/view.ts";
import { CHECKS, PROXIES, splitKeys, type StoredChecks } from "../state/bucket-format.ts";
import { bucketItems, listedRecords } from "../state/buckets.ts";
import type { Fleet } from "../state/fleets.ts";
import { readOldBucket } from "../state/old-buckets.ts";
import { decodeDocument, type DocumentType, expanded, UnreadableDocumentError } from "../store/documents.ts";
import type { Item, Store } from "../store/store.ts";

/** Less than this is unpacked in about a millisecond, which is what a pause would cost. */
const PAUSE_FROM_BYTES = 2048;
/** A server that has a pool is in no hurry. At full speed it would make garbage faster than that is collected. */
const BYTES_A_PAUSED_MILLI = 1500;

/** One bucket, as readers need it. It stays the same object for as long as the store has the same. */
export interface Part {
  /** Those that their source listed at its last run. */
  readonly proxies: readonly FleetProxy[];
  /** The id and the identity of each, which join it to its next state. One string takes far less memory than many. */
  readonly keys: string;
  readonly checksVersion?: string;
  readonly proxiesVersion?: string;
  readonly hasHealthy: boolean;
  /** Those that wait for their first verdict. */
  readonly pending: readonly FleetProxy[];
  /** When each verdict turns stale. Counting these is far quicker than visiting the proxies. */
  readonly staleAt: Float64Array;
  /** Why it cannot be read. It then has what was last read. */
  readonly problem?: string;
}

export const NO_PART: Part = { proxies: [], keys: "", hasHealthy: false, pending: [], staleAt: new Float64Array() };

/** A bucket as it was fetched. `unpack` gives way to other work between its steps. */
interface Fetched {
  readonly unpack: () => Promise<Part>;
  /** The store sent what we had already. */
  readonly wastedBytes: number;
}

export async function fetchPart(
  { store, clock }: { store: Store; clock: Clock },
  fleet: Fleet,
  index: number,
  last: Part,
  /** A bucket with no proxy at this host and port is given as empty. */
  address?: string,
): Promise<Fetched> {
  const known = [last.checksVersion, last.proxiesVersion].filter((version) => version !== undefined);
  let [checks, proxies] = await bucketItems(store, fleet, index, known);
  if (!checks && clock.now() < fleet.oldBucketsUntil) {
    const old = await readOldBucket(store, fleet, index, {});
    const part =
      "proxies" in old
        ? partOf(fleet, withLabels(fleet, old.proxies), old.states)
        : { ...NO_PART, problem: old.unreadable?.message };
    return { unpack: () => Promise.resolve(part.proxies.length > 0 || part.problem ? part : NO_PART), wastedBytes: 0 };
  }
  if (address && proxies && lacks(proxies, address)) return { unpack: () => Promise.resolve(NO_PART), wastedBytes: 0 };
  const hasSameChecks = checks?.version === last.checksVersion;
  // A part with no version may have come from an old bucket.
  if (hasSameChecks && proxies?.version === last.proxiesVersion && (known.length > 0 || last === NO_PART)) {
    const wastedBytes = (checks?.body.length ?? 0) + (proxies?.body.length ?? 0);
    return { unpack: () => Promise.resolve(last), wastedBytes };
  }
  // We keep no states, so new proxies cannot be joined to the old ones.
  const isWhole = last.problem !== undefined || (hasSameChecks && checks !== undefined);
  if (isWhole) [checks, proxies] = await bucketItems(store, fleet, index);

  async function decode<T>(type: DocumentType<T>, item: Item | undefined): Promise<T | undefined> {
    const document = item && decodeDocument(type, item);
    if (document instanceof UnreadableDocumentError) throw document;
    if (item && item.body.length >= PAUSE_FROM_BYTES)
      await clock.sleep(last === NO_PART ? 0 : item.body.length / BYTES_A_PAUSED_MILLI);
    return document?.value;
  }

  async function unpack(): Promise<Part> {
    const versions = { checksVersion: checks?.version, proxiesVersion: proxies?.version };
    try {
      const isSameList = !isWhole && proxies !== undefined && proxies.version === last.proxiesVersion;
      const listed = isSameList ? listedIn(last) : withLabels(fleet, (await decode(PROXIES, proxies)) ?? []);
      return { ...partOf(fleet, listed, (await decode(CHECKS, checks))?.states ?? []), ...versions };
    } catch (error) {
      if (!(error instanceof UnreadableDocumentError)) throw error;
      return { ...last, ...versions, problem: error.message };
    }
  }
  return { unpack, wastedBytes: 0 };
}

/** To search the stored text takes a twentieth of the time that unpacking does. */
function lacks({ body, format }: Item, address: string): boolean {
  try {
    return format === PROXIES.format && !expanded(body).includes(`//${address}"`);
  } catch {
    return false;
  }
}

function withLabels({ name }: Fleet, proxies: readonly Proxy[]): Proxy[] {
  return proxies.flatMap((proxy) => (proxy.unlistedAt ? [] : Object.assign(proxy, { labels: labelsOf(name, proxy) })));
}

/** So that names and labels are unpacked only when the list changes, and shared between readings. */
function listedIn({ proxies, keys }: Part): Proxy[] {
  return splitKeys(keys).map(({ id, identity }, at) => {
    const { name, endpoint, line = 0, labels } = proxies[at] as FleetProxy;
    return { name, id, identity, endpoint: endpoint ?? "", line, labels, unlistedAt: 0 };
  });
}

function partOf(fleet: Fleet, listed: readonly Proxy[], states: readonly StoredChecks[]): Part {
  const view = viewer(fleet.name, fleet.checks);
  const proxies = listedRecords({ proxies: listed, states }).map((record) => view(record, record.proxy.labels));
  return {
    proxies,
    keys: listed.map(({ id, identity }) => id + identity).join(""),
    hasHealthy: proxies.some(({ healthy }) => healthy),
    pending: proxies.filter(({ healthy, reason }) => healthy === null && reason === null),
    staleAt: new Float64Array(proxies.map(staleAt)),
  };
}
