import * as z from "zod";
import { timestamp } from "../clock.ts";
import { shortHash } from "../hash.ts";
import type { Fields, Monitor } from "./kuma.ts";
import { targetOf } from "./monitor-types.ts";

/*
 * The marker is the last two lines of a monitor's description: what sync has set, and for whom. It lies in Kuma, so it
 * outlives the store and follows the monitor to a new owner. No text that comes before it can name another owner.
 */

export const MARKER_START = "Managed by kube-rounds";

/** An object that was gone when another took the monitor. If it is back before `until`, it gets the monitor back. */
const formerOwnerSchema = z.object({ owner: z.string(), until: z.number() });
export type FormerOwner = z.infer<typeof formerOwnerSchema>;

const appliedSchema = z.object({
  /** The fields that the spec set, but for its type and name. */
  fields: z.array(z.string()).default([]),
  /** The names of the tags, and the slugs of the status pages, that it set. */
  tags: z.array(z.string()).optional(),
  pages: z.array(z.string()).optional(),
  /** It was made beside another object's like monitor. Until this time it gives way to that one, if that object goes. */
  twinUntil: z.number().optional(),
  /** The earliest first. */
  former: z.array(formerOwnerSchema).optional(),
  /** By Kuma's clock. A check that began earlier was of other settings. */
  editedAt: z.number().optional(),
});
export type Applied = z.infer<typeof appliedSchema>;

interface Marker {
  readonly ownerTag: string;
  readonly owner: string;
  readonly applied: Applied;
  /** Whether the monitor has another name or target than the marker was written for. */
  readonly isChanged: boolean;
  /** False for a marker of release 0.1, which has one line. */
  readonly knowsTarget: boolean;
}

const OWNER_LINE = new RegExp(String.raw`^${MARKER_START} \((.+)\) for (\S+)(?: \[(\w{6})\])?$`);
const RESTORED_LINE = /^Restored by kube-rounds(?: \((.+)\))?: was monitor (\d+) of (\S+) until (\S+)$/;

const stamp = (text: string): string => shortHash(text, 6);

export function descriptionOf({ fields }: Pick<Monitor, "fields">): string {
  return typeof fields["description"] === "string" ? fields["description"] : "";
}

/** The description of a monitor with these fields, ending in their marker. */
export function markedDescription(fields: Fields, ownerTag: string, owner: string, applied: Applied): string {
  const marker = [
    `${MARKER_START}: ${JSON.stringify({ ...applied, target: stamp(targetOf(fields)) })}`,
    `${MARKER_START} (${ownerTag}) for ${owner} [${stamp(String(fields["name"]))}]`,
  ];
  return `${withoutMarker(descriptionOf({ fields }))}\n\n${marker.join("\n")}`.trim();
}

export function withoutMarker(description: string): string {
  return description
    .split("\n")
    .filter((line) => !line.startsWith(MARKER_START))
    .join("\n")
    .trim();
}

/** A run asks for each monitor's marker a dozen times. */
const markers = new WeakMap<Monitor, Marker | undefined>();

/** The marker of any cluster. */
export function markerOf(monitor: Monitor): Marker | undefined {
  if (!markers.has(monitor)) markers.set(monitor, parseMarker(monitor));
  return markers.get(monitor);
}

function parseMarker(monitor: Monitor): Marker | undefined {
  const lines = descriptionOf(monitor).trimEnd().split("\n");
  const [, ownerTag, owner, name] = OWNER_LINE.exec(lines.at(-1) ?? "") ?? [];
  if (!ownerTag || !owner) return undefined;
  const { target, ...applied } = parseApplied(lines.at(-2) ?? "") ?? { fields: [] };
  const isChanged =
    name !== stamp(monitor.name) || (target !== undefined && target !== stamp(targetOf(monitor.fields)));
  return { ownerTag, owner, applied, isChanged, knowsTarget: target !== undefined };
}

export function formerOwners(monitor: Monitor): FormerOwner[] {
  return markerOf(monitor)?.applied.former ?? [];
}

export function isChanged(monitor: Monitor): boolean {
  return markerOf(monitor)?.isChanged ?? false;
}

function parseApplied(line: string): (Applied & { target?: string }) | undefined {
  const start = `${MARKER_START}: `;
  try {
    return line.startsWith(start) ? withTarget.parse(JSON.parse(line.slice(start.length))) : undefined;
  } catch {
    return undefined;
  }
}

const withTarget = appliedSchema.extend({ target: z.string() });

interface Restoration {
  /** Missing in a line of release 0.1. */
  readonly ownerTag: string | undefined;
  readonly id: number;
  readonly owner: string;
  readonly until: string;
}

/** It lets a second restore find the first one's monitor, and sync find the monitor of an owner that has returned. */
export function restoredLine(was: { ownerTag: string; id: number; owner: string; deletedAt: number }): string {
  return `Restored by kube-rounds (${was.ownerTag}): was monitor ${was.id} of ${was.owner} until ${timestamp(was.deletedAt)}`;
}

export function restorationOf(monitor: Monitor): Restoration | undefined {
  const line = withoutMarker(descriptionOf(monitor)).split("\n").at(-1) ?? "";
  const [, ownerTag, id, owner, until] = RESTORED_LINE.exec(line) ?? [];
  return owner && until ? { ownerTag, id: Number(id), owner, until } : undefined;
}

/** Of restored monitors by rising id, the one that came back last. A person's clone has the same line and a higher id. */
export function lastRestored(restored: readonly Monitor[]): Monitor | undefined {
  const lines = restored.map((monitor) => JSON.stringify(restorationOf(monitor)));
  return restored.findLast((_, at) => lines.indexOf(lines[at] ?? "") === at);
}
