import type { Labels } from "../../proxies/proxy.ts";
import { truncate } from "../../text.ts";
import type { Reading } from "./entry.ts";
import { fieldNamed, isPlainHeading } from "./fields.ts";
import { MAX_LABEL_LENGTH } from "./limits.ts";
import { mayHoldLogin } from "./login.ts";
import { columnNamed } from "./own-fields.ts";

const MAX_COLUMNS_SHOWN = 30;

interface LabelColumn {
  readonly label: string;
  readonly column: number;
}

export function labelColumnsIn(headings: readonly string[], labels: readonly string[]): LabelColumn[] {
  return labels
    .map((label) => ({ label, column: columnNamed(headings, label) }))
    .filter(({ column }) => column >= 0 && !isLogin(headings[column] ?? ""));
}

export function missingLabelColumns(headings: readonly string[], labels: readonly string[]): string[] {
  const found = new Set(labelColumnsIn(headings, labels).map(({ label }) => label));
  const shown = headings.filter((heading) => isPlainHeading(heading) && !isLogin(heading));
  const choice =
    shown.length > 0 ? `Choose from: ${shown.slice(0, MAX_COLUMNS_SHOWN).join(", ")}.` : "The list names no columns.";
  return labels
    .filter((label) => !found.has(label))
    .map((label) =>
      isLogin(label)
        ? `labelColumns: "${label}" is part of a login, so it cannot be a label.`
        : `labelColumns: there is no column "${label}". ${choice}`,
    );
}

export function readLabels(
  columns: readonly LabelColumn[],
  cells: readonly string[],
  reading: Reading,
): Labels | undefined {
  if (columns.length === 0 || "cause" in reading) return undefined;
  const user = reading.credentials?.username;
  const labels = columns
    .map(
      ({ label, column }) =>
        [
          label,
          (cells[column] ?? "")
            .replace(/\p{Cc}+/gu, " ")
            .trim()
            .normalize(),
        ] as const,
    )
    .filter(([, value]) => value !== "" && !holdsLogin(value, user))
    .map(([label, value]) => [label, truncate(value, MAX_LABEL_LENGTH)] as const);
  return Object.fromEntries(labels);
}

/** Vendors repeat the whole proxy in columns such as `curl` and `template`. */
function holdsLogin(value: string, user: string | undefined): boolean {
  return (
    /:[^@]*@/.test(value.slice(0, 2 * MAX_LABEL_LENGTH)) ||
    (user !== undefined && /[:@]/.test(value) && value.includes(user))
  );
}

function isLogin(heading: string): boolean {
  return mayHoldLogin(heading) || heading.split(".").some((part) => fieldNamed(part) === "username");
}
