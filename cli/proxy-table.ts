import prettyMs from "pretty-ms";
import { MINUTE } from "../lib/clock.ts";
import { oncePerKey } from "../lib/once.ts";
import { describeHold } from "../lib/proxies/hold.ts";
import { ownLabels } from "../lib/proxies/labels.ts";
import type { RestrictionsView } from "../lib/proxies/restrictions.ts";
import { verdictName } from "../lib/proxies/verdict.ts";
import type { CheckView, ProxyView } from "../lib/proxies/view.ts";
import { type Cell, type Column, columnTable, csv } from "./table.ts";

/** `url` holds the login, and is there only if that was asked for. */
type Row = ProxyView & Partial<RestrictionsView> & { readonly url?: string };

const MAX_BANS_SHOWN = 3;

/** Columns that would be empty, or the same in every row, are left out. */
export function proxyTable(proxies: readonly Row[], now: number): string {
  const checkNames = new Set(proxies.flatMap(({ checks }) => Object.keys(checks)));
  const left = oncePerKey((until: string) =>
    prettyMs(Math.max(1, Math.ceil((Date.parse(until) - now) / MINUTE)) * MINUTE, { unitCount: 2 }),
  );
  const age = oncePerKey((time: string) => ago(now - Date.parse(time)));
  const columns: Column<Row>[] = [
    { heading: "FLEET", cell: ({ fleet }) => fleet, isShown: proxies.some(({ fleet }) => fleet !== proxies[0]?.fleet) },
    { heading: "LINE", cell: ({ line }) => String(line ?? ""), isShown: proxies.some(({ line }) => line) },
    { heading: "NAME", cell: ({ name }) => name },
    { heading: "ENDPOINT", cell: ({ endpoint }) => endpoint ?? "-", isShown: proxies.some(({ line }) => !line) },
    { heading: "VERDICT", cell: verdictCell },
    { heading: "LATENCY", cell: ({ latencyMillis }) => (latencyMillis === null ? "-" : `${latencyMillis} ms`) },
    { heading: "EXIT", cell: exitCell, isShown: proxies.some(({ exitAddress }) => exitAddress) },
    { heading: "PROBED", cell: ({ lastProbe }) => (lastProbe ? age(lastProbe) : "never") },
    {
      heading: "SINCE",
      cell: ({ since }) => (since ? age(since) : "-"),
      isShown: proxies.some(({ since }) => since),
    },
    ...[...checkNames]
      .sort()
      .map((name) => ({ heading: name.toUpperCase(), cell: (proxy: Row) => checkCell(proxy, name) })),
    {
      heading: "PAUSED",
      cell: ({ pausedUntil }) => (pausedUntil ? `${left(pausedUntil)} more` : "-"),
      isShown: proxies.some(({ pausedUntil }) => pausedUntil),
    },
    {
      heading: "BANNED",
      cell: ({ bans = [] }) => brief(bans.map(({ site, until }) => `${site} (${left(until)})`)),
      isShown: proxies.some(({ bans }) => bans?.length),
    },
    { heading: "URL", cell: ({ url }) => url ?? "-", isShown: proxies.some(({ url }) => url) },
    { heading: "DETAIL", cell: detailCell, isShown: proxies.some((proxy) => detailCell(proxy)) },
  ];
  return columnTable(columns, proxies);
}

function verdictCell({ healthy, heldFor }: CheckView): Cell {
  if (heldFor) return { text: `${verdictName({ healthy })}, held`, colour: healthy === false ? "red" : "yellow" };
  if (healthy === null) return { text: "unknown", colour: "yellow" };
  return healthy ? { text: "healthy", colour: "green" } : { text: "unhealthy", colour: "red" };
}

function checkCell({ checks }: ProxyView, name: string): Cell {
  const check = Object.hasOwn(checks, name) ? checks[name] : undefined;
  if (!check) return "-";
  return check.healthy === false && !check.heldFor ? { text: check.reason ?? "", colour: "red" } : verdictCell(check);
}

function brief(bans: readonly string[]): string {
  const more = bans.length - MAX_BANS_SHOWN;
  return [...bans.slice(0, MAX_BANS_SHOWN), ...(more > 0 ? [`and ${more} more`] : [])].join(", ") || "-";
}

function exitCell({ exitAddress = "-", sharesExitWith }: ProxyView): string {
  return sharesExitWith ? `${exitAddress} (shared with ${sharesExitWith})` : exitAddress;
}

function detailCell(proxy: ProxyView): string {
  const holds = Object.entries(proxy.checks).map(
    ([name, { heldFor, lastError }]) => heldFor && `${name} held: ${describeHold(heldFor, lastError ?? "")}`,
  );
  return [healthDetail(proxy), ...holds].filter(Boolean).join("; ");
}

function healthDetail({ healthy, reason, lastError, consecutiveFailures, lastProbe, heldFor }: ProxyView): string {
  if (heldFor) return `verdict held: ${describeHold(heldFor, lastError ?? "")}`;
  if (healthy === false && lastProbe && !lastError) return `recovering from ${reason}: the last probe succeeded`;
  if (healthy) return consecutiveFailures > 0 ? `failing (${consecutiveFailures} in a row): ${lastError}` : "";
  return [reason, lastError].filter(Boolean).join(": ");
}

function ago(millis: number): string {
  return millis < 2000 ? "just now" : `${prettyMs(millis, { compact: true })} ago`;
}

const CSV_COLUMNS: (keyof Row)[] = [
  "name",
  "endpoint",
  "healthy",
  "reason",
  "latencyMillis",
  "lastProbe",
  "lastError",
  "consecutiveFailures",
  "fleet",
  "line",
  "exitAddress",
  "since",
  "labels",
  "checks",
  "bans",
  "pausedUntil",
];

/** The login comes only inside `url`: a password that starts with = or + would be changed to keep it from being a formula. */
export function proxyCsv(proxies: readonly Row[], { credentials }: { credentials?: boolean }): string {
  const rows = proxies.map((proxy) => ({
    ...proxy,
    labels: ownLabels(proxy.labels).join(","),
    checks: Object.entries(proxy.checks)
      .map(([name, check]) => `${name}=${verdictName(check)}`)
      .join(","),
    bans: proxy.bans?.map(({ site, until }) => `${site}=${until}`).join(","),
  }));
  return csv(rows, credentials ? [...CSV_COLUMNS, "url", "heldFor"] : [...CSV_COLUMNS, "heldFor"]);
}
