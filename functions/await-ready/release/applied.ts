import { groupOf, type Json, type Kind, type KubeObject } from "../../../lib/kube/kube.ts";
import { entriesOf, fieldsOf } from "../../../lib/kube/parent-refs.ts";
import { countOwned, type Difference, differencesOf } from "./differences.ts";
import { withData } from "./expected.ts";
import { fitsDigest } from "./values.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
/** Field managers that write whole manifests. Any other is known by setting a value that the manifest sets. */
const TOOLS =
  /^(kubectl(-client-side-apply|-create|-replace)?|helm|(helm|kustomize|argocd(-application)?)-controller)$/;
/** The record of a create or an update takes in the server's defaults, which are never among these. */
const NEVER_DEFAULTED = [
  /\]$|^(data|binaryData|spec\.selector)\.|\.annotations\./,
  /\]\.(args|command|envFrom|resources\.limits\..+|\w+Probe\.\w+\.(port|command))$/,
];
/** Pod settings that have no default, and whose false or 0 the server keeps. So any record shows if they were sent. */
const OPT_IN =
  /^spec\.(jobTemplate\.spec\.)?template\.spec\.((.+\.)?securityContext\.|automountServiceAccountToken$|nodeSelector$)/;

interface Comparison {
  readonly differences: readonly Difference[];
  /** When the writer of the manifest last changed the object. */
  readonly appliedAt?: number;
}

/** A watch gives the same object until it changes, and a large CRD takes a while to compare. */
const known = new WeakMap<Json, { object: KubeObject; comparison: Comparison }>();

/**
 * Compares a manifest with an object, and with the object's own record of what was applied to it. Only that record
 * tells a field that the release removes from a default, and another image from one that admission has rewritten.
 */
export function compareWithApplied(resource: Kind, expected: Json, object: KubeObject): Comparison {
  const last = known.get(expected);
  const comparison = last?.object === object ? last.comparison : compare(resource, expected, object);
  known.set(expected, { object, comparison });
  return comparison;
}

function compare({ apiVersion, kind }: Kind, expected: Json, object: KubeObject): Comparison {
  // A bare name applies nothing, so any record is another's.
  const { metadata, ...body } = expected;
  if (Object.keys({ ...body, ...fieldsOf(metadata) }).length === 0) return { differences: [] };
  const isSecret = kind === "Secret" && apiVersion === "v1";
  const writers = writersOf(object, expected, apiVersion);
  const candidates = writers.filter(({ manager, share }) => share > 0 || TOOLS.test(manager));
  const most = Math.max(...candidates.map(({ share }) => share));
  const appliers = candidates.filter(({ share }) => share === most);
  const conclude = (all: readonly Difference[], applier?: Writer): Comparison => ({
    differences: all.filter((it) => !(isSecret && isFilledIn(it, expected, writers))),
    appliedAt: applier?.at,
  });

  // Other tools leave kubectl's annotation as it was.
  const annotator = appliers.find(
    ({ fields }) => `f:${LAST_APPLIED}` in fieldsOf(fieldsOf(fields["f:metadata"])["f:annotations"]),
  );
  const isCurrent = annotator && candidates.every((it) => it === annotator || it.at < annotator.at);
  const manifest = isCurrent ? lastAppliedTo(object) : undefined;
  if (manifest?.apiVersion === apiVersion) {
    const recorded = differencesOf(expected, isSecret ? withData(manifest) : manifest, "all")
      .filter(({ type }) => type !== "value")
      .map((it): Difference => (it.type === "mirror" ? { ...it, type: "image" } : it));
    const live = differencesOf(expected, object, "foreign").filter(({ type }) => type === "value");
    const isNews = ({ field }: Difference): boolean => !live.some((it) => field.startsWith(it.field));
    return conclude([...recorded.filter(isNews), ...live], annotator);
  }

  // An operator that writes its object back drops false and 0 from it, and from the record.
  const mayLoseZeros =
    groupOf(apiVersion).includes(".") &&
    entriesOf(object.metadata.managedFields).some((it) => it.operation === "Update" && !it.subresource);
  const comparisons = appliers.map((applier) => {
    const isSure = ({ type, field }: Difference): boolean =>
      type === "zero"
        ? !mayLoseZeros && (applier.isApply || OPT_IN.test(field))
        : type !== "extra" || applier.isApply || [OPT_IN, ...NEVER_DEFAULTED].some((it) => it.test(field));
    return conclude(differencesOf(expected, object, applier.fields).filter(isSure), applier);
  });
  const [best] = comparisons.sort((a, b) => a.differences.length - b.differences.length);
  return best ?? conclude(differencesOf(expected, object, "foreign"));
}

interface Writer {
  readonly manager: string;
  /** By server-side apply, whose record has just the fields that were sent. */
  readonly isApply: boolean;
  readonly at: number;
  readonly fields: Json;
  /** How many of the manifest's values it has set. */
  readonly share: number;
}

function writersOf({ metadata }: KubeObject, expected: Json, apiVersion: string): Writer[] {
  const data = Object.entries(fieldsOf(expected.data)).filter(([, it]) => !isBlank(it));
  const values = { ...expected, data: Object.fromEntries(data) };
  // Fields differ between versions.
  const entries = entriesOf(metadata.managedFields).filter((it) => it.apiVersion === apiVersion);
  return entries
    .filter(({ subresource }) => !subresource)
    .map(({ manager, operation, time, fieldsV1 }) => {
      const { "f:stringData": texts, ...rest } = fieldsOf(fieldsV1);
      const fields = texts ? { ...rest, "f:data": { ...fieldsOf(rest["f:data"]), ...fieldsOf(texts) } } : rest;
      const [at, share] = [Date.parse(String(time)) || 0, countOwned(values, fields)];
      return { manager: String(manager), isApply: operation === "Apply", at, fields, share };
    });
}

function lastAppliedTo({ metadata }: KubeObject): Json | undefined {
  try {
    return fieldsOf(JSON.parse(metadata.annotations?.[LAST_APPLIED] ?? ""));
  } catch {
    return undefined;
  }
}

/** A Secret's empty value can hold the place for a controller's. Whoever made the Secret has also set its type. */
function isFilledIn({ field }: Difference, expected: Json, writers: readonly Writer[]): boolean {
  const key = field.slice("data.".length);
  const isFiller = ({ manager, isApply, fields }: Writer): boolean =>
    !isApply && !TOOLS.test(manager) && !manager.startsWith("kubectl") && !fields["f:type"];
  return (
    field.startsWith("data.") &&
    isBlank(fieldsOf(expected.data)[key]) &&
    writers.some((it) => isFiller(it) && `f:${key}` in fieldsOf(it.fields["f:data"]))
  );
}

function isBlank(digest: unknown): boolean {
  return typeof digest === "string" && (digest === "" || fitsDigest("", digest));
}
