import { DAY } from "../../../lib/clock.ts";
import { groupBy } from "../../../lib/group-by.ts";
import { bytesText, monthStart } from "../../../lib/proxies/prices.ts";
import { dayOf } from "../../../lib/state/day-log.ts";
import {
  dearestFirst,
  type Figures,
  summed,
  sumOf,
  USAGE_GROUPS,
  type UsageGroup,
  type UsageRow,
} from "../../../lib/state/usage.ts";
import { type Budget, runsOutAt } from "../budgets.ts";
import { linkTo, rangeOf, RANGES, type Selection } from "../selection.ts";
import { meter } from "./bars.ts";
import type { Page, View } from "./context.ts";
import {
  badge,
  chip,
  type Content,
  emptyCard,
  html,
  link,
  type Markup,
  notice,
  number,
  percent,
  small,
} from "./markup.ts";
import { rangeChips } from "./scope-bar.ts";
import { type Column, noMatch, searchBar, searched, tableCard } from "./table.ts";
import { utcDay } from "./times.ts";
import { costText, failedText, trafficCharts } from "./traffic-charts.ts";

/** Its days and its sums are those of `rounds usage`. */
export async function trafficView(page: Page): Promise<View> {
  const { chosen, scope, fleetNames } = page;
  const { days: parts, window, problems } = await page.history.usage({ range: rangeOf(chosen) });
  const by = USAGE_GROUPS.find((it) => it === chosen.by) ?? USAGE_GROUPS.find((it) => !chosen[it]) ?? "site";
  const fleets = new Set([chosen.fleet, ...scope.fleets.map(({ name }) => name)]);
  const isChosen = ({ fleet, site, client }: UsageRow): boolean =>
    (!chosen.fleet || fleets.has(fleet)) && site === (chosen.site ?? site) && client === (chosen.client ?? client);
  const nameOf = (row: UsageRow): string => (by === "fleet" && fleetNames.get(row.fleet)) || row[by];

  const byDay = groupBy(parts, ({ day }) => day);
  const days = [];
  for (let at = Date.parse(dayOf(window.from)); at < window.to; at += DAY) {
    const rows = byDay.get(dayOf(at))?.flatMap((part) => part.rows.filter(isChosen)) ?? [];
    days.push({ at, rows: [...summed(rows, (row) => row[by]).values()] });
  }
  const sums = summed(
    days.flatMap(({ rows }) => rows),
    (row) => row[by],
  );
  const groups = [...sums.values()].sort(dearestFirst);
  const dates = `${utcDay(window.from)} to ${utcDay(window.to - 1)}`;

  const figures =
    groups.length === 0
      ? nothing(dates, chosen, problems)
      : [totals(sumOf(groups), dates), trafficCharts({ days, groups, by, nameOf })];
  const found = searched(
    { id: "usage", columns: columns(by, nameOf, chosen), items: groups, keyOf: (row) => [row[by]] },
    chosen.q,
  );
  const top = searchBar(chosen, found, `Search ${by}s`);
  const breakdown = tableCard(found, { title: "Traffic", top, none: noMatch(chosen) }, chosen);
  const body = html`<div class="bar" id="scope">
      <nav class="chips" aria-label="What to split it by">
        ${USAGE_GROUPS.map((part) => chip(linkTo(chosen, { by: part, q: "" }), part === by, `By ${part}`))}
        ${USAGE_GROUPS.map((part) => narrowing(part, page))}
      </nav>
      ${rangeChips(chosen, ["7d", "30d", "90d"])}
    </div>
    ${chosen.selector && notice("none", "Traffic is not counted by label, so the selector does not apply here.")}
    ${figures} ${await budgetsCard(page)} ${groups.length > 0 && breakdown}`;
  return { title: `Traffic by ${by}`, body, problems };
}

function narrowing(part: UsageGroup, { chosen, scope, fleetNames }: Page): Content {
  const name = (part === "fleet" && fleetNames.get(scope.fleets[0]?.name ?? "")) || chosen[part];
  return chosen[part] && chip(linkTo(chosen, { [part]: undefined }), true, html`${part} <bdi>${name}</bdi> ×`);
}

