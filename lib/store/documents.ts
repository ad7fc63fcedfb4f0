import { constants, gunzipSync, gzipSync } from "node:zlib";
import type * as z from "zod";
import { MEBIBYTE } from "../text.ts";
import { describeKey, type Item, type Key, type ListRange, type Store } from "./store.ts";

/** A kind of stored JSON. `format` goes up whenever older code could misread what newer code writes. */
export interface DocumentType<T> {
  readonly format: number;
  /** Reads the present format. */
  readonly schema: z.ZodType<T>;
  /** By format: what turns its JSON into the next format's. Reading runs them in turn, and stores nothing. */
  readonly migrations?: Readonly<Record<number, (older: object) => object>>;
  /** For a value that is not stored as it is: the JSON that `schema` reads back. */
  readonly encode?: (value: T) => object;
  readonly compressed?: boolean;
}

export interface Document<T> {
  readonly key: Key;
  readonly version: string;
  /** The format in which it is stored. `value` always has the present shape. */
  readonly format: number;
  readonly value: T;
  readonly expiresAt?: number;
}

/** A document that this release cannot read. Its message never quotes it: some hold secrets. */
export class UnreadableDocumentError extends Error {
  override readonly name = "UnreadableDocumentError";
  readonly key: Key;
  readonly version: string;
  /** A damaged document may be replaced. A newer one must be left untouched. */
  readonly fault: "damaged" | "newer";

  constructor(item: Item, fault: "damaged" | "newer") {
    const cause = fault === "newer" ? `has format ${item.format}, from a newer release. Upgrade rounds` : "is damaged";
    super(`stored document ${describeKey(item.key)} ${cause}.`);
    this.key = item.key;
    this.version = item.version;
    this.fault = fault;
  }
}

const MAX_EXPANDED_BYTES = 32 * MEBIBYTE;
/** Small blocks give each column a code of its own. Hashes and times repeat only by chance, so short matches are ignored. */
const FOR_COLUMNS = { memLevel: 6, level: 4, strategy: constants.Z_FILTERED };

export function decodeDocument<T>(type: DocumentType<T>, item: Item): Document<T> | UnreadableDocumentError {
  if (item.format > type.format) return new UnreadableDocumentError(item, "newer");
  try {
    const json = type.compressed ? expanded(item.body) : Buffer.from(item.body);
    let data = JSON.parse(json.toString()) as object;
    for (let format = Math.max(1, item.format); format < type.format; format++)
      data = type.migrations?.[format]?.(data) ?? data;
    const { key, version, format, expiresAt } = item;
    return { key, version, format, expiresAt, value: type.schema.parse(data) };
  } catch {
    return new UnreadableDocumentError(item, "damaged");
  }
}

/** A gzip stream ends with its expanded size. A buffer of that size takes it in one piece, which needs no copy. */
export function expanded(body: Uint8Array): Buffer {
  const size = Buffer.from(body.subarray(-4)).readUInt32LE();
  const chunkSize = Math.min(size, MEBIBYTE) + constants.Z_MIN_CHUNK;
  return gunzipSync(body, { chunkSize, maxOutputLength: MAX_EXPANDED_BYTES });
}

/** Throws UnreadableDocumentError. */
export async function readDocument<T>(store: Store, type: DocumentType<T>, key: Key): Promise<Document<T> | undefined> {
  const item = await store.get(key);
  const document = item && decodeDocument(type, item);
  if (document instanceof UnreadableDocumentError) throw document;
  return document;
}

export async function listDocuments<T>(
  store: Store,
  type: DocumentType<T>,
  partition: string,
  prefix = "",
  range?: ListRange,
): Promise<{ documents: Document<T>[]; unreadable: UnreadableDocumentError[] }> {
  const documents: Document<T>[] = [];
  const unreadable: UnreadableDocumentError[] = [];
  for (const item of await store.list(partition, prefix, range)) {
    const document = decodeDocument(type, item);
    if (document instanceof UnreadableDocumentError) unreadable.push(document);
    else documents.push(document);
  }
  return { documents, unreadable };
}

export function encodeDocument<T>(type: DocumentType<T>, value: T): Buffer {
  const json = Buffer.from(JSON.stringify(type.encode?.(value) ?? value));
  return type.compressed ? gzipSync(json, FOR_COLUMNS) : json;
}

/** `version` is the one that was read, or nothing for a new document. Gives the new version, or nothing if it lost. */
export function writeDocument<T>(
  store: Store,
  type: DocumentType<T>,
  document: { key: Key; version: string | undefined; value: T; expiresAt?: number },
): Promise<string | undefined> {
  const body = encodeDocument(type, document.value);
  return store.put(document.key, { format: type.format, body, expiresAt: document.expiresAt }, document.version);
}

/** For a document that can be rebuilt: a damaged one reads as no value, at a version that lets it be replaced. */
export async function readReplaceable<T>(
  store: Store,
  type: DocumentType<T>,
  key: Key,
): Promise<Partial<Document<T>> & { damage?: UnreadableDocumentError }> {
  try {
    return (await readDocument(store, type, key)) ?? {};
  } catch (error) {
    if (error instanceof UnreadableDocumentError && error.fault === "damaged") {
      return { version: error.version, damage: error };
    }
    throw error;
  }
}

/** Each lost write is another writer's success, so this many in a row mean more writers than one document can take. */
const MAX_TRIES = 20;

export class ContendedError extends Error {
  override readonly name = "ContendedError";
}

type Stored<T> = Awaited<ReturnType<typeof readReplaceable<T>>>;
type Change<T> = Pick<Document<T>, "value" | "expiresAt"> | undefined;

/**
 * Reads a document, changes it and writes it, and starts again if another run wrote first. `change` gives nothing to
 * leave it as it is. A damaged one reads as no value. Gives the value that is stored afterwards.
 */
export async function changeDocument<T>(
  store: Store,
  type: DocumentType<T>,
  key: Key,
  change: (stored: Stored<T>) => Change<T> | Promise<Change<T>>,
): Promise<T | undefined> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const stored = await readReplaceable(store, type, key);
    const next = await change(stored);
    if (!next) return stored.value;
    if (await writeDocument(store, type, { ...next, key, version: stored.version })) return next.value;
  }
  throw new ContendedError(`stored document ${describeKey(key)} was not changed: other runs keep writing it.`);
}
