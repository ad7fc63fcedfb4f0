// HTTP/1 as the gateway and the prober need it. Node's parser refuses or rewrites messages that proxies pass on.
// Text here is bytes, read as Latin-1. Avoid `trim` and `\s`: they take 0xA0, which is half of many a UTF-8 letter.

export const MAX_HEADER_BYTES = 64 * 1024;
const MAX_LINES = 2000;
const REQUEST_LINE = /^([A-Z][A-Z\d_-]*) +([!-~\x80-\xff]+) +HTTP\/1\.(\d) *$/;
const STATUS_LINE = /^HTTP\/(\d\.\d) +([1-9]\d\d)(?:[ \t]([^\r]*))?$/;
const NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const CHUNK_SIZE = /^0*([\da-f]{1,13})[ \t]*(?:;[\t -~\x80-\xff]*)?$/i;

/** Its message quotes nothing that a peer sent. */
export class Malformed extends Error {}

export interface Field {
  /** The name, in lower case. */
  readonly key: string;
  readonly value: string;
  /** As it was sent, with its line end. */
  readonly line: string;
}

/** A body's length, or what ends it. */
export type Framing = number | "chunked" | "close";

export interface Head {
  readonly fields: readonly Field[];
  /** By key. The values of a repeated field are joined by commas. */
  readonly headers: Readonly<Record<string, string | undefined>>;
  readonly framing: Framing;
}

export interface Request extends Head {
  /** HTTP/1.0, which knows no chunks and no interim replies. */
  readonly isOld: boolean;
  readonly method: string;
  readonly url: string;
}

export interface Reply extends Head {
  readonly version: string;
  readonly status: number;
  readonly phrase: string;
}

/** Refuses whatever two servers could frame differently, since an upstream connection serves many clients. */
export function parseRequest(text: string): Request {
  const [first = "", ...lines] = linesOf(text);
  const [, method, url, minor] = REQUEST_LINE.exec(first) ?? [];
  if (!method || !url) throw new Malformed("its first line is not METHOD URL HTTP/1.1");
  const fields = fieldsOf(lines);
  if (fields.length < lines.length) throw new Malformed("a header is not NAME: VALUE");
  const headers = byKey(fields);
  const isOld = minor === "0";
  const framing = framingOf(headers) ?? 0;
  if (framing === "close" || (framing === "chunked" && (isOld || headers["content-length"] !== undefined))) {
    throw new Malformed("Transfer-Encoding must end in chunked, and needs HTTP/1.1 and no Content-Length");
  }
  return { method, url, isOld, fields, headers, framing };
}

/** As lenient as curl. A line that is no header is left out. */
export function parseReply(text: string, method: string): Reply {
  const [first = "", ...lines] = linesOf(text);
  const [, version = "", code, phrase = ""] = STATUS_LINE.exec(first) ?? [];
  if (!code) throw new Malformed("it has no status line");
  const status = Number(code);
  const fields = fieldsOf(lines.map((line) => line.replace(/^([\w-]+)[ \t]+:/, "$1:")));
  const headers = byKey(fields);
  const isEmpty = method === "HEAD" || method === "CONNECT" || status < 200 || status === 204 || status === 304;
  const framing = isEmpty ? 0 : (framingOf(headers) ?? "close");
  return { status, phrase, version, fields, headers, framing };
}

/** The words of a header such as Connection, in lower case. */
export function wordsOf(value: string | undefined): string[] {
  return value ? value.toLowerCase().split(",").map(trimmed) : [];
}

/** A folded header becomes one line. */
function linesOf(text: string): string[] {
  const lines = text.replace(/\r?\n[ \t]+/g, " ").split(/\r?\n/);
  if (lines.length > MAX_LINES) throw new Malformed("it has too many headers");
  return lines;
}

function fieldsOf(lines: readonly string[]): Field[] {
  const fields: Field[] = [];
  for (const line of lines) {
    const name = line.slice(0, Math.max(0, line.indexOf(":")));
    if (!NAME.test(name) || line.includes("\r") || line.includes("\0")) continue;
    fields.push({ key: name.toLowerCase(), value: trimmed(line.slice(name.length + 1)), line: `${line}\r\n` });
  }
  return fields;
}

