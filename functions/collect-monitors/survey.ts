import pMap from "p-map";
import { messageOf } from "../../lib/errors.ts";
import { clusterId, listObjects, NAMESPACES } from "../../lib/kube/cluster.ts";
import { type Kube, type KubeObject, nameOf, type Resource } from "../../lib/kube/kube.ts";
import { assignMonitors } from "../../lib/kuma/assignment.ts";
import { kumaKey } from "../../lib/kuma/config.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import type { ConnectKuma, Kuma, Monitor } from "../../lib/kuma/kuma.ts";
import { indexMonitors } from "../../lib/kuma/monitor-index.ts";
import { hasTag, RETAIN } from "../../lib/kuma/orphan-tags.ts";
import { discoverOwnerResource, ownersHome, ownersOf, parseOwner } from "../../lib/kuma/ownership.ts";
import { readClones, readSeen, sightOf } from "../../lib/state/monitors.ts";
import { requireSyncedCluster } from "../../lib/state/synced-cluster.ts";
import { truncate } from "../../lib/text.ts";
import type { OwnerState, Survey, SurveyedMonitor } from "./plan.ts";

export interface SurveyContext extends MonitorsContext {
  readonly kuma: Kuma;
  readonly kube: Pick<Kube, "get" | "list" | "resources">;
  readonly resource: Resource;
}

/** What the lists showed. The monitors hold secrets. */
export interface Listed {
  /** All of Kuma's, by id. */
  readonly monitors: ReadonlyMap<number, Monitor>;
  readonly objects: ReadonlyMap<string, KubeObject>;
}

const PARALLEL_READS = 8;
/** Longer than any valid owner. A tag's value has no limit. */
const MAX_OWNER_LENGTH = 400;

/** Logs in, and lists the monitors and their owners. The caller closes `kuma`. */
export async function connectAndSurvey(
  context: Omit<SurveyContext, "kuma" | "resource"> & { readonly connectKuma: ConnectKuma },
): Promise<{ kuma: Kuma; resource: Resource; survey: Survey; listed: Listed }> {
  const resource = await discoverOwnerResource(context.kube, context.settings.resource, context.signal);
  const kuma = await context.connectKuma(context.signal);
  try {
    return { kuma, resource, ...(await takeSurvey({ ...context, kuma, resource })) };
  } catch (error) {
    kuma.close();
    throw error;
  }
}

/** Our monitors, and what became of their owners. It throws unless both lists are whole. */
async function takeSurvey(context: SurveyContext): Promise<{ survey: Survey; listed: Listed }> {
  const { kuma, kube, store, clock, resource, settings, namespaces, signal } = context;
  // An owner is created before its monitor, so in this order a new monitor's owner is always in the list.
  const all = await kuma.list();
  const owned = all.flatMap((monitor) => withOwner(monitor, settings.ownerTag));
  const objects = new Map<string, KubeObject>();
  for await (const { metadata, spec } of listObjects(kube, resource, { namespaces }, signal)) {
    objects.set(nameOf(metadata), { metadata, spec });
  }
  const uid = await clusterId(kube, signal);
  const cluster = ownersHome(uid, resource);
  if (settings.sync) await requireSyncedCluster(store, kumaKey(settings), { cluster: uid, home: cluster });

  const unlisted = new Set(owned.map(({ owner }) => owner).filter((owner) => !objects.has(owner)));
  const read = async (owner: string): Promise<[string, OwnerState]> => [owner, await readOwnerState(context, owner)];
  const ownerStates = new Map(await pMap(unlisted, read, { concurrency: PARALLEL_READS }));
  signal.throwIfAborted();

  const seen = await readSeen(store, kumaKey(settings));
  const index = indexMonitors(all, settings.ownerTag, await readClones(store, kumaKey(settings)));
  const isGone = (owner: string): boolean => ["gone", "without namespace"].includes(ownerStates.get(owner)?.is ?? "");
  const { standings } = assignMonitors(index, { objects: [...objects.values()], isGone, now: clock.now() });

  const monitors = owned.map(({ owner, monitor }): SurveyedMonitor => {
    const { id, name } = monitor;
    return {
      id,
      owner,
      name,
      ownerState: ownerStates.get(owner) ?? { is: "alive" },
      ...standings.get(id),
      ...(!settings.sync && { successor: undefined }),
      wasSeen: seen.has(sightOf(cluster, owner)),
      isRetained: hasTag(monitor, RETAIN),
    };
  });
  return { survey: { cluster, monitors }, listed: { objects, monitors: new Map(all.map((it) => [it.id, it])) } };
}

function withOwner(monitor: Monitor, ownerTag: string): { owner: string; monitor: Monitor }[] {
  const { id, name } = monitor;
  const owners = ownersOf(monitor, ownerTag).map((owner) => truncate(owner, MAX_OWNER_LENGTH));
  if (owners.length > 1) {
    const values = owners.map((owner) => JSON.stringify(owner)).join(" and ");
    throw new Error(
      `monitor ${id} (${name}) has the tag ${ownerTag} with the values ${values}. Remove all but one in Kuma`,
    );
  }
  return owners.map((owner) => ({ owner, monitor }));
}

/** Asks the cluster directly. */
export async function readOwnerState(
  { kube, resource, namespaces, signal }: SurveyContext,
  owner: string,
): Promise<OwnerState> {
  const object = parseOwner(owner);
  if (!object)
    return { is: "unknown", error: "its owner tag is not namespace/name. Correct or remove the tag in Kuma" };
  if (namespaces && !namespaces.includes(object.namespace)) return { is: "outside" };
  try {
    if (await kube.get(resource, object, signal)) return { is: "alive" };
    // The answer above is the same when the whole namespace is missing.
    return { is: (await kube.get(NAMESPACES, { name: object.namespace }, signal)) ? "gone" : "without namespace" };
  } catch (error) {
    return { is: "unknown", error: `its owner could not be read: ${messageOf(error)}` };
  }
}
