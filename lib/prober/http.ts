// The two requests that a probe makes. Node's HTTP client would be a large part of a probe's CPU.
import type { Socket } from "node:net";
import { BodyDecoder, Malformed, MAX_HEADER_BYTES, parseReply, type Reply } from "../http-message.ts";
import type { Credentials } from "../proxies/endpoint.ts";
import type { FailureReason } from "../proxies/result.ts";
import { failure, type Fault, NOT_HTTP, ProbeEnded, proxyFailure, socksHint, type Stage, STAGES } from "./blame.ts";
import type { Connection } from "./connection.ts";
import { statedCause } from "./redact.ts";
import { basicAuth, type Target, USER_AGENT } from "./target.ts";

/** Such as 100 Continue and 103 Early Hints. */
export const MAX_INTERIM_REPLIES = 10;
/** Each read costs CPU, however small it is. A head may take this many, and a body more as its cap grows. */
const READS = { head: 1024, body: 4096, bodyBytesForOneMore: 64 };
/** Bare line feeds pass, as they do with curl. */
const END_OF_HEAD = /\r?\n\r?\n/;

export const ENDLESS = "the reply goes on and on without a final status";

export interface Page {
  readonly head: Reply;
  readonly body: Buffer;
  /** Reading stopped early: at the cap, or because the body came in too many pieces. */
  readonly cut?: "cap" | "pieces";
}

export interface Reading {
  /** With any other status the body is not waited for. */
  readonly wantsStatus: (status: number) => boolean;
  /** The rest of a body is read, and dropped. */
  readonly keptBytes: number;
  readonly maxBodyBytes: number;
}

/** Asks an HTTP proxy for a tunnel, and gives what came with its consent. The socket is left paused. */
export async function httpTunnel(
  connection: Connection,
  socket: Socket,
  authority: string,
  credentials: Credentials | undefined,
): Promise<Buffer> {
  const headers = [["Host", authority] as const, ["User-Agent", USER_AGENT] as const, ...login(credentials)];
  const { head, rest } = await ask(connection, socket, STAGES.tunnel, { method: "CONNECT", path: authority, headers });
  if (head.status >= 200 && head.status < 300) return Buffer.from(rest, "latin1");
  const reason = head.status === 407 || head.status === 401 ? "AuthFailed" : "TunnelRefused";
  throw new ProbeEnded(refusal(reason, head, credentials));
}

/** Fetches the target over a socket that leads to it or, given `viaProxy`, to an HTTP proxy. Follows no redirect. */
export async function get(
  connection: Connection,
  socket: Socket,
  target: Target,
  reading: Reading,
  viaProxy?: { readonly credentials?: Credentials },
): Promise<Page> {
  const [stage, path] = viaProxy ? [STAGES.relay, target.origin + target.path] : [STAGES.reply, target.path];
  const headers = [...target.headers, ...login(viaProxy?.credentials)];
  const { head, rest } = await ask(connection, socket, stage, { method: "GET", path, headers });
  if (head.status === 101) throw new ProbeEnded(failure("BadResponse", "the reply switches to another protocol"));
  const isWanted = reading.wantsStatus(head.status);
  const reason = asksForProxyLogin(head) ? "AuthFailed" : head.status === 402 && !isWanted && "UnexpectedStatus";
  if (viaProxy && reason) throw new ProbeEnded(refusal(reason, head, viaProxy.credentials, target.secrets));
  if (!isWanted) return { head, body: Buffer.alloc(0) };

  const { keptBytes, maxBodyBytes } = reading;
  const decoder = new BodyDecoder(head.framing);
  let [body, length] = ["", 0];
  // The framing of chunks can go on without end too.
  let [bytesLeft, readsLeft] = [
    2 * (MAX_HEADER_BYTES + maxBodyBytes),
    READS.body + maxBodyBytes / READS.bodyBytesForOneMore,
  ];
  function take(text: string | undefined): Page | undefined {
    if (text === undefined && head.framing !== "close") throw new ProbeEnded(failure(stage.reason, stage.problem));
    const { data } = decoder.decode(text ?? "");
    if (length < keptBytes) body += data;
    length += data.length;
    bytesLeft -= text?.length ?? 0;
    const isWhole = text === undefined || decoder.isDone;
    const cut = length > maxBodyBytes ? "cap" : !isWhole && (bytesLeft < 0 || --readsLeft < 0) ? "pieces" : undefined;
    return isWhole || cut ? { head, body: Buffer.from(body.slice(0, keptBytes), "latin1"), cut } : undefined;
  }
  return take(rest) ?? connection.read(socket, take);
}

