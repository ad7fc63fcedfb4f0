import { listObjects } from "./cluster.ts";
import { qualifiedKind } from "./kinds.ts";
import type { Kube, KubeObject } from "./kube.ts";
import type { StatusTarget } from "./status-writer.ts";

/** From this many objects of one kind in one namespace, a list costs the server less than a read of each. */
const MIN_OBJECTS = 50;
/** A list is dropped once it has gone through this many objects for each that is wanted. */
const MAX_LISTED_PER_WANTED = 4;

/**
 * A `get` for one pass over many objects. Its first answer for each target may come from a list, made at the first such
 * call. Every later read goes to the server, as does one for an object that the list lacks.
 */
export function readAhead(kube: Pick<Kube, "get" | "list">, targets: readonly StatusTarget[]): Kube["get"] {
  // Without the version, so that a write through one version of a kind is seen by a read through another.
  const placeOf = ({ resource, namespace }: StatusTarget): string => `${qualifiedKind(resource)} ${namespace}`;
  const wanted = new Map<string, Set<string>>();
  for (const target of targets)
    wanted.set(placeOf(target), (wanted.get(placeOf(target)) ?? new Set<string>()).add(target.name));
  const lists = new Map<string, Promise<Map<string, KubeObject>>>();

  async function list(
    { resource, namespace }: StatusTarget,
    names: Set<string>,
    signal: AbortSignal,
  ): Promise<Map<string, KubeObject>> {
    const found = new Map<string, KubeObject>();
    const { apiVersion, kind } = resource;
    let allowance = names.size * MAX_LISTED_PER_WANTED;
    const namespaces = namespace ? [namespace] : undefined;
    try {
      for await (const object of listObjects(kube, resource, { namespaces }, signal)) {
        // A list of a built-in kind leaves these two out of its items.
        if (names.has(object.metadata.name)) found.set(object.metadata.name, { apiVersion, kind, ...object });
        if (--allowance === 0 || found.size === names.size) break;
      }
    } catch {
      // Nobody needs the right to list for this. What is missing here is read by name.
    }
    return found;
  }

  return async (resource, { namespace, name }, signal) => {
    const target = { resource, namespace, name };
    const place = placeOf(target);
    const names = wanted.get(place);
    if (names && names.size >= MIN_OBJECTS && !lists.has(place)) lists.set(place, list(target, names, signal));
    const listed = await lists.get(place);
    const object = listed?.get(name);
    listed?.delete(name);
    return object?.apiVersion === resource.apiVersion ? object : kube.get(resource, target, signal);
  };
}
