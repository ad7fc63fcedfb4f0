import { messageOf, NoKubeconfigError, UsageError } from "../../lib/errors.ts";
import { groupBy } from "../../lib/group-by.ts";
import type { Environment } from "../../lib/runtime/job.ts";
import { configuredJobs } from "../../functions/jobs.ts";
import { discover } from "../../lib/kube/cluster.ts";
import { findKind, qualifiedKind } from "../../lib/kube/kinds.ts";
import { hasCode, type Kube, type Resource } from "../../lib/kube/kube.ts";
import { matchingKinds } from "../../lib/kube/wildcards.ts";
import { type DoctorCheck, check, type Finding, ok, skipped } from "../../lib/runtime/doctor.ts";
import { infraPath } from "./infra-path.ts";
import { checkPermissions, type Need } from "./permissions.ts";

const DISCOVERY_FIX =
  "Check that the kind's API is available (kubectl get apiservices), and that the role system:discovery is bound to you.";

/** The cluster, then each kind that a job needs, then each permission on it. */
export async function checkCluster(environment: Environment): Promise<DoctorCheck[]> {
  const { config, signal } = environment;
  const needs = configuredJobs(config).flatMap((job) =>
    job.permissions(config).map((it) => ({ ...it, job: job.name })),
  );
  const reached = await check("cluster", () => reach(environment, needs), fixFor);
  if (needs.length === 0) return [reached];
  if (reached.outcome !== "ok")
    return [reached, { name: "kinds and permissions", ...skipped("they need the cluster") }];

  const kube = await environment.kube();
  const spelt = (await Promise.all(needs.map((need) => withoutWildcard(kube, need, signal)))).flat();
  const byKind = [...groupBy(spelt, labelOf).values()];
  return [reached, ...(await Promise.all(byKind.map((ofKind) => checkKind(kube, ofKind, signal)))).flat()];
}

async function reach(environment: Environment, needs: readonly Need[]): Promise<Finding> {
  // With no job on, a cluster is still what a command by hand would use.
  if (needs.length === 0 && configuredJobs(environment.config).length > 0) return skipped("no configured job uses it");
  try {
    await (await environment.kube()).apiVersions(environment.signal);
    return ok("it answers, and accepts the credentials");
  } catch (error) {
    if (needs.length === 0 && error instanceof NoKubeconfigError) return skipped("there is no kubeconfig");
    throw error;
  }
}

function fixFor(error: unknown): string {
  if (hasCode(error, 401, 403))
    return "Renew the kubeconfig's credentials. On EKS, give your IAM identity an access entry.";
  if (error instanceof UsageError)
    return "Name the cluster with --kubeconfig and --context, or in the kubernetes section.";
  return "Check the cluster's address and credentials, and that it can be reached from here: kubectl cluster-info";
}

/** A wildcard that matches nothing stays, and is reported as any missing kind is. */
async function withoutWildcard(kube: Kube, need: Need, signal: AbortSignal): Promise<Need[]> {
  if (typeof need.kind === "string" || !labelOf(need).includes("*")) return [need];
  const kinds = await matchingKinds(kube, need.kind, signal).catch(() => [need.kind]);
  return kinds.map((kind) => ({ ...need, kind }));
}

function labelOf({ kind }: Need): string {
  return typeof kind === "string" ? kind : `${kind.kind} in ${kind.apiVersion}`;
}

/** `needs` are all of one kind. */
async function checkKind(kube: Kube, needs: readonly Need[], signal: AbortSignal): Promise<DoctorCheck[]> {
  const [first] = needs;
  if (!first) return [];
  const { kind } = first;
  const name = `kind ${labelOf(first)}`;
  const fix = name.includes("kube-rounds.dev")
    ? `Install its CRD: kubectl apply -k ${infraPath()}`
    : "Install its CRD, or correct the kind in the config. kubectl api-resources lists what the cluster serves.";
  let resource: Resource;
  try {
    resource = await (typeof kind === "string" ? findKind(kube, kind, signal) : discover(kube, kind, signal));
  } catch (error) {
    const isUnused = error instanceof UsageError && needs.every(({ optional }) => optional);
    if (isUnused) return [{ name, ...skipped("not installed") }];
    const isAbsent = error instanceof UsageError || hasCode(error, 404);
    return [{ name, outcome: "failed", message: messageOf(error), fix: isAbsent ? fix : DISCOVERY_FIX }];
  }
  const permissions = await Promise.all(needs.map((need) => checkPermissions(kube, need, resource, signal)));
  const isBuiltIn = qualifiedKind(resource) === "Namespace";
  return [...(isBuiltIn ? [] : [{ name, ...judge(resource, needs) }]), ...permissions.flat()];
}

function judge({ hasStatus, plural }: Resource, needs: readonly Need[]): Finding {
  const writer = needs.find(({ writesStatus }) => writesStatus);
  if (hasStatus || !writer) return ok(`served as ${plural}`);
  const message = `it has no status subresource, which ${writer.job} writes`;
  return { outcome: "failed", message, fix: "Add `subresources: { status: {} }` to this version in its CRD." };
}
