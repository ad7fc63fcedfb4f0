import http from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import prettyMs from "pretty-ms";
import { io, type Socket } from "socket.io-client";
import * as z from "zod";
import { messageOf } from "../errors.ts";
import { parseJson } from "../kube/transport.ts";
import { untilAborted, withDeadline } from "../signals.ts";
import { MEBIBYTE, readText } from "../text.ts";
import { kumaAddress } from "./kuma.ts";

export interface ChannelOptions {
  url: string;
  /** PEM text of a private certificate authority. */
  ca?: string | undefined;
  /** For a proxy in front of Kuma. They may be secret. */
  headers?: Readonly<Record<string, string>> | undefined;
  timeoutMillis: number;
}

interface HttpReply {
  readonly status: number;
  readonly cookies: readonly string[];
  readonly date: string | undefined;
  /** Missing unless it is a JSON object. */
  readonly body: Record<string, unknown> | undefined;
}

const MAX_REPLY_BYTES = 32 * MEBIBYTE;

/** Kuma sent nothing in time. Whatever was asked of it may still happen. */
export class Silence extends Error {
  override readonly name = "Silence";
}

/** Socket.IO says "websocket error", and keeps the cause here. */
const transportErrorSchema = z.object({ description: z.object({ message: z.string().min(1) }) });

/** One connection to Kuma, never reopened, on which every wait has a timeout. */
export class Channel {
  readonly address: string;
  readonly #socket: Socket;
  readonly #timeoutMillis: number;
  readonly #headers: Readonly<Record<string, string>>;
  readonly #agent: http.Agent;
  /** Closing a WebSocket waits for the server to agree, which would keep the process alive while Kuma hangs. */
  readonly #connections = new Set<Duplex>();
  /** Rejects once the connection is over. */
  readonly #ended: Promise<never>;

  constructor({ url, ca, headers = {}, timeoutMillis }: ChannelOptions, signal: AbortSignal) {
    signal.throwIfAborted();
    this.address = kumaAddress(url);
    this.#timeoutMillis = timeoutMillis;
    this.#headers = headers;
    const { origin, protocol } = new URL(url);
    const agent = protocol === "https:" ? new https.Agent({ ca }) : new http.Agent();
    const connect = agent.createConnection.bind(agent);
    agent.createConnection = (...args) => {
      const connection = connect(...args);
      if (connection) this.#connections.add(connection.once("close", () => this.#connections.delete(connection)));
      return connection;
    };
    this.#agent = agent;
    this.#socket = io(origin, {
      // A path in the URL would be taken for a Socket.IO namespace.
      path: `${this.address.slice(origin.length)}/socket.io`,
      // Socket.IO hands the agent on to Node, though its types allow none.
      agent: agent as unknown as boolean,
      extraHeaders: headers,
      // Our own timeout covers connecting, and says more.
      timeout: 2 * timeoutMillis,
      transports: ["websocket"],
      reconnection: false,
      forceNew: true,
    });

    this.#ended = new Promise((_, reject) => {
      const end = (message: string): void => {
        reject(new Error(message));
        signal.removeEventListener("abort", stop);
        this.close();
      };
      const stop = (): void => end(`the run ended before Kuma at ${this.address} answered`);
      signal.addEventListener("abort", stop);
      this.#socket.on("disconnect", (reason) => end(`lost the connection to Kuma at ${this.address}: ${reason}`));
      this.#socket.on("connect_error", (error) => {
        const cause = transportErrorSchema.safeParse(error).data?.description.message ?? error.message;
        const fix = /response: (30\d|40[137])$/.test(cause)
          ? "If a proxy in front of Kuma wants a login, give its headers in monitors.headers. Else check monitors.url"
          : "Check that monitors.url is the root of an Uptime Kuma, and that WebSockets get through";
        end(`cannot speak to Kuma at ${this.address}: ${cause}. ${fix}`);
      });
    });
    this.#ended.catch(() => undefined);
  }

  on(event: string, listener: (...payload: unknown[]) => void): void {
    this.#socket.on(event, listener);
  }

  /** Resolves with what `pick` finds in the first such event where it finds anything. Await it through `within`. */
  first<T>(event: string, pick: (payload: unknown) => T | undefined): Promise<T> {
    return new Promise((resolve) =>
      this.on(event, (payload) => {
        const value = pick(payload);
        if (value !== undefined) resolve(value);
      }),
    );
  }

  /** `onAnswer` runs before any later event is delivered. */
  call(event: string, args: unknown[], onAnswer?: () => void): Promise<unknown> {
    const answered = new Promise((resolve) => {
      if (!this.#socket.connected) return;
      this.#socket.emit(event, ...args, (answer: unknown) => {
        onAnswer?.();
        resolve(answer);
      });
    });
    return this.within(`answer ${event}`, answered);
  }

  /** Plain HTTP, for the little that Kuma does not offer over the socket. With `json`, it is a POST. */
  fetch(path: string, { headers, json }: { headers?: Record<string, string>; json?: object } = {}): Promise<HttpReply> {
    const method = json ? "POST" : "GET";
    const what = `${method} ${path.replace(/\?.*/, "")}`;
    const options = {
      method,
      agent: this.#agent,
      headers: { ...this.#headers, ...headers, ...(json && { "content-type": "application/json" }) },
    };
    const exchange = async (): Promise<HttpReply> => {
      const { request } = this.address.startsWith("https:") ? https : http;
      const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
        request(this.address + path, options, resolve)
          .on("error", reject)
          .end(JSON.stringify(json));
      });
      const body = parseJson(await readText(response, "its answer", MAX_REPLY_BYTES));
      const { date, "set-cookie": cookies = [] } = response.headers;
      return { status: response.statusCode ?? 0, cookies, date, body };
    };
    const failed = (error: unknown): never => {
      throw new Error(`Kuma at ${this.address}: ${what}: ${messageOf(error)}`);
    };
    return this.within(`answer ${what}`, exchange().catch(failed));
  }

  within<T>(what: string, awaited: Promise<T>): Promise<T> {
    const millis = this.#timeoutMillis;
    return withDeadline({ millis }, (limit) =>
      untilAborted(Promise.race([awaited, this.#ended]), limit).catch((error: unknown) => {
        throw limit.aborted ? new Silence(`Kuma at ${this.address} did not ${what} within ${prettyMs(millis)}`) : error;
      }),
    );
  }

  close(): void {
    this.#socket.disconnect();
    for (const connection of this.#connections) connection.destroy();
  }
}