function nothing(dates: string, chosen: Selection, problems: readonly string[]): Markup {
  if (problems.length > 0) return emptyCard("No traffic can be shown", "What could be read has none.");
  const advice = USAGE_GROUPS.some((part) => chosen[part])
    ? html`<a href="${linkTo({ view: "traffic", range: chosen.range })}">Show all</a>`
    : html`Probes are counted, and so is all that goes through <code>rounds gateway</code>.`;
  return emptyCard(`No traffic from ${dates}`, advice);
}

function totals(total: Figures, dates: string): Markup {
  const figures = [
    ["Requests", number(total.requests)],
    [`Failed, ${failedText(total)}`, number(total.failed)],
    ["Data", bytesText(total.bytes)],
    ["Cost", costText(total.cost)],
  ];
  return html`<section class="card" id="totals">
    <h2>${dates} <small>whole UTC days</small></h2>
    <div class="totals">
      ${figures.map(([label, value]) => html`<p><b>${value}</b> <span class="quiet">${label}</span></p>`)}
    </div>
  </section>`;
}

function columns(by: UsageGroup, nameOf: (row: UsageRow) => string, chosen: Selection): Column<UsageRow>[] {
  const name = (row: UsageRow): Content =>
    link(() => linkTo(chosen, { [by]: row[by], by: undefined, q: "" }), nameOf(row));
  const failed = (row: UsageRow): Content => [number(row.failed), " ", row.failed > 0 && small(failedText(row))];
  return [
    { name: "name", heading: by.replace(/./, (first) => first.toUpperCase()), cell: name, sortBy: nameOf },
    {
      name: "requests",
      heading: "Requests",
      cell: ({ requests }) => number(requests),
      isFigure: true,
      sortBy: (it) => -it.requests,
    },
    { name: "failed", heading: "Failed", cell: failed, isFigure: true, sortBy: (it) => -it.failed },
    {
      name: "bytes",
      heading: "Data",
      cell: ({ bytes }) => bytesText(bytes),
      isFigure: true,
      sortBy: (it) => -it.bytes,
    },
    { name: "cost", heading: "Cost", cell: ({ cost }) => costText(cost), isFigure: true, sortBy: (it) => -it.cost },
  ];
}

type Outlook = Budget & { readonly endsAt: number | undefined };

async function budgetsCard({ budgets, chosen, now, history }: Page): Promise<Content> {
  if (budgets.length === 0) return undefined;
  const { days } = await history.usage({ range: RANGES["30d"] });
  function state({ state: name, endsAt }: Outlook): Content {
    if (name === "usedUp")
      return [badge("bad", "Used up"), " ", small(`out of the pool until ${utcDay(monthStart(now, 1))}`)];
    const word = name === "nearly" ? "Nearly used up" : endsAt ? "Will run out" : "Within budget";
    const outlook = endsAt && `at this rate it lasts until ${utcDay(endsAt)}`;
    return [badge(name === "nearly" || endsAt ? "warn" : "good", word), " ", small(outlook)];
  }
  function share({ usedBytes, bytes, elapsed, state: name, endsAt }: Outlook): Content {
    const fill = name === "usedUp" ? "unhealthy" : name === "nearly" || endsAt ? "amber" : "healthy";
    return meter({ [fill]: Math.min(1, usedBytes / bytes) }, elapsed);
  }
  const name = ({ fleet }: Budget): Content =>
    link(() => linkTo({ view: "traffic", fleet, range: chosen.range }), fleet);
  const budgetColumns: Column<Outlook>[] = [
    { name: "name", heading: "Source", cell: name },
    { name: "verdict", heading: "State", cell: state },
    { name: "recent", heading: "Used, against the month", cell: share },
    { name: "share", heading: "Share", cell: (it) => percent(it.usedBytes / it.bytes), isFigure: true },
    { name: "bytes", heading: "Used", cell: ({ usedBytes }) => bytesText(usedBytes), isFigure: true },
    { name: "amount", heading: "Budget", cell: ({ bytes }) => bytesText(bytes), isFigure: true },
  ];
  const items = budgets
    .map((budget) => ({ ...budget, endsAt: runsOutAt(budget, days, now) }))
    .sort((a, b) => b.usedBytes / b.bytes - a.usedBytes / a.bytes);
  const note = `all traffic since ${utcDay(monthStart(now))}; the mark is today`;
  return tableCard(
    { id: "budgets", columns: budgetColumns, items, keyOf: ({ fleet }) => [fleet] },
    { title: "Monthly budgets", note },
    chosen,
  );
}
