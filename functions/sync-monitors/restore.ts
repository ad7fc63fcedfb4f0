import { timestamp } from "../../lib/clock.ts";
import { messageOf, UsageError } from "../../lib/errors.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import { type ConnectKuma, type Fields, type Kuma, kumaAddress, withKuma } from "../../lib/kuma/kuma.ts";
import { deadLinks, withoutLink } from "../../lib/kuma/links.ts";
import { descriptionOf, formerOwners, markerOf } from "../../lib/kuma/marker.ts";
import { formDefaults } from "../../lib/kuma/monitor-types.ts";
import { namespaceOf } from "../../lib/kuma/ownership.ts";
import type { Lease } from "../../lib/store/lease.ts";
import { type Edit, readEdits } from "./edits.ts";
import { isSecret } from "./fields.ts";
import { maskedName } from "./masking.ts";
import { withSyncLease } from "./run.ts";
import { isDefault } from "./undo.ts";

interface Edited {
  readonly id: number;
  readonly edit: number;
  readonly owner: string;
  readonly name: string;
  readonly editedAt: string;
  readonly replaced: readonly string[];
}

interface Restored {
  readonly id: number;
  /** The same id, unless it is a copy. */
  readonly newId: number;
  readonly owner: string;
  readonly name: string;
  /** What came back, and what did not. */
  readonly fields: readonly string[];
  readonly lost: readonly string[];
}

async function read({ store, journal, settings }: MonitorsContext, id?: number): Promise<Edit[]> {
  const { edits, problems } = await readEdits(store, kumaAddress(settings.url), id);
  journal.faults.push(...problems.map((message) => ({ scope: "object" as const, message })));
  return edits;
}

/** Newest first. It names fields, never their values. */
export async function listEdits(context: MonitorsContext): Promise<Edited[]> {
  return (await read(context))
    .sort((a, b) => b.editedAt - a.editedAt || b.number - a.number)
    .map(({ id, number, owner, fields, editedAt, replaced }) => {
      return { id, edit: number, owner, name: maskedName(fields), editedAt: timestamp(editedAt), replaced };
    });
}

/**
 * Gives monitors that are still in Kuma the secrets that sync cleared, or with `edit` adds a paused copy of each as it was
 * before that edit. `others` are the ids that may be those of deleted monitors. Safe to repeat.
 */
export async function restoreEdited(
  context: MonitorsContext & { readonly connectKuma: ConnectKuma },
  { ids, owner, edit: number }: { ids: readonly number[]; owner?: string; edit?: number },
): Promise<{ monitors: Restored[]; others: number[] }> {
  const wanted = new Map<number, Edit[]>();
  for (const id of ids) {
    const edits = (await read(context, id)).filter(
      (it) => (owner ?? it.owner) === it.owner && (number ?? it.number) === it.number,
    );
    if (edits.length > 0) wanted.set(id, edits);
    else if (number) throw new UsageError(`no edit ${number} of monitor ${id} is stored. "rounds restore" lists them.`);
  }
  if (wanted.size === 0) return { monitors: [], others: [...ids] };

  const [monitors, others]: [Restored[], number[]] = [[], []];
  await withSyncLease(context, (lease) =>
    withKuma({ ...context, signal: lease.signal }, async (kuma) => {
      for (const id of new Set(ids)) {
        const edits = wanted.get(id) ?? [];
        try {
          const restored = await (number && edits[0] ? addCopy(kuma, lease, edits[0]) : refill(kuma, lease, id, edits));
          if (restored) monitors.push(restored);
          else others.push(id);
        } catch (error) {
          context.journal.faults.push({ scope: "object", message: `monitor ${id}: ${messageOf(error)}` });
        }
      }
    }),
  );
  return { monitors, others };
}

/** It fills only empty fields, so it destroys nothing. Gives nothing if the id is no longer that of the edited monitor. */
async function refill(kuma: Kuma, lease: Lease, id: number, all: readonly Edit[]): Promise<Restored | undefined> {
  const monitor = await kuma.get(id);
  const marker = monitor && markerOf(monitor);
  if (!monitor || !marker) return undefined;
  const { owner, applied } = marker;
  const edits = all.filter((edit) => [owner, ...formerOwners(monitor).map((it) => it.owner)].includes(edit.owner));
  if (edits.length === 0) return undefined;

  const defaults = formDefaults(monitor.fields, kuma.version);
  function obstacleTo(field: string, edit: Edit): string | false {
    if (namespaceOf(edit.owner) !== namespaceOf(owner)) return "the monitor is now in another namespace";
    if (applied.fields.includes(field)) return "the spec now sets it";
    const value = monitor?.fields[field];
    return (
      !isDefault(field, value, defaults) &&
      JSON.stringify(value) !== JSON.stringify(edit.fields[field]) &&
      "it has another value now"
    );
  }
  const cleared = new Map(
    edits.flatMap((edit) =>
      edit.onlyInKuma.filter((field) => isSecret(field, edit.fields[field])).map((field) => [field, edit] as const),
    ),
  );
  const values: Fields = {};
  const lost: string[] = [];
  for (const [field, edit] of cleared) {
    const obstacle = obstacleTo(field, edit);
    if (obstacle) lost.push(`${field}: ${obstacle}. --edit ${edit.number} adds a copy that has it`);
    else values[field] = edit.fields[field];
  }
  const fields = Object.keys(values);
  if (fields.length === 0) throw new Error(lost.join("; ") || "sync cleared nothing of it. Choose an edit with --edit");
  await lease.confirm();
  await kuma.edit(id, { ...monitor.fields, ...values });
  return { id, newId: id, owner, name: monitor.name, fields, lost };
}

/** Paused and without an owner, so that it sends nothing and no job touches it. */
async function addCopy(kuma: Kuma, lease: Lease, edit: Edit): Promise<Restored> {
  const { id, number, owner, editedAt, replaced } = edit;
  const line = `Copied by kube-rounds: monitor ${id} of ${owner} before edit ${number}, at ${timestamp(editedAt)}`;
  const monitors = await kuma.list();
  const fields = (await deadLinks(kuma, monitors, edit.fields)).reduce(withoutLink, edit.fields);
  const description = `${descriptionOf(edit)}\n\n${line}`.trim();
  await lease.confirm();
  const newId =
    monitors.find((it) => descriptionOf(it).endsWith(line))?.id ??
    (await kuma.add({ ...formDefaults(fields, kuma.version), ...fields, description, active: false }));
  return { id, newId, owner, name: maskedName(fields), fields: replaced, lost: [] };
}
