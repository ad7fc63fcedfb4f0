import { UsageError } from "../errors.ts";
import { authorityOf, type Endpoint, SCHEMES } from "../proxies/endpoint.ts";
import { endpointParts } from "../proxies/labels.ts";
import { hasListedLogin, isObjectName } from "../proxies/proxy.ts";
import { addressInName, listedName, sessionName } from "../sources/identity.ts";
import { parseProxyList, type ProxyInList } from "../sources/lists/parse.ts";
import { count } from "../text.ts";
import { type FocusIn, type Pool, type PoolContext, PoolReader } from "./reader.ts";

/** Its message never repeats what was given, which may hold a password. */
export class UnknownProxyError extends UsageError {
  override readonly name = "UnknownProxyError";
}

interface Named {
  readonly name: string;
  readonly endpoint: string | null;
}

export interface Search<P> {
  /** Each is indexed once, so give the same arrays for as long as they hold. */
  readonly lists: readonly (readonly P[])[];
  /** The others are as if they were not there. */
  readonly isVisible?: (proxy: P) => boolean;
  /** Gives the user name of each of these objects that has one. It is asked only if that is needed to tell them apart. */
  readonly userNames: (objects: readonly P[]) => Promise<(object: P) => string | undefined>;
}

/**
 * The proxies that a text stands for. A name stands for the proxies of that name. A URL or a line of a list stands for
 * those with its address and its user name, and one with no login for all at its address.
 */
export async function findProxies<P extends Named>(given: string, search: Search<P>): Promise<P[]> {
  const text = given.trim();
  const entry = entryOf(text);
  // The name of a list's proxy with no login reads as an entry too, and is found by its address.
  if (!entry) return lookUp(text, search).filter(({ name }) => name === text);
  const { endpoint, credentials } = entry;
  const atAddress = lookUp(authorityOf(endpoint), search);
  const withScheme = atAddress.filter((proxy) => text.includes("://") && schemeOf(proxy) === endpoint.scheme);
  const there = withScheme.length > 0 ? withScheme : atAddress;
  if (!credentials) return there;

  // A name in a list holds a hash of the user name. An object's is in its Secret.
  const found = there.filter((it) =>
    [listedName, sessionName].some((nameOf) => it.name === nameOf({ ...endpoint, scheme: schemeOf(it) }, credentials)),
  );
  const objects = there.filter(({ name }) => isObjectName(name));
  if (objects.length > 0 && there.length > 1) {
    const userOf = await search.userNames(objects).catch((error: unknown) => {
      if (found.length === 0) throw error;
    });
    found.push(...objects.filter((object) => userOf?.(object) === credentials.username));
  }
  // The crawler may have added a login to a proxy that is listed with none.
  return found.length === 0 && there.length === 1 ? there.filter(({ name }) => !hasListedLogin(name)) : found;
}

/**
 * For a command that acts on one proxy, which may have a name in a list and another in a cluster. It throws if the
 * text could mean several logins: a crawler that has dropped its login must not ban a whole vendor.
 */
export async function findOneProxy<P extends Named>(given: string, search: Search<P>): Promise<P[]> {
  const found = await findProxies(given, search);
  const names = namesOf(found);
  const entry = entryOf(given.trim());
  if (names.length <= 1 || !entry || entry.credentials) return found;
  const named = found.filter(({ name }) => name === given.trim());
  if (named.length > 0) return named;
  const userOf = await search.userNames(found.filter(({ name }) => isObjectName(name))).catch(() => undefined);
  const bare = found.filter((proxy) =>
    isObjectName(proxy.name) ? userOf && userOf(proxy) === undefined : !hasListedLogin(proxy.name),
  );
  if (bare.length > 0) return bare;
  const amount = count(names.length, "proxy", "proxies");
  throw new UnknownProxyError(
    `${amount} have that address. Give the URL with its login, or a name, such as ${names[0]}.`,
  );
}

/** Whatever their logins. None for a name. */
export function atAddressOf<P extends Named>(given: string, search: Omit<Search<P>, "userNames">): P[] {
  const entry = entryOf(given.trim());
  return entry ? lookUp(authorityOf(entry.endpoint), search) : [];
}

