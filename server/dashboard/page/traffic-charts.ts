import { bytesText } from "../../../lib/proxies/prices.ts";
import { type Figures, sumOf, type UsageGroup, type UsageRow } from "../../../lib/state/usage.ts";
import { barChart, type Series } from "./bars.ts";
import { type Content, html, type Markup, number } from "./markup.ts";
import { utcDay } from "./times.ts";

/** More colours could not be told apart. */
const MAX_NAMED_SERIES = 4;
const AXIS_LABELS = 5;

interface Traffic {
  /** Each has one row for each group that had traffic. */
  readonly days: readonly { readonly at: number; readonly rows: readonly UsageRow[] }[];
  /** The dearest first. */
  readonly groups: readonly UsageRow[];
  readonly by: UsageGroup;
  readonly nameOf: (row: UsageRow) => string;
}

interface Measure {
  readonly id: string;
  readonly title: string;
  readonly series: readonly (Series & { readonly amountIn: (rows: readonly UsageRow[]) => number })[];
  readonly write: (amount: number) => string;
  readonly writeScale?: (amount: number) => string;
}

/** It has no currency: that is whatever `pricePerGb` was written in. */
export function costText(cost: number): string {
  if (cost > 0 && cost < 0.005) return "< 0.01";
  // First as `rounds usage` rounds it, or the order of a sum would decide half a cent.
  return Number(Number(cost.toFixed(6)).toFixed(2)).toLocaleString("en-US", { minimumFractionDigits: 2 });
}

export function failedText({ failed, requests }: Figures): string {
  const share = failed && (100 * failed) / requests;
  return share > 0 && share < 0.1 ? "< 0.1%" : `${Number(share.toFixed(1))}%`;
}

const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** Requests, data and cost by day. A group has the same colour in each. */
export function trafficCharts({ days, groups, by, nameOf }: Traffic): Markup {
  const named = groups.slice(0, MAX_NAMED_SERIES + Number(groups.length === MAX_NAMED_SERIES + 1));
  const placeOf = new Map(named.map((group, place) => [group[by], place]));
  const labels = [
    ...named.map(nameOf),
    ...(groups.length > named.length ? [`${number(groups.length - named.length)} others`] : []),
  ];
  const split = (figure: "bytes" | "cost"): Measure["series"] =>
    labels
      .map((label, place) => ({
        name: `series-${place}`,
        label,
        amountIn: (rows: readonly UsageRow[]) =>
          sumOf(rows.filter((row) => (placeOf.get(row[by]) ?? named.length) === place))[figure],
      }))
      .filter(({ amountIn }) => amountIn(groups) > 0);
  const outcomes: Measure["series"] = [
    { name: "healthy", label: "Worked", amountIn: (rows) => sumOf(rows).requests - sumOf(rows).failed },
    { name: "unhealthy", label: "Failed", amountIn: (rows) => sumOf(rows).failed },
  ];
  const writeScale = (amount: number): string => compact.format(amount);
  const measures: Measure[] = [
    { id: "requests", title: "Requests", series: outcomes, write: number, writeScale },
    { id: "data", title: "Data", series: split("bytes"), write: bytesText },
    { id: "cost", title: "Cost", series: split("cost"), write: costText, writeScale },
  ];
  return html`<div class="charts" id="charts">${measures.map((measure) => daily(measure, days))}</div>`;
}

function daily({ id, title, series, write, writeScale = write }: Measure, days: Traffic["days"]): Content {
  if (series.length === 0) return undefined;
  const stacks = days.map(({ at, rows }) => {
    const amounts = series.map(({ amountIn }) => amountIn(rows));
    return { at, amounts, total: amounts.reduce((sum, amount) => sum + amount, 0) };
  });
  const top = roundedUp(Math.max(...stacks.map(({ total }) => total)) || 1);
  const bars = stacks.map(({ at, amounts, total }) => {
    const parts = series.flatMap(({ label }, place) => (amounts[place] ? `${label} ${write(amounts[place])}` : []));
    const text = `${utcDay(at)}: ${write(total)}${parts.length > 0 ? ` (${parts.join(", ")})` : ""}`;
    return { text, shares: amounts.map((amount) => amount / top) };
  });
  const every = Math.ceil(days.length / AXIS_LABELS);
  const axis = days.flatMap(({ at }, index) =>
    index % every === Math.floor(every / 2) ? { x: (index + 0.5) / days.length, text: utcDay(at) } : [],
  );
  return barChart({
    id,
    title,
    note: "by day",
    series,
    bars,
    scale: [writeScale(top), writeScale(top / 2), "0"],
    axis,
  });
}

/** To a number whose half is round too. */
function roundedUp(amount: number): number {
  const unit = 10 ** Math.floor(Math.log10(amount));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= amount) ?? 10);
}
