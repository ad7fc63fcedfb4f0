// The heads that the gateway sends on. Headers keep their order, case and bytes, by which sites tell browsers from scripts.
import { basicAuth } from "../../lib/prober/target.ts";
import type { Link } from "./dialer.ts";
import type { LoginGuard } from "./login-guard.ts";
import { type Field, type Head, type Reply, type Request, wordsOf } from "../../lib/http-message.ts";
import { expectsBody } from "./reply-rules.ts";

/** What concerns one connection only, and what only the gateway may say. */
const NOT_PASSED =
  /^(?:connection|keep-alive|te|transfer-encoding|content-length|upgrade|expect|host|proxy-.*|x-rounds-.*)$/;

/** With its blank line. */
export function requestHead(request: Request, authority: string, path: string, { isRelay, credentials }: Link): string {
  const { method, headers, framing } = request;
  const upgrade = upgradeOf(request);
  let head = `${method} ${isRelay ? `http://${authority}` : ""}${path} HTTP/1.1\r\nHost: ${authority}\r\n${passed(request)}`;
  head += upgrade ? `Connection: Upgrade\r\nUpgrade: ${upgrade}\r\n` : "Connection: keep-alive\r\n";
  if (framing === "chunked") head += `Transfer-Encoding: ${wordsOf(headers["transfer-encoding"]).join(", ")}\r\n`;
  // Many servers refuse a POST that has no length.
  else if (headers["content-length"] === undefined && expectsBody(method)) head += "Content-Length: 0\r\n";
  if (isRelay && credentials) head += `Proxy-Authorization: ${basicAuth(credentials)}\r\n`;
  return `${head}\r\n`;
}

/** The protocol that a request asks for. Not HTTP/2, in which the client would send one site's requests to another. */
export function upgradeOf({ headers: { upgrade, connection }, framing, isOld }: Request): string | undefined {
  const isAsked = upgrade && !isOld && framing === 0 && wordsOf(connection).includes("upgrade");
  return isAsked && !wordsOf(upgrade).includes("h2c") ? upgrade : undefined;
}

/** Without a Connection header and the blank line. */
export function replyHead(reply: Reply, guard: LoginGuard | undefined, isChunked = false): string {
  const { status, phrase, headers, framing } = reply;
  const codings = framing === 0 ? [] : wordsOf(headers["transfer-encoding"]);
  const left = codings.filter((it) => it !== "chunked" && it !== "identity");
  const sent = isChunked ? [...left, "chunked"] : left;
  let own = sent.length > 0 ? `Transfer-Encoding: ${sent.join(", ")}\r\n` : "";
  if (status === 101) own += `Upgrade: ${headers.upgrade ?? ""}\r\n`;
  return withoutLogin(`HTTP/1.1 ${status} ${phrase}\r\n${passed(reply)}${own}`, guard, `HTTP/1.1 ${status} \r\n`);
}

export function trailerLines(trailers: readonly Field[], guard?: LoginGuard): string {
  const lines = trailers.filter(({ key }) => !NOT_PASSED.test(key)).map(({ line }) => line);
  return withoutLogin(lines.join(""), guard);
}

/** Drops the lines that hold the login. `first` stands in for the first. */
function withoutLogin(text: string, guard: LoginGuard | undefined, first = ""): string {
  if (!guard?.finds(text)) return text;
  return text.replace(/.*\r\n/g, (line, at: number) => (!guard.finds(line) ? line : at === 0 ? first : ""));
}

function passed({ fields, headers }: Head): string {
  const named = new Set(wordsOf(headers.connection));
  // One length stays, whatever Connection names, unless the body has another framing.
  let length = headers["transfer-encoding"] === undefined ? wordsOf(headers["content-length"])[0] : undefined;
  let lines = "";
  for (const { key, line } of fields) {
    if (key === "content-length" && length) {
      lines += `${line.slice(0, key.length)}: ${length}\r\n`;
      length = undefined;
    } else if (!NOT_PASSED.test(key) && !named.has(key)) lines += line;
  }
  return lines;
}
