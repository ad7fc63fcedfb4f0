import { messageOf } from "../../lib/errors.ts";
import type { Kube } from "../../lib/kube/kube.ts";
import { kumaKey } from "../../lib/kuma/config.ts";
import type { MonitorsContext } from "../../lib/kuma/context.ts";
import type { ConnectKuma } from "../../lib/kuma/kuma.ts";
import type { Outcome } from "../../lib/runtime/job.ts";
import {
  documentName,
  forgetSightings,
  readSightings,
  type TrackedOrphan,
  writeSightings,
} from "../../lib/state/sightings.ts";
import { type Lease, withLease } from "../../lib/store/lease.ts";
import { deleteDue } from "./deletion.ts";
import { recordMissedDeletions } from "./missed-deletions.ts";
import { planPauses, takePauses, withPauses } from "./pauses.ts";
import { type CollectDecision, planCollection } from "./plan.ts";
import { type Collected, faultsOf, recordRefusal, report, storeFindings } from "./report.ts";
import { recordMissedRestores } from "./restore-record.ts";
import { connectAndSurvey } from "./survey.ts";

interface CollectContext extends MonitorsContext {
  readonly kube: Pick<Kube, "get" | "list" | "resources">;
  readonly connectKuma: ConnectKuma;
  /** When this machine started, by `clock`. */
  readonly bootedAt?: number;
}

export interface CollectOptions {
  readonly dryRun?: boolean;
  readonly force?: boolean;
}

export async function collectMonitors(
  context: CollectContext,
  { dryRun, force }: CollectOptions = {},
): Promise<Outcome<Collected>> {
  const key = { partition: "collect-monitors#lease", name: documentName(kumaKey(context.settings)) };
  const decisions = dryRun
    ? await collect(context, force)
    : await withLease(context, key, (lease) => collect({ ...context, signal: lease.signal }, force, lease));
  return report(decisions, context.journal, dryRun);
}

/** Without a lease it changes nothing. */
async function collect(context: CollectContext, force?: boolean, lease?: Lease): Promise<CollectDecision[]> {
  const { store, clock, journal, settings } = context;
  const key = kumaKey(settings);

  // Read before the lists and written by every run, so that a run whose lists are stale loses its write.
  const sightings = await readSightings(store, key);
  const { version, histories: stored, damage } = sightings;
  if (damage) journal.faults.push({ scope: "job", message: `${damage.message} Every grace period starts over.` });
  const { kuma, resource, survey, listed } = await connectAndSurvey(context).catch(async (error: unknown) => {
    if (lease) await forget(context, () => true);
    throw error;
  });
  try {
    journal.faults.push(...faultsOf(survey));

    const rules = { ...settings, force, bootedAt: context.bootedAt };
    const plan = planCollection(survey, stored, clock.now(), rules);
    const { decisions, orphans } = plan;
    const pauses = planPauses(plan, listed, rules);
    const refusals = [plan.refusal, pauses.refusal].filter((refusal) => refusal !== undefined);
    if (!lease) {
      journal.warnings.push(...refusals.map((refusal) => `a real run would have ${refusal}`));
      return withPauses(decisions, pauses.planned, "to be ");
    }

    if (!(await writeSightings(store, key, { version, histories: orphans }, clock.now()))) {
      await forget(context, ({ id }) => !orphans.some((ours) => ours.id === id));
      throw new Error("another run wrote its sightings first, so this one deleted nothing");
    }
    for (const refusal of refusals) recordRefusal(refusal, key.kuma, journal);
    const missed = await recordMissedDeletions(context, sightings, listed);
    const writing = { ...context, kuma, resource, lease, survey, listed };
    const taken = await takePauses(writing, pauses.planned);
    const { ended, settled } = await deleteDue(writing, decisions);
    if (settled.size > 0) await forget(context, ({ id }) => settled.has(id));
    await storeFindings(writing, survey, ended, missed);
    await recordMissedRestores(context, listed);
    return withPauses(ended, taken);
  } finally {
    kuma.close();
  }
}

async function forget(context: CollectContext, which: (orphan: TrackedOrphan) => boolean): Promise<void> {
  const { store, clock, journal, settings } = context;
  await forgetSightings(store, kumaKey(settings), which, clock.now()).catch((error: unknown) => {
    journal.faults.push({ scope: "job", message: messageOf(error) });
  });
}
