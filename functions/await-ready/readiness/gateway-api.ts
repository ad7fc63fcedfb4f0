import { groupBy } from "../../../lib/group-by.ts";
import { type Condition, conditionsOf, findCondition, isCurrent } from "../../../lib/kube/conditions.ts";
import type { Json, KubeObject } from "../../../lib/kube/kube.ts";
import { describeParent, entriesOf, fieldsOf, parentKey } from "../../../lib/kube/parent-refs.ts";
import {
  about,
  describeCondition,
  describeMatching,
  invalid,
  type Judgement,
  outdated,
  pending,
  ready,
  type Related,
  withWarnings,
  worstOf,
} from "./judgement.ts";
import { listenersFor } from "./listeners.ts";

/** The conditions that must be True, and those that must be if they are there. */
interface Expected {
  readonly required: readonly string[];
  readonly optional?: readonly string[];
}

const GATEWAY = { required: ["Accepted", "Programmed"], optional: ["ResolvedRefs"] };
const LISTENER = { required: ["Programmed"], optional: ["Accepted", "ResolvedRefs"] };
const ROUTE = { required: ["Accepted", "ResolvedRefs"], optional: ["Programmed", "BackendsAvailable"] };
const POLICY = { required: ["Accepted"], optional: ["ResolvedRefs", "Programmed"] };

/** These are False for minutes while a load balancer is made or pods start, and that is no fault. */
const SLOW = ["Programmed", "BackendsAvailable"];
const WARNINGS = [
  "PartiallyInvalid=True",
  "OverlappingTLSConfig=True",
  "InsecureFrontendValidationMode=True",
  "SupportedVersion=False",
  "Overridden=True",
  "Warning=True",
];

export function judgeGatewayClass(gatewayClass: KubeObject): Judgement {
  return judgeAll(gatewayClass, gatewayClass.status, { required: ["Accepted"] });
}

/** Envoy Gateway refuses a Backend with a condition named Invalid, whose status is False. */
export function judgeBackend(backend: KubeObject): Judgement {
  return judgeAll(backend, backend.status, { required: ["Accepted"], optional: ["Invalid"] });
}

/** Also a ListenerSet, which has the same status. */
export function judgeGateway(gateway: KubeObject): Judgement {
  const listeners = entriesOf(gateway.spec?.listeners).map((it) => judgeListener(gateway, it, () => LISTENER));
  return worstOf([judgeAll(gateway, gateway.status, GATEWAY), ...listeners.map(silentIfReady)]);
}

export function parentRefsOf({ spec = {}, status }: KubeObject): Json[] {
  // Only the status says which default Gateways have taken a route.
  const defaults = (spec.useDefaultGateways ?? "None") === "None" ? [] : entriesOf(status?.parents);
  return entriesOf([spec.parentRefs, defaults.map(({ parentRef }) => parentRef)].flat());
}

export function judgeRoute(route: KubeObject, { parents }: Related): Judgement {
  const { namespace } = route.metadata;
  const references = parentRefsOf(route);
  if (references.length === 0) return pending("spec.parentRefs names no parent");
  const judgeParent = (reference: Json): Judgement => {
    const key = parentKey(reference, namespace);
    const entries = entriesOf(route.status?.parents).filter(({ parentRef }) => parentKey(parentRef, namespace) === key);
    const own = judgeEntries(route, entries, ROUTE);
    const parent = parents?.get(key);
    if (parent === undefined) return own;
    if (parent === "unreadable") return withWarnings(own, ["it cannot be read, so its listeners were not checked"]);
    return worstOf([own, parent === "missing" ? pending("does not exist") : judgeCarrier(route, reference, parent)]);
  };
  return worstOf(references.map((reference) => about(describeParent(reference, namespace), judgeParent(reference))));
}

export function judgePolicy(policy: KubeObject): Judgement {
  const { namespace } = policy.metadata;
  const byAncestor = groupBy(entriesOf(policy.status?.ancestors), (it) => describeParent(it.ancestorRef, namespace));
  // Envoy Gateway adds entries that only note where a policy was merged or overridden.
  const asked = [...byAncestor].filter(([, entries]) =>
    entries.some((it) => isAnswer(it) || conditionsOf(it).length === 0),
  );
  if (asked.length === 0) return pending("no controller has answered yet. Does its target exist?");
  return worstOf([
    ...asked.map(([ancestor, entries]) => about(ancestor, judgeEntries(policy, entries, POLICY))),
    ...silentGateways(policy).map((name) => pending(`no controller has answered for Gateway ${name}. Does it exist?`)),
  ]);
}

