import { type Condition, withCondition } from "../../lib/kube/conditions.ts";
import type { Json, KubeObject } from "../../lib/kube/kube.ts";
import type { Beat, Kuma } from "../../lib/kuma/kuma.ts";
import type { SyncDecision } from "./plan.ts";
import { type StatusContext, writeStatus } from "./status.ts";

const up = (status: string, reason: string, message: string): Condition => ({ type: "Up", status, reason, message });

/** No text of Kuma's is in it: that differs from beat to beat, and can quote a secret. */
function ofBeat({ status, cause }: Beat): Condition {
  if (status === "up") return up("True", "Up", "Kuma's last check passed.");
  if (status === "maintenance") return up("Unknown", "Maintenance", "The monitor is under maintenance.");
  const why = cause ? `: ${cause}.` : ". Kuma's page for the monitor says why.";
  return status === "down"
    ? up("False", "Down", `Kuma's last check failed${why}`)
    : up("False", "Pending", `Kuma's last check did not pass, and it is trying again${why}`);
}

export const NOT_SYNCED = up("Unknown", "NotSynced", "Kuma does not check this spec.");
const PAUSED = up("Unknown", "Paused", "The monitor is paused.");
const NOT_CHECKED = up("Unknown", "NotChecked", "Kuma has not checked this spec yet.");

/** An object whose monitor is synced, and the Up condition that it shows. */
export interface Shown extends Pick<SyncDecision, "paused" | "editedAt"> {
  readonly object: KubeObject;
  readonly id: number;
  readonly up: Condition;
}

export async function upOf(kuma: Kuma, { id, paused, editedAt = 0 }: Omit<Shown, "object" | "up">): Promise<Condition> {
  if (paused) return PAUSED;
  const beat = await kuma.lastBeat(id);
  return beat && beat.time >= editedAt ? ofBeat(beat) : NOT_CHECKED;
}

/** Whether its first check is under way. A push monitor's comes whenever its sender likes. */
export function isBeingChecked({ object, up: shown }: Shown): boolean {
  return shown === NOT_CHECKED && object.spec?.["type"] !== "push";
}

/** Keeps Up in step with Kuma's beats, until `signal` aborts or `isDone` holds for all. */
export async function followBeats(
  context: StatusContext,
  kuma: Kuma,
  all: readonly Shown[],
  { signal, isDone }: { signal: AbortSignal; isDone?: (shown: Shown) => boolean },
): Promise<void> {
  const followed = new Map(all.map((shown) => [shown.id, shown]));

  async function refresh(id: number): Promise<void> {
    const shown = followed.get(id);
    if (!shown) return;
    const next = { ...shown, up: await upOf(kuma, shown) };
    const observedGeneration = shown.object.metadata.generation;
    const change = ({ metadata, status }: KubeObject): Json | undefined =>
      metadata.generation === observedGeneration && status?.["monitorID"] === id
        ? withCondition(status, { ...next.up, observedGeneration }, context.clock.now())
        : undefined;
    // After a failed write, the next beat tries again.
    if (next.up.message !== shown.up.message && !(await writeStatus(context, shown.object, change))) return;
    if (isDone?.(next)) followed.delete(id);
    else followed.set(id, next);
  }

  try {
    const beats = kuma.beats(signal);
    for (const { id } of all) await refresh(id);
    if (followed.size === 0) return;
    for await (const [id] of beats) {
      await refresh(id);
      if (followed.size === 0) return;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
