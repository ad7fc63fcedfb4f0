import * as z from "zod";
import { duration } from "../schemas.ts";
import { count, grouped } from "../text.ts";
import { matches, selector } from "./selector.ts";
import type { ProxyView } from "./view.ts";

const MAX_RULES = 50;

const rule = z
  .strictObject({
    name: z.string().regex(/^\w[\w.-]{0,62}$/, "write up to 63 letters, digits, dots, dashes and underscores"),
    selector: selector.optional(),
    minHealthyPercent: z.number().gt(0).max(100).optional(),
    minHealthy: z.int().min(1).optional(),
    for: duration.optional(),
  })
  .refine((it) => (it.minHealthyPercent ?? it.minHealthy) !== undefined, "give minHealthyPercent or minHealthy");
export type AlertRule = z.infer<typeof rule>;

export const alertRules = z
  .array(rule)
  .max(MAX_RULES)
  .refine((rules) => new Set(rules.map(({ name }) => name)).size === rules.length, "two rules have the same name");

interface RuleProxy extends Pick<ProxyView, "labels" | "healthy" | "reason"> {
  readonly isPaused?: boolean;
}

/** `isLow` is missing while every proxy that the rule selects is paused or waits for its first probe. */
export function judgeRule(
  { selector: chosen = [], minHealthyPercent = 0, minHealthy = 0 }: AlertRule,
  all: readonly RuleProxy[],
): { isLow?: boolean; message: string } {
  const selected = all.filter(({ labels }) => matches(chosen, labels));
  if (selected.length === 0) return { isLow: true, message: "no proxy matches its selector" };
  const active = selected.filter(({ isPaused }) => !isPaused);
  const judged = active.filter(({ reason }) => reason !== null);
  const healthy = judged.filter((proxy) => proxy.healthy).length;
  const wanted = [
    ...(100 * healthy < minHealthyPercent * judged.length ? [`${minHealthyPercent}%`] : []),
    ...(healthy + active.length - judged.length < minHealthy ? [String(minHealthy)] : []),
  ];
  const share = `${Math.floor((100 * healthy) / (judged.length || 1))}%`;
  const found = `${grouped(healthy)} of ${count(judged.length, "proxy", "proxies")} healthy (${share})`;
  return {
    isLow: judged.length === 0 ? undefined : wanted.length > 0,
    message:
      (wanted.length > 0 ? `${found}, below ${wanted.join(" and ")}` : found) +
      pausedNote(selected.length - active.length),
  };
}

/** Follows a count in an alert, which would otherwise seem to miss proxies. */
export function pausedNote(paused: number): string {
  return paused > 0 ? `, not counting ${grouped(paused)} paused` : "";
}
