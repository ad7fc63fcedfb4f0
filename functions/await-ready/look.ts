import pMap from "p-map";
import type { Kube, KubeObject } from "../../lib/kube/kube.ts";
import type { Runtime } from "../../lib/runtime/job.ts";
import type { ObjectState, Target } from "../../lib/state/waits.ts";
import { readEvents, readWarnings } from "./events.ts";
import { CONCURRENT, directReader, type Reader, type Readers } from "./reader.ts";
import { worstPod } from "./readiness/pods.ts";
import { readRelated } from "./related.ts";
import { readDrift } from "./release/drift.ts";
import { advance, culpritsOf, explain, isJob, type Observation, type WaitState } from "./wait-state.ts";

/** Each costs a request or two, and nobody reads more causes than this. */
const MAX_EXPLAINED = 20;

/** The wait after one read of its objects. If that ends it badly, the Events of the culprits say more of why. */
export async function look<T extends WaitState>(
  wait: T,
  { kube, clock, signal }: Pick<Runtime, "clock" | "signal"> & { kube: Kube },
  cache?: Reader,
): Promise<T> {
  const direct = directReader(kube, signal, cache ? [] : wait.targets);
  const from = clock.now();
  const observations = await observe(wait, { direct, reader: cache ?? direct });
  const next = advance(wait, observations, { from, to: clock.now() });
  if (next.outcome === "ready" || next.outcome === "waiting") return next;

  async function withEvents(state: ObjectState): Promise<ObjectState> {
    const { object, related } = observations[state.target]?.find(({ name }) => name === state.seen?.name) ?? {};
    const [kind, pod] = [wait.targets[state.target]?.resource.kind, worstPod(related?.pods ?? [])];
    if (!object || !kind) return state;
    const warnings = await readWarnings(direct, [{ ...object, kind }, ...(pod ? [{ ...pod, kind: "Pod" }] : [])]);
    const news = warnings.filter(({ text }) => !state.message.includes(text.replace(/^\w+: /, "")));
    return { ...state, message: [state.message, ...news.map((it) => `Event of ${it.subject}: ${it.text}`)].join("; ") };
  }
  const chosen = new Set(culpritsOf(next).slice(0, MAX_EXPLAINED));
  const standings = await pMap(next.standings, (it) => (chosen.has(it) ? withEvents(it) : it), CONCURRENT);
  return { ...next, standings, message: explain(culpritsOf({ ...next, standings })) };
}

/** Reads all that a wait depends on, or throws. */
function observe({ targets, standings }: WaitState, readers: Readers): Promise<Observation[][]> {
  const { direct, reader } = readers;

  async function observeTarget(target: Target, index: number): Promise<Observation[]> {
    const { name, namespace } = target;
    const before = standings.filter((it) => it.target === index);
    const found = name ? [{ name, object: await named(target, name, before[0]) }] : await matches(target, before);
    const seenByUid = new Map(before.map(({ seen }) => [seen?.uid, seen]));
    async function withRelated(it: Observation): Promise<Observation> {
      const { object } = it;
      const isRemovedJob = isJob(target) && (!object || object.metadata.deletionTimestamp);
      return {
        ...it,
        related: object && (await readRelated(target, object, readers)),
        drift: object && (await readDrift(target, object, seenByUid.get(object.metadata.uid), reader)),
        events: isRemovedJob ? await readEvents(reader, "Job", { namespace, name: it.name }) : undefined,
      };
    }
    return pMap(found, withRelated, CONCURRENT);
  }

  async function named(
    { resource, namespace }: Target,
    name: string,
    before?: ObjectState,
  ): Promise<KubeObject | undefined> {
    const object = await reader.get(resource, { namespace, name });
    // A reader that lags has not yet heard of an object that a direct read has shown.
    const seemsDeleted = before?.seen && before.seen.uid !== object?.metadata.uid;
    return seemsDeleted && reader !== direct ? direct.get(resource, { namespace, name }) : object;
  }

  async function matches(target: Target, before: ObjectState[]): Promise<Observation[]> {
    const { resource, namespace, selector } = target;
    const known = new Map(before.flatMap(({ seen }) => (seen ? [[seen.name, seen.uid] as const] : [])));
    const found = new Map<string, KubeObject | undefined>();
    for (const object of await reader.select(resource, namespace, selector)) {
      // What was already on its way out when we first saw it is no part of this deployment.
      if (!object.metadata.deletionTimestamp || known.has(object.metadata.name))
        found.set(object.metadata.name, object);
    }
    for (const [name, uid] of known) {
      if (found.has(name)) continue;
      // An object that has only lost its label is let go.
      const object = await direct.get(resource, { namespace, name });
      if (object?.metadata.uid !== uid || object.metadata.deletionTimestamp) found.set(name, object);
    }
    return [...found.keys()].sort().map((name) => ({ name, object: found.get(name) }));
  }

  return pMap(targets, observeTarget, CONCURRENT);
}
