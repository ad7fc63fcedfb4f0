import { messageOf } from "../../lib/errors.ts";
import { clusterId, listObjects } from "../../lib/kube/cluster.ts";
import { hasCode, type Kube, type KubeObject, type Resource } from "../../lib/kube/kube.ts";
import { listReadableSecrets } from "../../lib/kube/secrets.ts";
import { kumaKey } from "../../lib/kuma/config.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import { ownersHome, parseOwner } from "../../lib/kuma/ownership.ts";
import { oncePerKey } from "../../lib/once.ts";
import { requireSyncedCluster } from "../../lib/state/synced-cluster.ts";
import type { Lease } from "../../lib/store/lease.ts";
import { asFault, ObjectFault, parseSpec, Postponed, resolveSecrets, type Spec, type SpecFault } from "./spec.ts";

export interface SurveyContext extends MonitorsContext {
  readonly kube: Pick<Kube, "get" | "list">;
}

/** Where the owners live. It throws if the store knows another cluster, whose monitors this one's objects would overwrite. */
export async function ownCluster(
  { kube, store, settings, signal }: SurveyContext,
  { resource, lease, takeOver }: { resource: Resource; lease: Lease | undefined; takeOver?: boolean },
): Promise<string> {
  const cluster = await clusterId(kube, signal);
  const home = ownersHome(cluster, resource);
  await requireSyncedCluster(store, kumaKey(settings), { cluster, home, bind: lease !== undefined, takeOver });
  return home;
}

export async function listAll({ kube, namespaces, signal }: SurveyContext, resource: Resource): Promise<KubeObject[]> {
  const objects: KubeObject[] = [];
  for await (const object of listObjects(kube, resource, { namespaces }, signal)) objects.push(object);
  return objects;
}

/** One that is being deleted wants no monitor, though it still owns the one that it has. */
export function isStaying({ metadata }: KubeObject): boolean {
  return !metadata.deletionTimestamp;
}

/** Nothing for an owner that the run cannot ask about, which is taken to live. */
export function readableOwner({ namespaces }: SurveyContext, owner: string): ReturnType<typeof parseOwner> {
  const object = parseOwner(owner);
  return object && namespaces?.includes(object.namespace) !== false ? object : undefined;
}

/** Each spec with its defaults and Secrets. It lists a namespace's Secrets once, and only if an object there needs one. */
export async function readSpecs(
  { kube, settings, signal }: SurveyContext,
  objects: readonly KubeObject[],
): Promise<Map<KubeObject, Spec | SpecFault>> {
  const secretsOf = oncePerKey((namespace) =>
    listReadableSecrets(kube, { namespace }, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      const message = `the namespace's Secrets could not be listed: ${messageOf(error)}`;
      // The right to list them is granted namespace by namespace, so its lack is the object's matter.
      throw hasCode(error, 403) ? new ObjectFault("SecretUnavailable", message) : new Postponed(message);
    }),
  );
  async function read({ metadata, spec: given }: KubeObject): Promise<Spec> {
    const spec = parseSpec(given, settings.defaults);
    const needsSecrets = Object.keys(spec.secretFields).length > 0;
    return needsSecrets ? resolveSecrets(spec, await secretsOf(metadata.namespace ?? "")) : spec;
  }
  const specs = new Map<KubeObject, Spec | SpecFault>();
  for (const object of objects) specs.set(object, await read(object).catch(asFault));
  return specs;
}
