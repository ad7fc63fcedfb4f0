import { SECOND } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Runtime } from "../../lib/runtime/job.ts";
import { hasCode, type Kube } from "../../lib/kube/kube.ts";
import { startDeadline } from "../../lib/signals.ts";
import { openWatchCache } from "./watch-cache.ts";
import { giveUp, nextDueAt, type WaitState, withReadError } from "./wait-state.ts";
import type { WaitRequest } from "./request.ts";
import { start } from "./start.ts";
import { look } from "./look.ts";

/** For the read at the deadline. */
const LAST_READ_MILLIS = 5 * SECOND;
const MILLIS_PER_OBJECT = 50;
/** The pause after each look, which lets a burst of changes be judged once. A lone change is judged at once. */
const GATHER_MILLIS = 10;
const RETRY_MILLIS = SECOND;

/** Returns when the wait has an outcome, or still waiting if `signal` aborts first. */
export async function block(
  { kube, clock, signal, journal }: Omit<Runtime, "store"> & { kube: Kube },
  request: WaitRequest,
  onProgress?: (wait: WaitState) => void,
): Promise<WaitState> {
  const stop = startDeadline({
    millis: request.timeoutMillis + LAST_READ_MILLIS + request.objects.length * MILLIS_PER_OBJECT,
    signal,
    clock,
    reason: "no answer in time",
  });
  try {
    const context = { kube, clock, journal, signal: stop.signal };
    const cache = openWatchCache(kube, clock, stop.signal);
    let wait = await start(context, request);
    for (let isFirst = true; wait.outcome === "waiting" && !signal.aborted; isFirst = false) {
      const [change, from] = [cache.nextChange(), clock.now()];
      let wakeAt: number;
      try {
        // A watch may have missed something, so only the server's own word lets time end a wait.
        wait = await look(wait, context, from < nextDueAt(wait) ? cache : undefined);
        if (wait.outcome !== "waiting") break;
        onProgress?.(wait);
        wakeAt = nextDueAt(wait);
      } catch (error) {
        // `start` reads by name, so this is where a missing right to list shows.
        if (isFirst && hasCode(error, 403)) throw error;
        if (signal.aborted) break;
        if (from >= wait.deadline || stop.signal.aborted) return giveUp(wait, messageOf(error), clock.now());
        onProgress?.(withReadError(wait, messageOf(error)));
        wakeAt = Math.min(wait.deadline, clock.now() + RETRY_MILLIS);
      }
      await clock.sleep(GATHER_MILLIS, signal);
      await clock.sleep(wakeAt - clock.now(), change);
    }
    return wait;
  } finally {
    stop.abort("the wait is over");
  }
}
