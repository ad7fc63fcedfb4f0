import { type Clock, MINUTE, SECOND, timestamp } from "../clock.ts";
import { messageOf } from "../errors.ts";
import type { Restrictions } from "../proxies/restrictions.ts";
import { configuredNames, type FleetConfig, withRoles } from "../state/fleet-roles.ts";
import { listFleets } from "../state/fleets.ts";
import { type LastRun, readLastRun } from "../state/runs.ts";
import type { Store } from "../store/store.ts";
import { type FleetView, type FleetWithRole, type Focus, hasResults, readFleet, viewOf } from "./fleet-view.ts";
import { Kept, type Reading } from "./kept.ts";
import { restrictionsReader, type StoredRestrictions } from "./restrictions.ts";

/** Bans and pauses must take hold within 5 s, and a dead proxy should leave as soon. */
const READ_EVERY_MILLIS = 2 * SECOND;
/** DynamoDB sends every bucket, changed or not, and bills for it. So a large pool there is read less often. */
const WASTE = { leastMillis: 5 * SECOND, mostMillis: MINUTE, bytesAMilli: 200 };

/** Stands for the fleet of a config that names no source. */
export const THE_CLUSTER = "the cluster";

/** All that the store says of the proxies. */
export interface Pool {
  readonly fleets: readonly FleetView[];
  readonly restrictions: Restrictions;
  /** When the fleets began to be read. */
  readonly readAt: number;
  /** The config's sources of which the store knows nothing yet. */
  readonly awaited: readonly string[];
  /** Of the probe job. The fleets are never older than it. */
  readonly lastRun?: LastRun;
  /** Documents that cannot be read, besides the fleets' buckets. One may hide a whole fleet. */
  readonly listProblems: readonly string[];
  /** The same, for bans and pauses. */
  readonly restrictionProblems: readonly string[];
  /** Why all this may be out of date: the store cannot be read, or this process cannot save its results. */
  readonly storeProblems: readonly string[];
  /** Why the store cannot be read now. */
  readonly readFailure?: string;
}

export interface PoolContext {
  readonly store: Store;
  readonly clock: Clock;
  readonly config?: FleetConfig;
}

/** Picks the fleets whose proxies are read. The others are given without any. */
type Wanted = (fleets: readonly FleetWithRole[]) => readonly FleetWithRole[];

export type FocusIn = (fleet: FleetWithRole) => Focus;

type Fleets = Pick<Pool, "fleets" | "awaited" | "lastRun" | "listProblems"> & {
  readonly wastedBytes: number;
  readonly config: FleetConfig;
};

/** For a process that asks once. */
export function readPool(context: PoolContext, wanted?: Wanted): Promise<Pool> {
  return new PoolReader(context, wanted).read();
}

/** Reads the pool for as long as a process lives. Once a reading has worked, it never fails: the last one serves on. */
export class PoolReader {
  /** It decides the fleets' roles, even while the store cannot be read. */
  config: FleetConfig;
  readonly #context: PoolContext;
  readonly #wanted: Wanted;
  readonly #focusIn?: FocusIn;
  readonly #fleets: Kept<Fleets>;
  readonly #restrictions: Kept<StoredRestrictions>;

