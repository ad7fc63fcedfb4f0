import { SECOND } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { type Kube, type KubeObject, nameOf, type Resource } from "../../lib/kube/kube.ts";
import { assignMonitors } from "../../lib/kuma/assignment.ts";
import { kumaKey } from "../../lib/kuma/config.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import { type ConnectKuma, type Kuma, withKuma } from "../../lib/kuma/kuma.ts";
import { indexMonitors, type MonitorIndex } from "../../lib/kuma/monitor-index.ts";
import { discoverOwnerResource, parseOwner } from "../../lib/kuma/ownership.ts";
import type { Outcome } from "../../lib/runtime/job.ts";
import { withDeadline } from "../../lib/signals.ts";
import { readClones } from "../../lib/state/monitors.ts";
import { documentName } from "../../lib/state/sightings.ts";
import { type Lease, withLease } from "../../lib/store/lease.ts";
import { applyPlan } from "./apply.ts";
import { endCreations, unfinishedCreations } from "./creations.ts";
import { discoverMonitors } from "./discovery/run.ts";
import { eventRecorder, type RecordEvent } from "./events.ts";
import type { Open } from "./follow-up.ts";
import { groupsOf, parentsFirst, withGroup } from "./groups.ts";
import { failed, planStrays, type SyncDecision, type SyncPlan } from "./plan.ts";
import { newPlanner } from "./planner.ts";
import { recordDecision, report, storeFindings, type Synced } from "./report.ts";
import { isSpecFault, type Spec, type SpecFault } from "./spec.ts";
import { publishStatus } from "./status.ts";
import { isStaying, listAll, ownCluster, readableOwner, readSpecs } from "./survey.ts";
import { followBeats, isBeingChecked, NOT_SYNCED, type Shown, upOf } from "./up.ts";

const FIRST_CHECK_MILLIS = 10 * SECOND;

export interface SyncContext extends MonitorsContext {
  readonly kube: Pick<Kube, "get" | "list" | "resources" | "putStatus" | "create" | "replace" | "delete">;
  readonly connectKuma: ConnectKuma;
  /** The caller follows Kuma's beats after the run, which then does not wait for first checks. */
  readonly isFollowedUp?: boolean;
}

export interface SyncOptions {
  readonly dryRun?: boolean;
  readonly takeOver?: boolean;
}

type SyncOutcome = Outcome<Synced> & { readonly open: Open };

/** Without a lease a run changes nothing. */
interface RunContext extends SyncContext {
  readonly resource: Resource;
  readonly lease: Lease | undefined;
  readonly recordEvent: RecordEvent;
  readonly kuma: Kuma;
  /** All that were listed, by name. */
  readonly objects: ReadonlyMap<string, KubeObject>;
  readonly specs: ReadonlyMap<KubeObject, Spec | SpecFault>;
}

/** By object. One that the run did not reach has no entry. */
type Results = Map<KubeObject, { readonly decision: SyncDecision; readonly shown?: Shown | undefined }>;

export function withSyncLease<T>(context: MonitorsContext, work: (lease: Lease) => Promise<T>): Promise<T> {
  return withLease(context, { partition: "sync-monitors#lease", name: documentName(kumaKey(context.settings)) }, work);
}

export function syncMonitors(context: SyncContext, { dryRun, takeOver }: SyncOptions = {}): Promise<SyncOutcome> {
  if (dryRun) return sync(context, takeOver);
  return withSyncLease(context, (lease) => sync({ ...context, signal: lease.signal }, takeOver, lease));
}

