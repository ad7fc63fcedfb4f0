import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../../lib/errors.ts";
import { groupBy } from "../../../lib/group-by.ts";
import { discover, listObjects } from "../../../lib/kube/cluster.ts";
import { hasCode, type Kube, KubeError, type KubeObject, nameOf, type Resource } from "../../../lib/kube/kube.ts";
import { ROUTE_KINDS, type RouteKind } from "../../../lib/kuma/config.ts";
import type { MonitorsContext } from "../../../lib/kuma/context.ts";
import { RETAIN } from "../../../lib/kuma/orphan-tags.ts";
import { oncePerKey } from "../../../lib/once.ts";
import type { Lease } from "../../../lib/store/lease.ts";
import type { RecordEvent } from "../events.ts";
import { isStaying } from "../survey.ts";
import { DISCOVERED, type Host, hostsOf, type Manifest, manifestFor, wantsMonitors } from "./routes.ts";

export const GATEWAYS: Resource = {
  apiVersion: ROUTE_KINDS.HTTPRoute.apiVersion,
  kind: "Gateway",
  plural: "gateways",
  namespaced: true,
  hasStatus: true,
};

interface DiscoveryContext extends MonitorsContext {
  readonly kube: Pick<Kube, "get" | "list" | "resources" | "create" | "replace" | "delete">;
  /** The KumaMonitors' kind. */
  readonly resource: Resource;
  readonly lease: Lease | undefined;
  readonly recordEvent: RecordEvent;
}

export interface Discovered {
  /** As `Kind namespace/name`. */
  readonly route: string;
  /** The KumaMonitor, as `namespace/name`. */
  readonly object: string | null;
  readonly action: "create" | "update" | "delete" | "keep" | "skip" | "fail";
  readonly reason: string;
}

type Write = { action: "create" | "update" | "delete" | "keep"; object: KubeObject; reason: string };
type RoutePlan = Write | { action: "skip" | "fail"; object?: KubeObject; reason: string };

/** Gives each annotated route's hosts their KumaMonitors. `objects` are all KumaMonitors as they are, or would be, then. */
export async function discoverMonitors(
  context: DiscoveryContext,
  listed: readonly KubeObject[],
): Promise<{ objects: KubeObject[]; discovered: Discovered[] }> {
  const { kube, settings, namespaces, journal, signal, lease } = context;
  const objects = new Map(listed.map((object) => [nameOf(object.metadata), object]));
  const made = groupBy(listed, routeOf);
  const gatewayOf = oncePerKey((key) => {
    const [namespace, name = ""] = key.split("/");
    return kube.get(GATEWAYS, { namespace, name }, signal);
  });
  const discovered: Discovered[] = [];

  async function visit(kind: RouteKind, route: KubeObject): Promise<void> {
    const key = `${kind} ${nameOf(route.metadata)}`;
    const plans = await planRoute({ kind, route, key, objects, made: made.get(key) ?? [], gatewayOf });
    for (const plan of plans) {
      const { action, object, reason } = lease && isWrite(plan) ? await carryOut(context, lease, plan) : plan;
      const name = object ? nameOf(object.metadata) : null;
      discovered.push({ route: key, object: name, action, reason });
      if (object && name && action === "delete") objects.delete(name);
      if (object && name && (action === "create" || action === "update")) objects.set(name, object);
      if (action === "skip") journal.warnings.push(`${key}: ${reason}`);
      if (action === "fail") journal.faults.push({ scope: "object", message: `${key}: ${reason}` });
      if (!lease || action === "keep" || action === "skip") continue;
      if (action === "fail") await context.recordEvent(ROUTE_KINDS[kind], route, "MonitorNotMade", reason);
      else {
        const message = `${VERBS[action]} KumaMonitor ${name}: ${reason}`;
        journal.changes.push({ kind: action === "create" ? "creation" : "update", subject: key, message });
      }
    }
  }

  for (const kind of new Set(settings.discover)) {
    try {
      const routes: KubeObject[] = [];
      const resource = await discover(kube, ROUTE_KINDS[kind], signal);
      for await (const route of listObjects(kube, resource, { namespaces }, signal)) {
        if (wantsMonitors(route) || made.has(`${kind} ${nameOf(route.metadata)}`)) routes.push(route);
      }
      // Kubernetes removes the KumaMonitors of a route that is going, or gone.
      for (const route of routes.filter(isStaying)) await visit(kind, route);
    } catch (error) {
      if (signal.aborted || !(error instanceof KubeError)) throw error;
      const fix = hasCode(error, 403) ? ". Apply infra/rbac/discover-monitors.yaml" : "";
      journal.faults.push({ scope: "job", message: `discovery from ${kind} stopped: ${error.message}${fix}` });
    }
  }
  return { objects: [...objects.values()], discovered };
}

