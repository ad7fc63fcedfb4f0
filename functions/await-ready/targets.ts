import { UsageError } from "../../lib/errors.ts";
import { findKind, qualifiedKind, withCachedDiscovery } from "../../lib/kube/kinds.ts";
import { groupOf, isJson, type Json, type Kube, type Resource } from "../../lib/kube/kube.ts";
import { namespaceFor } from "../../lib/kube/namespace-scope.ts";
import { schemaOf } from "../../lib/kube/openapi.ts";
import { oncePerKey } from "../../lib/once.ts";
import type { Runtime } from "../../lib/runtime/job.ts";
import { describeTarget, type Target } from "../../lib/state/waits.ts";
import { count } from "../../lib/text.ts";
import { findRule } from "./cel/operators.ts";
import { expectedOf } from "./release/expected.ts";
import type { OwnRule, WaitRequest, Wanted } from "./request.ts";

/** Kubernetes' own groups, in which every status is a subresource. */
const OWN_GROUP = /^[^.]*$|\.k8s\.io$/;
/** Most releases hold these. They have no status, and comparing them is not worth the right to read them all. */
const OPTIONAL_KINDS = ["Secret", "ConfigMap"];

/** Finds the kind and namespace of each object that a request names. */
export async function findTargets(
  { kube: client, signal, journal }: Pick<Runtime, "signal" | "journal"> & { kube: Kube },
  { objects, skip = [], selector, namespace, namespaces, rules = [], isStored = false }: WaitRequest,
): Promise<Target[]> {
  const kube = withCachedDiscovery(client, signal);
  const find = (kind: string): Promise<Resource> => findKind(kube, kind, signal);
  const scope = { namespaces, defaultNamespace: kube.defaultNamespace };
  // Without its schema, a kind is taken to have a status, and every field of a manifest to exist.
  const schemasOf = ({ apiVersion }: Resource): Promise<Json> => kube.schemas(apiVersion, signal);
  const mayRead = oncePerKey(async (key) => {
    const [resource = "", where] = key.split("/");
    const may = (verb: string): Promise<boolean> => kube.may({ verb, group: "", resource, namespace: where }, signal);
    return (await may("get")) && may("list");
  });

  const ownRules = rules.map(({ rule }) => rule);

  async function targetOf({
    kind,
    name,
    place,
    hook,
    mustRun,
    manifest,
    namespace: own,
  }: Wanted): Promise<Target | undefined> {
    // kubectl prints a kind of the core group with no group.
    const isBare = place !== undefined && !kind.includes(".");
    const preferred = await (isBare ? find(`${kind}.`).catch(() => find(kind)) : find(kind));
    // Fields differ between versions, so an object is read in that of its manifest.
    const written =
      manifest && (await kube.resources(String(manifest.apiVersion), signal)).find((it) => it.kind === preferred.kind);
    const resource = written ?? preferred;
    const group = groupOf(resource.apiVersion);
    const kinds = [resource.kind, resource.plural, ...(resource.shortNames ?? [])];
    if (isSkipped(skip, name, kinds, group)) return undefined;
    const statusless =
      !resource.hasStatus && (OWN_GROUP.test(group) || lacksStatus(resource, await schemasOf(resource)));
    const rule = findRule(ownRules, resource);
    const { expected, unknown = [] } = written
      ? expectedOf(manifest, { resource, schemas: await schemasOf(resource), isStored })
      : {};
    if (manifest && !written) {
      journal.warnings.push(
        `${place}: it was not compared, as the cluster does not serve ${String(manifest.apiVersion)}`,
      );
    }
    if (unknown.length > 0) {
      journal.warnings.push(
        `${place}: a ${resource.kind} has no field ${unknown.slice(0, 5).join(", ")}, so the cluster drops it`,
      );
    }
    return {
      resource,
      namespace: namespaceFor(resource, own ?? namespace, scope),
      ...(name ? { name } : { selector }),
      ...(statusless && { statusless }),
      ...(hook && { hook }),
      ...(mustRun && { mustRun }),
      ...(expected && { expected }),
      ...(rule && { rule }),
    };
  }

  const targets = new Map<string, Target>();
  const unchecked = new Map<string, Target>();
  const listed = new Set<string>();
  for (const wanted of objects) {
    // A kind that is skipped by its own name need not be installed.
    const [kind = "", ...group] = wanted.kind.split(".");
    if (isSkipped(skip, wanted.name, [kind], group.join("."))) continue;
    const target = await targetOf(wanted).catch((error: unknown) => {
      throw wanted.place && error instanceof UsageError ? new UsageError(`${wanted.place}: ${error.message}`) : error;
    });
    if (!target) continue;
    const key = `${target.resource.apiVersion} ${describeTarget(target)}`;
    if (wanted.nameOnly && target.resource.namespaced) {
      if (listed.has(key)) throw inTwoNamespaces(wanted);
      listed.add(key);
    }
    const isOptional = wanted.place !== undefined && OPTIONAL_KINDS.includes(qualifiedKind(target.resource));
    const isClosed = isOptional && !(await mayRead(`${target.resource.plural}/${target.namespace}`));
    (isClosed ? unchecked : targets).set(key, target);
  }
  const notes = OPTIONAL_KINDS.flatMap((kind) => {
    const { length } = [...unchecked.values()].filter(({ resource }) => resource.kind === kind);
    return length > 0 ? `${count(length, kind)} left out, for want of the right to read ${kind}s` : [];
  });
  if (targets.size === 0) throw new UsageError(`${["nothing is left to wait for", ...notes].join(": ")}.`);
  for (const own of rules) notes.push(...(await checkKindOf(kube, own, [...targets.values()], signal)));
  journal.warnings.push(...notes);
  return [...targets.values()];
}

