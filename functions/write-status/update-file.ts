import { UsageError } from "../../lib/errors.ts";
import { fieldsOf } from "../../lib/kube/parent-refs.ts";
import { count, MEBIBYTE } from "../../lib/text.ts";
import { parseObjectFile } from "../../lib/yaml.ts";
import { MAX_UPDATES, type Submission, checkUpdate } from "./update.ts";

export const MAX_FILE_BYTES = 4 * MEBIBYTE;
/** Each list or map costs far more memory than its two bytes. Real files have one in 15 bytes at most. */
const MAX_BRACKETS = 400_000;

/** The updates of a file or message. Each document is an update, an array of them, or a List as kubectl prints it. */
export function parseUpdates(text: string, name: string): Submission[] {
  if (text.split(/[[{]/, MAX_BRACKETS + 2).length > MAX_BRACKETS + 1) {
    throw new UsageError(`${name}: more than the limit of ${count(MAX_BRACKETS, "opening bracket")}. Split the file.`);
  }
  // Parsing YAML takes seconds at this size, so what is plainly too much is refused without it.
  refuseTooMany(text.split(/^(?:---|- )/m, MAX_UPDATES + 3).length - 2, name);
  const documents = parseObjectFile(text, name);
  if (documents.length === 0) throw new UsageError(`${name}: is empty. If there are no updates, send [].`);
  const items = documents.flatMap((document) => itemsOf(document.value).map((item) => ({ ...item, document })));
  refuseTooMany(items.length, name);
  return items.map(({ value, path, document }) => checkUpdate(value, (below) => document.placeOf([...path, ...below])));
}

function refuseTooMany(amount: number, name: string): void {
  if (amount <= MAX_UPDATES) return;
  throw new UsageError(`${name}: more than the limit of ${count(MAX_UPDATES, "update")}. Split the file.`);
}

function itemsOf(document: unknown): { value: unknown; path: PropertyKey[] }[] {
  if (Array.isArray(document)) return document.map((value: unknown, index) => ({ value, path: [index] }));
  const { kind, items } = fieldsOf(document);
  if (!String(kind).endsWith("List") || !Array.isArray(items)) return [{ value: document, path: [] }];
  return items.map((value: unknown, index) => ({ value, path: ["items", index] }));
}
