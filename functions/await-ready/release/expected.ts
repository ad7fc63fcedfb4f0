import { qualifiedKind } from "../../../lib/kube/kinds.ts";
import { isJson, type Json, type Kind } from "../../../lib/kube/kube.ts";
import { resolved, schemaOf } from "../../../lib/kube/openapi.ts";
import { fieldsOf } from "../../../lib/kube/parent-refs.ts";
import { scalarText } from "../../../lib/kube/path.ts";
import { digestOf } from "./values.ts";

/** Starts a value that is kept as it is. Any other text is a digest, since a manifest can hold a password anywhere. */
export const PLAIN = "=";
/** A field that is there with no value, which asks for the default. In contrast, null stands for any value. */
export const UNSET = "?";

const DIGITS = 12;
/** In a store, a likely password gets too few digits to confirm a guess: one in 65,536 of all values fits them. */
const STORED_SECRET_DIGITS = 4;

/** Here a value is only text: 1000 is not 1k, and an empty one is not a wish for the default. */
const LITERAL =
  /(^|\.)(data|binaryData|labels|annotations|matchLabels|selector|nodeSelector|args|command)\.|\.env\.#\.value$/;
/** Maps of text, which keep an empty value. */
const TEXTS = /^(data|binaryData)$|(^|\.)(labels|annotations|matchLabels|nodeSelector)$/;
/** A zero here asks the server to choose. */
const DEFAULTED_ZERO = /\.((target|node|healthCheckNode|host)Port|priority|\w+Probe\.\w+)$/;
/** What deployment tools and controllers overwrite in a release that is good. */
const OVERWRITTEN = [
  /^(apiVersion|kind|status)$/,
  /^metadata\.(?!(labels|annotations)(\.|$))/,
  /^metadata\.labels\.app\.kubernetes\.io\/(managed-by|instance)$/,
  /^metadata\.annotations\.(kubectl\.kubernetes\.io|deployment\.kubernetes\.io|deprecated\.|meta\.helm\.sh)/,
  /\.(caBundle|sessionAffinityConfig|serviceAccount)$/,
  /\.volumeClaimTemplates\.#\.(apiVersion|kind|status)$/,
  // A mesh sends a Pod's probes through its sidecar.
  /^spec\.containers\.#\.\w+Probe\.(httpGet|tcpSocket|grpc)$/,
  // Not overwritten, but most of a CRD's size.
  /\.openAPIV3Schema\b.*(?<!\.properties)\.description$/,
];

/** What deployment tools add to a manifest before they apply it. */
const STAMPED = new RegExp(
  String.raw`\.(labels|annotations|matchLabels|selector)\.(([\w.-]+\.)?(${[
    "helm.sh|fluxcd.io|argoproj.io|config.k8s.io|k14s.io|skaffold.dev|spinnaker.io|werf.io|cattle.io|tanka.dev|pulumi.com",
    "(app|applyset|config|kubectl).kubernetes.io",
  ].join("|")})/|kubernetes.io/change-cause$)`,
);

/** Whether a field that was applied says nothing by being absent from the manifest. `path` has # for each index. */
export function isAddedByTools(path: string): boolean {
  return STAMPED.test(path) || OVERWRITTEN.some((it) => it.test(path));
}

/**
 * What a manifest sets, in a form that may be stored. `schemas` are those of its group: the server drops a field that
 * they lack, so it is not compared, and is named in `unknown`.
 */
export function expectedOf(
  manifest: Json,
  { resource, schemas, isStored }: { resource: Kind; schemas: Json; isStored: boolean },
): { expected: Json; unknown: string[] } {
  const isSecret = qualifiedKind(resource) === "Secret";
  const unknown: string[] = [];

  /** `path` has # for each index. Gives nothing for a value that is not compared. */
  function convert(value: unknown, path: string, reference: unknown): unknown {
    if (OVERWRITTEN.some((it) => it.test(path))) return undefined;
    if (value === null) return UNSET;
    const schema = resolved(reference, schemas);
    if (Array.isArray(value)) {
      return withoutShadowed(value, path).map((item) => convert(item, `${path}.#`, schema.items) ?? null);
    }
    if (!isJson(value)) return convertScalar(value as string | number | boolean, path);
    const properties = fieldsOf(schema.properties);
    const isClosed =
      schema.properties && !schema.additionalProperties && !schema["x-kubernetes-preserve-unknown-fields"];
    const entries = Object.entries(value).flatMap(([key, field]) => {
      const below = path ? `${path}.${key}` : key;
      const isText = TEXTS.test(path) && typeof field !== "object" && !OVERWRITTEN.some((it) => it.test(below));
      const converted = isText
        ? digest(scalarText(field) ?? "", below)
        : convert(field ?? (TEXTS.test(path) ? "" : null), below, properties[key] ?? schema.additionalProperties);
      if (converted === undefined) return [];
      if (!isClosed || Object.hasOwn(properties, key)) return [[key, converted] as const];
      if (field !== null && field !== "") unknown.push(below.replaceAll(".#", "[]"));
      return [[key, null] as const];
    });
    return Object.fromEntries(entries);
  }

  function convertScalar(value: string | number | boolean, path: string): unknown {
    const literal = LITERAL.test(path);
    if (value === "") return literal ? value : UNSET;
    if (/\.(#\.name|image|imageName)$|^spec\.replicas$/.test(path) && !literal) return `${PLAIN}${value}`;
    if (value === 0) return DEFAULTED_ZERO.test(path) ? UNSET : value;
    return typeof value === "boolean" ? value : digest(String(value), path);
  }

  function digest(text: string, path: string): string {
    const isSensitive = isStored && (isSecret || path.endsWith(".env.#.value"));
    return digestOf(text, { literal: LITERAL.test(path), digits: isSensitive ? STORED_SECRET_DIGITS : DIGITS });
  }

  // A change in the spec says more than one in the labels, so it is found first.
  const { metadata, ...body } = isSecret ? withData(manifest) : manifest;
  const expected = fieldsOf(convert({ ...body, metadata }, "", schemaOf(resource, schemas)));
  return { expected: body.aggregationRule ? { ...expected, rules: null } : expected, unknown };
}

/** Of two variables of one name the last counts, and a patch keeps only that one. */
function withoutShadowed(items: unknown[], path: string): unknown[] {
  return path.endsWith(".env") ? [...new Map(items.map((it) => [fieldsOf(it).name ?? it, it])).values()] : items;
}

/** A Secret as the server holds it. A value that the server would refuse must still differ from what is there. */
export function withData({ data, stringData, ...rest }: Json): Json {
  const encoded = (values: unknown, from: BufferEncoding): [string, string | null][] =>
    Object.entries(fieldsOf(values)).map(([key, value]) => {
      const bytes = typeof value === "string" ? Buffer.from(value, from) : Buffer.from(JSON.stringify(value));
      return [key, value === null ? null : bytes.toString("base64")];
    });
  return { ...rest, data: Object.fromEntries([...encoded(data, "base64"), ...encoded(stringData, "utf8")]) };
}
