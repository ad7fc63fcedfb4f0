import { timestamp } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { kumaKey } from "../../lib/kuma/config.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import { restorationOf } from "../../lib/kuma/marker.ts";
import { markRestored, readCollected } from "../../lib/state/monitors.ts";
import { type Archived, KEPT_MILLIS, markArchived, readArchive } from "./archive.ts";
import type { Listed } from "./survey.ts";

/** Both in the archive and in collect's state, since the dashboard may not read the archive. Safe to repeat. */
export async function recordRestore(context: MonitorsContext, archived: Archived, newId: number): Promise<void> {
  const { store, clock, journal, settings } = context;
  const { kuma } = kumaKey(settings);
  const restored = archived.restored?.newId === newId ? archived.restored : { at: clock.now(), newId };
  try {
    await markArchived(store, kuma, { ...archived, restored });
    await markRestored(store, { kuma, ownerTag: archived.ownerTag }, archived, restored);
  } catch (error) {
    journal.warnings.push(`the restore of monitor ${archived.id} is left for collect to record: ${messageOf(error)}`);
  }
}

/** Kuma shows the restores that the store lacks: one that was cut short, or made by an earlier release. */
export async function recordMissedRestores(context: MonitorsContext, { monitors }: Listed): Promise<void> {
  const { store, clock, journal, settings } = context;
  const key = kumaKey(settings);
  // A person's clone of a restored monitor has the same line, and a higher id.
  const found = [...monitors.values()]
    .flatMap((monitor) => {
      const was = restorationOf(monitor);
      return was ? { ...was, newId: monitor.id } : [];
    })
    .sort((a, b) => a.newId - b.newId);
  if (found.length === 0) return;
  try {
    for (const { id, owner, at, restored } of (await readCollected(store, key))?.deletions ?? []) {
      const copies = found.filter((it) => it.id === id && it.owner === owner);
      if (restored || copies.length === 0 || at < clock.now() - KEPT_MILLIS) continue;
      const archived = (await readArchive(store, key.kuma, id)).archived.find((it) => it.owner === owner);
      const copy = archived && copies.find(({ until }) => until === timestamp(archived.deletedAt));
      if (archived && copy) await recordRestore(context, archived, copy.newId);
    }
  } catch (error) {
    journal.warnings.push(`restored monitors were not looked for: ${messageOf(error)}`);
  }
}
