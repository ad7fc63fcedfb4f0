import { messageOf } from "../../lib/errors.ts";
import { type KubeObject, nameOf } from "../../lib/kube/kube.ts";
import { kumaKey } from "../../lib/kuma/config.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import type { MonitorIndex } from "../../lib/kuma/monitor-index.ts";
import { namespaceOf } from "../../lib/kuma/ownership.ts";
import type { Outcome } from "../../lib/runtime/job.ts";
import type { Journal } from "../../lib/runtime/journal.ts";
import { type Findings, recordFindings, SYNC_STATE } from "../../lib/state/monitors.ts";
import { count } from "../../lib/text.ts";
import type { Discovered } from "./discovery/run.ts";
import type { SyncDecision } from "./plan.ts";

export interface Synced {
  readonly monitors: readonly Pick<SyncDecision, "owner" | "id" | "action" | "reason">[];
  /** Missing where discovery met no annotated route. */
  readonly discovered?: readonly Discovered[];
}

const VERBS = { create: "Created", adopt: "Adopted", update: "Updated" };

export function recordDecision(decision: SyncDecision, journal: Journal, dryRun: boolean): void {
  const { owner, id, action, reason, fault } = decision;
  if (action === "fail") journal.faults.push({ scope: fault ? "object" : "job", message: `${owner}: ${reason}` });
  else if (action !== "keep" && action !== "skip" && !dryRun) {
    const message = `${VERBS[action]} monitor ${id} (${owner}): ${reason}`;
    journal.changes.push({ kind: action === "create" ? "creation" : "update", subject: owner, message });
  }
}

export function report(
  decisions: readonly SyncDecision[],
  discovered: readonly Discovered[],
  journal: Journal,
  dryRun: boolean,
): Outcome<Synced> {
  const total = (...actions: SyncDecision["action"][]): number =>
    decisions.filter(({ action }) => actions.includes(action)).length;
  const [created, updated] = [total("create"), total("update", "adopt")];
  journal.measures.push({ name: "MonitorsChanged", unit: "Count", value: created + updated });
  const changed = dryRun
    ? `${created} to create, ${updated} to update (dry run)`
    : `${created} created, ${updated} updated`;
  const objects = count(decisions.filter(({ isStray }) => !isStray).length, "KumaMonitor");
  const monitors = decisions.map(({ owner, id, action, reason }) => ({ owner, id, action, reason }));
  return {
    result: { monitors, ...(discovered.length > 0 && { discovered }) },
    summary: `${objects}: ${total("keep")} unchanged, ${total("fail")} failed, ${changed}`,
  };
}

/** For the gauges and the dashboard, and so that collect knows of an owner that came and went between its runs. */
export async function storeFindings(
  { store, clock, journal, settings, namespaces }: MonitorsContext,
  cluster: string,
  index: MonitorIndex,
  objects: readonly KubeObject[],
  decisions: readonly SyncDecision[],
  beats: ReadonlyMap<number | null, string | undefined>,
): Promise<void> {
  const living = new Map(objects.map(({ metadata, spec }) => [nameOf(metadata), String(spec?.["name"])]));
  const names = new Map(index.all.map(({ id, name }) => [id, name]));
  const settled = decisions.filter(({ action, fault, isStray }) =>
    isStray ? action === "skip" : action !== "fail" || fault,
  );
  const reached = new Set(settled.map(({ owner }) => owner));
  const findings: Findings = {
    cluster,
    rows: settled.map(({ owner, id, action, reason, fault, isStalled, paused }) => {
      if (action === "skip") return { owner, id, name: names.get(id ?? 0) ?? "", state: "skipped", cause: reason };
      const row = { owner, id, name: living.get(owner) ?? "", up: beats.get(id) };
      return fault
        ? { ...row, state: "failed", fault, isStalled, cause: reason }
        : { ...row, state: paused ? "paused" : "synced" };
    }),
    passedOver: (owner) =>
      living.has(owner) ? !reached.has(owner) : namespaces?.includes(namespaceOf(owner)) === false,
    owners: new Map([...index.byOwner.keys(), ...living.keys()].map((owner) => [owner, living.has(owner)])),
  };
  try {
    await recordFindings(store, SYNC_STATE, kumaKey(settings), findings, clock.now());
  } catch (error) {
    journal.warnings.push(`what this run found was not stored: ${messageOf(error)}`);
  }
}
