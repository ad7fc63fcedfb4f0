// What the head of a reply to a plain request says about the upstream, and about its connection.
import { SECOND } from "../../lib/clock.ts";
import { failure, type Fault } from "../../lib/prober/blame.ts";
import { asksForProxyLogin, isTinyproxy, refusal } from "../../lib/prober/http.ts";
import type { Credentials } from "../../lib/proxies/endpoint.ts";
import type { FailureReason } from "../../lib/proxies/result.ts";
import { type Reply, type Request, wordsOf } from "../../lib/http-message.ts";

/** Servers close an idle connection after 2 s at the soonest, unless they name a time. */
const MAX_IDLE_MILLIS = SECOND;

/** The errors of RFC 9209 that come before a request is sent on. */
const PROXY_STATUS_UNSENT =
  /^(?:dns_\w+|destination_\w+|connection_(?:refused|timeout|limit_reached)|http_request_denied)$/;
const SQUID_UNSENT = /^ERR_(?:CONNECT_FAIL|DNS_FAIL|SOCKET_FAILURE|CANNOT_FORWARD|FORWARDING_DENIED)\b/;
const TINYPROXY_UNSENT = /^(?:Unable to connect|Access denied|Filtered)/;
const BRIGHT_DATA_UNSENT = /^(?:client|policy)_/;
const WEBSHARE_UNSENT = /^(?:client_connect_|bandwidthlimit|no_proxies_allocated)/;

const DOUBTED_FROM_RELAY = new Set([402, 403, 429, 502, 503, 504]);
const DOUBTED_FROM_TARGET = new Set([403, 429]);

/** The failure of an HTTP proxy that turned the request down itself, so that another may be tried. */
export function ownRefusal(reply: Reply, method: string, login: Credentials | undefined): Fault | undefined {
  const { status, headers } = reply;
  if (status < 400) return undefined;
  const isLogin = asksForProxyLogin(reply);
  // These may come after the target has had the request: Squid also denies access to replies.
  const isLikely = status === 402 || headers["x-squid-error"]?.startsWith("ERR_ACCESS_DENIED");
  const onlyReads = method === "GET" || method === "HEAD";
  if (!isLogin && !saysUnsent(reply) && !(isLikely && onlyReads)) return undefined;

  const holdsForEverySite = isLogin || (status === 402 && saysUnsent(reply));
  const fault = faultOf(reply, login, isLogin ? "AuthFailed" : "UnexpectedStatus");
  return holdsForEverySite ? { ...fault, place: "proxy" } : fault;
}

/** Only a vendor's word shows that a 402 is not the site's own page. */
export function mayBeTheSites(reply: Reply): boolean {
  return reply.status === 402 && !saysUnsent(reply);
}

function faultOf(reply: Reply, login: Credentials | undefined, reason: FailureReason): Fault {
  return failure(reason, refusal(reason, reply, login).message, reply.status);
}

function saysUnsent(reply: Reply): boolean {
  const { headers, phrase } = reply;
  const hops = (headers["proxy-status"] ?? "").replace(/"(?:[^"\\]|\\.)*"?/g, (quoted) => quoted.replace(/[^\w]/g, ""));
  const errors = Array.from(hops.matchAll(/; *error=(\w+)/g), ([, error = ""]) => error);
  // Where several hops give an error, one may have sent the request on.
  if (errors.length > 0) return errors.every((error) => PROXY_STATUS_UNSENT.test(error));
  return (
    SQUID_UNSENT.test(headers["x-squid-error"] ?? "") ||
    BRIGHT_DATA_UNSENT.test(headers["x-brd-err-code"] ?? "") ||
    WEBSHARE_UNSENT.test(headers["x-webshare-error-reason"] ?? headers["x-webshare-reason"] ?? "") ||
    (isTinyproxy(reply) && TINYPROXY_UNSENT.test(phrase))
  );
}

/** For a reply that is passed on, but may be the upstream's refusal or the site's ban of this exit. */
export function doubtOf(reply: Reply, isRelay: boolean, login: Credentials | undefined): Fault | undefined {
  const isDoubted = (isRelay ? DOUBTED_FROM_RELAY : DOUBTED_FROM_TARGET).has(reply.status);
  return isDoubted ? faultOf(reply, login, "UnexpectedStatus") : undefined;
}

/**
 * For how long after the reply's head its connection may take another request, if at all. A request that meets a
 * closing connection cannot be repeated, so HTTP/1.1's default is not enough: tinyproxy closes without saying so.
 */
export function reusableMillis(request: Request, { headers, framing }: Reply): number {
  const said = wordsOf(`${headers.connection ?? ""},${headers["proxy-connection"] ?? ""}`);
  if (!said.includes("keep-alive") || said.includes("close") || framing === "close") return 0;
  if (framing === "chunked" && headers["content-length"] !== undefined) return 0;
  // A server that ignores such a body would take it for a request, and the next client would get the reply.
  if (request.framing !== 0 && !expectsBody(request.method)) return 0;
  // These log in the connection, and not the request.
  if (/^(?:ntlm|negotiate)\b/i.test(request.headers.authorization ?? "")) return 0;
  const terms = headers["keep-alive"] ?? "";
  if (/\bmax=0\b/i.test(terms)) return 0;
  const seconds = Number(/\btimeout=(\d+)/i.exec(terms)?.[1] ?? Infinity);
  return Math.min(MAX_IDLE_MILLIS, Math.max(0, seconds - 1) * SECOND);
}

export function expectsBody(method: string): boolean {
  return !["GET", "HEAD", "DELETE", "OPTIONS"].includes(method);
}
