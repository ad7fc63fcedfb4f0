import { Readable } from "node:stream";
import { Option } from "commander";
import picocolors from "picocolors";
import { timestamp } from "../lib/clock.ts";
import { type Report, toDocument } from "../lib/runtime/job.ts";
import { printable, printableLines } from "../lib/printable.ts";

export const EXIT = { failed: 1, usage: 2, timedOut: 3 } as const;

export type Colour = "green" | "red" | "yellow" | "dim" | "bold";

export function paint(colour: Colour, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  return stream.isTTY && !process.env.NO_COLOR ? picocolors.createColors(true)[colour](text) : text;
}

/** Results go to stdout. The caller has made them printable. */
export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(document: object): void {
  Readable.from(jsonPieces(document)).pipe(process.stdout);
}

const ROWS_A_PIECE = 200;

/** A long list comes a piece at a time, since a large fleet's text takes more memory than the fleet. */
export function* jsonPieces(document: object): Iterable<string> {
  // JSON.stringify leaves some control characters as they are.
  const write = (value: unknown): string => printableLines(JSON.stringify(value, undefined, 2));
  const long = Object.entries(document).find(([, value]) => Array.isArray(value) && value.length > ROWS_A_PIECE);
  if (!long) {
    yield `${write(document)}\n`;
    return;
  }
  const [key, rows] = long as [string, unknown[]];
  const opening = `\n  ${write(key)}: [`;
  const [before, after] = write({ ...document, [key]: [] }).split(opening);
  for (let at = 0; at < rows.length; at += ROWS_A_PIECE) {
    // Two arrays deep, the rows have the document's indent.
    const text = write([rows.slice(at, at + ROWS_A_PIECE)]).slice("[\n  [".length, -"\n  ]\n]".length);
    yield (at === 0 ? before + opening : ",") + text;
  }
  yield `\n  ${after}\n`;
}

export interface LogFlags {
  logFormat?: "text" | "json";
}

let logsJson = false;

/** For the commands that keep running. */
export function logFormatOption(): Option {
  return new Option("--log-format <format>", "how stderr is written (default: text)").choices(["text", "json"]);
}

export function setLogFormat({ logFormat }: LogFlags): void {
  logsJson = logFormat === "json";
}

/** What a line of a scheduled run is about. */
interface LogFields {
  readonly job?: string;
  readonly subject?: string;
  /** More keys for a line of JSON. */
  readonly details?: object;
}

function log(level: "info" | "warning" | "error", message: string, { job, subject, details }: LogFields = {}): void {
  const { stderr } = process;
  const now = Date.now();
  if (logsJson) {
    stderr.write(`${printable(JSON.stringify({ time: new Date(now), level, job, subject, message, ...details }))}\n`);
    return;
  }
  const text = printable([job && `${timestamp(now)} ${job}`, subject, message].filter(Boolean).join(": "));
  if (level === "info") stderr.write(`${paint("dim", text, stderr)}\n`);
  else stderr.write(`${paint(level === "error" ? "red" : "yellow", `${level}:`, stderr)} ${text}\n`);
}

/** Progress goes to stderr. */
export function note(text: string, fields?: LogFields): void {
  log("info", text, fields);
}

export function complain(level: "error" | "warning", text: string, fields?: LogFields): void {
  log(level, text, fields);
}

/** Where a server listens. A pod's log holds stdout too, so beside JSON logs this is one of them. */
export function announce(text: string): void {
  if (logsJson) note(text);
  else print(text);
}

/** Prints a report, as JSON or as `render` draws it with the summary below, and sets the exit code. */
export function printReport<Result extends object>(
  report: Report<Result>,
  flags: { json?: boolean },
  render: (result: Result) => string,
): void {
  if (flags.json) printJson(toDocument(report));
  else print([render(report.result), printable(report.summary)].filter(Boolean).join("\n\n"));
  printProblems(report);
}

export function printProblems({ faults, warnings }: Pick<Report<object>, "faults" | "warnings">): void {
  for (const warning of warnings) complain("warning", warning);
  for (const { message } of faults) complain("error", message);
  if (faults.length > 0) process.exitCode = EXIT.failed;
}
