import { randomUUID } from "node:crypto";
import { DAY } from "../../lib/clock.ts";
import { shortHash } from "../../lib/hash.ts";
import { kumaKey, type MonitorsConfig } from "../../lib/kuma/config.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import type { Kuma } from "../../lib/kuma/kuma.ts";
import { isChanged } from "../../lib/kuma/marker.ts";
import type { MonitorIndex } from "../../lib/kuma/monitor-index.ts";
import { hasTag } from "../../lib/kuma/orphan-tags.ts";
import { documentName } from "../../lib/state/sightings.ts";

/*
 * Adding a monitor and tagging it are two calls. In Kuma, one whose run died between them looks just like an orphan whose
 * tag a person has removed to keep it. So an empty item in the store, named for the owner, lasts from one call to the other.
 */

interface Creation {
  readonly owner: string;
  /** It never throws: one that stays is ended by the next run. */
  readonly end: () => Promise<unknown>;
}

const PARTITION = "sync-monitors#creations";
const KEPT_MILLIS = 30 * DAY;

const prefixOf = (settings: MonitorsConfig): string => `${shortHash(documentName(kumaKey(settings)), 16)}#`;

/** If the store fails, the monitor is made all the same. */
export async function beginCreation({ store, clock, settings }: MonitorsContext, owner: string): Promise<Creation> {
  const key = { partition: PARTITION, name: `${prefixOf(settings)}${owner}#${randomUUID()}` };
  const content = { format: 1, body: Buffer.alloc(0), expiresAt: clock.now() + KEPT_MILLIS };
  const version = await store.put(key, content, undefined).catch(() => undefined);
  return { owner, end: async () => version && store.delete(key, version).catch(() => false) };
}

export async function unfinishedCreations({ store, settings }: MonitorsContext): Promise<Creation[]> {
  return (await store.list(PARTITION, prefixOf(settings))).map(({ key, version }) => ({
    owner: key.name.split("#")[1] ?? "",
    end: () => store.delete(key, version).catch(() => false),
  }));
}

/** Ends those that have left no monitor without its tag. */
export async function endCreations(kuma: Kuma, index: MonitorIndex, unfinished: readonly Creation[]): Promise<void> {
  for (const { owner, end } of unfinished) {
    const marked = index.byOwner.get(owner)?.marked ?? [];
    const fresh = await Promise.all(marked.map(({ id }) => kuma.get(id)));
    if (fresh.every((it) => !it || isChanged(it) || hasTag(it, index.ownerTag))) await end();
  }
}
