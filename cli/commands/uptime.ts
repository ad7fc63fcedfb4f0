import prettyMs from "pretty-ms";
import { SECOND, timestamp } from "../../lib/clock.ts";
import { oncePerKey } from "../../lib/once.ts";
import { readUptime } from "../../lib/pool/history.ts";
import { type UptimeRow, uptimeText } from "../../lib/proxies/uptime.ts";
import { count } from "../../lib/text.ts";
import { type HistoryFlags, journalOf, newHistoryCommand, queryOf } from "../history-flags.ts";
import { print, printProblems, printReport } from "../output.ts";
import { withSession } from "../session.ts";
import { type Column, columnTable, csv, table } from "../table.ts";

const FIGURES = ["uptime", "outages", "downSeconds", "unknownSeconds", "upSeconds", "pausedSeconds"];

const length = oncePerKey((seconds: number) =>
  seconds === 0 ? "-" : prettyMs(seconds * SECOND, { unitCount: 2, hideYear: true }),
);

export const uptime = newHistoryCommand("uptime", "Show how much of the time each proxy or group was up", "7d")
  .option("--group-by <label>", "a row for each value of a label, as in vendor or subnet")
  .action((proxy: string | undefined, flags: HistoryFlags & { groupBy?: string }) =>
    withSession(flags, async (host) => {
      const { groupBy } = flags;
      const query = await queryOf(host, proxy, flags);
      const past = await readUptime(host, { ...query, groupBy });
      const { total, outages } = past;
      const journal = journalOf(past.problems);
      const rows = past.rows();
      if (groupBy !== undefined && rows.length === 1 && rows[0]?.name === "") {
        journal.warnings.push(`no proxy has the label ${groupBy}.`);
      }
      if (!flags.json && flags.format === "csv") {
        print(csv(rows, ["name", ...FIGURES, groupBy === undefined ? "fleet" : "proxies"]));
        return printProblems(journal);
      }

      const [from, to] = [timestamp(query.window.from), timestamp(query.window.to)];
      const share =
        total.uptime === null ? "no probing" : `${uptimeText(total.uptime)} up, ${count(total.outages, "outage")}`;
      const summary = `${count(total.proxies, "proxy", "proxies")} from ${from} to ${to}: ${share}`;
      const listed = outages.map((it) => ({
        ...it,
        from: timestamp(it.from),
        to: it.to === null ? null : timestamp(it.to),
      }));
      const outageTable = table(
        ["PROXY", "DOWN AT", "UNTIL", "DOWN", "DETAIL"],
        listed.map(({ proxy: name, from: start, to: end, downSeconds, reason, error }) => {
          return [name, start, end ?? "now", length(downSeconds), [reason, error].filter(Boolean).join(": ")];
        }),
      );
      const result = { from, to, rows, outages: query.names && listed };
      printReport({ ...journal, result, summary }, flags, () =>
        [uptimeTable(rows, groupBy), outageTable].filter(Boolean).join("\n\n"),
      );
    }),
  );

function uptimeTable(rows: readonly UptimeRow[], groupBy: string | undefined): string {
  const hasFleets = rows.some(({ fleet }) => fleet !== rows[0]?.fleet);
  const hasPauses = rows.some(({ pausedSeconds }) => pausedSeconds > 0);
  const columns: Column<UptimeRow>[] = [
    { heading: "FLEET", cell: ({ fleet = "" }) => fleet, isShown: hasFleets },
    { heading: groupBy?.toUpperCase() ?? "NAME", cell: ({ name }) => name || "(none)" },
    { heading: "PROXIES", cell: ({ proxies }) => String(proxies), isShown: groupBy !== undefined },
    { heading: "UPTIME", cell: (row) => uptimeText(row.uptime) },
    { heading: "OUTAGES", cell: ({ outages }) => String(outages) },
    { heading: "DOWN", cell: ({ downSeconds }) => length(downSeconds) },
    { heading: "UNKNOWN", cell: ({ unknownSeconds }) => length(unknownSeconds) },
    { heading: "PAUSED", cell: ({ pausedSeconds }) => length(pausedSeconds), isShown: hasPauses },
  ];
  return columnTable(columns, rows);
}
