import { shortHash } from "../hash.ts";
import { type Credentials, type Endpoint, formatEndpoint } from "../proxies/endpoint.ts";
import type { FleetIdentity } from "../state/fleets.ts";

/** For a list's absolute path or address, `stdin`, or the name given with `--fleet`. */
export function namedFleet(name: string): FleetIdentity {
  return { key: shortHash(`name ${name}`, 16), name };
}

/** The user name tells proxies apart, but some vendors put the API key there, so only its hash is shown or stored. */
export function listedName(endpoint: Endpoint, credentials: Credentials | undefined): string {
  const address = formatEndpoint(endpoint).replace(/^http:\/\//, "");
  return credentials ? `${address}#${shortHash(credentials.username, 12)}` : address;
}

/** The address in a listed proxy's name, if the text is one that has a login. */
export function addressInName(text: string): string | undefined {
  return /^((?:\w+:\/\/)?(?:[\w.-]+|\[[\w:.]+\]):\d+)#[\da-f]{12}$/.exec(text)?.[1];
}

/** For a user that is listed with several passwords, as by vendors that put the session there. */
export function sessionName(endpoint: Endpoint, { username, password }: Credentials): string {
  return listedName(endpoint, { username: `${username}:${password}`, password });
}

/** By name. A password counts only where nothing else tells two apart, so that a changed one keeps its proxy's state. */
export function byName<P extends { readonly endpoint: Endpoint; readonly credentials?: Credentials }>(
  proxies: readonly P[],
): Map<string, P> {
  const shared = new Set<string>();
  function nameAll(): Map<string, P> {
    const named = new Map<string, P>();
    for (const proxy of proxies) {
      const { endpoint, credentials } = proxy;
      const usual = listedName(endpoint, credentials);
      const name = credentials && shared.has(usual) ? sessionName(endpoint, credentials) : usual;
      // Pages overlap when the list changes while they are fetched.
      const first = named.get(name);
      if (!first) named.set(name, proxy);
      else if (first.credentials?.password !== credentials?.password) shared.add(usual);
    }
    return named;
  }
  const named = nameAll();
  return shared.size > 0 ? nameAll() : named;
}
