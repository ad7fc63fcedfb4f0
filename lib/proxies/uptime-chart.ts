import { MINUTE } from "../clock.ts";
import { clipped, type Span, SpanSet } from "./spans.ts";
import type { PastProxy, Period } from "./uptime.ts";

/** Proxies are counted this many times in each step. */
const TICKS_A_STEP = 240;
/**
 * A proxy's arrival is not stored, only its first verdict. Refusals come sooner than answers, so without this the dead
 * proxies of a new list would seem to be all of it.
 */
const LISTED_BEFORE_VERDICT_MILLIS = 3 * MINUTE;

/** How the listed proxies stood at one moment. Those in none of the counts had no verdict, or were not being probed. */
export interface Counts {
  readonly listed: number;
  readonly up: number;
  readonly down: number;
  /** Runs went on, but left their verdicts held or behind. */
  readonly held: number;
  readonly paused: number;
}

/** The worst moment of a step. All counts are zero if nothing was probed or paused in it. */
export interface ChartPoint extends Span, Counts {}

const NO_COUNTS: Counts = { listed: 0, up: 0, down: 0, held: 0, paused: 0 };

/** Adds periods up into steps of equal length. */
export class UptimeChart {
  readonly #window: Span;
  readonly #whole: SpanSet;
  readonly #steps: number;
  readonly #stepMillis: number;
  /** By how much each number of proxies changes at each tick. The `known` are up or down. */
  readonly #changes: Record<"listed" | "known" | "down" | "held" | "paused", Int32Array>;
  readonly #coarse = new WeakMap<SpanSet, { counted: SpanSet; held: SpanSet }>();

  constructor(window: Span, steps: number) {
    this.#window = window;
    this.#whole = new SpanSet([window]);
    this.#steps = steps;
    this.#stepMillis = (window.to - window.from) / steps;
    const ticks = (): Int32Array => new Int32Array(steps * TICKS_A_STEP + 1);
    this.#changes = { listed: ticks(), known: ticks(), down: ticks(), held: ticks(), paused: ticks() };
  }

  /** Once for each proxy, with the times at which it was not in its list. */
  addProxy({ paused }: PastProxy, absent: SpanSet): void {
    const gaps = absent.spans.map(({ from, to }) => ({ from, to: to - LISTED_BEFORE_VERDICT_MILLIS }));
    this.#count("listed", this.#whole.without(new SpanSet(gaps)).spans);
    if (paused.spans.length > 0) this.#count("paused", paused.without(absent).partsOf(this.#window));
  }

  /** `running` is when its fleet had runs. */
  add(proxy: PastProxy, period: Period, running: SpanSet): void {
    const { counted, held } = this.#coarseOf(proxy, running);
    const within = clipped(period, this.#window);
    for (const { from, to } of counted.partsOf(within)) {
      const first = Math.floor(this.#tickAt(from));
      const end = Math.ceil(this.#tickAt(to));
      // The tick in which a period ends is the next period's.
      count(this.#changes.known, first, to === period.to ? Math.floor(this.#tickAt(to)) : end);
      // An outage takes every tick that it touches, so that none is too short to show.
      if (!period.isUp) count(this.#changes.down, first, end);
    }
    if (held.spans.length > 0) this.#count("held", held.partsOf(within));
  }

  points(): ChartPoint[] {
    const sums = { listed: 0, known: 0, down: 0, held: 0, paused: 0 };
    const names = ["listed", "known", "down", "held", "paused"] as const;
    return Array.from({ length: this.#steps }, (_, step) => {
      let worst = NO_COUNTS;
      for (let tick = step * TICKS_A_STEP; tick < (step + 1) * TICKS_A_STEP; tick++) {
        for (const name of names) sums[name] += this.#changes[name][tick] ?? 0;
        const { known, down, held, paused } = sums;
        const up = Math.max(0, known - down);
        const counts = { listed: Math.max(sums.listed, up + down + held + paused), up, down, held, paused };
        if (isWorse(counts, worst)) worst = counts;
      }
      const from = this.#window.from + step * this.#stepMillis;
      return { from, to: from + this.#stepMillis, ...worst };
    });
  }

  /** Cron leaves a gap after every run. Those too short to show would only cost time. */
  #coarseOf({ counted: exact, paused }: PastProxy, running: SpanSet): { counted: SpanSet; held: SpanSet } {
    let coarse = this.#coarse.get(exact);
    if (!coarse) {
      const held = running.without(exact).without(paused);
      const counted = new SpanSet(exact.spans, this.#stepMillis).without(paused).without(held);
      this.#coarse.set(exact, (coarse = { counted, held }));
    }
    return coarse;
  }

  /** Only the ticks that lie wholly within, so that none is shared with what came before or after. */
  #count(name: "listed" | "held" | "paused", spans: readonly Span[]): void {
    for (const { from, to } of spans) {
      const [first, end] = [Math.ceil(this.#tickAt(from)), Math.floor(this.#tickAt(to))];
      if (first < end) count(this.#changes[name], first, end);
    }
  }

  #tickAt(time: number): number {
    return ((time - this.#window.from) / (this.#window.to - this.#window.from)) * this.#steps * TICKS_A_STEP;
  }
}

export function shareDown({ down, listed }: Counts): number {
  return down && down / listed;
}

/** Of two moments that are as bad, it is the one of which more is known. */
export function isWorse(a: Counts, b: Counts): boolean {
  return (
    (shareDown(a) - shareDown(b) || a.held + a.paused - b.held - b.paused || a.paused - b.paused || a.up - b.up) > 0
  );
}

function count(changes: Int32Array, first: number, end: number): void {
  changes[first] = (changes[first] ?? 0) + 1;
  changes[end] = (changes[end] ?? 0) - 1;
}
