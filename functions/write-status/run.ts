import { withCachedDiscovery } from "../../lib/kube/kinds.ts";
import type { Kube } from "../../lib/kube/kube.ts";
import { readAhead } from "../../lib/kube/read-ahead.ts";
import type { Runtime } from "../../lib/runtime/job.ts";
import { applyUpdate } from "./apply.ts";
import { mapInOrderByKey } from "./in-order.ts";
import { record, type UpdateResult } from "./report.ts";
import { type Permissions, resolveTarget } from "./target.ts";
import type { Submission } from "./update.ts";

/** As many as the client has connections. */
const CONCURRENCY = 16;

interface Context extends Omit<Runtime, "store"> {
  readonly kube: Kube;
  readonly permissions: Permissions;
  readonly dryRun?: boolean;
}

/** Applies updates, those to one object in order, and gives one result for each. */
export async function writeStatuses(context: Context, submissions: readonly Submission[]): Promise<UpdateResult[]> {
  const { signal, journal, permissions } = context;
  const kube = withCachedDiscovery(context.kube, signal);

  const updates = await Promise.all(submissions.map((it) => resolveTarget(kube, it, permissions, signal)));
  const targets = updates.flatMap(({ target }) => target ?? []);
  // An object that has changed since the list is a conflict like any other.
  const writer = { ...context, kube: { ...kube, get: readAhead(kube, targets) } };

  return mapInOrderByKey(updates, {
    concurrency: CONCURRENCY,
    keysOf: ({ orderKeys }) => orderKeys,
    work: async (update, blocked) => record(journal, update, await applyUpdate(writer, update, blocked)),
    hasFailed: ({ outcome }) => outcome === "failed",
  });
}
