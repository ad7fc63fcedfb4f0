import { UsageError } from "../../lib/errors.ts";
import type { Runtime } from "../../lib/runtime/job.ts";
import { hasCode, type Kube, type KubeError } from "../../lib/kube/kube.ts";
import { begin, type WaitState } from "./wait-state.ts";
import { ruleFor } from "./readiness/rules.ts";
import type { WaitRequest } from "./request.ts";
import { look } from "./look.ts";
import { findTargets } from "./targets.ts";
import { refuseIfTooLarge } from "./wait-store.ts";

/** Starts a wait with a first read. What no waiting can cure, such as a bad selector or a missing right, throws now. */
export async function start(
  { kube, clock, signal, journal }: Omit<Runtime, "store"> & { kube: Kube },
  request: WaitRequest,
): Promise<WaitState> {
  const { condition, settleMillis, timeoutMillis } = request;
  const createdAt = clock.now();
  const targets = await findTargets({ kube, signal, journal }, request);
  if (request.isStored) refuseIfTooLarge(targets);
  const ruled = new Set(
    targets.filter(({ resource, rule }) => !rule && ruleFor(resource)?.ignoresFor).map(({ resource }) => resource.kind),
  );
  if (condition && ruled.size > 0) {
    journal.warnings.push(`--for does not apply to these kinds: ${[...ruled].join(", ")}`);
  }
  const wait = begin({ targets, condition, settleMillis, createdAt, deadline: createdAt + timeoutMillis });
  try {
    return await look(wait, { kube, clock, signal });
  } catch (error) {
    if (hasCode(error, 400)) throw new UsageError(`the selector is refused: ${(error as KubeError).message}`);
    if (hasCode(error, 401, 403, 405)) throw error;
    return wait;
  }
}
