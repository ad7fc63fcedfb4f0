import { MINUTE } from "../../lib/clock.ts";
import { messageOf, NoKubeconfigError, UsageError } from "../../lib/errors.ts";
import { type HealthCheckSettings, NO_URL_GIVEN, resolveCheck } from "../../lib/proxies/check.ts";
import type { Endpoint } from "../../lib/proxies/endpoint.ts";
import { selector } from "../../lib/proxies/selector.ts";
import { sitesOf } from "../../lib/proxies/site-check.ts";
import type { Environment } from "../../lib/runtime/job.ts";
import { newJournal } from "../../lib/runtime/journal.ts";
import { backconnectSource } from "../../lib/sources/backconnect.ts";
import { type Cluster, clusterSource } from "../../lib/sources/cluster.ts";
import { locate, openListFile, originOf } from "../../lib/sources/files.ts";
import { namedFleet } from "../../lib/sources/identity.ts";
import { type ListFile, listSource, type PagedList } from "../../lib/sources/list.ts";
import { type EntryChoice, excerptOf } from "../../lib/sources/lists/excerpt.ts";
import { objectReader } from "../../lib/sources/proxy-object.ts";
import { readLogin, readRequest } from "../../lib/sources/secrets.ts";
import type { SourceSettings } from "../../lib/sources/settings.ts";
import type { Source } from "../../lib/sources/source.ts";
import { type FleetSource, retireFleets, tracked } from "../../lib/sources/tracking.ts";
import { storedPages, UrlList } from "../../lib/sources/url.ts";
import { PROXY_KIND, type ProxiesConfig } from "./config.ts";
import type { Observer } from "./context.ts";
import { readNetwork } from "./network.ts";
import { NewLogins } from "./new-logins.ts";
import { withinBudget } from "./spending.ts";

const DEFAULT_REFRESH_MILLIS = 10 * MINUTE;
const CLUSTER_IGNORED =
  "proxies.resource is set, but only the lists are probed. To probe the cluster too, add { name: NAME, cluster: {} } to proxies.sources.";

export interface SourceOptions {
  /** Lists to probe in place of the configured sources: paths, s3:// addresses, or `-`. */
  readonly files?: readonly string[];
  /** For a list's entries that name none. It beats a source's own. */
  readonly scheme?: Endpoint["scheme"];
  /** Settings that beat an object's spec and a source's. */
  readonly healthCheck?: HealthCheckSettings;
  readonly dryRun?: boolean;
  /** For a dry run: lists give only these entries. */
  readonly only?: EntryChoice;
  /** Download the lists at URLs, due or not. */
  readonly refresh?: boolean;
  /** A worker reads the lists that its coordinator has downloaded, and notes nothing of them. */
  readonly assignment?: object;
  readonly observer?: Observer;
}

interface OpenSources {
  readonly sources: Source[];
  readonly cluster?: Cluster;
  /** Of each source at a URL, by its name. */
  readonly newLogins: ReadonlyMap<string, NewLogins>;
  /** Call when the run ends. It waits for any download that the run went on without. */
  readonly close: () => Promise<unknown>;
}

/** What is opened for one run. */
export interface Opening {
  readonly environment: Environment;
  readonly settings: ProxiesConfig;
  readonly options: SourceOptions;
  /** Takes the lists at URLs, by source. Without it, their last good copies are read and nothing is downloaded. */
  readonly urlLists?: Map<string, UrlList>;
}

export async function openSources(
  environment: Environment,
  settings: ProxiesConfig,
  options: SourceOptions,
): Promise<OpenSources> {
  const { files, assignment, dryRun } = options;
  const urlLists = new Map<string, UrlList>();
  const opening: Opening = { environment, settings, options, urlLists };
  const addresses = files ?? settings.files?.map((address) => locate(environment, address)) ?? [];
  const named = (files ? undefined : settings.sources) ?? [];
  const isDefault = addresses.length + named.length === 0;
  if (settings.fleet !== undefined && addresses.length === 0 && !isDefault) {
    throw new UsageError("each source has a name of its own, so --fleet goes with a list only.");
  }

  const usesCluster = isDefault || named.some((source) => source.cluster);
  if (!usesCluster && !files && !assignment && settings.resource !== PROXY_KIND) {
    environment.journal.warnings.push(CLUSTER_IGNORED);
  }
  const connecting = usesCluster ? openCluster(opening) : undefined;
  // Beside other sources, a cluster that cannot be reached fails only its own.
  const cluster = await (isDefault ? connecting : connecting?.catch(() => undefined));
  const sources = isDefault
    ? [openObjects(opening)]
    : [...(await openLists(opening, addresses)), ...named.map((source) => openNamed(opening, source))];

  if (!files && !assignment && !dryRun) await retireFleets(environment, sources);
  return {
    sources: sources
      .map((source) =>
        assignment ? source : tracked(environment, source, { dryRun, checks: sitesOf(settings.checks) }),
      )
      .map((source) => withinBudget(environment, source)),
    cluster,
    newLogins: new Map(named.filter(({ url }) => url && !dryRun).map((own) => [own.name, newLoginsOf(opening, own)])),
    close: () => Promise.all([...urlLists.values()].map((list) => list.settled())),
  };
}

function newLoginsOf({ urlLists, ...opening }: Opening, own: SourceSettings): NewLogins {
  // The run has reported what is wrong with this list, or the next one will.
  const environment = { ...opening.environment, journal: newJournal() };
  const stored = openNamed({ ...opening, environment }, own);
  return new NewLogins(environment.clock, stored, async (since) => urlLists?.get(own.name)?.afterRefusal(since));
}

