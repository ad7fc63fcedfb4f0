import type { Credentials } from "../proxies/endpoint.ts";
import { unescape } from "node:querystring";
import { formsOf } from "./redact.ts";

/** A URL, taken apart once for all the probes that fetch it. The URL parser has escaped every control character. */
export interface Target {
  readonly secure: boolean;
  /** An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
  readonly origin: string;
  readonly path: string;
  readonly headers: readonly (readonly [name: string, value: string])[];
  /** What a request holds that must never be shown, should a peer repeat it. */
  readonly secrets: readonly string[];
  /** The values of the headers that came from secrets. */
  readonly hidden: readonly string[];
}

export const USER_AGENT = "kube-rounds";

/** A shorter value, as in `DNT: 1` or `?format=json`, is no token. */
export const isLongAsToken = ({ length }: string): boolean => length >= 8;
/** Paths have longer words, such as generate_204. */
const MIN_TOKEN_IN_PATH = 13;

/** `given` headers replace ours of the same name. `hidden` are those of their values that came from secrets. */
export function parseTarget(
  text: string,
  given: readonly [string, string][] = [],
  hidden: readonly string[] = [],
): Target {
  const url = URL.parse(text);
  if (url?.protocol !== "http:" && url?.protocol !== "https:") throw new Error("the URL is not an http or https URL");
  const secure = url.protocol === "https:";
  const port = Number(url.port || (secure ? 443 : 80));
  const login = { username: unescape(url.username), password: unescape(url.password) };
  const hasLogin = Boolean(login.username || login.password);
  const ours = {
    Host: url.host,
    "User-Agent": USER_AGENT,
    Accept: "*/*",
    "Accept-Encoding": "identity",
    // A reply from the proxy's cache would prove nothing about its way out.
    "Cache-Control": "no-cache",
    Connection: "close",
    ...(hasLogin && { Authorization: basicAuth(login) }),
  };
  const replaced = new Set(given.map(([name]) => name.toLowerCase()));
  const values = [...given.filter(([name]) => !isHarmless(name)).map(([, value]) => value), ...hidden];
  // The parts too: a peer may repeat a token without its "Bearer", or one cookie of several.
  const tokens = [...values.flatMap((value) => [value, ...value.split(/[\s;,=]/)]), ...url.searchParams.values()];
  return {
    secure,
    host: url.hostname.replace(/^\[|\]$/g, ""),
    port,
    origin: url.origin,
    path: url.pathname + url.search,
    headers: [...Object.entries(ours).filter(([name]) => !replaced.has(name.toLowerCase())), ...given],
    hidden,
    secrets: [
      ...(hasLogin ? formsOf(login) : []),
      ...hidden,
      ...tokens.filter(isLongAsToken),
      ...url.pathname.split("/").filter(({ length }) => length >= MIN_TOKEN_IN_PATH),
    ],
  };
}

/** Any other header of a request may hold a token, even where it was given as text. */
export function isHarmless(header: string): boolean {
  return /^(?:host|user-agent|accept(?:-.*)?|cache-control|connection)$/i.test(header);
}

export function basicAuth({ username, password }: Credentials): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}
