import { shortHash } from "../../../lib/hash.ts";
import { qualifiedKind } from "../../../lib/kube/kinds.ts";
import { groupOf, hasCode, type Json, type Kind, type KubeObject, type Resource } from "../../../lib/kube/kube.ts";
import { entriesOf, fieldsOf } from "../../../lib/kube/parent-refs.ts";
import type { ObjectState, Target } from "../../../lib/state/waits.ts";
import { namespaced, type Reader, unlessRefused } from "../reader.ts";
import { podSelectorOf } from "../readiness/pods.ts";
import { compareWithApplied } from "./applied.ts";
import { describeDifferences } from "./differences.ts";

const AUTOSCALERS = namespaced("autoscaling/v2", "HorizontalPodAutoscaler");
const REVISIONS = namespaced("apps/v1", "ControllerRevision");
/** Where each workload keeps its earlier pod templates. */
const HISTORIES = new Map([
  ["Deployment.apps", namespaced("apps/v1", "ReplicaSet")],
  ["StatefulSet.apps", REVISIONS],
  ["DaemonSet.apps", REVISIONS],
]);
const MUTATORS = [
  ["v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"] as const,
  ...["v1", "v1beta1"].map((version) => [version, "MutatingAdmissionPolicy", "mutatingadmissionpolicies"] as const),
].map(([version, kind, plural]) => ({
  ...namespaced(`admissionregistration.k8s.io/${version}`, kind),
  plural,
  namespaced: false,
}));
const REVISION = "deployment.kubernetes.io/revision";

/** How an object is not the release that the wait was given. */
export interface Drift {
  /** From its manifest. */
  readonly difference?: string;
  /** It has gone back to an earlier pod template since the wait first saw it. */
  readonly isUndone?: boolean;
  readonly warning?: string;
  /** When the writer of its manifest last changed it. */
  readonly appliedAt?: number;
}

export async function readDrift(
  { resource, expected }: Target,
  object: KubeObject,
  seen: ObjectState["seen"],
  reader: Reader,
): Promise<Drift> {
  const { differences = [], appliedAt } = expected ? compareWithApplied(resource, expected, object) : {};
  const mirrored = differences.filter(({ type }) => type === "mirror");
  const isMirrored = mirrored.length > 0 && (await mayBeRewritten(resource, reader));
  const all = isMirrored ? differences.filter(({ type }) => type !== "mirror") : differences;
  // A custom kind may keep its replicas in another field, which shows once something has scaled it.
  const scaled = scalersOf(object).flatMap(({ fieldsV1 }) => Object.keys(fieldsOf(fieldsOf(fieldsV1)["f:spec"])));
  const others = all.filter(({ field }) => ![...scaled, "f:replicas"].includes(field.replace(/^spec\./, "f:")));
  const isScaled = others.length < all.length && (await isAutoscaled(resource, object, reader));
  const isEdited = seen?.template !== undefined && seen.template !== templateOf(resource, object);
  return {
    difference: describeDifferences(isScaled ? others : all),
    isUndone: isEdited && (await runsEarlierTemplate(resource, object, reader)),
    warning: isMirrored ? `taken for a mirror's rewriting: ${describeDifferences(mirrored)}` : undefined,
    appliedAt,
  };
}

/** Whether admission is set to change objects of this kind, or we may not look. Most mirrors rewrite pods alone. */
async function mayBeRewritten({ apiVersion, plural }: Resource, reader: Reader): Promise<boolean> {
  if (apiVersion === "v1" && plural === "pods") return true;
  const unlessUnserved = (error: unknown): KubeObject[] => {
    if (hasCode(error, 404)) return [];
    throw error;
  };
  const lists = await unlessRefused(Promise.all(MUTATORS.map((it) => reader.poll(it, {}).catch(unlessUnserved))));
  if (lists === "unreadable") return true;
  const names = (list: unknown, name: string): boolean =>
    Array.isArray(list) && [name, "*", "*/*"].some((it) => list.includes(it));
  return lists
    .flat()
    .flatMap(({ webhooks, spec }) => [
      ...entriesOf(webhooks).flatMap(({ rules }) => entriesOf(rules)),
      ...entriesOf(fieldsOf(spec?.matchConstraints).resourceRules),
    ])
    .some(({ apiGroups, resources }) => names(apiGroups, groupOf(apiVersion)) && names(resources, plural));
}

/** A hash of the pod template, for a kind that can be rolled back. */
export function templateOf(kind: Kind, { spec }: KubeObject): string | undefined {
  return HISTORIES.has(qualifiedKind(kind)) ? shortHash(JSON.stringify(spec?.template ?? {}), 12) : undefined;
}

/** Who last wrote through the scale subresource, as autoscalers and `kubectl scale` do. */
function scalersOf({ metadata }: KubeObject): Json[] {
  return entriesOf(metadata.managedFields).filter(({ subresource }) => subresource === "scale");
}

async function isAutoscaled({ kind }: Kind, object: KubeObject, reader: Reader): Promise<boolean> {
  const [{ metadata }, scalers] = [object, scalersOf(object)];
  if (scalers.some(({ manager }) => !String(manager).startsWith("kubectl"))) return true;
  const autoscalers = await unlessRefused(reader.select(AUTOSCALERS, metadata.namespace));
  if (autoscalers === "unreadable") return scalers.length > 0;
  return autoscalers
    .map(({ spec }) => fieldsOf(spec?.scaleTargetRef))
    .some((it) => it.kind === kind && it.name === metadata.name);
}

/** A template that comes back keeps its old record, which gets the highest revision. */
async function runsEarlierTemplate(kind: Kind, workload: KubeObject, reader: Reader): Promise<boolean> {
  const { namespace, uid, generation } = workload.metadata;
  const history = HISTORIES.get(qualifiedKind(kind));
  if (!history || workload.status?.observedGeneration !== generation) return false;
  // Not from a watch, which could still show the records of before this generation.
  const selection = { namespace, labelSelector: podSelectorOf(workload) };
  const all = await unlessRefused(reader.poll(history, selection, String(generation)));
  if (all === "unreadable") return false;
  const revisionOf = (it: KubeObject): number => Number(it.revision ?? it.metadata.annotations?.[REVISION]);
  const createdAt = ({ metadata }: KubeObject): string => metadata.creationTimestamp ?? "";
  const [current, ...earlier] = all
    .filter(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid))
    .sort((a, b) => revisionOf(b) - revisionOf(a));
  if (!current) return false;
  const isReused = current.metadata.annotations?.[`${REVISION}-history`] !== undefined;
  return isReused || earlier.some((it) => createdAt(it) > createdAt(current));
}