async function openCluster({ environment, settings, options }: Opening, own?: SourceSettings): Promise<Cluster> {
  const kube = await environment.kube().catch((error: unknown) => {
    if (own || !(error instanceof NoKubeconfigError)) throw error;
    throw new UsageError(`nothing to probe: no list file was given, and there is ${error.message}`);
  });
  const healthCheck = { ...settings.healthCheck, ...own?.healthCheck };
  return { kube, readObject: objectReader({ ...settings, healthCheck }, options.healthCheck ?? {}) };
}

/** The cluster's objects: all of them, or a source's selection. */
export function openObjects(opening: Opening, own?: SourceSettings): FleetSource {
  const { environment, settings } = opening;
  const fleet = own?.name ?? settings.fleet;
  const earlier = own ? (settings.sources?.slice(0, settings.sources.indexOf(own)) ?? []) : [];
  const selection = {
    resource: settings.resource,
    fleet,
    namespaces: environment.config.kubernetes.namespaces,
    byHand: !environment.scheduled,
    labelSelector: own?.cluster?.selector,
    taken: earlier.flatMap(({ cluster }) => (cluster ? [selector.parse(cluster.selector ?? "")] : [])),
    labels: own?.labels,
  };
  return {
    name: own?.name ?? "cluster",
    origin: { kind: fleet === undefined ? "cluster" : "namedCluster" },
    read: async () => clusterSource(environment, await openCluster(opening, own), selection).read(),
  };
}

/** Lists that are known by their addresses. */
export async function openLists(
  { environment, settings, options }: Opening,
  addresses: readonly string[],
): Promise<FleetSource[]> {
  if (addresses.length === 0) return [];
  const { config, signal } = environment;
  const { scheme, healthCheck = {} } = options;
  const check = resolveCheck(healthCheck, settings.healthCheck);
  if (!check) throw new UsageError(NO_URL_GIVEN);
  const opened = await Promise.all(addresses.map((it) => openListFile(it, { region: config.aws?.region, signal })));
  const lists = [...new Map(opened.map((file) => [file.fleet.key, file])).values()];
  if (settings.fleet !== undefined && lists.length > 1) {
    throw new UsageError("each list is a fleet of its own, so a fleet's name goes with one list only.");
  }
  return lists.map((file) => {
    const fleet = settings.fleet === undefined ? file.fleet : namedFleet(settings.fleet);
    const source = listSource(environment, narrowed({ ...file, fleet }, options), check, { scheme });
    return { ...source, fleet: fleet.name, origin: originOf(file.address, scheme) };
  });
}

/** Nothing is opened until it is read, so that its failure is its own, and bears its name. */
export function openNamed(opening: Opening, own: SourceSettings): FleetSource {
  const { name, file, cluster } = own;
  const { scheme = own.scheme } = opening.options;
  const objects = cluster && openObjects(opening, own);
  const address = file && locate(opening.environment, file);
  let source: Promise<Source> | Source | undefined = objects;
  const open = async (): Promise<Source> => (source ??= openNamedList(opening, { ...own, scheme, file: address }));
  return {
    name,
    fleet: name,
    origin: objects?.origin ?? (address ? originOf(address, scheme) : { kind: own.url ? "url" : "list", scheme }),
    text: async () => (await open()).text?.(),
    async read() {
      try {
        return await (await open()).read();
      } catch (error) {
        throw new (error instanceof UsageError ? UsageError : Error)(
          `${name}: ${messageOf(error).replace(`${name}: `, "")}`,
        );
      }
    },
  };
}

async function openNamedList(opening: Opening, own: SourceSettings): Promise<Source> {
  const { environment, settings, options } = opening;
  const check = resolveCheck(options.healthCheck ?? {}, own.healthCheck, settings.healthCheck);
  if (!check) throw new UsageError(NO_URL_GIVEN);
  const { name, file, scheme, labels, labelColumns, fields } = own;
  const defaultCredentials = await readLogin(environment, own);
  if (own.backconnect && defaultCredentials) {
    const vendor = { name, labels, settings: own.backconnect, login: defaultCredentials };
    return backconnectSource(environment.clock, vendor, check);
  }
  const place = { region: environment.config.aws?.region, signal: environment.signal };
  const list = file
    ? { ...(await openListFile(file, place)), name: `${name}: ${file}`, fleet: namedFleet(name) }
    : openUrl(opening, own);
  const reading = { scheme, labels, labelColumns, fields, defaultCredentials };
  return listSource(environment, narrowed(list, options, fields), check, reading);
}

function narrowed(
  list: ListFile | PagedList,
  { only }: SourceOptions,
  fields?: SourceSettings["fields"],
): ListFile | PagedList {
  if (!only) return list;
  const pages = async (): Promise<string[]> =>
    excerptOf("text" in list ? [await list.text()] : await list.pages(), only, fields);
  return { name: list.name, fleet: list.fleet, pages };
}

function openUrl({ environment, settings, options, urlLists }: Opening, own: SourceSettings): PagedList {
  const { name, refresh: refreshMillis = DEFAULT_REFRESH_MILLIS } = own;
  const fleet = namedFleet(name);
  if (!urlLists) return { name, fleet, pages: () => storedPages(environment, fleet.key) };
  const list = new UrlList(environment, {
    name,
    key: fleet.key,
    refreshMillis,
    scheduled: environment.scheduled,
    hasDeadline: environment.scheduled || environment.inLambda,
    isWorker: options.assignment !== undefined,
    force: options.refresh,
    dryRun: options.dryRun,
    request: () => readRequest(environment, own),
    network: () => readNetwork(environment, settings),
    onWait: (millis) => options.observer?.putOff?.(name, millis),
  });
  urlLists.set(name, list);
  return { name, fleet, pages: () => list.pages() };
}