/** A pattern for trailing blanks would take quadratic time. */
function trimmed(text: string): string {
  let [start, end] = [0, text.length];
  while (text[start] === " " || text[start] === "\t") start++;
  while (text[end - 1] === " " || text[end - 1] === "\t") end--;
  return text.slice(start, end);
}

function byKey(fields: readonly Field[]): Head["headers"] {
  const headers = Object.create(null) as Record<string, string | undefined>;
  for (const { key, value } of fields) {
    if (headers[key] === undefined) headers[key] = value;
    else if (!key.endsWith("authorization")) headers[key] += `, ${value}`;
  }
  return headers;
}

function framingOf({ "transfer-encoding": coding, "content-length": length }: Head["headers"]): Framing | undefined {
  if (coding !== undefined) {
    const codings = wordsOf(coding);
    if (codings.slice(0, -1).includes("chunked")) throw new Malformed("chunked is not its last Transfer-Encoding");
    return codings.at(-1) === "chunked" ? "chunked" : "close";
  }
  if (length === undefined) return undefined;
  const [first = "", ...repeats] = wordsOf(length);
  if (!/^\d{1,15}$/.test(first) || repeats.some((it) => it !== first)) {
    throw new Malformed("its Content-Length is not one number");
  }
  return Number(first);
}

/** Takes the framing off a body that comes in pieces. */
export class BodyDecoder {
  trailers: readonly Field[] = [];
  readonly #framing: Framing;
  #expects: "data" | "size" | "end of chunk" | "trailer" | "nothing";
  /** Bytes of data, in this chunk or in all. */
  #left: number;
  /** A line that is not complete yet, or the trailers so far. */
  #line = "";
  #trailers = "";

  constructor(framing: Framing) {
    this.#framing = framing;
    this.#left = typeof framing === "number" ? framing : Infinity;
    this.#expects = framing === "chunked" ? "size" : framing === 0 ? "nothing" : "data";
  }

  get isDone(): boolean {
    return this.#expects === "nothing";
  }

  /** `rest` is what follows the body. */
  decode(text: string): { data: string; rest: string } {
    let data = "";
    let at = 0;
    while (at < text.length && !this.isDone) {
      if (this.#expects === "data") {
        const piece = text.slice(at, at + this.#left);
        data += piece;
        at += piece.length;
        this.#left -= piece.length;
        if (this.#left === 0) this.#expects = this.#framing === "chunked" ? "end of chunk" : "nothing";
        continue;
      }
      const end = text.indexOf("\n", at);
      this.#line += text.slice(at, end < 0 ? undefined : end);
      if (this.#line.length + this.#trailers.length > MAX_HEADER_BYTES)
        throw new Malformed("a chunk's line is too long");
      if (end < 0) return { data, rest: "" };
      at = end + 1;
      this.#takeLine(this.#line.replace(/\r$/, ""));
      this.#line = "";
    }
    return { data, rest: text.slice(at) };
  }

  /** The sender has closed. */
  end(): void {
    if (this.#framing !== "close") throw new Malformed("its body was cut short");
    this.#expects = "nothing";
  }

  #takeLine(line: string): void {
    if (this.#expects === "size") {
      this.#left = Number.parseInt(CHUNK_SIZE.exec(line)?.[1] ?? "", 16);
      if (Number.isNaN(this.#left)) throw new Malformed("a chunk has no size");
      this.#expects = this.#left > 0 ? "data" : "trailer";
    } else if (this.#expects === "end of chunk") {
      if (line) throw new Malformed("a chunk is longer than its size");
      this.#expects = "size";
    } else if (line) {
      this.#trailers += `${line}\n`;
    } else {
      this.trailers = fieldsOf(linesOf(this.#trailers));
      this.#expects = "nothing";
    }
  }
}

/** Frames data anew, so that no quirk of the sender's chunks reaches the receiver. `trailers` end the body. */
export function chunkOf(data: string, trailers: string | undefined): string {
  const chunk = data && `${data.length.toString(16)}\r\n${data}\r\n`;
  return trailers === undefined ? chunk : `${chunk}0\r\n${trailers}\r\n`;
}
