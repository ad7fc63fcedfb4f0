import { isDeepStrictEqual } from "node:util";
import type { FleetLogins, LoginReader } from "../../functions/probe-proxies/job.ts";
import { SECOND } from "../../lib/clock.ts";
import { problemsOf, staleWarnings, whyUnknown } from "../../lib/pool/doubts.ts";
import type { FleetView } from "../../lib/pool/fleet-view.ts";
import { accessIn, hasLostMost, type LoginTable } from "../../lib/pool/login-table.ts";
import type { Part } from "../../lib/pool/part.ts";
import { type Pool, PoolReader, readPool } from "../../lib/pool/reader.ts";
import type { Credentials } from "../../lib/proxies/endpoint.ts";
import { chosenFleets, type SiteRule, siteRule } from "../../lib/proxies/pool.ts";
import { pricesOf } from "../../lib/proxies/prices.ts";
import { hasListedLogin, isObjectName } from "../../lib/proxies/proxy.ts";
import { NO_RESTRICTIONS } from "../../lib/proxies/restrictions.ts";
import { describeTally, tally } from "../../lib/proxies/verdict.ts";
import type { FleetProxy } from "../../lib/proxies/view.ts";
import type { Host } from "../../lib/runtime/job.ts";
import { untilAborted, withDeadline } from "../../lib/signals.ts";
import { bucketOf } from "../../lib/state/buckets.ts";
import { configuredNames } from "../../lib/state/fleet-roles.ts";
import { type Member, newMember } from "./member.ts";
import { Roster } from "./roster.ts";

/** A list that has lost most of its proxies is half written, or its new ones wait for the next run. The old ones serve until then. */
const REPLACED_SERVES_MILLIS = 90 * SECOND;
const MAX_REPLACED_TABLES = 4;
const LOGINS_WAIT_MILLIS = SECOND / 2;
/** Other work goes first after so many proxies have been visited. */
const SLICE = 1000;

/** What the members of one fleet were made from. */
interface Joined {
  /** The source's present logins, and any that still serve. None if the source has never been read. */
  tables: readonly LoginTable[];
  replacedAt: number;
  readonly parts: { part: Part; tables: readonly LoginTable[]; members: Member[] }[];
}

/** Keeps the roster in step with the pool and the sources. */
export class Members {
  readonly roster = new Roster();
  readonly logins: LoginReader;
  /** When the members' pool began to be read. Zero before the first. */
  readAt = 0;
  hasHadProxies = false;
  /** For clients, so it names no place. The log has the details. */
  whyEmpty = "the store cannot be read. See the gateway's log";
  host: Host;
  #served: readonly FleetView[] = [];
  #restrictions = NO_RESTRICTIONS;
  #updating: Promise<void> | undefined;
  #next = nextUpdate();
  #visited = 0;
  readonly #reader: PoolReader;
  readonly #warn: (message: string) => void;
  /** By the fleet's name. */
  readonly #joined = new Map<string, Joined>();

  constructor(host: Host, logins: LoginReader, warn: (message: string) => void) {
    this.host = host;
    this.#reader = new PoolReader(host, (fleets) => chosenFleets(fleets, {}));
    this.logins = logins;
    this.#warn = warn;
  }

  use(host: Host): void {
    this.host = host;
    this.#reader.config = host.config;
    const prices = pricesOf(host.config);
    this.roster.usePrices(prices, prices.size === 0 || prices.size !== configuredNames(host.config)?.size);
  }

  /** With no host, the rule that holds for every host. */
  ruleFor(host?: string): SiteRule {
    this.#restrictions = this.#restrictions.at(this.host.clock.now());
    return siteRule(this.#served, this.#restrictions, host);
  }

  /** By a ban or a pause. `name` is the member's, or that of its exit. */
  isBarred({ proxy }: Member, name: string, host: string): boolean {
    return this.#restrictions.pauses.until(proxy) > 0 || this.#restrictions.isBanned(name, host);
  }

  credentialsOf({ proxy }: Member): Credentials | undefined {
    return accessOf(proxy, this.#joined.get(proxy.fleet)?.tables ?? [])?.credentials;
  }

  /** Whether a member's id names a proxy that is healthy in the store, even if we lack its login. */
  isHealthy(id: string): boolean {
    const [fleetName, name = ""] = id.split("\n");
    const fleet = this.#served.find((it) => it.name === fleetName);
    const part = fleet?.parts[bucketOf(name, fleet.bucketCount)];
    return part?.proxies.some((proxy) => proxy.healthy && proxy.name === name) ?? false;
  }

  /** Resolves after the next reading. Gives nothing unless that may bring first verdicts. */
  firstVerdicts(): Promise<void> | undefined {
    const isDue = ({ pending }: Part): boolean => pending.length > 0 && !pending[0]?.heldFor;
    return this.#served.some(({ parts }) => parts.some(isDue)) ? this.#next.done : undefined;
  }

  /** The first reading. */
  async read(): Promise<void> {
    this.#parseLists().catch(() => undefined);
    this.#take(await this.#reader.read().catch((error: unknown) => error as Error));
    await this.#updating;
  }

  get(): Promise<Pool> {
    return this.#reader.get();
  }

  /** Applies a ban that this gateway has just stored. */
  async noteBan(): Promise<void> {
    this.#reader.noteBan();
    this.#restrictions = (await this.#reader.get()).restrictions;
  }

  async follow(signal: AbortSignal, onRead: () => void): Promise<void> {
    await this.#reader.follow(signal, (pool) => {
      this.#take(pool);
      onRead();
    });
    await this.#updating;
    this.#next.resolve();
  }

