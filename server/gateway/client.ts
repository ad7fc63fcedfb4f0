import type { Socket } from "node:net";
import { MINUTE, SECOND } from "../../lib/clock.ts";
import type { Call } from "./call.ts";
import { BodyDecoder, Malformed, parseRequest, type Request, wordsOf } from "../../lib/http-message.ts";
import { Refusal, refusalText } from "./refusal.ts";
import { drained, HeadTooLong, Reader } from "./wire.ts";

const FIRST_REQUEST_MILLIS = 30 * SECOND;
/** Longer than most clients keep an idle connection, so that none is closed just as it is used again. */
const KEEP_ALIVE_MILLIS = 2 * MINUTE;
/** A client that has vanished looks like one that has only stopped sending, so it may not idle for long. */
export const HALF_CLOSED_IDLE_MILLIS = 30 * SECOND;
/** To close while a client still sends would reset the connection, and lose the end of its reply. */
const LINGER_MILLIS = 2 * SECOND;
const FIRST_NUDGE_MILLIS = 100;
const REQUEST_START = /^[A-Z]/;
const REPLY_START = "HTTP/1.1 ";

/** Whoever serves the present request. */
export interface Watcher {
  readonly onLeft: () => void;
  /** Nothing has moved for so long, and the reply has not begun. */
  readonly onIdle: (millis: number) => void;
}

/** A client's connection. It hands out one request at a time, so pipelined ones cost nothing while they wait. */
export class Client {
  readonly socket: Socket;
  readonly reader: Reader;
  /** Its tunnel, or its request that has switched protocols, until that is told to close. */
  tunnel: Call | undefined;
  readonly #idleMillis: number;
  readonly #serve: (request: Request, client: Client) => void;
  #phase: "waiting" | "asked" | "replying" | "closing" | "released" = "waiting";
  #request: Request | undefined;
  #body = new BodyDecoder(0);
  #watcher: Watcher | undefined;
  #after: (() => void) | undefined;
  #isLast = false;
  #timer: NodeJS.Timeout | undefined;
  /** How much of REPLY_START has been sent. */
  #sentAhead = 0;

