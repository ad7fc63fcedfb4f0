import { timestamp } from "../../lib/clock.ts";
import { messageOf, UsageError } from "../../lib/errors.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import { type ConnectKuma, type Kuma, kumaAddress, type Monitor, withKuma } from "../../lib/kuma/kuma.ts";
import { deadLinks, withoutLink } from "../../lib/kuma/links.ts";
import { descriptionOf, lastRestored, restorationOf, restoredLine, withoutMarker } from "../../lib/kuma/marker.ts";
import { hasTag, PAUSED_ORPHAN } from "../../lib/kuma/orphan-tags.ts";
import { ownersOf } from "../../lib/kuma/ownership.ts";
import type { Outcome } from "../../lib/runtime/job.ts";
import { type Lease, withLease } from "../../lib/store/lease.ts";
import { count } from "../../lib/text.ts";
import { type Archived, expiryOf, readArchive } from "./archive.ts";
import { recordRestore } from "./restore-record.ts";

interface Deleted {
  readonly id: number;
  readonly owner: string;
  readonly name: string;
  readonly reason: string;
  readonly deletedAt: string;
  readonly expiresAt: string;
}

interface Undone extends Deleted {
  readonly restoredAt: string;
  readonly newId: number;
}

interface Restored {
  readonly id: number;
  readonly newId: number;
  readonly owner: string;
  readonly name: string;
  /** What did not come back. */
  readonly lost: readonly string[];
}

async function read({ store, journal, settings }: MonitorsContext, id?: number): Promise<Archived[]> {
  const { archived, problems } = await readArchive(store, kumaAddress(settings.url), id);
  journal.faults.push(...problems.map((message) => ({ scope: "object" as const, message })));
  return archived;
}

export async function listDeleted(
  context: MonitorsContext,
): Promise<Outcome<{ deleted: Deleted[]; restores: Undone[] }>> {
  const [deleted, restores]: [Deleted[], Undone[]] = [[], []];
  for (const archived of await read(context)) {
    const { id, owner, name, reason, deletedAt, restored } = archived;
    const row = { id, owner, name, reason, deletedAt: timestamp(deletedAt), expiresAt: timestamp(expiryOf(archived)) };
    if (restored) restores.push({ ...row, restoredAt: timestamp(restored.at), newId: restored.newId });
    else deleted.push(row);
  }
  const summary = `${count(deleted.length, "monitor")} deleted from ${kumaAddress(context.settings.url)} can be restored`;
  return { result: { deleted, restores }, summary };
}

/**
 * Brings monitors back without their owner tag and marker, so that collect leaves them alone. Safe to repeat.
 * `restored` is for a call with one id.
 */
export async function restoreMonitors(
  context: MonitorsContext & { readonly connectKuma: ConnectKuma },
  { ids, owner }: { ids: readonly number[]; owner?: string },
): Promise<Outcome<{ restored?: Restored; monitors: Restored[] }>> {
  const wanted: Archived[] = [];
  for (const id of new Set(ids)) wanted.push(await find(context, id, owner));

  const key = { partition: "collect-monitors#lease", name: `restore ${kumaAddress(context.settings.url)}` };
  const monitors = await withLease(context, key, (lease) =>
    withKuma({ ...context, signal: lease.signal }, (kuma) => recreateAll({ ...context, kuma, lease }, wanted)),
  );
  const back = monitors.map(({ id, newId }) => `Monitor ${id} is back as monitor ${newId}.`);
  const advice =
    "A restored monitor has no owner, so it is never collected. Sync adopts it if its KumaMonitor returns.";
  return {
    result: { ...(ids.length === 1 && { restored: monitors[0] }), monitors },
    summary: [...back, advice].join(" "),
  };
}

async function find(context: MonitorsContext, id: number, owner: string | undefined): Promise<Archived> {
  const candidates = (await read(context, id)).filter((it) => owner === undefined || it.owner === owner);
  const [archived, another] = candidates;
  const [unreadable] = context.journal.faults;
  if (!archived && unreadable) throw new Error(unreadable.message);
  if (!archived) throw new UsageError(`no such deleted monitor is stored under id ${id}. "rounds restore" lists them.`);
  if (!another) return archived;
  throw new UsageError(`id ${id} was used by ${candidates.map((it) => it.owner).join(" and ")}. Choose with --owner.`);
}

type WriteContext = MonitorsContext & { readonly kuma: Kuma; readonly lease: Lease };

/** A group comes before its children, so that they return into it. One failure does not stop the others. */
async function recreateAll(context: WriteContext, wanted: readonly Archived[]): Promise<Restored[]> {
  const depth = (archived: Archived, left = wanted.length): number => {
    const parent = wanted.find(({ id }) => id === archived.fields["parent"]);
    return parent && left > 0 ? 1 + depth(parent, left - 1) : 0;
  };
  const monitors = await context.kuma.list();
  const restored: Restored[] = [];
  for (const archived of wanted.toSorted((a, b) => depth(a) - depth(b))) {
    try {
      const back = await recreate(context, monitors, archived);
      restored.push(back);
      await recordRestore(context, archived, back.newId);
      const group = archived.fields["type"] === "group" && (await context.kuma.get(back.newId));
      if (group) monitors.push(group);
    } catch (error) {
      if (wanted.length === 1) throw error;
      context.journal.faults.push({ scope: "object", message: `monitor ${archived.id}: ${messageOf(error)}` });
    }
  }
  return restored;
}

async function recreate(
  { kuma, lease }: WriteContext,
  monitors: readonly Monitor[],
  archived: Archived,
): Promise<Restored> {
  const { id, owner, ownerTag, name } = archived;
  const hasNoOtherOwner = (monitor: Monitor): boolean => ownersOf(monitor, ownerTag).every((value) => value === owner);
  if (monitors.some((it) => it.id === id && it.name === name && hasNoOtherOwner(it))) {
    throw new Error(
      `monitor ${id} is still in Kuma: its delete did not go through. To keep it, leave it without the tag ${ownerTag}`,
    );
  }

  const restoredFrom = (was: unknown): Monitor[] => monitors.filter((it) => was && restorationOf(it)?.id === was);
  const earlier = restoredFrom(id).find(
    (it) => restorationOf(it)?.until === timestamp(archived.deletedAt) && hasNoOtherOwner(it),
  );
  const { parent, active } = archived.fields;
  const asItWas = {
    ...archived.fields,
    parent: monitors.some((it) => it.id === parent) ? parent : (lastRestored(restoredFrom(parent))?.id ?? parent),
    active: active || hasTag(archived, PAUSED_ORPHAN),
  };
  const dead = await deadLinks(kuma, monitors, asItWas);
  const fields = dead.reduce(withoutLink, asItWas);
  const description = `${withoutMarker(descriptionOf(archived))}\n\n${restoredLine(archived)}`.trim();
  await lease.confirm();
  const newId = earlier?.id ?? (await kuma.add({ ...fields, description }));

  for (const tag of archived.tags) {
    const isThere = earlier?.tags.some((it) => it.name === tag.name && it.value === tag.value);
    if (tag.name !== ownerTag && tag.name !== PAUSED_ORPHAN && !isThere) await kuma.tag(newId, tag);
  }

  const lost = ["its id", "its heartbeats and uptime", "its place on status pages and in maintenance windows"];
  lost.push(...dead.map((link) => `its link to ${link.to} ${link.id}, which no longer exists`));
  if (fields["type"] === "group") lost.push("those of its children that were not deleted");
  if (archived.pausedByGroup) lost.push("whether it was running: its group was paused, so it comes back paused");
  return { id, newId, owner, name, lost };
}
