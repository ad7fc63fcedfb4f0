import { timestamp } from "../clock.ts";

/** Vendors bill by the decimal gigabyte. */
export const GIGABYTE = 1e9;
/** The share of a budget at which someone is warned. */
export const NEARLY_SPENT = 0.8;

/** The part of the config that says what sources cost. */
export interface Priced {
  readonly proxies?: {
    readonly sources?: readonly { readonly name: string; readonly pricePerGb?: number; readonly monthlyGb?: number }[];
  };
}

/** By the fleet's name. One that is missing costs nothing. */
export function pricesOf({ proxies }: Priced): ReadonlyMap<string, number> {
  return new Map(proxies?.sources?.flatMap(({ name, pricePerGb }) => (pricePerGb ? [[name, pricePerGb]] : [])));
}

/** In bytes, by the fleet's name. */
export function budgetsOf({ proxies }: Priced): ReadonlyMap<string, number> {
  return new Map(proxies?.sources?.flatMap(({ name, monthlyGb }) => (monthlyGb ? [[name, monthlyGb * GIGABYTE]] : [])));
}

/** The start of the UTC month, or of a later one. */
export function monthStart(now: number, monthsOn = 0): number {
  const date = new Date(now);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + monthsOn);
}

export function whyOverBudget(budgetBytes: number, now: number): string {
  return `its ${budgetBytes / GIGABYTE} GB for this month are used up. It comes back at ${timestamp(monthStart(now, 1))}, or with a higher monthlyGb`;
}

const UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];

/** In decimal units, as vendors bill. */
export function bytesText(bytes: number): string {
  const power = Math.max(0, Math.min(UNITS.length - 1, Math.floor(Math.log10(bytes) / 3)));
  return `${(bytes / 1000 ** power).toLocaleString("en-US", { maximumFractionDigits: 2 })} ${UNITS[power]}`;
}
