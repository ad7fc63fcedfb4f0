import { listObjects } from "../../lib/kube/cluster.ts";
import {
  hasCode,
  type Kube,
  type KubeObject,
  type ObjectName,
  type Resource,
  type Selection,
} from "../../lib/kube/kube.ts";
import { readAhead } from "../../lib/kube/read-ahead.ts";
import type { Target } from "../../lib/state/waits.ts";

export const CONCURRENT = { concurrency: 8 };

export interface Reader {
  get(resource: Resource, object: ObjectName): Promise<KubeObject | undefined>;
  select(resource: Resource, namespace: string | undefined, labelSelector?: string): Promise<KubeObject[]>;
  /** As `select`, for what is not worth a watch. The answer can be seconds old, unless `version` is new. */
  poll(resource: Resource, selection: Selection, version?: string): Promise<KubeObject[]>;
}

/** `reader` may lag behind the server; `direct` must not. */
export interface Readers {
  readonly direct: Reader;
  readonly reader: Reader;
}

/** Asks the server each time. Where it is told of many `targets` of one kind, it serves one look, with one list. */
export function directReader(
  kube: Pick<Kube, "get" | "list">,
  signal: AbortSignal,
  targets: readonly Target[] = [],
): Reader {
  const get = readAhead(
    kube,
    targets.flatMap(({ name, ...target }) => (name ? { ...target, name } : [])),
  );
  const poll: Reader["poll"] = async (resource, { namespace, ...selectors }) => {
    const objects: KubeObject[] = [];
    const namespaces = namespace === undefined ? undefined : [namespace];
    for await (const object of listObjects(kube, resource, { namespaces, ...selectors }, signal)) objects.push(object);
    return objects;
  };
  return {
    get: (resource, object) => get(resource, object, signal),
    select: (resource, namespace, labelSelector) => poll(resource, { namespace, labelSelector }),
    poll,
  };
}

/** For what a wait can do without the right to read. Any other failure throws, for it may hide a fault. */
export function unlessRefused<T>(read: Promise<T>): Promise<T | "unreadable"> {
  return read.catch((error: unknown) => {
    if (hasCode(error, 403, 404)) return "unreadable";
    throw error;
  });
}

/** The same for one object. To watch it takes the right to list, and we may have only the right to get. */
export async function getUnlessRefused(
  { direct, reader }: Readers,
  resource: Resource,
  name: ObjectName,
): Promise<KubeObject | "missing" | "unreadable"> {
  const object = await unlessRefused(reader.get(resource, name));
  if (object === "unreadable" && reader !== direct) return getUnlessRefused({ direct, reader: direct }, resource, name);
  return object ?? "missing";
}

/** One term of a field selector. */
export function fieldIs(field: string, value: string): string {
  return `${field}=${value.replace(/[\\,=]/g, "\\$&")}`;
}

/** A kind that needs no discovery. */
export function namespaced(apiVersion: string, kind: string): Resource {
  return { apiVersion, kind, plural: `${kind.toLowerCase()}s`, namespaced: true, hasStatus: true };
}