interface Request {
  readonly method: "CONNECT" | "GET";
  readonly path: string;
  readonly headers: Target["headers"];
}

/** Sends a request. Gives the head of the final reply, and what came with it. */
function ask(
  connection: Connection,
  socket: Socket,
  stage: Stage,
  { method, path, headers }: Request,
): Promise<{ head: Reply; rest: string }> {
  // Only the proxy can have answered CONNECT.
  const bad = (message: string): ProbeEnded =>
    new ProbeEnded((method === "CONNECT" ? proxyFailure : failure)("BadResponse", message));
  let [text, bytes, reads, interimReplies] = ["", 0, 0, 0];

  function take(piece: string | undefined): { head: Reply; rest: string } | undefined {
    if (piece === undefined) throw new ProbeEnded(failure(stage.reason, stage.problem));
    text += piece;
    bytes += piece.length;
    for (; interimReplies <= MAX_INTERIM_REPLIES; interimReplies++) {
      text = text.replace(/^[\r\n]+/, "");
      // Another protocol may never send a blank line.
      if (!"HTTP/".startsWith(text.slice(0, 5))) {
        const hint = stage !== STAGES.reply && socksHint(Buffer.from(piece, "latin1"));
        throw hint ? new ProbeEnded(hint) : bad(NOT_HTTP);
      }
      const end = END_OF_HEAD.exec(text);
      if (!end) break;
      const head = parse(text.slice(0, end.index));
      text = text.slice(end.index + end[0].length);
      connection.tracer?.received(head);
      // After a 101 the connection speaks another protocol.
      if (head.status >= 200 || head.status === 101) return { head, rest: text };
    }
    if (bytes > MAX_HEADER_BYTES || ++reads > READS.head || interimReplies > MAX_INTERIM_REPLIES) throw bad(ENDLESS);
    return undefined;
  }

  function parse(head: string): Reply {
    try {
      return parseReply(head, method);
    } catch (error) {
      throw error instanceof Malformed ? bad(`${NOT_HTTP}: ${error.message}`) : error;
    }
  }

  connection.begin(stage);
  connection.tracer?.sent(method, path, headers);
  let request = `${method} ${path} HTTP/1.1\r\n`;
  for (const [name, value] of headers) request += `${name}: ${value}\r\n`;
  socket.write(`${request}\r\n`);
  return connection.read(socket, take);
}

function login(credentials: Credentials | undefined): Target["headers"] {
  return credentials ? [["Proxy-Authorization", basicAuth(credentials)]] : [];
}

export function isTinyproxy({ headers }: Reply): boolean {
  return headers.server?.startsWith("tinyproxy") === true;
}

/** tinyproxy answers a wrong password with 401, which from anyone else is the target's answer. */
export function asksForProxyLogin(reply: Reply): boolean {
  return reply.status === 407 || (reply.status === 401 && isTinyproxy(reply));
}

export function refusal(
  reason: FailureReason,
  head: Reply,
  credentials: Credentials | undefined,
  secrets: readonly string[] = [],
): Fault {
  const { status } = head;
  const words = statedCause(head, credentials, secrets);
  const message = `proxy answered ${status}${reason === "TunnelRefused" ? " to CONNECT" : ""}${words && `: ${words}`}`;
  return (status >= 400 && status < 500 ? proxyFailure : failure)(reason, message, status);
}
