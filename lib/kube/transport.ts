import http from "node:http";
import https from "node:https";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import pRetry from "p-retry";
import { SECOND, systemClock } from "../clock.ts";
import { messageOf } from "../errors.ts";
import { untilAborted, withDeadline } from "../signals.ts";
import { MEBIBYTE, truncate } from "../text.ts";
import { hasCode, isJson, type Json, KubeError } from "./kube.ts";

/** How to reach one API server as one user. */
export interface Connection {
  readonly server: string;
  readonly defaultNamespace?: string;
  /** A new agent with the server's CA and any client certificate: its own, or a login's. */
  agent(certificate?: Login["certificate"]): Promise<http.Agent>;
  /** Called before every request, so that a token can be renewed. */
  headers(): Promise<http.OutgoingHttpHeaders>;
  /** Called before every call, and outside its deadline, as it may wait for a person. It has a deadline of its own. */
  readonly signIn?: () => Promise<Login>;
}

/** The credentials that a kubeconfig's plugin gave. */
export interface Login {
  readonly headers: http.OutgoingHttpHeaders;
  readonly certificate?: { readonly cert: string; readonly key: string };
  /** The next `signIn` gets new ones. */
  readonly forget: () => void;
}

export interface Call {
  readonly method: "GET" | "PUT" | "POST" | "DELETE";
  readonly path: string;
  readonly query?: Record<string, string | undefined>;
  readonly body?: unknown;
}

export interface Reply {
  readonly code: number;
  /** Missing if the body is no JSON object, as when something in front of the server answers. */
  readonly body: Json | undefined;
}

interface Transport {
  send(call: Call, signal: AbortSignal): Promise<Reply>;
  /** For a watch. It has a connection to itself, and no deadline once the server has answered. */
  stream(call: Call, signal: AbortSignal): Promise<Readable>;
  close(): void;
}

export const POOL_SIZE = 16;
export const CALL_TIMEOUT_MILLIS = 30 * SECOND;
const MAX_REPLY_BYTES = 64 * MEBIBYTE;
const MAX_RETRIES = 10;

/** One try of a call, as one login. */
interface Attempt {
  readonly call: Call;
  readonly login: Login | undefined;
  readonly limit: AbortSignal;
}

/** The request did nothing, and may be sent again. */
class Retryable extends KubeError {
  afterMillis = 0;
}