/** A Gateway that a policy targets is its own ancestor. A misspelt one gets no entry, beside the others that do. */
function silentGateways({ spec, status }: KubeObject): string[] {
  const answered = new Set(entriesOf(status?.ancestors).map(({ ancestorRef }) => fieldsOf(ancestorRef).name));
  return entriesOf(spec?.targetRefs).flatMap(({ kind, name }) =>
    kind === "Gateway" && !answered.has(name) ? String(name) : [],
  );
}

/** What the controllers say of one parent or ancestor. */
function judgeEntries(object: KubeObject, entries: readonly Json[], expected: Expected): Judgement {
  const answers = entries.filter(isAnswer);
  if (answers.length === 0) return pending("no controller has answered yet");
  // A controller that was replaced leaves its entry behind, and never updates it.
  const current = answers.filter((entry) => conditionsOf(entry).some((it) => isCurrent(it.observedGeneration, object)));
  return worstOf((current.length > 0 ? current : answers).map((entry) => judgeAll(object, entry, expected)));
}

/** Other controllers, such as those of policies, add entries that hold only conditions of their own. */
function isAnswer(entry: Json): boolean {
  return conditionsOf(entry).some(({ type }) => type === "Accepted" || type === "ResolvedRefs");
}

/** Whether a parent can carry a route's traffic. What is wrong with its other listeners is not the route's concern. */
function judgeCarrier(route: KubeObject, reference: Json, parent: KubeObject): Judgement {
  // A programmed listener works, though one of its certificates or kinds of route may be refused.
  const expected = (status: Json): Expected =>
    findCondition(status, "Programmed")?.status === "True" ? { ...LISTENER, optional: ["Accepted"] } : LISTENER;
  const listeners = listenersFor(route, reference, parent).map((it) => judgeListener(parent, it, expected));
  // A change to the parent does not move the route's generation, so the route can still read as accepted.
  if (listeners.length === 0 && parent.spec?.listeners) listeners.push(pending("has no listener for this route"));
  const { state, message } = worstOf([judgeAll(parent, parent.status, { required: GATEWAY.required }), ...listeners]);
  return silentIfReady({ state, message });
}

function judgeListener(gateway: KubeObject, { name }: Json, expected: (status: Json) => Expected): Judgement {
  const all = entriesOf(gateway.status?.listeners);
  // Where a controller reports on no listener at all, the Gateway's own conditions are all there is.
  if (all.length === 0) return ready("");
  const status = all.find((it) => it.name === name);
  return about(
    `listener ${String(name)}`,
    status ? judgeAll(gateway, status, expected(status)) : pending("no status yet"),
  );
}

function judgeAll(object: KubeObject, holder: unknown, { required, optional = [] }: Expected): Judgement {
  const judgements = conditionsOf(holder).flatMap((condition): Judgement[] => {
    const { type, status, observedGeneration } = condition;
    const isExpected = required.includes(type) || optional.includes(type);
    if (!isExpected && !isObjection(condition)) return [];
    const message = describeCondition(condition);
    if (status !== "Unknown" && !isCurrent(observedGeneration, object)) {
      return [outdated(observedGeneration, object.metadata.generation, message)];
    }
    if (!isExpected || isRefusal(condition)) return [invalid(message)];
    return status === "True" ? [] : [pending(message)];
  });
  const absent = required.filter((type) => !findCondition(holder, type)).map((it) => pending(`no ${it} condition yet`));
  const worst = worstOf([ready(required.join(" and ")), ...judgements, ...absent]);
  return withWarnings(worst, describeMatching(holder, WARNINGS));
}

function isRefusal({ type, status, reason }: Condition): boolean {
  return (
    status === "False" && (SLOW.includes(type) ? /^(Invalid|Unsupported)/.test(reason ?? "") : reason !== "Pending")
  );
}

/** "Fall Back" is how a controller must say that it serves an older spec in place of this one. */
function isObjection({ type, status, message }: Condition): boolean {
  const hasFallenBack = type === "PartiallyInvalid" && String(message).startsWith("Fall Back");
  return status === "True" && (type === "Conflicted" || hasFallenBack);
}

function silentIfReady(judgement: Judgement): Judgement {
  return judgement.state === "ready" ? { ...judgement, message: "" } : judgement;
}
