import { type KubeObject, nameOf } from "../../lib/kube/kube.ts";
import { isHandover, type Move } from "../../lib/kuma/assignment.ts";
import type { Kuma, Monitor, Section } from "../../lib/kuma/kuma.ts";
import { markerOf } from "../../lib/kuma/marker.ts";
import { type MonitorIndex, ownMonitors } from "../../lib/kuma/monitor-index.ts";
import { oncePerKey } from "../../lib/once.ts";
import type { Group } from "./groups.ts";
import { IMPORTED } from "./hand-made.ts";
import { showsSecret } from "./masking.ts";
import { settingsOf } from "./import/settings.ts";
import { nameResolver } from "./names.ts";
import { planSync, type SyncPlan } from "./plan.ts";
import { asFault, isSpecFault, type Spec, type SpecFault } from "./spec.ts";
import type { WantedMonitor } from "./wanted-monitor.ts";

interface Subject {
  readonly object: KubeObject;
  readonly spec: Spec | SpecFault;
  readonly move: Move | undefined;
}

/** Looks up in Kuma what an object's plan depends on, and makes the plan. Each status page is read once. */
export function newPlanner(
  kuma: Kuma,
  index: MonitorIndex,
  now: number,
): (subject: Subject, groups: readonly Group[]) => Promise<SyncPlan> {
  const resolveNames = nameResolver(kuma, index);
  const sectionsOf = oncePerKey((slug) => kuma.sections(slug));

  async function plan({ object, spec, move }: Subject, groups: readonly Group[]): Promise<SyncPlan> {
    if (isSpecFault(spec)) throw spec;
    const wanted = await resolveNames(spec, nameOf(object.metadata), groups);
    const monitor = isHandover(move) ? move.monitor : ownMonitors(object, index).own;
    const earlier = (monitor && markerOf(monitor)?.applied.pages) ?? [];
    const pages = new Map<string, Section[]>();
    for (const slug of [...spec.statusPages.map((it) => it.slug), ...earlier]) {
      if ((await kuma.pages()).includes(slug)) pages.set(slug, await sectionsOf(slug));
    }
    const implied =
      monitor && object.metadata.annotations?.[IMPORTED] ? impliedFields(monitor, wanted, kuma.version) : [];
    return planSync(object, { ...wanted, implied }, { index, move, pages, now });
  }

  return (subject, groups) =>
    plan(subject, groups).catch((error: unknown) =>
      planSync(subject.object, asFault(error), { index, pages: new Map(), now }),
    );
}

/** A person may pause a monitor or add a note. An upgrade of Kuma gives the last two other values than its form does. */
const NEVER_IMPLIED = ["active", "description", "ping_count", "domainExpiryNotification"];

/** An import leaves out the settings that have their defaults, so in its spec silence means the default. */
function impliedFields(monitor: Monitor, wanted: WantedMonitor, version: string): string[] {
  // Some defaults depend on the type and the interval, so they are judged by those that it is about to have.
  const fields = { ...monitor.fields, interval: wanted.defaults["interval"], ...wanted.fields };
  const unusual = Object.entries(settingsOf({ ...monitor, fields }, version))
    .filter(([field]) => !showsSecret(field, fields) && !(field in wanted.secretFields))
    .map(([field]) => field);
  return ["interval", ...unusual].filter((field) => !NEVER_IMPLIED.includes(field));
}
