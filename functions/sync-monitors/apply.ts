import { isDeepStrictEqual } from "node:util";
import { SECOND } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { withFormerOwner } from "../../lib/kuma/assignment.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import { type Kuma, kumaAddress, type Monitor } from "../../lib/kuma/kuma.ts";
import { deadLinks, withoutLink } from "../../lib/kuma/links.ts";
import { type Applied, descriptionOf, markerOf, restorationOf } from "../../lib/kuma/marker.ts";
import type { MonitorIndex } from "../../lib/kuma/monitor-index.ts";
import { newTag, stepsForLiving, takeSteps } from "../../lib/kuma/orphan-tags.ts";
import { isOwnedBy, ownersOf } from "../../lib/kuma/ownership.ts";
import type { Lease } from "../../lib/store/lease.ts";
import { beginCreation } from "./creations.ts";
import { archiveEdit, markUndone, readEdits } from "./edits.ts";
import { failed, type KumaWrite, type SyncDecision, type SyncPlan } from "./plan.ts";
import { asFault, ObjectFault, Postponed } from "./spec.ts";
import { place, sectionsOn } from "./status-pages.ts";
import { changesFor, differences, type WantedMonitor } from "./wanted-monitor.ts";

interface ApplyContext extends MonitorsContext {
  readonly kuma: Kuma;
  readonly lease: Lease;
  readonly index: MonitorIndex;
  /** Asks the cluster anew. */
  readonly isGone: (owner: string) => Promise<boolean>;
}

/** Makes a plan's writes, and gives its decision as it ended. It throws only if Kuma, the cluster or the lease is lost. */
export async function applyPlan(context: ApplyContext, { decision, writes }: SyncPlan): Promise<SyncDecision> {
  const { kuma, lease, index } = context;
  const { owner } = decision;
  let { id, reason, editedAt } = decision;
  try {
    for (const write of writes) {
      switch (write.kind) {
        case "create": {
          const creation = await beginCreation(context, owner);
          await lease.confirm();
          id = await kuma.add(write.fields);
          await kuma.tag(id, newTag(index.ownerTag, owner));
          await creation.end();
          await takeSteps(kuma, id, write.steps);
          await placeOnPages(context, id, write.wanted, [...new Set(write.wanted.statusPages.map(({ slug }) => slug))]);
          break;
        }
        case "adopt":
          await adopt(context, write.id, owner);
          break;
        case "update": {
          const done = await update(context, write);
          if (done.returned.length > 0) reason += `; brought back ${done.returned.join(", ")}`;
          editedAt = done.editedAt ?? editedAt;
          break;
        }
        case "wishes": {
          const fresh = await readOwned(context, write.id, owner);
          const steps = stepsForLiving(fresh, write.wishes);
          if (steps.some(({ kind }) => kind === "resume")) editedAt = await nextCheckAt(kuma, fresh);
          await takeSteps(kuma, write.id, steps);
        }
      }
    }
    return { ...decision, id, reason, editedAt };
  } catch (error) {
    return failed({ owner, id, isStray: decision.isStray }, asFault(error));
  }
}

async function adopt({ kuma, lease, index: { ownerTag } }: ApplyContext, id: number, owner: string): Promise<void> {
  const fresh = await kuma.get(id);
  if (!fresh || ownersOf(fresh, ownerTag).length > 0) return;
  const named = markerOf(fresh) ?? restorationOf(fresh);
  if (named?.owner !== owner || (named.ownerTag ?? ownerTag) !== ownerTag) return;
  await lease.confirm();
  await kuma.tag(id, newTag(ownerTag, owner));
}

/** A fresh read shows that the id is still this owner's. */
async function readOwned({ kuma, lease, index }: ApplyContext, id: number, owner: string): Promise<Monitor> {
  const fresh = await kuma.get(id);
  if (!isOwnedBy(fresh, index.ownerTag, owner)) {
    throw new ObjectFault("OwnerConflict", `monitor ${id} went or changed its owner during this run`);
  }
  await lease.confirm();
  return fresh;
}

const postponed =
  (what: string) =>
  (error: unknown): never => {
    throw new Postponed(`${what}: ${messageOf(error)}`);
  };

