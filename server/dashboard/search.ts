// The one search of every view. It knows only the text that a row shows.
import { entryOf } from "../../lib/pool/find.ts";
import { authorityOf } from "../../lib/proxies/endpoint.ts";
import { addressInName, listedName, sessionName } from "../../lib/sources/identity.ts";
import { isQualified } from "../../lib/sources/lists/line.ts";
import type { ProxyInList } from "../../lib/sources/lists/parse.ts";

/** A host, a port and perhaps a login in neighbouring cells of a table, whatever its other columns are. */
const IN_CELLS = /([\w-]+(?:\.[\w-]+)+)[",;|\s]+(\d{2,5})\b(?=[",;|\s]+([^",;|\s]+)[",;|\s]+([^",;|\s]+)|)/g;
const PART_OF_A_WORD = /[\p{L}\p{N}_.-]/u;

/** One way to understand a search. All is in lower case. */
export interface Reading {
  /** A row must show one of these as a whole, if there are any. */
  readonly oneOf: readonly string[];
  /** It must show all of these, as a whole or in part. */
  readonly words: readonly string[];
}

/** The strictest first. A search means the first of them that finds anything. */
export function readingsOf(search = ""): Reading[] {
  const tokens = search.split(/\s+/).filter(Boolean);
  if (tokens.length === 0) return [];
  const lower = (texts: readonly string[]): string[] => [...new Set(texts.map((text) => text.toLowerCase()))];
  const reading = (oneOf: string[], words: string[] = []): Reading[] =>
    oneOf.length > 0 ? [{ oneOf: lower(oneOf), words: lower(words) }] : [];

  const pasted = tokens.map(namesIn);
  const comment = tokens.findIndex((token) => /^(#|\/\/)/.test(token));
  const words = tokens.filter((_, at) => !pasted[at] && (comment < 0 || at < comment));
  const [names, addresses] = [pasted.flatMap((it) => it?.names ?? []), pasted.flatMap((it) => it?.address ?? [])];
  const rows = [...search.matchAll(IN_CELLS)].map(([, host = "", port, username, password = ""]) => ({
    endpoint: { scheme: "http" as const, host: host.toLowerCase(), port: Number(port) },
    credentials: username === undefined ? undefined : { username, password },
  }));
  const readings = [
    ...reading(tokens.length > 1 ? [tokens.join(" ")] : []),
    { oneOf: [], words: lower(tokens) },
    ...reading(rows.filter(({ credentials }) => credentials).flatMap(namesOf)),
    ...reading(names, words),
    // A Proxy object's name says nothing of its login.
    ...reading(addresses, words),
    ...reading(rows.map(({ endpoint }) => authorityOf(endpoint))),
  ];
  return [...new Map(readings.map((it) => [JSON.stringify(it), it])).values()];
}

function namesIn(token: string): { names: string[]; address: string } | undefined {
  const bare = addressInName(token) ?? token;
  const entry = /[:,;|]/.test(bare) ? entryOf(bare) : undefined;
  if (!entry || !isQualified(entry.endpoint)) return undefined;
  return { names: bare === token ? namesOf(entry) : [token], address: authorityOf(entry.endpoint) };
}

/** Without a scheme, which a pasted line need not state as its list does. */
function namesOf({ endpoint, credentials }: Pick<ProxyInList, "endpoint" | "credentials">): string[] {
  const address = authorityOf(endpoint);
  if (!credentials) return [address];
  return [listedName, sessionName].map((nameOf) => nameOf(endpoint, credentials).replace(/^\w+:\/\//, ""));
}

export function fits({ oneOf, words }: Reading, text: string): boolean {
  return words.every((word) => text.includes(word)) && (oneOf.length === 0 || oneOf.some((it) => hasWhole(text, it)));
}

/** How many of its words the text has as a whole, as 10.0.1.1 is not in 10.0.1.10. */
export function exactness({ words }: Reading, text: string): number {
  return words.filter((word) => hasWhole(text, word)).length;
}

/** The search as a URL may have it. Each part is something that these rows show, so none is a password. */
export function sharedForm({ oneOf, words }: Reading, found: readonly string[]): string {
  if (found.length === 0) return "";
  return [...oneOf.filter((it) => found.some((text) => hasWhole(text, it))), ...words].join(" ");
}

function hasWhole(text: string, part: string): boolean {
  for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + 1)) {
    if (!PART_OF_A_WORD.test(text.charAt(at - 1) + text.charAt(at + part.length))) return true;
  }
  return false;
}
