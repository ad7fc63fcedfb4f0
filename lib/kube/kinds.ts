import { UsageError } from "../errors.ts";
import { oncePerKey } from "../once.ts";
import { groupOf, type Kind, type Kube, type Resource } from "./kube.ts";

/** `Kind.group`, or the kind alone in the core group. */
export function qualifiedKind({ apiVersion, kind }: Kind): string {
  return [kind, groupOf(apiVersion)].filter(Boolean).join(".");
}

type Discovery = Pick<Kube, "apiVersions" | "resources" | "schemas">;

/** The same client, which asks each question about kinds once. Schemas only refine an answer, so a failure gives none. */
export function withCachedDiscovery<T extends Discovery>(kube: T, signal: AbortSignal): T {
  let apiVersions: Promise<string[]> | undefined;
  return {
    ...kube,
    apiVersions: () => (apiVersions ??= kube.apiVersions(signal)),
    resources: oncePerKey((apiVersion) => kube.resources(apiVersion, signal)),
    schemas: oncePerKey((apiVersion) => kube.schemas(apiVersion, signal).catch(() => ({}))),
  };
}

/**
 * Finds a kind as kubectl takes it: a kind, plural or short name in any case, then perhaps `.group` or
 * `.version.group`. Where kubectl would pick one of several groups, this refuses.
 */
export async function findKind(kube: Omit<Discovery, "schemas">, text: string, signal: AbortSignal): Promise<Resource> {
  const [name = "", ...rest] = text.toLowerCase().split(".");
  const versions = await kube.apiVersions(signal);
  const wanted = versions.filter((version) => rest.length === 0 || suffixesOf(version).includes(rest.join(".")));
  // A cluster often has an aggregated API that is down. It matters only if the kind is found nowhere else.
  const answers = await Promise.allSettled(wanted.map((version) => kube.resources(version, signal)));
  const resources = answers.flatMap((answer) => (answer.status === "fulfilled" ? answer.value : []));
  const [found, ...others] = candidates(resources, name);
  if (!found) {
    const failure = answers.find((answer) => answer.status === "rejected");
    if (failure) throw failure.reason;
    throw new UsageError(
      `the cluster has no kind "${text.replace(/\.$/, "")}". Check the spelling, and that its CRD is installed.`,
    );
  }
  if (others.length === 0) return found;
  const choices = [found, ...others].map(({ kind, apiVersion }) => `${kind}.${groupOf(apiVersion)}`);
  throw new UsageError(`"${text}" names more than one kind. Write ${choices.map((it) => `"${it}"`).join(" or ")}.`);
}

/** What may follow the first dot. The core group's name is empty, as in `service.` and `service.v1.`. */
function suffixesOf(apiVersion: string): string[] {
  const group = groupOf(apiVersion);
  return group ? [group, `${apiVersion.slice(group.length + 1)}.${group}`] : ["", apiVersion, `${apiVersion}.`];
}

/** Each kind of this name, at its preferred version. */
function candidates(resources: readonly Resource[], name: string): Resource[] {
  const named = resources
    .filter(({ kind, plural, shortNames = [] }) => [kind.toLowerCase(), plural, ...shortNames].includes(name))
    .filter((one, index, all) => all.findIndex((other) => qualifiedKind(other) === qualifiedKind(one)) === index);
  // metrics-server also serves "pods" and "nodes", as views that have no status.
  const real = named.filter(({ apiVersion }) => groupOf(apiVersion) !== "metrics.k8s.io");
  return real.length > 0 ? real : named;
}
