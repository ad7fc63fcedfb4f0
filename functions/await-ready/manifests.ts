import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { UsageError } from "../../lib/errors.ts";
import { groupOf, type Json } from "../../lib/kube/kube.ts";
import { fieldsOf } from "../../lib/kube/parent-refs.ts";
import { scalarText } from "../../lib/kube/path.ts";
import { NAME_OF_ANY_KIND, namespaceName } from "../../lib/schemas.ts";
import { MEBIBYTE, readText, readTextFile } from "../../lib/text.ts";
import { parseObjectFile, type YamlDocument } from "../../lib/yaml.ts";
import { MAX_OBJECTS, type Wanted } from "./request.ts";

const MAX_FILE_BYTES = 16 * MEBIBYTE;
const RBAC = "rbac.authorization.k8s.io";
/** A line of `kubectl apply`, with or without `-o name`. */
const NAME_LINE = /^([a-z][\w.-]*)\/([^\s/]*[^\s/:])(?:\s+(created|configured|unchanged|serverside-applied|pruned))?$/i;

const required = (field: string): z.ZodString =>
  z.string(`${field} is missing, or is not text`).min(1, `${field} is empty`);
const manifest = z.object(
  {
    apiVersion: required("apiVersion"),
    kind: required("kind"),
    metadata: z.object(
      { name: required("metadata.name"), namespace: z.string("metadata.namespace is not text").nullish() },
      "metadata is missing",
    ),
  },
  "this is neither a manifest nor a list of KIND/NAME lines",
);

/** The objects that files, folders and `-` name. A folder gives the files that `kubectl apply` would read. */
export async function readManifests(paths: readonly string[], recursive: boolean): Promise<Wanted[]> {
  const objects: Wanted[] = [];
  for (const path of new Set(paths)) {
    const before = objects.length;
    for (const file of await filesOf(path, recursive)) {
      const text = await (file === "-"
        ? readText(process.stdin, "stdin", MAX_FILE_BYTES)
        : readTextFile(file, MAX_FILE_BYTES));
      objects.push(...objectsIn(text, file === "-" ? "stdin" : file, objects.length));
    }
    if (objects.length === before) throw nothingIn(path === "-" ? "stdin" : path);
  }
  return objects;
}

/** The objects that one text names. An error never quotes the text, which may hold a Secret. */
export function parseManifests(text: string, name: string): Wanted[] {
  const objects = objectsIn(text, name, 0);
  if (objects.length === 0) throw nothingIn(name);
  return objects;
}

/** A command that failed earlier in the pipe prints nothing, and that must not pass for a release that is ready. */
function nothingIn(name: string): UsageError {
  return new UsageError(`${name}: names no object to wait for.`);
}

async function filesOf(path: string, recursive: boolean): Promise<string[]> {
  // Reading it as a file says what is wrong with the path.
  const isFolder = path !== "-" && (await stat(path).catch(() => undefined))?.isDirectory();
  if (!isFolder) return [path];
  const names = (await readdir(path, { recursive })).filter((name) => /\.(ya?ml|json)$/.test(name)).sort();
  const kustomization = names.find((name) => /(^|[\\/])kustomization\.ya?ml$/.test(name));
  if (kustomization) throw needsKustomize(join(path, kustomization));
  return names.map((name) => join(path, name));
}

function needsKustomize(place: string): UsageError {
  return new UsageError(`${place}: a kustomization must be built first: kubectl kustomize DIR | rounds wait -f -`);
}

function objectsIn(text: string, name: string, earlier: number): Wanted[] {
  const objects =
    namesIn(text, name) ??
    parseObjectFile(text, name, { asKubectl: true }).flatMap((it) => objectsAt(it.value, [], it));
  if (earlier + objects.length <= MAX_OBJECTS) return objects;
  throw new UsageError(`${name}: a wait can name ${MAX_OBJECTS} objects at most. Wait for the release in parts.`);
}

