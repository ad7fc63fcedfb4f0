import { isDeepStrictEqual } from "node:util";
import { shortHash } from "../../lib/hash.ts";
import type { Fields } from "../../lib/kuma/kuma.ts";
import { namespaceOf } from "../../lib/kuma/ownership.ts";
import type { Edit, Loss } from "./edits.ts";
import { defaultOf, DESTINATION_FIELDS, isSecret, SENT_FIELDS } from "./fields.ts";
import { maskedName } from "./masking.ts";
import { isBlank } from "./spec.ts";

/* What an edit of a monitor loses, and what comes back when Git undoes it. */

/** Equal where a secret reaches the same people: the same namespace, and the same host and port. */
export function placeOf(fields: Fields, owner: string): string {
  const places = DESTINATION_FIELDS.map((field) => {
    const value = isBlank(fields[field]) ? null : fields[field];
    return field === "url" && /^(http|ws)s?:/.test(String(value)) ? (URL.parse(String(value))?.origin ?? value) : value;
  });
  return shortHash(JSON.stringify([namespaceOf(owner), places]), 32);
}

export function isDefault(field: string, value: unknown, defaults: Fields): boolean {
  const usual = defaultOf(field, defaults);
  return isBlank(usual) ? isBlank(value) : isDeepStrictEqual(value, usual);
}

interface Version {
  readonly owner: string;
  readonly fields: Fields;
}

/** Nothing if the edit replaces no value. `recorded` are the fields that a spec had set. */
export function lossOf(
  before: Version & { id: number; recorded: readonly string[] },
  after: Version & { defaults: Fields; away: string[] },
): Loss | undefined {
  const { id, owner, fields, recorded } = before;
  const isSaid = (field: string): boolean => recorded.includes(field) || field === "type" || field === "name";
  const replaced = Object.keys(fields).filter(
    (field) =>
      field !== "active" &&
      !isDeepStrictEqual(fields[field] ?? "", after.fields[field] ?? "") &&
      (isSaid(field) ? !isBlank(fields[field]) : !isDefault(field, fields[field], after.defaults)),
  );
  if (replaced.length === 0) return undefined;
  const isLeftOut = (field: string): boolean => isSecret(field, fields[field]) && !replaced.includes(field);
  const kept = Object.fromEntries(Object.entries(fields).filter(([field]) => !isLeftOut(field)));
  // Without the secret that it repeats, the name could not be masked when it is listed.
  if (maskedName(kept) !== maskedName(fields)) kept["name"] = maskedName(fields);
  const place = placeOf(fields, owner);
  return {
    id,
    owner,
    fields: kept,
    replaced,
    onlyInKuma: replaced.filter((field) => !isSaid(field)),
    place,
    hasMoved: place !== placeOf(after.fields, after.owner),
    away: after.away,
  };
}

/**
 * The values of these edits that no spec can give again, the newest of each. `stubs` are the fields whose Secret has no
 * value. A secret stays in its namespace, and one that a check sends comes back only for the `place` that it was meant for.
 */
export function valuesOf(edits: readonly Edit[], owner: string, stubs: readonly string[], place?: string): Fields {
  const values = edits.flatMap((edit) => {
    const isLost = (field: string): boolean =>
      edit.onlyInKuma.includes(field) || (edit.owner === owner && stubs.includes(field));
    const isSafe = (field: string): boolean =>
      SENT_FIELDS.includes(field) && !DESTINATION_FIELDS.includes(field)
        ? edit.place === place
        : namespaceOf(edit.owner) === namespaceOf(owner) || !isSecret(field, edit.fields[field]);
    return edit.replaced
      .filter((field) => isLost(field) && isSafe(field))
      .map((field) => [field, edit.fields[field]] as const);
  });
  return Object.fromEntries(values);
}
