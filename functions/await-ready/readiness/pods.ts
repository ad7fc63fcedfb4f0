import { findCondition } from "../../../lib/kube/conditions.ts";
import type { Json, KubeObject } from "../../../lib/kube/kube.ts";
import { entriesOf, fieldsOf } from "../../../lib/kube/parent-refs.ts";
import { count } from "../../../lib/text.ts";
import { describeMatching, failed, invalid, type Judgement, pending, ready, worstOf } from "./judgement.ts";

/** The kubelet's reasons for a container that it has tried to start and could not. */
const CANNOT_START = /^Err|(Error|BackOff)$|^InvalidImageName$/;

export function judgePod({ status = {} }: KubeObject): Judgement {
  if (status.phase === "Succeeded") return ready("succeeded");
  const containers = entriesOf([status.initContainerStatuses, status.containerStatuses].flat());
  const faults = containers.flatMap(faultOf);
  if (status.phase === "Failed") {
    return failed([words(status.reason, status.message), ...faults].filter(Boolean).join("; ") || "failed");
  }
  if (findCondition(status, "Ready")?.status === "True") return ready("Ready=True");
  if (faults.length > 0) return worstOf(faults.map(invalid));
  // A pod that fits no node is not invalid: an autoscaler may be adding one.
  const [cause] = ["PodScheduled=False", "Initialized=False", "Ready=False"].flatMap((it) =>
    describeMatching(status, [it]),
  );
  return pending(cause ?? "not started yet");
}

/** What is wrong with the worst of a workload's pods. */
export function causeAmong(pods: readonly KubeObject[]): string | undefined {
  const [worst, ...others] = unreadyAmong(pods);
  const more = others.length > 0 ? ` (and ${count(others.length, "more pod")})` : "";
  return worst && `pod ${worst.pod.metadata.name}: ${worst.message}${more}`;
}

export function worstPod(pods: readonly KubeObject[]): KubeObject | undefined {
  return unreadyAmong(pods)[0]?.pod;
}

/** The worst first. Of equals it takes the newest, which has the newest spec. */
function unreadyAmong(pods: readonly KubeObject[]): (Judgement & { pod: KubeObject })[] {
  const createdAt = ({ metadata }: KubeObject): string => metadata.creationTimestamp ?? "";
  const judged = pods
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .sort((a, b) => createdAt(b).localeCompare(createdAt(a)))
    .map((pod) => ({ pod, ...judgePod(pod) }));
  // A pod of which nothing has been said yet explains nothing.
  const waiting = judged.filter(({ pod, state }) => state === "pending" && pod.status?.conditions);
  return [...judged.filter(({ state }) => state === "invalid"), ...waiting];
}

/** A workload's selector as a list takes it. Nothing if it has none, which would match every pod. */
export function podSelectorOf({ spec }: KubeObject): string | undefined {
  const selector = fieldsOf(spec?.selector);
  const { matchLabels, matchExpressions } = selector;
  // A ReplicationController's selector is the labels themselves.
  const labels = Object.entries(matchLabels || matchExpressions ? fieldsOf(matchLabels) : selector);
  const expressions = entriesOf(matchExpressions).map(({ key, operator, values }) =>
    Array.isArray(values) && values.length > 0
      ? `${words(key)} ${words(operator).toLowerCase()} (${values.join()})`
      : `${operator === "DoesNotExist" ? "!" : ""}${words(key)}`,
  );
  return [...labels.map(([key, value]) => `${key}=${words(value)}`), ...expressions].join() || undefined;
}

function faultOf({ name, state, lastState }: Json): string[] {
  const waiting = fieldsOf(fieldsOf(state).waiting);
  const isStuck = CANNOT_START.test(words(waiting.reason));
  // A crash loop's own message only says how long the next pause is.
  const exit = exitOf(isStuck && waiting.reason === "CrashLoopBackOff" ? lastState : state);
  const fault = isStuck ? words(waiting.reason, exit ?? waiting.message) : exit;
  return fault ? [`container ${words(name)}: ${fault}`] : [];
}

/** Without the termination message, which can be the end of the container's log. */
function exitOf(state: unknown): string | undefined {
  const { exitCode, reason } = fieldsOf(fieldsOf(state).terminated);
  if (typeof exitCode !== "number" || exitCode === 0) return undefined;
  return `exited with ${exitCode}${words(reason) && ` (${words(reason)})`}`;
}

function words(...parts: unknown[]): string {
  return parts.filter((part) => typeof part === "string" && part).join(": ");
}
