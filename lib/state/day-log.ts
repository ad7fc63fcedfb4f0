import { DAY } from "../clock.ts";
import { oncePerKey } from "../once.ts";
import { decodeDocument, type Document, type DocumentType, UnreadableDocumentError } from "../store/documents.ts";
import type { Key, Store } from "../store/store.ts";

/** A log is kept by UTC day, in documents named `PREFIX/DAY/PART`. */
export const KEPT_DAYS = 90;

const dateOf = oncePerKey((day: number) => new Date(day * DAY).toISOString().slice(0, 10));

export function dayOf(time: number): string {
  return dateOf(Math.floor(time / DAY));
}

export function expiryOf(day: string): number {
  return Date.parse(day) + (KEPT_DAYS + 1) * DAY;
}

/**
 * Where a day's log goes on. `last` is missing if there is no part yet, or the last cannot be read. `recent` has the
 * values of its last so many `parts`.
 */
export async function endOfDay<T>(
  store: Store,
  type: DocumentType<T>,
  partition: string,
  name: string,
  parts = 1,
): Promise<{ last?: Document<T>; recent: T[]; lastBytes: number; nextKey: Key }> {
  const prefix = `${name}/`;
  const items = await store.list(partition, prefix, { descending: true, limit: parts });
  const documents = items.map((it) => decodeDocument(type, it));
  const [item, decoded] = [items[0], documents[0]];
  const next = item ? Number(item.key.name.slice(prefix.length)) + 1 : 0;
  return {
    last: decoded instanceof UnreadableDocumentError ? undefined : decoded,
    recent: documents.flatMap((document) => ("value" in document ? [document.value] : [])),
    lastBytes: item?.body.length ?? 0,
    nextKey: { partition, name: prefix + String(next).padStart(5, "0") },
  };
}
