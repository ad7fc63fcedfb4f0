import { messageOf } from "../../lib/errors.ts";
import { kumaKey } from "../../lib/kuma/config.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import { type Deletion, readCollected } from "../../lib/state/monitors.ts";
import type { TrackedOrphan } from "../../lib/state/sightings.ts";
import { type Archived, readArchive } from "./archive.ts";
import { recordDeletion } from "./report.ts";
import type { Listed } from "./survey.ts";

/**
 * Tells of the deletions that an earlier run made and did not record: it was killed, or got no answer from Kuma.
 * `sightings` is what that run stored before it deleted anything.
 */
export async function recordMissedDeletions(
  { store, journal, settings }: MonitorsContext,
  sightings: { readonly writtenAt: number; readonly histories: readonly TrackedOrphan[] },
  { monitors }: Listed,
): Promise<Deletion[]> {
  const key = kumaKey(settings);
  try {
    const { writtenAt: endedAt = Infinity, deletions = [] } = (await readCollected(store, key)) ?? {};
    const vanished = sightings.histories.filter(({ id }) => !monitors.has(id));
    if (sightings.writtenAt <= endedAt && vanished.length === 0) return [];

    function isMissed({ id, owner, ownerTag, deletedAt }: Archived): boolean {
      const isSame = (other: { id: number; owner: string }): boolean => other.id === id && other.owner === owner;
      const isRecent = deletedAt > endedAt || vanished.some((it) => isSame(it) && deletedAt >= it.firstSeenAt);
      const isRecorded = deletions.some((it) => isSame(it) && it.at >= deletedAt);
      const isThere = monitors.get(id)?.tags.some(({ name, value }) => name === ownerTag && value === owner);
      return ownerTag === key.ownerTag && isRecent && !isRecorded && !isThere;
    }
    const missed = (await readArchive(store, key.kuma)).archived.filter(isMissed);
    for (const monitor of missed) if (!monitor.restored) recordDeletion("An earlier run deleted", monitor, journal);
    return missed.map(({ id, owner, name, reason, deletedAt, restored }) => ({
      id,
      owner,
      name,
      cause: reason,
      at: deletedAt,
      restored,
    }));
  } catch (error) {
    journal.warnings.push(`an earlier run's deletions were not looked for: ${messageOf(error)}`);
    return [];
  }
}