/** A rule with a misspelt kind would leave its objects to a laxer one. Gives a warning if it may be for another cluster. */
async function checkKindOf(
  kube: Kube,
  { rule, place, isShared }: OwnRule,
  targets: readonly Target[],
  signal: AbortSignal,
): Promise<string[]> {
  const served = await kube.apiVersions(signal);
  const versions = served.filter((apiVersion) => findRule([rule], { apiVersion, kind: rule.kind ?? "" }));
  // A group that is down is not a misspelt one.
  const answers = await Promise.allSettled(versions.map((version) => kube.resources(version, signal)));
  if (answers.some((it) => it.status === "rejected" || it.value.some((kind) => findRule([rule], kind)))) return [];
  const what = rule.kind ? `kind ${rule.kind} in ${rule.apiVersion}` : `group ${groupOf(rule.apiVersion)}`;
  const mayBeMeant = ({ resource: { apiVersion, kind }, rule: found }: Target): boolean =>
    !found && (versions.includes(apiVersion) || rule.kind?.toLowerCase() === kind.toLowerCase());
  if (isShared && !targets.some(mayBeMeant)) return [`${place}: the cluster has no ${what}, so this rule is not used`];
  throw new UsageError(`${place}: the cluster has no ${what}. Check the spelling, and that its CRD is installed.`);
}

/** Only one of the two would be judged. */
function inTwoNamespaces({ place, kind, name }: Wanted): UsageError {
  return new UsageError(
    `${place}: ${kind}/${name} is named twice, perhaps in two namespaces. Names carry no namespace, so give the manifests.`,
  );
}

function isSkipped(
  skip: readonly string[],
  name: string | undefined,
  kinds: readonly string[],
  group: string,
): boolean {
  const spellings = kinds.flatMap((kind) => [kind, `${kind}.${group}`]).map((it) => it.toLowerCase());
  return skip.some((entry) => {
    const [kind = "", only = name] = entry.split("/");
    return only === name && spellings.includes(kind.toLowerCase());
  });
}

/** A custom kind can have a status without the subresource, as Argo CD's Application does. */
function lacksStatus(resource: Resource, schemas: Json): boolean {
  const schema = schemaOf(resource, schemas);
  return isJson(schema?.properties) && !schema.properties.status && !schema["x-kubernetes-preserve-unknown-fields"];
}