  constructor(context: PoolContext, wanted: Wanted = (all) => all, focusIn?: FocusIn) {
    const { store, clock, config = { directory: "" } } = context;
    const readRestrictions = restrictionsReader(store);
    this.config = config;
    this.#context = context;
    this.#wanted = wanted;
    this.#focusIn = focusIn;
    this.#fleets = new Kept(clock, (last) => this.#readFleets(last), lifetimeOf);
    this.#restrictions = new Kept(
      clock,
      () => readRestrictions(clock.now()),
      () => READ_EVERY_MILLIS,
    );
  }

  /** As the store has it now. */
  async read(): Promise<Pool> {
    return this.#poolOf(...(await Promise.all([this.#fleets.renew(), this.#restrictions.renew()])));
  }

  /** As it was a moment ago. It is cheap to call for every request. */
  async get(): Promise<Pool> {
    return this.#poolOf(...(await Promise.all([this.#fleets.get(), this.#restrictions.get()])));
  }

  /** Makes the next answer hold a ban that this process has just written. */
  noteBan(): void {
    this.#restrictions.outdate();
  }

  /** Gives `take` the pool, or why there is none, whenever a reading is due. Ends when `signal` aborts. */
  async follow(signal: AbortSignal, take: (pool: Pool | Error) => Promise<void> | void): Promise<void> {
    for (;;) {
      await this.#context.clock.sleep(READ_EVERY_MILLIS, signal);
      if (signal.aborted) return;
      this.#restrictions.outdate();
      if (this.#fleets.leftMillis <= READ_EVERY_MILLIS) this.#fleets.outdate();
      await take(await this.get().catch((error: unknown) => new Error(messageOf(error))));
    }
  }

  #poolOf(fleets: Reading<Fleets>, restricted: Reading<StoredRestrictions>): Pool {
    const { store, clock } = this.#context;
    const old = [fleets, restricted].find(({ failure }) => failure !== undefined);
    const { config, ...read } = fleets.value;
    const unsaved = store.writeFailure?.();
    return {
      ...read,
      ...(config !== this.config && underConfig(read.fleets, this.config)),
      readAt: fleets.readAt,
      readFailure: old?.failure,
      restrictions: restricted.value.restrictions.at(clock.now()),
      restrictionProblems: restricted.value.problems,
      storeProblems: [
        ...(old
          ? [`this is the pool of ${timestamp(old.readAt)}, since no newer one can be read: ${old.failure}`]
          : []),
        ...(unsaved ? [`results cannot be saved, so verdicts may be out of date: ${unsaved}`] : []),
      ],
    };
  }

  async #readFleets(last: Fleets | undefined): Promise<Fleets> {
    const { store, clock } = this.#context;
    const { config } = this;
    const lastRun = await readLastRun(store, "probe-proxies").catch(() => undefined);
    const listed = await listFleets(store, clock.now());
    const all = withRoles(listed.fleets, config);
    const wanted = new Set(this.#wanted(all));
    const known = new Map(last?.fleets.map((fleet) => [fleet.id, fleet]));
    const fleets: FleetView[] = [];
    let wastedBytes = 0;
    for (const fleet of all) {
      const read = wanted.has(fleet)
        ? await readFleet(this.#context, fleet, known.get(fleet.id), this.#focusIn?.(fleet))
        : undefined;
      fleets.push(read?.view ?? viewOf(fleet, []));
      wastedBytes += read?.wastedBytes ?? 0;
      known.delete(fleet.id);
    }
    // A fleet that is missing may be the one whose document cannot be read.
    if (listed.problems.length > 0) fleets.push(...known.values());
    const awaited = awaitedSources(fleets, config);
    return { fleets, awaited, lastRun, listProblems: listed.problems, wastedBytes, config };
  }
}

function lifetimeOf({ wastedBytes }: Fleets): number {
  if (wastedBytes === 0) return READ_EVERY_MILLIS;
  return Math.min(WASTE.mostMillis, Math.max(WASTE.leastMillis, wastedBytes / WASTE.bytesAMilli));
}

function underConfig(read: readonly FleetView[], config: FleetConfig): Pick<Pool, "fleets" | "awaited"> {
  const fleets = withRoles(read, config);
  return { fleets, awaited: awaitedSources(fleets, config) };
}

function awaitedSources(fleets: readonly FleetView[], config: FleetConfig): string[] {
  const known = fleets.filter((fleet) => fleet.role === "served" && hasResults(fleet));
  const names = configuredNames(config);
  if (names) return [...names].filter((name) => !known.some((fleet) => fleet.name === name));
  return config.proxies && known.length === 0 ? [THE_CLUSTER] : [];
}
