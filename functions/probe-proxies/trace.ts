import { isIP } from "node:net";
import { messageOf, UsageError } from "../../lib/errors.ts";
import { entryOf, findOneProxy, readPoolAround } from "../../lib/pool/find.ts";
import { Tracer, type TraceStep } from "../../lib/prober/tracer.ts";
import { type HealthCheck, NO_URL_GIVEN, resolveCheck } from "../../lib/proxies/check.ts";
import { formatEndpoint } from "../../lib/proxies/endpoint.ts";
import type { ProbeResult } from "../../lib/proxies/result.ts";
import type { Environment } from "../../lib/runtime/job.ts";
import { newJournal } from "../../lib/runtime/journal.ts";
import { addressInName, listedName, sessionName } from "../../lib/sources/identity.ts";
import type { EntryChoice } from "../../lib/sources/lists/excerpt.ts";
import { parseProxyList } from "../../lib/sources/lists/parse.ts";
import type { ListedProxy, Source } from "../../lib/sources/source.ts";
import { configuredNames } from "../../lib/state/fleet-roles.ts";
import { listFleets } from "../../lib/state/fleets.ts";
import { proxies, type ProxiesConfig } from "./config.ts";
import { ANY_CHECK, sourceOf, withLogin } from "./fleet-source.ts";
import { openProber } from "./open-prober.ts";
import { type Opening, openSources, type SourceOptions } from "./open-sources.ts";
import { SECRET_IN_CLEAR, sendsSecretInClear } from "./site-states.ts";

const OBJECT_NAME = /^(?:[a-z\d-]+\/)?[a-z\d.-]+$/;

interface TraceOptions extends Pick<SourceOptions, "healthCheck" | "scheme"> {
  /** A name as `rounds proxies` shows it, or a line of a list. It may hold a password, so no error repeats it. */
  readonly proxy: string;
  /** Look for the name in this fleet only. The end of a list's path will do. */
  readonly fleet?: string;
  /** A site check to make in place of the health check. */
  readonly check?: string;
  /** Settings that beat the config. */
  readonly settings?: Partial<ProxiesConfig>;
}

export interface Trace {
  readonly name: string;
  /** Null for a line that no source lists. */
  readonly fleet: string | null;
  readonly endpoint: string;
  readonly steps: readonly TraceStep[];
  readonly result: ProbeResult;
}

interface Found extends Pick<ListedProxy, "name" | "decision" | "object"> {
  readonly fleet: string | null;
}

/** Probes one proxy as a run would, and stores nothing. */
export async function traceProxy(environment: Environment, options: TraceOptions): Promise<Trace> {
  const settings = { ...(environment.config.proxies ?? proxies.parse({})), ...options.settings };
  const site = siteCheckOf(settings, options);
  const wanted = site ? { ...options, healthCheck: ANY_CHECK } : options;
  const { name, fleet, decision, object } = await find(environment, settings, wanted);
  if (decision.action === "hold") throw new Error(`${name}: its Secret could not be read.`);
  if (decision.action === "skip") throw new Error(`${name} cannot be probed: ${decision.message}`);
  if (site && object && sendsSecretInClear(site)) {
    throw new Error(`${name} cannot be probed: ${SECRET_IN_CLEAR}`);
  }
  const prober = await openProber(environment, settings);
  const tracer = new Tracer();
  const check = site ?? decision.check;
  const result = await prober.probe({ ...decision, check, proxyId: name, tracer }, environment.signal);
  prober.close();
  return { name, fleet, endpoint: formatEndpoint(decision.endpoint), steps: tracer.steps(), result };
}

function siteCheckOf(
  { checks = {} }: ProxiesConfig,
  { check, healthCheck = {} }: TraceOptions,
): HealthCheck | undefined {
  if (check === undefined) return undefined;
  const site = Object.values(checks).find(({ name }) => name === check);
  if (site) return resolveCheck(healthCheck, site);
  throw new UsageError(`proxies.checks has no check ${check}. It has ${Object.keys(checks).join(", ") || "none"}.`);
}

