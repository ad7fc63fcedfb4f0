import type { KubeObject } from "../../lib/kube/kube.ts";
import type { Fields, Monitor } from "../../lib/kuma/kuma.ts";
import { markerOf } from "../../lib/kuma/marker.ts";
import { type MonitorIndex, namesakes } from "../../lib/kuma/monitor-index.ts";
import { fitsSpec, hasTypeAndName } from "../../lib/kuma/monitor-types.ts";
import { ownersOf } from "../../lib/kuma/ownership.ts";
import { maskedName } from "./masking.ts";

/** `rounds import` writes it. It gives no right to the monitor: only `--claim` does. */
export const IMPORTED = "kube-rounds.dev/imported-id";

export function isHandMade(monitor: Monitor, ownerTag: string): boolean {
  return ownersOf(monitor, ownerTag).length === 0 && !markerOf(monitor);
}

/** The monitor that this object was printed from, if it has no owner yet. */
export function importedMonitor({ metadata, spec = {} }: KubeObject, index: MonitorIndex): Monitor | undefined {
  const id = Number(metadata.annotations?.[IMPORTED]);
  const monitor = id ? index.all.find((it) => it.id === id) : undefined;
  if (!monitor || !isHandMade(monitor, index.ownerTag)) return undefined;
  const asPrinted = { ...monitor.fields, name: maskedName(monitor.fields) };
  return hasTypeAndName(monitor.fields, spec) || hasTypeAndName(asPrinted, spec) ? monitor : undefined;
}

/** Monitors made by hand that have the spec's type, name and target. */
export function handMadeTwins(spec: Fields, index: MonitorIndex): Monitor[] {
  return namesakes(index, spec).filter((it) => fitsSpec(it.fields, spec) && isHandMade(it, index.ownerTag));
}