/** Nothing unless the text starts as a list of names. */
function namesIn(text: string, file: string): Wanted[] | undefined {
  const isNote = (line: string): boolean => line === "" || /^(#|Warning: )/.test(line);
  const lines = text.split(/\r\n?|\n/).map((line) => line.trim());
  if (!NAME_LINE.test(lines.find((line) => !isNote(line)) ?? "")) return undefined;
  return lines.flatMap((line, index) => {
    if (isNote(line)) return [];
    const place = `${file}:${index + 1}`;
    const [, kind, name, verb] = NAME_LINE.exec(line) ?? [];
    if (!kind || !name) throw new UsageError(`${place}: this line is not KIND/NAME, as those above it are.`);
    return verb === "pruned" ? [] : checked({ kind, name, place, nameOnly: true });
  });
}

function objectsAt(value: unknown, path: readonly PropertyKey[], document: YamlDocument): Wanted[] {
  const fields = fieldsOf(value);
  const each = (items: unknown[], at: readonly PropertyKey[]): Wanted[] =>
    items.flatMap((item, index) => objectsAt(item, [...at, index], document));
  if (Array.isArray(value) && path.length === 0) return each(value, path);
  if (String(fields.kind).endsWith("List") && "items" in fields) {
    const [items, at] = [fields.items ?? [], [...path, "items"]];
    if (Array.isArray(items)) return each(items, at);
    throw new UsageError(`${document.placeOf(at)}: items is not a list. Start each item with a dash.`);
  }
  // Helm prints these two lines above a chart that it pulls from a registry.
  if (Object.keys(fields).join() === "Pulled,Digest") return [];
  const place = document.placeOf(path);
  if (!fields.kind && typeof fields.manifest === "string" && fields.info) return objectsOfRelease(fields, place);
  if (String(fields.apiVersion).startsWith("kustomize.config.k8s.io/")) throw needsKustomize(place);

  const { annotations, name, generateName } = fieldsOf(fields.metadata);
  const notes = fieldsOf(annotations);
  const hook = notes["helm.sh/hook"] ?? notes["argocd.argoproj.io/hook"];
  // Tests, and hooks for a deletion, a rollback or a failed sync, are no part of a release.
  if (typeof hook === "string" && (!name || !/install|upgrade|sync(?!fail)/i.test(hook))) return [];
  if (notes["config.kubernetes.io/local-config"] === "true") return [];
  if (generateName && !name) {
    throw new UsageError(
      `${place}: only the server knows a generated name. Give the output of kubectl create -o name.`,
    );
  }
  const parsed = manifest.safeParse(value);
  if (!parsed.success) throw new UsageError(`${place}: ${parsed.error.issues[0]?.message}.`);
  const { apiVersion, kind, metadata } = parsed.data;
  // A hook that runs only at the install stays as it was then, and what SOPS has encrypted is not what is applied.
  const isComparable = (typeof hook !== "string" || /upgrade|sync/i.test(hook)) && !fields.sops;
  return [
    checked({
      kind: `${kind}.${groupOf(apiVersion)}`,
      name: metadata.name,
      place,
      ...(metadata.namespace && { namespace: metadata.namespace }),
      ...(typeof hook === "string" && { hook: true, mustRun: mustRun(fields, hook) }),
      ...(isComparable && { manifest: fields }),
    }),
  ];
}

/** What `helm status -o json` prints. Helm has judged the hooks of this very revision, which their Events cannot tell. */
function objectsOfRelease({ name, namespace, version, info, manifest: text }: Json, place: string): Wanted[] {
  const { status, description } = fieldsOf(info);
  const revision = `revision ${scalarText(version)} of the Helm release ${scalarText(name)}`;
  // Its description of a failure can quote a manifest.
  if (status !== "deployed") throw new Error(`${revision} is ${scalarText(status)}. \`helm history\` says why.`);
  if (/^Rollback to \d+/.test(String(description))) {
    throw new Error(
      `${revision} is a rollback. If you meant to roll back, wait for the output of \`helm get manifest\`.`,
    );
  }
  const objects = objectsIn(String(text), `${place}: manifest`, 0);
  return objects.map((it) => checked({ namespace: scalarText(namespace), ...it }));
}

/** Whether a hook runs in every release and leaves a trace of it: itself, or a Job's Events. */
function mustRun({ kind, metadata }: Json, phases: string): Wanted["mustRun"] {
  const notes = fieldsOf(fieldsOf(metadata).annotations);
  const policy = notes["helm.sh/hook-delete-policy"] ?? notes["argocd.argoproj.io/hook-delete-policy"];
  const isAlways = /sync/i.test(phases) || (phases.includes("install") && phases.includes("upgrade"));
  if (!isAlways || (kind !== "Job" && /succeeded/i.test(scalarText(policy) ?? ""))) return undefined;
  const isLast = phases.includes("PostSync") || (phases.includes("post-install") && phases.includes("post-upgrade"));
  return kind === "Job" && isLast ? "last" : "once";
}

/** No object can have a bad name, and the wait would sit out its timeout. */
function checked(wanted: Wanted): Wanted {
  const { kind, name = "", namespace, place } = wanted;
  const isName = kind.endsWith(RBAC) ? /^[^/%]{1,253}$/.test(name) : NAME_OF_ANY_KIND.test(name);
  const bad = isName ? namespace && !namespaceName.safeParse(namespace).success && "namespace" : "name";
  if (!bad) return wanted;
  throw new UsageError(
    `${place}: no object can have this ${bad}. Use lower-case letters, digits and -, and fill in any template.`,
  );
}
