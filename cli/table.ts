import { stringify } from "csv-stringify/sync";
import stringWidth from "fast-string-width";
import { printable } from "../lib/printable.ts";
import { type Colour, paint } from "./output.ts";

/** Nearly every column is ASCII, and to measure anything else is slow. */
const PLAIN = /^[ -~]*$/;

export type Cell = string | { readonly text: string; readonly colour: Colour };

export function table(headings: readonly string[], rows: readonly (readonly Cell[])[]): string {
  return columnTable<readonly Cell[]>(
    headings.map((heading, at) => ({ heading, cell: (row) => row[at] ?? "" })),
    rows,
  );
}

export interface Column<Row> {
  readonly heading: string;
  readonly cell: (row: Row) => Cell;
  readonly isShown?: boolean;
}

/** Columns as kubectl prints them. Every cell is made printable. No rows give no text. */
export function columnTable<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string {
  if (rows.length === 0) return "";
  const shown = columns
    .filter(({ isShown = true }) => isShown)
    .map(({ heading, cell }) => padded([{ text: heading, colour: "bold" }, ...rows.map((row) => cell(row))]));
  const lineAt = (_: unknown, at: number): string =>
    shown
      .map((cells) => cells[at])
      .join("  ")
      .trimEnd();
  return Array.from({ length: rows.length + 1 }, lineAt).join("\n");
}

function padded(cells: readonly Cell[]): string[] {
  const given = cells.map((cell) => (typeof cell === "string" ? cell : cell.text));
  const isPlain = given.every((text) => PLAIN.test(text));
  const texts = isPlain ? given : given.map(printable);
  const widths = texts.map((text) => (isPlain ? text.length : stringWidth(text)));
  const widest = widths.reduce((most, width) => Math.max(most, width));
  return texts.map((text, at) => {
    const cell = cells[at];
    return (typeof cell === "object" ? paint(cell.colour, text) : text) + " ".repeat(widest - (widths[at] ?? 0));
  });
}

export function csv(rows: readonly object[], columns: readonly string[]): string {
  const cast = { boolean: String, string: printable };
  return stringify([...rows], { header: true, columns, escape_formulas: true, cast, eof: false });
}
