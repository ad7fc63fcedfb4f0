import { MEBIBYTE } from "../../text.ts";

/** What a fleet's 64 buckets hold. */
export const MAX_PROXIES = 150_000;
export const MAX_LIST_BYTES = 32 * MEBIBYTE;
/** Empty lines and comments included. */
export const MAX_LINES = 500_000;
export const MAX_LINE_LENGTH = 4096;
export const MAX_JSON_CONTAINERS = 4 * MAX_PROXIES;
export const MAX_JSON_VALUES = 16 * MAX_PROXIES;
/** As in Kubernetes. */
export const MAX_LABEL_LENGTH = 63;
/** Problems past these are only counted. */
export const MAX_PROBLEMS = 100;

export function pastLimit(place: string, limit: number, what: string): Error {
  return new Error(`${place}: past the limit of ${limit.toLocaleString("en-US")} ${what}.`);
}

export function checkCount(entries: number, name: string): void {
  if (entries > MAX_PROXIES) throw pastLimit(name, MAX_PROXIES, "proxies. Split the list: each file is a fleet");
}
