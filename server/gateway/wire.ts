import type { Socket } from "node:net";
import { type BodyDecoder, Malformed, MAX_HEADER_BYTES } from "../../lib/http-message.ts";

/** Bare line feeds pass, as they do with curl. */
const END_OF_HEAD = /\r?\n\r?\n/g;
/** One for all, since a stack trace for each connection is costly. */
const CUT_OFF = Object.assign(new Error("the connection was cut"), { code: "ECONNRESET" });

export class HeadTooLong extends Malformed {}

/** Reads a socket as Latin-1 text, no faster than the text is taken. It serves one waiter: the latest. */
export class Reader {
  readonly #socket: Socket;
  #unread: string;
  #end: "clean" | Error | undefined;
  #wake: (() => void) | undefined;

  constructor(socket: Socket, unread = "") {
    this.#socket = socket;
    this.#unread = unread;
    socket.on("data", this.#onData).on("end", this.#onEnd).on("close", this.#onClose);
  }

  /** What has come, and has not been taken. */
  get unread(): string {
    return this.#unread;
  }

  /** Waits for something to take. False once the peer has ended. It rejects if the connection was cut. */
  async ready(): Promise<boolean> {
    if (!this.#unread && !this.#end) await this.#more();
    if (!this.#unread && this.#end instanceof Error) throw this.#end;
    return this.#unread !== "";
  }

  /** Takes a head, less its blank line. Gives none if the peer ends first, or sends what cannot begin as `start`. */
  async head(start: RegExp): Promise<string | undefined> {
    let searched = 0;
    let skipped = 0;
    for (;;) {
      const blanks = /^[\r\n]*/.exec(this.#unread)?.[0].length ?? 0;
      skipped += blanks;
      const text = (this.#unread = this.#unread.slice(blanks));
      // Another protocol may never send a blank line.
      if (text && !start.test(text)) return undefined;
      END_OF_HEAD.lastIndex = searched;
      const end = END_OF_HEAD.exec(text);
      if (skipped + (end?.index ?? text.length) > MAX_HEADER_BYTES) throw new HeadTooLong("its headers are too long");
      if (end) {
        this.#unread = text.slice(end.index + end[0].length);
        return text.slice(0, end.index);
      }
      if (this.#end instanceof Error) throw this.#end;
      if (this.#end) return undefined;
      searched = Math.max(0, text.length - 3);
      await this.#more();
    }
  }

  /** Takes as much of a body as has come. */
  take(body: BodyDecoder): string {
    const { data, rest } = body.decode(this.#unread);
    this.#unread = rest;
    return data;
  }

  /** Leaves the socket as if it had been read only as far as was taken. */
  release(): void {
    const socket = this.#socket.off("data", this.#onData).off("end", this.#onEnd).off("close", this.#onClose);
    // Neither flowing nor paused, as Node's own server leaves it.
    Object.assign(socket, { readableFlowing: null });
    if (this.#unread && socket.readable) socket.unshift(Buffer.from(this.#unread, "latin1"));
    this.#unread = "";
  }

  #more(): Promise<void> {
    this.#socket.resume();
    return new Promise((resolve) => (this.#wake = resolve));
  }

  #notify(): void {
    this.#wake?.();
    this.#wake = undefined;
  }

  readonly #onData = (chunk: Buffer): void => {
    this.#unread += chunk.toString("latin1");
    if (!this.#wake) this.#socket.pause();
    this.#notify();
  };

  readonly #onEnd = (): void => {
    this.#end ??= wasReset(this.#socket) ? CUT_OFF : "clean";
    this.#notify();
  };

  readonly #onClose = (): void => {
    this.#end ??= this.#socket.errored ?? CUT_OFF;
    this.#notify();
  };
}

/**
 * For a socket's "end" event, which Node also gives for a reset that arrives together with data. A socket that was
 * reset has no peer. Node remembers the address, so nothing may have asked for it before.
 */
export function wasReset(socket: Socket): boolean {
  return !socket.writableEnded && socket.remoteAddress === undefined;
}

/** Waits until a socket takes more, or has closed. */
export function drained(socket: Socket): Promise<void> {
  return new Promise((resolve) => {
    function done(): void {
      socket.off("drain", done).off("close", done);
      resolve();
    }
    if (socket.writableNeedDrain) socket.on("drain", done).on("close", done);
    else resolve();
  });
}