/** The changes for a monitor as it is now, once all that they replace is in the archive. */
async function prepare(context: ApplyContext, { id, wanted, move }: KumaWrite & { kind: "update" }) {
  const { kuma, index, store, clock, settings } = context;
  const address = kumaAddress(settings.url);
  const owner = move?.from ?? wanted.owner;
  const unarchived = postponed(`monitor ${id} was not edited, as its values could not be archived`);
  const archive = await readEdits(store, address, id).catch(unarchived);
  const edits = [];
  for (const edit of archive.edits) {
    const dead = await deadLinks(kuma, index.all, edit.fields);
    edits.push({ ...edit, fields: dead.reduce(withoutLink, edit.fields) });
  }

  let fresh = await readOwned(context, id, owner);
  const gone = { owner, until: clock.now() + settings.grace };
  const marks: Partial<Applied> = move?.action === "take" ? { former: withFormerOwner(fresh, gone, clock.now()) } : {};
  const { loss } = changesFor(fresh, wanted, edits, marks);
  if (loss) await archiveEdit(store, address, loss, archive, clock.now()).catch(unarchived);
  // A slow store can take seconds, and the last look must be the last thing before the edit.
  if (move?.action === "take" && !(await context.isGone(owner).catch(postponed(`${owner} could not be read`)))) {
    throw new Postponed(`${owner} came back, and keeps monitor ${id}`);
  }
  if (loss) fresh = await readOwned(context, id, owner);
  const changes = changesFor(fresh, wanted, edits, marks);
  const lost = (it: typeof loss): unknown => it?.replaced.map((field) => [field, it.fields[field]]);
  if (!isDeepStrictEqual(lost(changes.loss), lost(loss)))
    throw new Postponed(`monitor ${id} was edited during this run`);

  const { differing, reset, cleared, returned, active } = changes;
  const isEdited = [...differing, ...reset, ...cleared, ...returned].some((field) => field !== "active");
  // A push monitor has no check of its own to start.
  if (!(isEdited || active) || wanted.fields["type"] === "push") return { fresh, changes, isEdited };
  const editedAt = await nextCheckAt(kuma, fresh);
  return { fresh, changes: changesFor(fresh, wanted, edits, { ...marks, editedAt }), isEdited, editedAt };
}

/** By Kuma's clock, a time after the start of every check so far, and before that of the one which a write starts now. */
async function nextCheckAt(kuma: Kuma, { id, fields }: Monitor): Promise<number> {
  const { time: last = 0, status } = (await kuma.lastBeat(id)) ?? {};
  const now = (await kuma.time()) ?? 0;
  const due = last + SECOND * Number((status === "pending" && fields["retryInterval"]) || fields["interval"]);
  // Kuma tells its time in whole seconds. If a check was due in this one, it is safer to wait for a later beat.
  return Math.max(last + 1, now, due < now + 1.2 * SECOND ? due + 0.2 * SECOND : 0);
}

async function update(
  context: ApplyContext,
  write: KumaWrite & { kind: "update" },
): Promise<{ returned: readonly string[]; editedAt: number | undefined }> {
  const { kuma, index, store, settings, journal } = context;
  const { id, wanted, move, restart } = write;
  const { fresh, changes, isEdited, editedAt } = await prepare(context, write);
  const { fields, interimDescription, active, returned } = changes;

  // An edit or a resume starts a check at once, so a pause comes first and a resume last.
  if (active === false) await kuma.setActive(id, false);
  if (isEdited || restart || interimDescription !== descriptionOf(fresh)) {
    await kuma.edit(id, { ...fields, description: interimDescription });
  }
  // The tag changes after the edit, so that the new owner never has the old one's secrets.
  for (const tag of move ? fresh.tags : []) if (tag.name === index.ownerTag) await kuma.retag(id, tag, wanted.owner);
  if (active === true) await kuma.setActive(id, true);
  await takeSteps(kuma, id, changes.tagSteps);
  await placeOnPages(context, id, wanted, changes.slugs);
  if (interimDescription !== fields["description"]) {
    const { fields: latest } = await readOwned(context, id, wanted.owner);
    await kuma.edit(id, { ...latest, description: fields["description"] });
  }
  for (const edit of changes.undone) {
    await markUndone(store, kumaAddress(settings.url), edit).catch((error: unknown) => {
      journal.warnings.push(`the return of monitor ${id}'s values was not recorded: ${messageOf(error)}`);
    });
  }

  const edited = await kuma.get(id);
  const dropped = edited ? Object.keys(differences(edited, wanted.fields)) : [];
  if (dropped.length > 0) throw new ObjectFault("KumaRefused", `Kuma did not keep the spec's ${dropped.join(", ")}`);
  return { returned, editedAt };
}

async function placeOnPages(
  { kuma, lease, index }: ApplyContext,
  id: number,
  { statusPages }: WantedMonitor,
  slugs: readonly string[],
): Promise<void> {
  for (const slug of slugs) {
    if (!(await kuma.pages()).includes(slug)) continue;
    await lease.confirm();
    await place(kuma, index.all, { id, slug, names: sectionsOn(slug, statusPages) });
  }
}