const VERBS = { create: "Created", update: "Updated", delete: "Deleted" };

/** The route that discovery made this object for. It takes both the label and the owner reference. */
function routeOf({ metadata: { namespace, labels, ownerReferences } }: KubeObject): string | undefined {
  const owner = ownerReferences?.find(({ controller, kind }) => controller && kind === labels?.[DISCOVERED]);
  return owner && `${owner.kind} ${nameOf({ namespace, name: owner.name })}`;
}

interface RouteSituation {
  readonly kind: RouteKind;
  readonly route: KubeObject;
  readonly key: string;
  readonly objects: ReadonlyMap<string, KubeObject>;
  readonly made: readonly KubeObject[];
  readonly gatewayOf: (name: string) => Promise<KubeObject | undefined>;
}

async function planRoute({ kind, route, key, objects, made, gatewayOf }: RouteSituation): Promise<RoutePlan[]> {
  const remove = (object: KubeObject, reason: string): RoutePlan => ({ action: "delete", object, reason });
  if (!wantsMonitors(route)) return made.map((object) => remove(object, "its route no longer asks for monitors"));

  const isWildcard = ({ name }: Host): boolean => name.includes("*");
  let hosts: Host[];
  let manifests: Manifest[];
  try {
    hosts = await hostsOf(kind, route, (name) => gatewayOf(nameOf(name)));
    manifests = hosts.filter((host) => !isWildcard(host)).map((host) => manifestFor(kind, route, host));
  } catch (error) {
    if (error instanceof KubeError) throw error;
    // The KumaMonitors that it has stay as they are.
    return [{ action: "fail", reason: messageOf(error) }];
  }

  const names = new Set(manifests.map(({ metadata }) => metadata.name));
  const skip = (reason: string): RoutePlan => ({ action: "skip", reason });
  return [
    ...(hosts.length === 0 ? [skip("it names no host, so it gets no monitor")] : []),
    ...hosts.filter(isWildcard).map(({ name }) => skip(`${name} is a wildcard, so it gets no monitor`)),
    ...manifests.map((manifest) => planObject(manifest, objects.get(nameOf(manifest.metadata)), key)),
    ...made.filter(({ metadata }) => !names.has(metadata.name)).map((it) => remove(it, "its host has left the route")),
  ];
}

function planObject(manifest: Manifest, existing: KubeObject | undefined, route: string): RoutePlan {
  if (!existing) {
    const object = { ...manifest, metadata: { ...manifest.metadata, uid: "", resourceVersion: "" } };
    return { action: "create", object, reason: "its host had none" };
  }
  if (routeOf(existing) !== route) {
    const reason = `KumaMonitor ${existing.metadata.name} exists, and was not made for this route. It is left alone`;
    return { action: "fail", object: existing, reason };
  }
  const { [RETAIN]: _, ...annotations } = existing.metadata.annotations ?? {};
  const others = existing.metadata.ownerReferences?.filter(({ controller }) => !controller) ?? [];
  const metadata = {
    ...existing.metadata,
    annotations: { ...annotations, ...manifest.metadata.annotations },
    ownerReferences: [...(manifest.metadata.ownerReferences ?? []), ...others],
  };
  const isSame =
    isDeepStrictEqual(JSON.parse(JSON.stringify(manifest.spec)), existing.spec) &&
    isDeepStrictEqual(metadata, { annotations: {}, ...existing.metadata });
  return isSame
    ? { action: "keep", object: existing, reason: "it matches its route" }
    : {
        action: "update",
        object: { ...existing, metadata, spec: manifest.spec },
        reason: "it differed from its route",
      };
}

function isWrite(plan: RoutePlan): plan is Write {
  return plan.action in VERBS;
}

async function carryOut({ kube, resource, signal }: DiscoveryContext, lease: Lease, plan: Write): Promise<RoutePlan> {
  const object = { ...plan.object, apiVersion: resource.apiVersion, kind: resource.kind };
  await lease.confirm();
  try {
    if (plan.action === "create") return { ...plan, object: await kube.create(resource, object, signal) };
    if (plan.action === "update") return { ...plan, object: await kube.replace(resource, object, signal) };
    await kube.delete(resource, object, signal);
    return plan;
  } catch (error) {
    // The server refused this one object, perhaps by a quota or a policy. The others go on.
    if (!hasCode(error, 400, 403, 404, 409, 422)) throw error;
    return { action: "fail", object, reason: messageOf(error) };
  }
}