async function sync(given: SyncContext, takeOver?: boolean, lease?: Lease): Promise<SyncOutcome> {
  const { kube, store, clock, settings, namespaces, journal, signal } = given;
  const resource = await discoverOwnerResource(kube, settings.resource, signal);
  const cluster = await ownCluster(given, { resource, lease, takeOver });
  const base = { ...given, resource, lease, recordEvent: eventRecorder(given) };
  const { objects, discovered } = await discoverMonitors(base, await listAll(given, resource));
  const staying = objects.filter(isStaying);

  return withKuma(given, async (kuma) => {
    const wasClone = await readClones(store, kumaKey(settings));
    const readIndex = async (): Promise<MonitorIndex> => indexMonitors(await kuma.list(), settings.ownerTag, wasClone);
    const index = await readIndex();
    const specs = await readSpecs(given, parentsFirst(staying));
    const context = { ...base, kuma, specs, objects: new Map(objects.map((it) => [nameOf(it.metadata), it])) };
    const unfinished = await unfinishedCreations(given);

    const results: Results = new Map();
    const strays: SyncDecision[] = [];
    try {
      for (const plan of planStrays(index, staying, namespaces, unfinished)) {
        const decision = await carryOut(context, index, plan);
        recordDecision(decision, journal, !lease);
        strays.push(decision);
      }
      await syncEach(context, index, results);
      while (results.size < specs.size) await syncEach(context, await readIndex(), results);
      if (lease) await endCreations(kuma, index, unfinished);
    } catch (error) {
      const left = `${specs.size - results.size} of ${specs.size} objects are left for the next run`;
      journal.faults.push({ scope: "job", message: `${messageOf(error)}. ${left}` });
    }
    const decisions = [...[...results.values()].map(({ decision }) => decision), ...strays];
    const shown = [...results.values()].flatMap((result) => result.shown ?? []);
    const beats = new Map(shown.map(({ id, up }) => [id, up.reason]));
    if (lease) await storeFindings(given, cluster, index, staying, decisions, beats);

    const starting = given.isFollowedUp ? [] : shown.filter(isBeingChecked);
    if (starting.length > 0) {
      await withDeadline({ millis: FIRST_CHECK_MILLIS, signal, clock }, (limit) =>
        followBeats(context, kuma, starting, { signal: limit, isDone: (it) => !isBeingChecked(it) }),
      );
    }
    const waiting = [...specs].filter(([object]) => results.get(object)?.decision.fault === "SecretUnavailable");
    return { ...report(decisions, discovered, journal, !lease), open: { resource, shown, waiting: new Map(waiting) } };
  });
}

/**
 * Syncs those that have no result. One at a time, so that a run which is cut short has finished those that it reached.
 * It stops early when an object has had to give its monitor back, since that one must start over from a new list.
 */
async function syncEach(context: RunContext, index: MonitorIndex, results: Results): Promise<void> {
  const { kuma, objects, specs, lease, journal, clock } = context;
  const withSecrets = [...objects.values()].map((object) => {
    const spec = specs.get(object);
    return spec && !isSpecFault(spec) ? { ...object, spec: spec.fields } : object;
  });
  const isUnlisted = (owner: string): boolean => !objects.has(owner) && readableOwner(context, owner) !== undefined;
  const { moves } = assignMonitors(index, { objects: withSecrets, isGone: isUnlisted, now: clock.now() });
  const planFor = newPlanner(kuma, index, clock.now());

  let groups = groupsOf(index);
  for (const [object, spec] of specs) {
    const owner = nameOf(object.metadata);
    if (results.has(object)) continue;
    const move = moves.get(owner);
    const plan = await planFor({ object, spec, move }, groups);
    const decision = await carryOut(context, index, plan);
    journal.warnings.push(...plan.warnings);
    if (object.spec?.["type"] === "group" && !["fail", "keep"].includes(decision.action)) {
      // In a dry run a new group has no id, and its children need one.
      const id = decision.id ?? -1 - results.size;
      const isTwin = decision.action === "create" && move?.action === "wait";
      const name = String(object.spec["name"]).trim();
      groups = withGroup(groups, { id, name, parent: decision.parent, owner, isTwin });
    }
    await conclude(context, object, decision, results);
    const loser = lease && objects.get(decision.from ?? "");
    if (!loser) continue;
    results.delete(loser);
    return;
  }
}

async function carryOut(context: RunContext, index: MonitorIndex, plan: SyncPlan): Promise<SyncDecision> {
  const { kube, resource, lease, signal } = context;
  // For a write, only the API server's own word counts.
  async function isGone(owner: string): Promise<boolean> {
    const object = readableOwner(context, owner);
    return object !== undefined && !(await kube.get(resource, object, signal));
  }
  return lease ? applyPlan({ ...context, lease, index, isGone }, plan) : plan.decision;
}

/** Tells the journal and the cluster what became of one object. */
async function conclude(
  context: RunContext,
  object: KubeObject,
  applied: SyncDecision,
  results: Results,
): Promise<void> {
  const { kuma, resource, objects, lease, journal, recordEvent } = context;
  const { owner, id, from, unmet, paused, editedAt } = applied;
  const decision = unmet ? { ...failed(applied, unmet), from } : applied;
  results.set(object, { decision });
  for (const it of new Set([applied, decision])) recordDecision(it, journal, !lease);
  if (!lease || (decision.action === "fail" && !decision.fault)) return;

  const loser = from && parseOwner(from);
  if (loser) {
    await recordEvent(
      resource,
      objects.get(from) ?? { metadata: loser },
      "MonitorLost",
      `Monitor ${id} went to ${owner}`,
    );
  }
  const synced = applied.action === "fail" || id === null ? undefined : { object, id, paused, editedAt };
  const up = synced ? await upOf(kuma, synced) : NOT_SYNCED;
  await publishStatus(context, object, decision, up);
  results.set(object, { decision, shown: synced && { ...synced, up } });
}
