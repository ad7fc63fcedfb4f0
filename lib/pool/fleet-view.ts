import { pMapIterable } from "p-map";
import type { Clock } from "../clock.ts";
import { type FleetProxy, withSharedExits } from "../proxies/view.ts";
import { bucketOf, indexesOf, READS_AT_ONCE } from "../state/buckets.ts";
import type { FleetRole } from "../state/fleet-roles.ts";
import type { Fleet } from "../state/fleets.ts";
import type { Store } from "../store/store.ts";
import { fetchPart, NO_PART, type Part } from "./part.ts";

export type FleetWithRole = Fleet & { readonly role: FleetRole };

export interface FleetView extends FleetWithRole {
  /** One for each bucket. None if the fleet's proxies were not asked for. */
  readonly parts: readonly Part[];
  /** In the order of the source. It is put together when first used. */
  readonly proxies: readonly FleetProxy[];
  /** Its buckets that could not be read. */
  readonly problems: readonly string[];
}

/** Only the buckets that hold these are unpacked. A name tells its bucket, so the others are not even fetched. */
export interface Focus {
  readonly names?: readonly string[];
  /** A host and a port. */
  readonly address?: string;
}

/** Unpacks only the buckets that have changed since `last`. If none has, `parts` is the same array. */
export async function readFleet(
  context: { store: Store; clock: Clock },
  fleet: FleetWithRole,
  last: FleetView | undefined,
  { names, address }: Focus = {},
): Promise<{ view: FleetView; wastedBytes: number }> {
  // Each proxy's view holds these.
  const isSame = last?.name === fleet.name && JSON.stringify(last.checks) === JSON.stringify(fleet.checks);
  const known = isSame ? last.parts : [];
  const fetching = pMapIterable(
    indexesOf([0, fleet.bucketCount - 1]),
    (index) =>
      names?.every((name) => bucketOf(name, fleet.bucketCount) !== index)
        ? { unpack: () => Promise.resolve(NO_PART), wastedBytes: 0 }
        : fetchPart(context, fleet, index, known[index] ?? NO_PART, address),
    { concurrency: READS_AT_ONCE },
  );
  const parts: Part[] = [];
  let wastedBytes = 0;
  for await (const fetched of fetching) {
    parts.push(await fetched.unpack());
    wastedBytes += fetched.wastedBytes;
  }
  return { view: viewOf(fleet, parts.every((part, index) => part === known[index]) ? known : parts), wastedBytes };
}

const inOrder = new WeakMap<readonly Part[], FleetProxy[]>();

export function viewOf(fleet: FleetWithRole, parts: readonly Part[]): FleetView {
  return {
    ...fleet,
    parts,
    problems: parts.flatMap(({ problem }) => problem ?? []),
    get proxies() {
      const proxies =
        inOrder.get(parts) ??
        withSharedExits(([] as FleetProxy[]).concat(...parts.map((part) => part.proxies))).sort(
          (a, b) => (a.line ?? 0) - (b.line ?? 0) || (a.name < b.name ? -1 : 1),
        );
      inOrder.set(parts, proxies);
      return proxies;
    },
  };
}

/** Refusals come sooner than answers, so dead proxies alone count only once a run has ended. */
export function hasResults({ parts, samples }: FleetView): boolean {
  return samples.some(({ healthy, unhealthy }) => healthy + unhealthy > 0) || parts.some((part) => part.hasHealthy);
}
