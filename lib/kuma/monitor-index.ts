import { groupBy } from "../group-by.ts";
import { type KubeObject, nameOf } from "../kube/kube.ts";
import type { Fields, Monitor } from "./kuma.ts";
import { isChanged, lastRestored, markerOf, restorationOf } from "./marker.ts";
import { fitsSpec, targetOf } from "./monitor-types.ts";
import { ownersOf } from "./ownership.ts";

/** The monitors that name one owner, each list by rising id. */
interface OwnerMonitors {
  readonly tagged: Monitor[];
  /** Created for it, but without the owner tag. */
  readonly marked: Monitor[];
  /** Deleted as its monitor, and brought back by `rounds restore`. */
  readonly restored: Monitor[];
}

/** Kuma's monitors as the run listed them. */
export interface MonitorIndex {
  readonly ownerTag: string;
  readonly all: readonly Monitor[];
  readonly byOwner: ReadonlyMap<string, OwnerMonitors>;
  readonly byName: ReadonlyMap<string, readonly Monitor[]>;
  /** Whether an earlier run found it to be a person's clone. */
  readonly wasClone: (id: number, owner: string) => boolean;
}

/** A tag outranks a marker. Nothing that a KumaMonitor says, its status included, has a part in this. */
export function indexMonitors(
  all: readonly Monitor[],
  ownerTag: string,
  wasClone: MonitorIndex["wasClone"] = () => false,
): MonitorIndex {
  const byOwner = new Map<string, OwnerMonitors>();
  function monitorsOf(owner: string): OwnerMonitors {
    const monitors = byOwner.get(owner) ?? { tagged: [], marked: [], restored: [] };
    byOwner.set(owner, monitors);
    return monitors;
  }
  for (const monitor of all) {
    const owners = ownersOf(monitor, ownerTag);
    for (const owner of owners) {
      if (!(wasClone(monitor.id, owner) && isChanged(monitor))) monitorsOf(owner).tagged.push(monitor);
    }
    if (owners.length > 0) continue;
    const marker = markerOf(monitor);
    const restoration = marker ? undefined : restorationOf(monitor);
    if (marker?.ownerTag === ownerTag) monitorsOf(marker.owner).marked.push(monitor);
    if (restoration && (restoration.ownerTag ?? ownerTag) === ownerTag) {
      monitorsOf(restoration.owner).restored.push(monitor);
    }
  }
  return { ownerTag, all, byOwner, byName: groupBy(all, ({ name }) => name.trim()), wasClone };
}

/**
 * Whether a second monitor of one owner is a leftover of a crash or a rename. If not, a person has made it into a monitor
 * of their own: Kuma's Clone button copies the tags and the marker.
 */
export function isPlainCopy(copy: Monitor, original: Monitor): boolean {
  const marker = markerOf(copy);
  if (marker && !marker.isChanged && (marker.knowsTarget || copy.name !== original.name)) return true;
  return copy.name === original.name && targetOf(copy.fields) === targetOf(original.fields);
}

interface OwnMonitors {
  /** The one that its spec is applied to. */
  readonly own: Monitor | undefined;
  /** Those that are to get the owner tag. */
  readonly untagged: readonly Monitor[];
  /** Copies that a person has changed, and which have kept the marker. */
  readonly clones: readonly Monitor[];
}

export function ownMonitors({ metadata, spec = {} }: KubeObject, { byOwner }: MonitorIndex): OwnMonitors {
  const { tagged = [], marked = [], restored = [] } = byOwner.get(nameOf(metadata)) ?? {};
  const isAsMade = (monitor: Monitor): boolean => !isChanged(monitor) || fitsSpec(monitor.fields, spec);
  // The lowest id is the one that collect keeps.
  const [first] = [...tagged, ...marked.filter(isAsMade)].sort((a, b) => a.id - b.id);
  const untagged = marked.filter((it) => first && isAsMade(it) && (it === first || isPlainCopy(it, first)));
  const clones = marked.filter((it) => !untagged.includes(it));
  const back = first ? undefined : lastRestored(restored);
  return back ? { own: back, untagged: [back], clones } : { own: first, untagged, clones };
}

export function namesakes({ byName }: MonitorIndex, spec: Fields): readonly Monitor[] {
  return byName.get(String(spec["name"]).trim()) ?? [];
}