/** Each once. Throws if there is none. */
export function requireNames(found: readonly Named[]): string[] {
  if (found.length > 0) return namesOf(found);
  throw new UnknownProxyError(
    "no stored proxy has that name, or that address and login. `rounds proxies` shows the names.",
  );
}

/** Enough of the pool for `findOneProxy`. Most texts give a name away, and a name lies in one bucket of each fleet. */
export async function readPoolAround(context: PoolContext, given: string): Promise<Pool> {
  const names = likelyNames(given);
  const entry = entryOf(given.trim());
  const read = (focusIn: FocusIn): Promise<Pool> => new PoolReader(context, undefined, focusIn).read();
  if (!entry) return read(() => ({ names }));
  const address = authorityOf(entry.endpoint);
  // An object's name does not follow from its address.
  const near = await read(({ origin }) =>
    origin?.kind === "list" || origin?.kind === "url" ? { names } : { address },
  );
  const isFound = near.fleets.some(({ proxies }) => proxies.some(({ name }) => names.includes(name)));
  return isFound ? near : read(() => ({ address }));
}

/** The names that a list would give to the proxy of this text. A name gives itself. */
function likelyNames(given: string): string[] {
  const text = given.trim();
  const entry = entryOf(text);
  if (!entry) return [text];
  const { endpoint, credentials } = entry;
  const isExact = text.includes("://") || text === listedName(endpoint, undefined);
  return (isExact ? [endpoint.scheme] : SCHEMES).flatMap((scheme) => [
    listedName({ ...endpoint, scheme }, credentials),
    ...(credentials ? [sessionName({ ...endpoint, scheme }, credentials)] : []),
  ]);
}

/** A text that is not an address, a URL or a line. */
export function isName(given: string): boolean {
  return !entryOf(given.trim());
}

/** Adds proxies that no source lists any more, so that the user names of their objects are not known. */
export function withDeparted<P extends Named>(
  { lists, userNames }: Search<P>,
  departed: readonly Named[],
): Search<Named> {
  const gone = new Set(departed);
  const isListed = (proxy: Named): proxy is P => !gone.has(proxy);
  return {
    lists: [...lists, departed],
    async userNames(objects) {
      const userOf = await userNames(objects.filter(isListed));
      return (object) => (isListed(object) ? userOf(object) : undefined);
    },
  };
}

function lookUp<P extends Named>(key: string, { lists, isVisible = () => true }: Omit<Search<P>, "userNames">): P[] {
  return lists.flatMap((list) => indexOf(list).get(key) ?? []).filter(isVisible);
}

function namesOf(proxies: readonly Named[]): string[] {
  return [...new Set(proxies.map(({ name }) => name))];
}

function schemeOf({ endpoint }: Named): Endpoint["scheme"] {
  return endpointParts(endpoint ?? "").scheme as Endpoint["scheme"];
}

/** The one proxy that a line of a list, a URL or an address stands for. */
export function entryOf(text: string): ProxyInList | undefined {
  if (addressInName(text)) return undefined;
  // URL libraries drop the port of a scheme.
  const port = /^http(s?):\/\/(?:.*@)?(?:[^:@/]+|\[[\da-f:.]*\])\/?$/i.exec(text);
  const line = port ? `${text.replace(/\/$/, "")}:${port[1] ? 443 : 80}` : text;
  const { proxies, entries } = parseProxyList(`${line}\n`, "proxy");
  return entries === 1 ? proxies[0] : undefined;
}

const indexes = new WeakMap<readonly Named[], Map<string, Named[]>>();

/** By name, and by host and port. */
function indexOf<P extends Named>(proxies: readonly P[]): Map<string, P[]> {
  const known = indexes.get(proxies);
  if (known) return known as Map<string, P[]>;
  const index = new Map<string, P[]>();
  for (const proxy of proxies) {
    for (const key of new Set([proxy.name, proxy.endpoint?.split("//")[1] ?? proxy.name])) {
      const others = index.get(key);
      if (others) others.push(proxy);
      else index.set(key, [proxy]);
    }
  }
  indexes.set(proxies, index);
  return index;
}
