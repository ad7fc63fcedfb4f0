import pMap from "p-map";
import { conditionsOf } from "../../lib/kube/conditions.ts";
import type { KubeObject, ObjectName } from "../../lib/kube/kube.ts";
import { entriesOf, fieldsOf } from "../../lib/kube/parent-refs.ts";
import { scalarText } from "../../lib/kube/path.ts";
import { truncate } from "../../lib/text.ts";
import { CONCURRENT, fieldIs, namespaced, type Reader, unlessRefused } from "./reader.ts";

const EVENTS = namespaced("v1", "Event");
const MAX_MESSAGE_LENGTH = 500;
/** Their messages quote what a container printed. */
const WITH_OUTPUT = /^(Unhealthy|ProbeWarning|Failed\w+Hook)$/;
/** The reasons with which the Job controller gives up. */
const JOB_FAILURES =
  /^(BackoffLimitExceeded|DeadlineExceeded|PodFailurePolicy|FailedIndexes|MaxFailedIndexesExceeded)$/;

export interface Event {
  readonly uid: unknown;
  readonly isWarning: boolean;
  readonly reason: string;
  readonly text: string;
  readonly at: string;
}

/** The Events of every object that has had this name, newest first. */
export async function readEvents(
  reader: Reader,
  kind: string,
  // Events of an object that is in no namespace go to this one.
  { namespace = "default", name }: ObjectName,
): Promise<Event[] | "unreadable"> {
  const fieldSelector = [fieldIs("involvedObject.kind", kind), fieldIs("involvedObject.name", name)].join();
  const events = await unlessRefused(reader.poll(EVENTS, { namespace, fieldSelector }));
  if (events === "unreadable") return events;
  // Times are in whole seconds. A name ends with the nanosecond of the first occurrence.
  const sorted = events.toSorted((a, b) => b.metadata.name.localeCompare(a.metadata.name)).map(eventOf);
  return sorted.sort((a, b) => b.at.localeCompare(a.at));
}

function eventOf({ involvedObject, type, reason, message, series, lastTimestamp, eventTime }: KubeObject): Event {
  const why = scalarText(reason) ?? "";
  const detail = WITH_OUTPUT.test(why) ? "" : truncate(scalarText(message) ?? "", MAX_MESSAGE_LENGTH);
  return {
    uid: fieldsOf(involvedObject).uid,
    isWarning: type === "Warning",
    reason: why,
    text: [why, detail].filter(Boolean).join(": "),
    at: scalarText(fieldsOf(series).lastObservedTime ?? lastTimestamp ?? eventTime) ?? "",
  };
}

/** How the Job with this UID ended, or without one, the last Job of its name. */
export function endOfJob(events: readonly Event[], uid: unknown = events[0]?.uid): Event | undefined {
  return events.find((it) => it.uid === uid && (it.reason === "Completed" || JOB_FAILURES.test(it.reason)));
}

/** The newest warning about each of these objects, if it still holds. It only explains a verdict, so a failed read gives none. */
export async function readWarnings(
  reader: Reader,
  objects: readonly (KubeObject & { kind: string })[],
): Promise<{ subject: string; text: string }[]> {
  async function newest(object: (typeof objects)[number]): Promise<{ subject: string; text: string }[]> {
    const { kind, metadata } = object;
    const events = await readEvents(reader, kind, metadata).catch(() => []);
    const event = events === "unreadable" ? undefined : events.find((it) => it.isWarning && it.uid === metadata.uid);
    if (!event || Date.parse(event.at) < lastStepOf(object)) return [];
    return [{ subject: `${kind} ${metadata.name}`, text: event.text }];
  }
  return (await pMap(objects, newest, CONCURRENT)).flat();
}

/** When the object last got a new spec, or met a condition. A trouble that outlasts that gets another Event. */
function lastStepOf({ metadata, status }: KubeObject): number {
  const edits = entriesOf(metadata.managedFields).filter(({ fieldsV1 }) => fieldsOf(fieldsV1)["f:spec"]);
  const met = conditionsOf(status).filter((it) => it.status === "True" && !/Fail|Stalled|Degraded/.test(it.type));
  const times = [...edits.map(({ time }) => time), ...met.map(({ lastTransitionTime }) => lastTransitionTime)];
  return Math.max(...times.map((time) => Date.parse(String(time)) || 0));
}
