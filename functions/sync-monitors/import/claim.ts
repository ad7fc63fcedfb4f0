import { type KubeObject, nameOf } from "../../../lib/kube/kube.ts";
import { type Kuma, type Monitor, withKuma } from "../../../lib/kuma/kuma.ts";
import { indexMonitors, type MonitorIndex, ownMonitors } from "../../../lib/kuma/monitor-index.ts";
import { hasTypeAndName } from "../../../lib/kuma/monitor-types.ts";
import { newTag } from "../../../lib/kuma/orphan-tags.ts";
import { discoverOwnerResource } from "../../../lib/kuma/ownership.ts";
import type { Outcome } from "../../../lib/runtime/job.ts";
import type { Lease } from "../../../lib/store/lease.ts";
import { count } from "../../../lib/text.ts";
import { handMadeTwins, IMPORTED, importedMonitor, isHandMade } from "../hand-made.ts";
import { maskedName } from "../masking.ts";
import { type SyncContext, withSyncLease } from "../run.ts";
import { isStaying, listAll, ownCluster } from "../survey.ts";
import { chosen } from "./print.ts";

interface Claim {
  readonly id: number;
  readonly name: string;
  readonly owner: string | null;
  readonly action: "claim" | "skip";
  readonly reason: string;
}

/** Gives monitors that were made by hand the owner tag of their objects. The next sync does the rest. */
export async function claimMonitors(
  context: SyncContext,
  { ids, dryRun }: { ids: readonly number[]; dryRun?: boolean },
): Promise<Outcome<{ claims: Claim[] }>> {
  const claims = await (dryRun ? claim(context, ids) : withSyncLease(context, (lease) => claim(context, ids, lease)));
  const claimed = claims.filter(({ action }) => action === "claim").length;
  for (const { id, action, reason } of ids.length > 0 ? claims : []) {
    if (action === "skip") context.journal.faults.push({ scope: "object", message: `monitor ${id}: ${reason}` });
  }
  const done = `${claimed} ${dryRun ? "to claim (dry run)" : "claimed"}`;
  return { result: { claims }, summary: `${count(claims.length, "monitor")} without an owner: ${done}` };
}

async function claim(context: SyncContext, ids: readonly number[], lease?: Lease): Promise<Claim[]> {
  const { kube, settings, signal } = context;
  const resource = await discoverOwnerResource(kube, settings.resource, signal);
  await ownCluster(context, { resource, lease });
  const objects = await listAll(context, resource);
  return withKuma(context, async (kuma) => {
    const index = indexMonitors(await kuma.list(), settings.ownerTag);
    const monitors = chosen(index.all, ids).filter((monitor) => isHandMade(monitor, index.ownerTag));
    const claimants = claimantsOf(objects.filter(isStaying), index);
    const served = new Set<KubeObject>();
    const claims: Claim[] = [];
    for (const monitor of monitors) {
      const all = (claimants.get(monitor) ?? []).filter((object) => !served.has(object));
      const decision = decide(monitor, all, index);
      if (all[0] && decision.action === "claim") served.add(all[0]);
      claims.push(lease ? await carryOut(kuma, lease, index.ownerTag, monitor, decision) : decision);
    }
    return claims;
  });
}

/** An object that was printed from a monitor comes before those that only look like it. */
function claimantsOf(objects: readonly KubeObject[], index: MonitorIndex): Map<Monitor, KubeObject[]> {
  const [printed, alike] = [new Map<Monitor, KubeObject[]>(), new Map<Monitor, KubeObject[]>()];
  for (const object of objects) {
    const imported = importedMonitor(object, index);
    const claimants = imported ? printed : alike;
    const twins = object.metadata.annotations?.[IMPORTED] ? [] : handMadeTwins(object.spec ?? {}, index);
    for (const monitor of imported ? [imported] : twins)
      claimants.set(monitor, [...(claimants.get(monitor) ?? []), object]);
  }
  return new Map([...alike, ...printed]);
}

function decide({ id, fields }: Monitor, claimants: readonly KubeObject[], index: MonitorIndex): Claim {
  const name = maskedName(fields);
  const [object, second] = claimants;
  const owners = claimants.map(({ metadata }) => nameOf(metadata));
  const skip = (reason: string): Claim => ({ id, name, owner: null, action: "skip", reason });
  if (!object) return skip("no KumaMonitor is there for it");
  if (second) return skip(`${owners.join(" and ")} both fit it. Choose with -n, or remove one`);
  const { own } = ownMonitors(object, index);
  // Collect keeps the lower id.
  if (own && own.id < id) return skip(`${owners[0]} has the older monitor ${own.id}. Delete one of the two in Kuma`);
  const reason = own ? `collect will delete its twin, monitor ${own.id}` : "it keeps its id and its history";
  return { id, name, owner: nameOf(object.metadata), action: "claim", reason };
}

async function carryOut(kuma: Kuma, lease: Lease, ownerTag: string, monitor: Monitor, decision: Claim): Promise<Claim> {
  if (decision.owner === null) return decision;
  const fresh = await kuma.get(monitor.id);
  if (!fresh || !isHandMade(fresh, ownerTag) || !hasTypeAndName(fresh.fields, monitor.fields)) {
    return { ...decision, owner: null, action: "skip", reason: "it changed during this run" };
  }
  await lease.confirm();
  await kuma.tag(monitor.id, newTag(ownerTag, decision.owner));
  return decision;
}
