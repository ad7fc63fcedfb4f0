import { createReadStream } from "node:fs";
import type { Readable } from "node:stream";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { getStreamAsBuffer, MaxBufferError } from "get-stream";
import { messageOf, UsageError } from "./errors.ts";

export const MEBIBYTE = 1024 * 1024;
/** The mode of a file that may hold passwords. */
export const OWNER_ONLY = 0o600;

/** A URL, a proxy or a kubeconfig given in place of a path may hold a secret, so an error shows only what precedes this. */
const NOT_A_PATH = /:(?!\\)|[?{\n]/;

/** Reads a whole stream as text, and stops as soon as it passes `maxBytes`. `name` is for errors. */
export async function readText(stream: Readable, name: string, maxBytes: number): Promise<string> {
  try {
    return legacyHookDecode(await getStreamAsBuffer(stream, { maxBuffer: maxBytes }));
  } catch (error) {
    if (error instanceof MaxBufferError) {
      throw new UsageError(`${name}: cannot be read: larger than the limit of ${maxBytes / MEBIBYTE} MiB`);
    }
    const isAbsent = /^(ENOENT|ENAMETOOLONG)$/.test((error as NodeJS.ErrnoException).code ?? "");
    const [start = ""] = isAbsent ? name.split(NOT_A_PATH) : [name];
    if (start === name) throw new UsageError(`${name}: cannot be read: ${messageOf(error)}`);
    throw new UsageError(`${start}…: no such file. Give a file's path here, not a URL or the content itself.`);
  }
}

export function readTextFile(path: string, maxBytes: number): Promise<string> {
  return readText(createReadStream(path), path, maxBytes);
}

/** Cuts text to `maxLength` code units, never inside a character. */
export function truncate(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** As in 1,000. The first call of `toLocaleString` takes a tenth as long as Node's whole start. */
export function grouped(amount: number): string {
  return Number.isSafeInteger(amount)
    ? String(amount).replace(/\B(?=(?:\d{3})+$)/g, ",")
    : amount.toLocaleString("en-US");
}

/** As in `count(3, "proxy", "proxies")`. */
export function count(amount: number, one: string, many = `${one}s`): string {
  return `${grouped(amount)} ${amount === 1 ? one : many}`;
}
