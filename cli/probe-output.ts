import { resolve } from "node:path";
import type { Result } from "../functions/probe-proxies/job.ts";
import { messageOf } from "../lib/errors.ts";
import type { Endpoint } from "../lib/proxies/endpoint.ts";
import { replaceFile } from "../lib/replace-file.ts";
import type { Host, Report } from "../lib/runtime/job.ts";
import { openListFile } from "../lib/sources/files.ts";
import { byName } from "../lib/sources/identity.ts";
import { keepEntries } from "../lib/sources/lists/keep.ts";
import { parseProxyList } from "../lib/sources/lists/parse.ts";
import { count, OWNER_ONLY } from "../lib/text.ts";
import { note } from "./output.ts";

/** Writes the entries of `list` that the report calls healthy, as the list has them. A failure goes into the report. */
export async function writeHealthyEntries(
  { config, signal }: Host,
  report: Report<Result>,
  { list, output, scheme }: { list: string; output: string; scheme?: Endpoint["scheme"] },
): Promise<void> {
  try {
    // The output may be the list itself, which must not lose the entries that were never probed.
    if (report.faults.some(({ scope }) => scope === "job")) throw new Error("the run did not finish its work.");
    const unjudged = report.result.proxies.filter(({ healthy, reason }) => healthy === null && reason === null).length;
    const lack = `${count(unjudged, "proxy has", "proxies have")} no verdict yet. Run it again.`;
    if (unjudged > 0 && resolve(output) === resolve(list)) throw new Error(lack);
    // Ctrl-C is how `--for` is ended early, and the file is still wanted then.
    const reading = { region: config.aws?.region, signal: signal.aborted ? new AbortController().signal : signal };
    const text = await (await openListFile(list, reading)).text();
    const healthy = new Set(report.result.proxies.flatMap((proxy) => (proxy.healthy ? proxy.name : [])));
    const kept = [...byName(parseProxyList(text, list, { scheme }).proxies)].filter(([name]) => healthy.has(name));
    await replaceFile(output, keepEntries(text, new Set(kept.map(([, { line }]) => line))), OWNER_ONLY);
    note(`Wrote ${count(kept.length, "healthy entry", "healthy entries")} to ${output}.`);
    if (unjudged > 0) report.warnings.push(`${output} may lack good entries: ${lack}`);
  } catch (error) {
    report.faults.push({ scope: "job", message: `${output} was not written: ${messageOf(error)}` });
  }
}
