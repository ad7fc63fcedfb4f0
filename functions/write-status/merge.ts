import { UsageError } from "../../lib/errors.ts";
import { type Condition, conditionsOf, findCondition, withCondition } from "../../lib/kube/conditions.ts";
import { isJson, type Json, type KubeObject } from "../../lib/kube/kube.ts";
import { entriesOf, parentKey } from "../../lib/kube/parent-refs.ts";
import { withoutRemoved } from "./removals.ts";
import type { Update } from "./update.ts";

export type Merge =
  | { readonly action: "write"; readonly status: Json; readonly warnings: string[] }
  | { readonly action: "stale"; readonly reason: string };

/** The lists that several writers share, and the field that each of their entries must have. */
const SHARED_LISTS = new Map([
  ["conditions", "type"],
  ["listeners", "name"],
  ["parents", "parentRef"],
  ["ancestors", "ancestorRef"],
]);

interface Context {
  readonly namespace: string | undefined;
  readonly generation: number | undefined;
  readonly sender: string | undefined;
  readonly now: number | undefined;
  readonly namesControllers: boolean;
  /** Collects each sign that the update is older than the status. */
  readonly outdated: string[];
}

/**
 * An object's status after an update. Throws if it cannot be merged. Without `now`, no time is filled in.
 * `namesControllers` is false for a kind whose ancestors are known to have no controllerName.
 */
export function merge(object: KubeObject, update: Update, now: number | undefined, namesControllers = true): Merge {
  const { namespace, generation } = object.metadata;
  const context: Context = {
    namespace,
    generation,
    sender: update.controllerName,
    now,
    namesControllers,
    outdated: [],
  };
  const merged = mergeFields(object.status ?? {}, update.status ?? {}, "status", context);
  const [reason] = context.outdated;
  return reason ? { action: "stale", reason } : { action: "write", ...withoutRemoved(merged, update, object) };
}

function mergeFields(stored: Json, sent: Json, path: string, context: Context): Json {
  noteIfOutdated(stored, sent, path, context);
  const result = new Map(Object.entries(stored));
  for (const [field, value] of Object.entries(sent)) {
    const entries = sharedEntries(field, stored[field], value, `${path}.${field}`);
    if (entries && field === "conditions") result.set(field, mergeConditions(stored, entries, path, context));
    else if (entries) result.set(field, mergeEntries(field, entriesOf(stored[field]), entries, context));
    else if (value === null) result.delete(field);
    else result.set(field, withoutNulls(value));
  }
  return Object.fromEntries(result);
}

/** Nothing for an ordinary field. Another kind's `parents` may be plain names, and is then replaced like any other. */
function sharedEntries(field: string, stored: unknown, sent: unknown, path: string): Json[] | undefined {
  const key = SHARED_LISTS.get(field);
  const isKeyed = (entry: unknown): entry is Json => key !== undefined && isJson(entry) && Boolean(entry[key]);
  if (!entriesOf(stored).some(isKeyed) && !entriesOf(sent).some(isKeyed)) return undefined;
  if (Array.isArray(sent) && sent.every(isKeyed)) return sent;
  const hint = sent === null ? " Null would erase other writers' entries; use remove." : "";
  throw new UsageError(`${path} must be a list in which every entry has a ${key}.${hint}`);
}

function mergeConditions(stored: Json, sent: Json[], path: string, context: Context): Condition[] {
  let holder = stored;
  for (const entry of sent) {
    const before = findCondition(stored, entry.type as string);
    const fields = Object.entries(withoutNulls(entry) as Json).filter(
      ([key, value]) => !isRedundant(key, value, before),
    );
    const condition = Object.fromEntries(fields) as Condition;
    noteIfOutdated(before, condition, `${condition.type} in ${path}`, context);
    // YAML reads an unquoted True as a boolean.
    const status = typeof entry.status === "boolean" ? (entry.status ? "True" : "False") : condition.status;
    holder = withCondition(holder, { ...condition, status }, context.now);
  }
  return conditionsOf(holder);
}

function isRedundant(key: string, value: unknown, stored: Condition | undefined): boolean {
  // A sender that edits what it has read sends the old time back with the new status.
  if (key === "lastTransitionTime") return value === stored?.lastTransitionTime;
  // Built-in kinds drop an empty reason or message, so each repeat would look like a change.
  return value === "" && stored !== undefined && !(key in stored);
}

function mergeEntries(field: string, stored: Json[], sent: Json[], context: Context): Json[] {
  const key = SHARED_LISTS.get(field) ?? "";
  const identify = (entry: Json): string =>
    key === "name" ? String(entry.name) : `${parentKey(entry[key], context.namespace)} ${String(entry.controllerName)}`;
  // Gateway API's ancestors must name a controller, and EnvoyProxy's cannot. With nothing to go by, the server decides.
  const isNamed = (given: Json): boolean => {
    if (field !== "ancestors") return field === "parents";
    if (stored.some(({ controllerName }) => controllerName)) return true;
    const isStored = stored.some((entry) => identify(entry) === identify(withoutControllerName(field, given)));
    return !isStored && context.namesControllers && Boolean(given.controllerName ?? context.sender);
  };
  let entries = stored.map((entry) => ({ id: identify(entry), entry }));
  for (const [index, given] of sent.entries()) {
    const path = `status.${field}[${index}]`;
    const wanted = isNamed(given)
      ? withControllerName(given, path, context.sender)
      : withoutControllerName(field, given);
    const id = identify(wanted);
    const found = entries.find((other) => other.id === id);
    const entry = mergeFields(found?.entry ?? {}, wanted, path, context);
    // The same reference, so keep the defaults that the server spelt out in it.
    const [before, after] = [found?.entry[key], entry[key]];
    if (isJson(before) && isJson(after)) entry[key] = { ...before, ...after };
    // The server accepts an entry twice, and the copy would keep its old conditions for ever.
    entries = entries.filter((other) => other === found || other.id !== id);
    if (found) found.entry = entry;
    else entries.push({ id, entry });
  }
  return entries.map(({ entry }) => entry);
}

function withControllerName(entry: Json, path: string, sender: string | undefined): Json {
  const controllerName = entry.controllerName ?? sender;
  if (!controllerName) throw new UsageError(`${path} has no controllerName. Give one there, or beside status.`);
  if (sender && controllerName !== sender) throw new UsageError(`${path} has another controllerName than ${sender}.`);
  return { ...entry, controllerName };
}

function withoutControllerName(field: string, entry: Json): Json {
  const { controllerName: _, ...rest } = entry;
  return field === "ancestors" ? rest : entry;
}

/** The object's own generation is never outdated, though status restored from a backup can name a higher one. */
function noteIfOutdated(stored: Json | undefined, sent: Json, what: string, { generation, outdated }: Context): void {
  const [has, got] = [stored?.observedGeneration, sent.observedGeneration];
  if (typeof has === "number" && typeof got === "number" && got < has && got !== generation) {
    outdated.push(`${what} is for generation ${got}, and the stored one for ${has}`);
  }
}

/** A null field is no field: the server drops one from a custom kind, and writes a built-in kind's unset times so. */
export function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isJson(value)) return value;
  const kept = Object.entries(value).filter(([, inner]) => inner !== null);
  return Object.fromEntries(kept.map(([key, inner]) => [key, withoutNulls(inner)]));
}
