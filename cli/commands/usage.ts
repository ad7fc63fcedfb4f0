import { Option } from "commander";
import { DAY } from "../../lib/clock.ts";
import { GIGABYTE } from "../../lib/proxies/prices.ts";
import { dayOf } from "../../lib/state/day-log.ts";
import {
  dearestFirst,
  type Figures,
  readUsage,
  summed,
  sumOf,
  USAGE_GROUPS,
  type UsageGroup,
} from "../../lib/state/usage.ts";
import { count } from "../../lib/text.ts";
import { journalOf, newRangeCommand, type RangeFlags, windowOf } from "../history-flags.ts";
import { print, printProblems, printReport } from "../output.ts";
import { withSession } from "../session.ts";
import { csv, table } from "../table.ts";

export const usage = newRangeCommand("usage", "Show traffic and its cost, by whole UTC days", "30d")
  .addOption(new Option("--group-by <name>", "what each row is for").choices(USAGE_GROUPS).default("fleet"))
  .action((flags: RangeFlags & { groupBy: UsageGroup }) =>
    withSession(flags, async ({ store, clock }) => {
      const { until } = flags;
      const endOfDay = until && ((now: number): number => Date.parse(dayOf(until(now))) + DAY - 1);
      const window = windowOf(clock.now(), { ...flags, until: endOfDay });
      const [from, to] = [dayOf(window.from), dayOf(window.to)];
      const { days, problems } = await readUsage(store, window.from);
      const found = days.flatMap(({ day, rows }) => (day <= to ? rows : []));
      const rows = [...summed(found, (row) => row[flags.groupBy])]
        .map(([name, { requests, failed, bytes, cost }]) => ({ name, requests, failed, bytes, cost: +cost.toFixed(6) }))
        .sort(dearestFirst);
      const journal = journalOf(problems);
      if (!flags.json && flags.format === "csv") {
        print(csv(rows, ["name", "requests", "failed", "bytes", "cost"]));
        return printProblems(journal);
      }

      const total = sumOf(found);
      const spent =
        found.length > 0 &&
        `${count(total.requests, "request")}, ${gigabytes(total)} GB, cost ${total.cost.toFixed(2)}`;
      printReport(
        { ...journal, result: { from, to, rows }, summary: `${from} to ${to}: ${spent || "no traffic"}` },
        flags,
        () =>
          table(
            [flags.groupBy.toUpperCase(), "REQUESTS", "FAILED", "GB", "COST"],
            rows.map((it) => [it.name, String(it.requests), String(it.failed), gigabytes(it), it.cost.toFixed(2)]),
          ),
      );
    }),
  );

function gigabytes({ bytes }: Figures): string {
  return (bytes / GIGABYTE).toFixed(3);
}