  /** `serve` must end in `finish`, `answer`, `refuse`, `cut` or `release`. */
  constructor(socket: Socket, idleMillis: number, serve: (request: Request, client: Client) => void) {
    this.socket = socket;
    this.reader = new Reader(socket);
    this.#idleMillis = idleMillis;
    this.#serve = serve;
    socket.on("error", ignore).on("end", this.#onEnd).on("close", this.#onClose).on("timeout", this.#onTimeout);
    socket.setTimeout(idleMillis);
    void this.#next(FIRST_REQUEST_MILLIS);
  }

  /** The present request's. */
  get body(): BodyDecoder {
    return this.#body;
  }

  watch(watcher: Watcher): void {
    this.#watcher = watcher;
    if (this.socket.destroyed) watcher.onLeft();
  }

  /** Calls back once, when the present request is over or the connection has closed. */
  afterRequest(then: () => void): void {
    const done = (): void => {
      this.socket.off("close", done);
      this.#after = undefined;
      then();
    };
    this.#after = done;
    if (this.socket.destroyed) done();
    else this.socket.on("close", done);
  }

  /** Tells a client that waits for leave to send its body. */
  invite(): void {
    if (this.#request?.headers.expect) this.inform("HTTP/1.1 100 Continue\r\n\r\n");
  }

  /** Waits for more of the body. It rejects with Malformed if none will come. */
  async moreBody(): Promise<void> {
    if (!(await this.reader.ready().catch(() => false))) this.#body.end();
  }

  /** As UTF-8 text. */
  async wholeBody(maxBytes: number): Promise<string> {
    this.invite();
    for (let bytes = ""; ; await this.moreBody()) {
      bytes += this.reader.take(this.#body);
      if (bytes.length > maxBytes) throw new Refusal(413, `the body has more than ${maxBytes} bytes`);
      if (this.#body.isDone) return Buffer.from(bytes, "latin1").toString();
    }
  }

  /** Sends an interim reply. */
  inform(head: string): void {
    if (!this.#request?.isOld) this.write(head);
  }

  /** Begins the reply. `head` lacks a Connection header and the blank line. */
  reply(head: string, body: string, { isLast = false } = {}): void {
    const { headers, isOld } = this.#request ?? {};
    const asked = wordsOf(headers?.connection ?? headers?.["proxy-connection"]);
    const wantsMore = isOld ? asked.includes("keep-alive") : !asked.includes("close");
    // The rest of a body that nobody waited for stands before the next request.
    this.#isLast ||= isLast || !wantsMore || !this.#body.isDone;
    this.begin(`${head}Connection: ${this.#isLast ? "close" : "keep-alive"}\r\n\r\n${body}`);
  }

  /** Begins the reply with a whole head. */
  begin(text: string): void {
    this.#phase = "replying";
    clearTimeout(this.#timer);
    this.write(text);
  }

  write(text: string): void {
    this.socket.write(text.slice(this.#sentAhead), "latin1");
    this.#sentAhead = 0;
  }

  /** The reply has been written. */
  finish({ isLast = false } = {}): void {
    this.#watcher = this.#request = undefined;
    this.#after?.();
    if (!this.#isLast && !isLast) return void this.#next(KEEP_ALIVE_MILLIS);
    this.#phase = "closing";
    this.reader.release();
    this.socket.resume().end().setTimeout(LINGER_MILLIS);
  }

  /** Sends a whole reply of the gateway's own. */
  answer([head, body]: readonly [head: string, body: string], options?: { isLast: boolean }): void {
    this.reply(head, this.#request?.method === "HEAD" ? "" : body, options);
    this.finish();
  }

  refuse(refusal: Refusal): void {
    if (this.#phase === "replying") this.cut();
    else this.answer(refusalText(refusal), { isLast: true });
  }

  /** Closes now. A reply that is not out yet ends in a reset, since a clean close could make it look whole. */
  cut({ isMidway = this.#phase === "replying" } = {}): void {
    const { writableLength, writableEnded, destroyed } = this.socket;
    if (destroyed) return;
    // Node cannot reset a socket while it sends its end.
    if (writableLength > 0 || (isMidway && !writableEnded)) this.socket.resetAndDestroy();
    else this.socket.destroy();
  }

  /** Takes no further request. */
  readonly stop = (): void => {
    this.#isLast = true;
    if (this.#phase === "waiting") this.socket.destroySoon();
  };

  /** Hands the socket over, for a tunnel. Its timeout still closes it. */
  release(): Socket {
    this.#phase = "released";
    clearTimeout(this.#timer);
    this.reader.release();
    return this.socket.off("end", this.#onEnd).off("close", this.#onClose);
  }

  async #next(withinMillis: number): Promise<void> {
    const { socket, reader } = this;
    this.#phase = "waiting";
    let request: Request;
    try {
      // A client that reads no replies gets no more.
      if (socket.writableNeedDrain) await drained(socket);
      if (socket.destroyed) return;
      this.#timer = setTimeout(this.stop, withinMillis);
      const head = await reader.head(REQUEST_START).finally(() => clearTimeout(this.#timer));
      if (!socket.writable) return;
      if (head === undefined && !reader.unread) return socket.destroySoon();
      request = parseRequest(head ?? "");
    } catch (error) {
      return error instanceof Malformed ? this.refuse(badRequest(error)) : this.cut();
    }
    this.#phase = "asked";
    this.#request = request;
    this.#body = new BodyDecoder(request.framing);
    if (socket.readableEnded) this.#onEnd();
    this.#serve(request, this);
  }

  /**
   * A client that has left looks like one that has only stopped sending, until it is written to: then it resets,
   * and the next write fails. Every reply starts alike, so those bytes can be sent ahead, one at a time.
   */
  #nudge(millis: number): void {
    this.#timer = setTimeout(() => {
      if (this.#sentAhead === REPLY_START.length) return;
      this.socket.write(REPLY_START.charAt(this.#sentAhead++));
      this.#nudge(2 * millis);
    }, millis);
  }

  readonly #onEnd = (): void => {
    if (this.#phase === "closing") return;
    this.socket.setTimeout(Math.min(this.#idleMillis, HALF_CLOSED_IDLE_MILLIS));
    if (this.#phase === "asked") this.#nudge(FIRST_NUDGE_MILLIS);
  };

  readonly #onClose = (): void => {
    clearTimeout(this.#timer);
    this.#watcher?.onLeft();
  };

  readonly #onTimeout = (): void => {
    const { timeout = 0, writableLength } = this.socket;
    // The shorter timeouts are not for a client that is slow to read.
    if (writableLength > 0 && timeout < this.#idleMillis) return void this.socket.setTimeout(this.#idleMillis);
    if (this.#phase !== "asked" || !this.#watcher) return this.cut();
    this.#watcher.onIdle(timeout);
    this.socket.setTimeout(timeout);
  };
}

export function badRequest(error: Malformed): Refusal {
  return new Refusal(error instanceof HeadTooLong ? 431 : 400, `the request cannot be read: ${error.message}`);
}

function ignore(): void {}
