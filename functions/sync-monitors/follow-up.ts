import { isDeepStrictEqual } from "node:util";
import { SECOND } from "../../lib/clock.ts";
import type { KubeObject, Resource } from "../../lib/kube/kube.ts";
import { type ConnectKuma, withKuma } from "../../lib/kuma/kuma.ts";
import { Postponed, type Spec, type SpecFault } from "./spec.ts";
import type { StatusContext } from "./status.ts";
import { readSpecs, type SurveyContext } from "./survey.ts";
import { followBeats, type Shown } from "./up.ts";

/** Sync may list Secrets, but not watch them. */
const SECRET_POLL_MILLIS = 3 * SECOND;

type FollowContext = SurveyContext & Omit<StatusContext, "resource"> & { readonly connectKuma: ConnectKuma };

/** What a run leaves open. The specs hold secrets. */
export interface Open {
  readonly resource: Resource;
  readonly shown: readonly Shown[];
  /** Those that lack a Secret, as the run read them. */
  readonly waiting: ReadonlyMap<KubeObject, Spec | SpecFault>;
}

/** Between the runs of `rounds serve`: keeps Up current, and asks for a run once a Secret arrives. */
export async function followUp(context: FollowContext, open: Open, requestRun: () => void): Promise<void> {
  const ended = await Promise.allSettled([keepUp(context, open), awaitSecrets(context, open, requestRun)]);
  for (const it of ended) if (it.status === "rejected") throw it.reason;
}

async function keepUp(context: FollowContext, { resource, shown }: Open): Promise<void> {
  if (shown.every(({ paused }) => paused)) return;
  await withKuma(context, (kuma) => followBeats({ ...context, resource }, kuma, shown, context));
}

async function awaitSecrets(context: FollowContext, { waiting }: Open, requestRun: () => void): Promise<void> {
  if (waiting.size === 0) return;
  for (;;) {
    await context.clock.sleep(SECRET_POLL_MILLIS, context.signal);
    if (context.signal.aborted) return;
    for (const [object, spec] of await readSpecs(context, [...waiting.keys()])) {
      if (!(spec instanceof Postponed) && !isDeepStrictEqual(spec, waiting.get(object))) return requestRun();
    }
  }
}