  /** A long list is parsed in another process, which can work while this one unpacks the pool. */
  async #parseLists(): Promise<void> {
    const { fleets } = await readPool(this.host, () => []);
    const lists = chosenFleets(fleets, {}).filter(({ origin }) => origin?.kind === "list" || origin?.kind === "url");
    await Promise.all(lists.map((fleet) => this.logins.of(this.host, fleet)));
  }

  #take(pool: Pool | Error): void {
    if (pool instanceof Error) return this.#warn(`the pool cannot be read: ${pool.message}`);
    this.#restrictions = pool.restrictions;
    this.#updating ??= this.#update(pool).finally(() => {
      this.#updating = undefined;
      this.#next.resolve();
      this.#next = nextUpdate();
    });
  }

  async #update(pool: Pool): Promise<void> {
    const served = chosenFleets(pool.fleets, {});
    const now = this.host.clock.now();
    this.#served = served;
    const logins = served.map((fleet) => this.#loginsOf(fleet));
    for (const [at, fleet] of served.entries()) await this.#join(fleet, (await logins[at]) ?? {}, now);
    for (const [name, { parts }] of this.#joined) {
      if (served.some((fleet) => fleet.name === name)) continue;
      for (const { members } of parts) await this.#apply([], members, members.length);
      this.#joined.delete(name);
    }
    this.readAt = pool.readAt;
    this.hasHadProxies ||= this.roster.members.length > 0;
    const problems = problemsOf(pool);
    for (const message of [...problems, ...staleWarnings(served, now)]) this.#warn(message);
    if (this.roster.members.length > 0) return;
    this.whyEmpty = whyEmpty(pool.fleets, problems);
    this.#warn([`the pool is empty: ${this.whyEmpty}.`, ...whyUnknown(served, [], [])].join(" "));
  }

  /** Once we serve, a slow source must not hold the verdicts back. Its logins are taken at a later reading. */
  #loginsOf(fleet: FleetView): Promise<FleetLogins> {
    const reading = this.logins.of(this.host, fleet);
    if (this.readAt === 0) return reading;
    return withDeadline({ millis: LOGINS_WAIT_MILLIS }, (limit) => untilAborted(reading, limit)).catch(() => ({}));
  }

  async #join(fleet: FleetView, { table, problem }: FleetLogins, now: number): Promise<void> {
    const joined = this.#joined.get(fleet.name) ?? { tables: [], replacedAt: 0, parts: [] };
    this.#joined.set(fleet.name, joined);
    if (problem && fleet.parts.some(({ proxies }) => proxies.some(mayHaveLogin))) this.#warn(problem);
    const [last] = joined.tables;
    if (table !== undefined && table !== last) {
      const isReplaced = last !== undefined && hasLostMost(last, table);
      // However often it is replaced before the next run, the stored verdicts are about one of these.
      joined.tables = [table, ...joined.tables.slice(isReplaced ? 0 : 1).slice(-MAX_REPLACED_TABLES)];
      if (isReplaced) joined.replacedAt = now;
    }
    if (joined.tables.length > 1 && Math.abs(now - joined.replacedAt) > REPLACED_SERVES_MILLIS) {
      joined.tables = joined.tables.slice(0, 1);
    }

    const { tables } = joined;
    for (const [index, part] of fleet.parts.entries()) {
      const before = joined.parts[index];
      if (before?.part === part && before.tables === tables) continue;
      const left = new Map(before?.members.map((member) => [member.proxy.name, member]));
      const added: Member[] = [];
      const members = part.proxies.flatMap((proxy) => {
        if (!proxy.healthy) return [];
        const known = left.get(proxy.name);
        const isSame = known?.proxy.endpoint === proxy.endpoint && isDeepStrictEqual(known.proxy.labels, proxy.labels);
        if (!(isSame && before?.tables === tables) && !accessOf(proxy, tables)) return [];
        const member = isSame ? Object.assign(known, { proxy }) : newMember(proxy);
        if (isSame) left.delete(proxy.name);
        else added.push(member);
        return member;
      });
      joined.parts[index] = { part, tables, members };
      await this.#apply(added, [...left.values()], part.proxies.length);
    }
  }

  async #apply(added: Member[], left: Member[], visited: number): Promise<void> {
    this.roster.change(added, left);
    this.#visited += visited;
    if (this.#visited < SLICE) return;
    this.#visited = 0;
    await this.host.clock.sleep(0);
  }
}

function nextUpdate(): { done: Promise<void>; resolve: () => void } {
  let resolve = (): void => undefined;
  const done = new Promise<void>((it) => (resolve = it));
  return { done, resolve };
}

/** A source that this gateway cannot reach keeps out only the proxies that may need a login. */
function accessOf(proxy: FleetProxy, tables: readonly LoginTable[]): { credentials?: Credentials } | undefined {
  if (tables.length === 0) return mayHaveLogin(proxy) ? undefined : {};
  for (const table of tables) {
    const access = accessIn(table, proxy.name);
    if (access?.endpoint === proxy.endpoint) return access;
  }
  return undefined;
}

function mayHaveLogin({ name }: FleetProxy): boolean {
  return hasListedLogin(name) || isObjectName(name);
}

function whyEmpty(fleets: readonly FleetView[], problems: readonly string[]): string {
  if (problems.length > 0) return "part of the store cannot be read. See the gateway's log";
  if (fleets.length === 0) return "no verdicts are stored. Run `rounds probe` or `rounds serve` with the same state";
  const served = chosenFleets(fleets, {});
  if (served.length === 0) return "every stored fleet is retired, or not in the config";
  const parts = served.flatMap((fleet) => fleet.parts);
  if (parts.some(({ hasHealthy }) => hasHealthy))
    return "the healthy proxies' source cannot be read, or no longer lists them";
  return `no proxy is healthy (${describeTally(tally(parts.flatMap(({ proxies }) => proxies)))})`;
}
