import { type Credentials, type Endpoint, formatEndpoint } from "../proxies/endpoint.ts";
import { byName, listedName } from "../sources/identity.ts";
import { parsePages } from "../sources/list.ts";
import type { ListText } from "../sources/source.ts";

const SAMPLES = 32;

/**
 * How to reach each proxy that a source lists: a line of JSON for each, sorted by name. As one string it takes a third of
 * a Map's memory, gives the collector nothing to visit, and passes between threads in one copy.
 */
export type LoginTable = string;

/** An object keeps its name when it moves, so a login holds only together with its endpoint. */
export interface ProxyAccess {
  readonly endpoint: string;
  readonly credentials?: Credentials;
}

type Row = [name: string, endpoint: string, username?: string, password?: string];

export function tableOf(
  proxies: readonly { name?: string; endpoint: Endpoint; credentials?: Credentials }[],
): LoginTable {
  const lines = new Map<string, string>();
  for (const { endpoint, credentials, name = listedName(endpoint, credentials) } of proxies) {
    const login = credentials ? [credentials.username, credentials.password] : [];
    if (!lines.has(name)) lines.set(name, JSON.stringify([name, formatEndpoint(endpoint), ...login]));
  }
  return [...lines.values()].sort().join("\n");
}

/** Throws if it is no list. */
export function tableOfList({ pages, name, options }: ListText): LoginTable {
  const { proxies, problems } = parsePages(pages, name, options);
  if (proxies.length === 0) throw new Error(problems[0]);
  return tableOf(Array.from(byName(proxies), ([name, { endpoint, credentials }]) => ({ name, endpoint, credentials })));
}

export function accessIn(table: LoginTable, name: string): ProxyAccess | undefined {
  const key = `[${JSON.stringify(name)},`;
  for (let low = 0, high = table.length; low < high;) {
    // A search forwards is several times as fast as one backwards.
    const next = table.indexOf("\n", (low + high) >>> 1) + 1;
    const start = next > 0 && next < high ? next : low;
    const found = table.slice(start, start + key.length);
    if (found === key) {
      const [, endpoint, username, password = ""] = JSON.parse(table.slice(start, endOfLine(table, start))) as Row;
      return { endpoint, credentials: username === undefined ? undefined : { username, password } };
    }
    if (found < key) low = endOfLine(table, start) + 1;
    else high = start;
  }
  return undefined;
}

/** Judged by a sample. */
export function hasLostMost(before: LoginTable, after: LoginTable): boolean {
  if (!before) return false;
  const names = Array.from({ length: SAMPLES }, (_, at) => {
    const within = Math.floor(((at + 0.5) * before.length) / SAMPLES);
    const line = before.slice(before.lastIndexOf("\n", within - 1) + 1, endOfLine(before, within));
    return (JSON.parse(line) as Row)[0];
  });
  const sampled = [...new Set(names)];
  return sampled.filter((name) => !accessIn(after, name)).length > sampled.length / 2;
}

function endOfLine(table: LoginTable, at: number): number {
  const end = table.indexOf("\n", at);
  return end < 0 ? table.length : end;
}
