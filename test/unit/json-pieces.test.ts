import fc from "fast-check";
import { expect, it } from "vitest";
import { jsonPieces } from "../../cli/output.ts";
import { printableLines } from "../../lib/printable.ts";

it("a long list is printed in small pieces, which add up to the whole document", () => {
  const small = fc.dictionary(fc.constantFrom("a", "proxies", '\n  "rows": ['), fc.jsonValue({ maxDepth: 1 }));
  const property = fc.property(small, small, fc.nat(1000), (before, row, length) => {
    const document = { ...before, rows: Array.from({ length }, (_, at) => ({ ...row, at })), last: { rows: [] } };
    const pieces = [...jsonPieces(document)];
    expect(pieces.join("")).toBe(`${printableLines(JSON.stringify(document, undefined, 2))}\n`);
    expect(pieces.length).toBeGreaterThanOrEqual(length / 200);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});
