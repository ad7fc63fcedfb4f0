// To read an entry takes far longer than to find it, so a command that wants one proxy first cuts the list down.
import { checkJsonSize } from "./json-size.ts";
import { isJsonLines, jsonIn, listsIn } from "./json.ts";
import { splitLines } from "./lines.ts";
import type { OwnFields } from "./own-fields.ts";
import { HEADING } from "./plain.ts";
import { findHeader } from "./table.ts";

/** Chooses entries by their `line` or by how they are written. */
export type EntryChoice = (line: number, written: () => string) => boolean;

/** The chosen entries, with the header and headings that say how to read them. It throws if a page is no list. */
export function excerptOf(pages: readonly string[], isChosen: EntryChoice, own: OwnFields = {}): string[] {
  let line = 0;
  return pages.map((text) => {
    const json = jsonIn(text);
    if (json && !isJsonLines(json)) {
      checkJsonSize(json, "the list");
      const root: unknown = JSON.parse(json);
      for (const { items } of listsIn(root)) {
        const chosen = items.filter((item) => isChosen(++line, () => JSON.stringify(item)));
        items.length = 0;
        for (const item of chosen) items.push(item);
      }
      return JSON.stringify(root);
    }
    const lines = splitLines(text, "the list");
    const header = json ? undefined : findHeader(lines, own);
    const kept = lines.filter((it, at) => isChosen(++line, () => it) || at === header?.index || HEADING.test(it));
    return `${kept.join("\n")}\n`;
  });
}
