import { timestamp } from "../clock.ts";
import { groupBy } from "../group-by.ts";
import { count, grouped, truncate } from "../text.ts";
import type { ProxyEvent } from "./event.ts";
import type { Labels } from "./proxy.ts";
import { labelValue } from "./selector.ts";

/** For each direction. The last of them takes in all the smaller ones. */
const MAX_GROUPS = 6;
const MAX_NAME_LENGTH = 60;
const REASONS_SHOWN = 3;

export interface LabelledFlip extends ProxyEvent {
  readonly labels: Labels;
}

/** The proxies of one vendor that one check flipped one way. */
export interface FlipGroup {
  /** Their `vendor` label, or else their fleet. */
  readonly name: string;
  readonly check: string;
  readonly to: "healthy" | "unhealthy";
  readonly proxies: number;
  readonly flips: number;
  readonly subnets: number;
  /** When the first of them flipped. */
  readonly since: string;
  readonly reasons: Readonly<Record<string, number>>;
  /** As in "300 down at acme, in 3 subnets: Timeout". */
  readonly message: string;
}

/**
 * Give the flips oldest first. Every one is in a group; those that went down come first, and the largest of them.
 * `examples` has one flip of each group in turn, so that a cut leaves some of each.
 */
export function groupFlips(
  flips: readonly LabelledFlip[],
  maxExamples: number,
): { groups: FlipGroup[]; examples: LabelledFlip[] } {
  const sets = (["unhealthy", "healthy"] as const).flatMap((to) => {
    const all = bySize(
      flips.filter((flip) => flip.to === to),
      (flip) => `${flip.check}\n${placeOf(flip)}`,
    );
    const members = all.length > MAX_GROUPS ? [...all.slice(0, MAX_GROUPS - 1), all.slice(MAX_GROUPS - 1).flat()] : all;
    return members.map((some) => ({ to, some }));
  });
  const turns = Array.from({ length: maxExamples }, (_, turn) => sets.flatMap(({ some }) => some[turn] ?? []));
  const chosen = new Set(turns.flat().slice(0, maxExamples));
  return { groups: sets.map(({ to, some }) => groupOf(to, some)), examples: flips.filter((flip) => chosen.has(flip)) };
}

function groupOf(to: FlipGroup["to"], flips: readonly LabelledFlip[]): FlipGroup {
  const places = distinct(flips, placeOf);
  const checks = distinct(flips, ({ check }) => check);
  const subnets = distinct(flips, ({ labels }) => labels.subnet);
  const proxies = distinct(flips, ({ proxy }) => proxy).length;
  const byReason = to === "healthy" ? [] : bySize(flips, ({ reason }) => reason);
  const reasons = byReason.map((some) => [some[0]?.reason ?? "", some.length] as const);

  const name = places.length > 1 ? count(places.length, "other vendor") : shortened(places[0] ?? "");
  const check = checks.length > 1 ? count(checks.length, "check") : shortened(checks[0] ?? "");
  const causes =
    reasons.length === 1 ? reasons.map(([reason]) => reason) : reasons.map((pair) => `${pair[0]} (${pair[1]})`);
  const message = [
    `${grouped(proxies)} ${to === "healthy" ? "up" : "down"} at ${name}`,
    check === "default" ? "" : ` for ${check}`,
    subnets.length === 0 ? "" : `, in ${subnets.length === 1 ? subnets[0] : count(subnets.length, "subnet")}`,
    flips.length > proxies ? `, ${count(flips.length, "time")}` : "",
    causes.length === 0 ? "" : `: ${causes.slice(0, REASONS_SHOWN).join(", ")}`,
    causes.length > REASONS_SHOWN ? ", …" : "",
  ].join("");
  const since = timestamp(flips.reduce((first, { at }) => Math.min(first, at), Infinity));
  const sizes = { proxies, flips: flips.length, subnets: subnets.length };
  return { name, check, to, ...sizes, since, reasons: Object.fromEntries(reasons), message };
}

function placeOf({ labels }: LabelledFlip): string {
  return labelValue(labels, "vendor") || (labels.fleet ?? "");
}

/** A path says most at its end. */
function shortened(name: string): string {
  return truncate(name.length > MAX_NAME_LENGTH ? (name.split("/").at(-1) ?? name) : name, MAX_NAME_LENGTH);
}

function distinct(flips: readonly LabelledFlip[], valueOf: (flip: LabelledFlip) => string | undefined): string[] {
  return [...new Set(flips.flatMap((flip) => valueOf(flip) ?? []))];
}

/** The largest first. */
function bySize(flips: readonly LabelledFlip[], keyOf: (flip: LabelledFlip) => string): LabelledFlip[][] {
  return [...groupBy(flips, keyOf).values()].sort((a, b) => b.length - a.length);
}