async function find(environment: Environment, settings: ProxiesConfig, options: TraceOptions): Promise<Found> {
  const { proxy, scheme, healthCheck = {}, fleet } = options;
  // What is wrong with other proxies' lines is not this command's news.
  const opening = {
    environment: { ...environment, journal: newJournal() },
    settings,
    options: { scheme, healthCheck, dryRun: true },
  };
  const problems = new Set<string>();
  async function stored(name: string): Promise<Found> {
    const found = await findListed(opening, name, options, problems);
    if (found) return found;
    // Without a URL a list is not read, so it may well hold the proxy.
    if (problems.has(NO_URL_GIVEN)) throw new UsageError([...problems].join("\n"));
    const unlisted = `${fleet === undefined ? "no source lists" : "that fleet does not list"} this proxy.`;
    throw new UsageError(
      [...problems, `${unlisted} Give a name from \`rounds proxies\`, or a line such as host:port:user:password.`].join(
        "\n",
      ),
    );
  }
  if (addressInName(proxy) || (OBJECT_NAME.test(proxy) && !isIP(proxy))) return stored(proxy);

  const list = parseProxyList(proxy, "the proxy", { scheme });
  const [line, another] = list.proxies;
  if (!line || another) throw new UsageError(list.problems[0] ?? "give one proxy.");
  const { endpoint, credentials } = line;
  const name = listedName(endpoint, credentials);
  // A line with no login is also a name, and its source may have a check of its own.
  const address = scheme === undefined && !proxy.includes("://") ? name : formatEndpoint(endpoint);
  if (fleet !== undefined && !credentials) return stored(address);
  const listed = credentials ? undefined : await findListed(opening, address, options, problems);
  if (listed) return listed;
  const check = resolveCheck(healthCheck, settings.healthCheck);
  if (!check) throw new UsageError(NO_URL_GIVEN);
  return { name, fleet: null, decision: { action: "probe", endpoint, credentials, check } };
}

/** Looks where the proxy is likely to be, and reads the lists whole only if it is not there. */
async function findListed(
  opening: Opening,
  given: string,
  options: TraceOptions,
  problems: Set<string>,
): Promise<Found | undefined> {
  const only = await likelyEntries(opening.environment, given);
  // What is wrong with an excerpt need not be wrong with its list.
  const near = only && (await search({ ...opening, options: { ...opening.options, only } }, given, options, new Set()));
  return near ?? search(opening, given, options, problems);
}

/** For an address, those that mention it. A name hides its user, so there it is the line that the last run saw. */
async function likelyEntries(environment: Environment, given: string): Promise<EntryChoice | undefined> {
  if (addressInName(given)) {
    const { fleets } = await readPoolAround(environment, given).catch(() => ({ fleets: [] }));
    const lines = fleets.flatMap(({ proxies }) => proxies.filter(({ name }) => name === given).map(({ line }) => line));
    return lines.length > 0 ? (line) => lines.includes(line) : undefined;
  }
  const { host, port } = entryOf(given)?.endpoint ?? {};
  // An IPv6 address has many spellings.
  if (host === undefined || host.includes(":")) return undefined;
  return (_, written) => written().toLowerCase().includes(host) && written().includes(String(port));
}

/** Asks the sources, so that it finds a proxy that no run has seen. One that cannot be read does not hide the others. */
async function search(
  opening: Opening,
  given: string,
  { fleet }: TraceOptions,
  problems: Set<string>,
): Promise<Found | undefined> {
  const note = (error: unknown): undefined => void problems.add(messageOf(error));
  const lists: (ListedProxy & { endpoint: string | null; fleet: string })[][] = [];
  for await (const source of sourcesFor(opening, OBJECT_NAME.test(given), note)) {
    const listing = await source.read().catch(note);
    if (!listing || (fleet !== undefined && !`/${listing.name}`.endsWith(`/${fleet}`))) continue;
    const list = listing.proxies.map((listed) => {
      const { endpoint } = listed.decision;
      // An excerpt does not show that a user has other passwords, which is what gives a proxy its session's name.
      const name = opening.options.only && isSession(listed, given) ? given : listed.name;
      return { ...listed, name, endpoint: endpoint ? formatEndpoint(endpoint) : null, fleet: listing.name };
    });
    lists.push(list);
    if (list.some(({ name }) => name === given)) break;
  }
  // With no login given, it matters only whether an object has one.
  const secretOf = ({ decision }: ListedProxy): string | undefined =>
    decision.action === "probe" ? decision.secretName : undefined;
  const [found] = await findOneProxy(given, { lists, userNames: () => Promise.resolve(secretOf) });
  return found && { ...(await withLogin(opening.environment, found)), fleet: found.fleet };
}

function isSession({ decision }: ListedProxy, name: string): boolean {
  if (decision.action !== "probe" || !decision.credentials) return false;
  return sessionName(decision.endpoint, decision.credentials) === name;
}

/** The config's sources, and then those of stored fleets, such as a list that was probed by hand. */
async function* sourcesFor(
  opening: Opening,
  isObject: boolean,
  note: (error: unknown) => undefined,
): AsyncGenerator<Source> {
  const { environment, settings, options } = opening;
  if (isObject || environment.config.proxies || settings.files || settings.sources) {
    yield* (await openSources(environment, settings, options).catch(note))?.sources ?? [];
  }
  for (const fleet of (await listFleets(environment.store, environment.clock.now())).fleets) {
    // The config's own have been given, unless a run read them with another scheme.
    if (configuredNames(environment.config)?.has(fleet.name) && !fleet.origin?.scheme) continue;
    const scheme = options.scheme ?? fleet.origin?.scheme;
    const source = await sourceOf({ ...opening, options: { ...options, scheme } }, fleet).catch(note);
    if (source) yield source;
  }
}