/** The request code of @kubernetes/client-node opens a connection for each call, and has no deadline. */
export function openTransport(connection: Connection, timeoutMillis = CALL_TIMEOUT_MILLIS): Transport {
  const server = new URL(connection.server);
  const agents = new Map<string, Promise<http.Agent>>();

  /** A connection keeps the certificate that it was opened with, so a new certificate needs a new pool. */
  function agentFor(use: "pool" | "watch", certificate: Login["certificate"]): Promise<http.Agent> {
    const settings = use === "pool" ? { keepAlive: true, maxSockets: POOL_SIZE } : {};
    const key = `${use} ${certificate?.cert}`;
    const agent = agents.get(key) ?? connection.agent(certificate).then((made) => Object.assign(made, settings));
    agents.set(key, agent);
    return agent;
  }

  async function open(
    { call, login }: Attempt,
    use: "pool" | "watch",
    signal: AbortSignal,
  ): Promise<http.IncomingMessage> {
    const prepared = Promise.all([agentFor(use, login?.certificate), connection.headers()]);
    const [agent, credentials] = await untilAborted(prepared, signal);
    const url = new URL(server.pathname.replace(/\/$/, "") + call.path, server.origin);
    for (const [name, value] of Object.entries(call.query ?? {})) if (value) url.searchParams.set(name, value);
    const body = call.body === undefined ? undefined : JSON.stringify(call.body);
    const headers = {
      ...credentials,
      ...login?.headers,
      accept: "application/json",
      "content-type": "application/json",
      // Node would send the body of a DELETE with no length.
      ...(body && { "content-length": Buffer.byteLength(body) }),
      "user-agent": "kube-rounds",
      ...(use === "pool" && { "accept-encoding": "gzip" }),
    };
    return new Promise((resolve, reject) => {
      const options = { method: call.method, agent, headers, signal };
      const outgoing = (url.protocol === "http:" ? http : https).request(url, options, resolve);
      outgoing.on("error", (error: NodeJS.ErrnoException) => {
        // The server may close an idle connection just as we pick it. A write names its version, so a repeat is safe.
        reject(outgoing.reusedSocket && error.code === "ECONNRESET" ? new Retryable(failure(call, error)) : error);
      });
      outgoing.end(body);
    });
  }

  function failure(call: Call, cause: unknown): string {
    return `Kubernetes API at ${server.origin}: ${call.method} ${call.path}: ${messageOf(cause)}`;
  }

  /** A call as one login, within one deadline. */
  async function attempt<T>(call: Call, signal: AbortSignal, work: (it: Attempt) => Promise<T>): Promise<T> {
    const fail = (error: unknown, limit: AbortSignal): never => {
      throw error instanceof KubeError ? error : new KubeError(failure(call, limit.aborted ? limit.reason : error));
    };
    const login =
      connection.signIn && (await untilAborted(connection.signIn(), signal).catch((error) => fail(error, signal)));
    return withDeadline({ millis: timeoutMillis, signal }, (limit) =>
      whileBusy(() => work({ call, login, limit }), limit).catch((error: unknown) => {
        if (hasCode(error, 401)) login?.forget();
        return fail(error, limit);
      }),
    );
  }

  /** A plugin's credentials may be revoked before they expire. A 401 did nothing, so it is tried once with new ones. */
  function request<T>(call: Call, signal: AbortSignal, work: (it: Attempt) => Promise<T>): Promise<T> {
    return pRetry(() => attempt(call, signal, work), {
      retries: connection.signIn ? 1 : 0,
      minTimeout: 0,
      shouldRetry: ({ error }) => hasCode(error, 401),
    });
  }

  return {
    send: (call, signal) => request(call, signal, async (it) => replyOf(call, await open(it, "pool", it.limit))),
    stream: (call, signal) =>
      request(call, signal, async (it) => {
        const response = await untilAborted(open(it, "watch", signal), it.limit);
        if (response.statusCode === 200) return response;
        throw refusal(call, await untilAborted(replyOf(call, response), it.limit));
      }),
    close() {
      for (const agent of agents.values()) agent.then((made) => made.destroy()).catch(() => undefined);
    },
  };
}

/** Throws for the answers that are worth another try. */
async function replyOf(call: Call, response: http.IncomingMessage): Promise<Reply> {
  const { "content-encoding": encoding, "retry-after": retryAfter } = response.headers;
  const bytes = await readReply(encoding === "gzip" ? pipeline(response, createGunzip(), () => undefined) : response);
  const reply = { code: response.statusCode ?? 0, body: parseJson(bytes.toString()) };
  if (reply.code === 401) throw refusal(call, reply);
  if (reply.code === 429 || (reply.code >= 500 && retryAfter)) {
    const error = new Retryable(refusal(call, reply).message, reply.code);
    error.afterMillis = (Number(retryAfter) || 1) * SECOND;
    throw error;
  }
  return reply;
}

function whileBusy<T>(work: () => Promise<T>, limit: AbortSignal): Promise<T> {
  return pRetry(work, {
    retries: MAX_RETRIES,
    minTimeout: 0,
    async shouldRetry({ error }) {
      if (!(error instanceof Retryable)) return false;
      await systemClock.sleep(error.afterMillis, limit);
      return !limit.aborted;
    },
  });
}

/** get-stream copies as its buffer grows, which takes seconds and passes 256 MB before it refuses. */
async function readReply(source: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let room = MAX_REPLY_BYTES;
  for await (const chunk of source) {
    room -= chunk.length;
    if (room < 0) throw new Error(`the reply is larger than the limit of ${MAX_REPLY_BYTES / MEBIBYTE} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function parseJson(source: string): Json | undefined {
  try {
    const value: unknown = JSON.parse(source);
    return isJson(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Quotes the server's own message, but never a body that something else sent. */
export function refusal(call: Call, { code, body }: Reply): KubeError {
  const said = body?.kind === "Status" && typeof body.message === "string" ? truncate(body.message, 1000) : undefined;
  const cause = said ?? (code === 404 ? "no such kind. Is its CRD installed?" : "not a reply of the expected shape");
  return new KubeError(`Kubernetes API answered ${code} to ${call.method} ${call.path}: ${cause}`, code);
}
