import { conditionsOf, findCondition } from "../../../lib/kube/conditions.ts";
import type { KubeObject } from "../../../lib/kube/kube.ts";
import { entriesOf, fieldsOf } from "../../../lib/kube/parent-refs.ts";
import { judgeByCondition } from "./conventions.ts";
import {
  describeCondition,
  describeMatching,
  invalid,
  type Judgement,
  pending,
  ready,
  type Related,
} from "./judgement.ts";

/** Where autoscaling/v1 keeps the conditions. */
const V1_CONDITIONS = "autoscaling.alpha.kubernetes.io/conditions";

export function judgeService(service: KubeObject): Judgement {
  return service.spec?.type === "LoadBalancer" ? judgeAddress(service) : ready("exists");
}

export function judgeAddress({ status }: KubeObject): Judgement {
  const [first] = entriesOf(fieldsOf(status?.loadBalancer).ingress);
  const address = first?.hostname ?? first?.ip;
  if (first) return ready(typeof address === "string" ? `at ${address}` : "has a load balancer");
  return pending(["no load balancer address yet", ...conditionsOf(status).map(describeCondition)].join("; "));
}

export function byPhase(good: readonly string[], bad?: string): (object: KubeObject) => Judgement {
  return ({ status }) => {
    const phase = typeof status?.phase === "string" ? status.phase : "Pending";
    if (good.includes(phase)) return ready(phase);
    return phase === bad ? invalid(phase) : pending(`${phase}, not yet ${good.join(" or ")}`);
  };
}

export function judgeClaim(claim: KubeObject, { awaitsConsumer }: Related): Judgement {
  return awaitsConsumer ? ready("to be bound when a pod first uses it") : byPhase(["Bound"], "Lost")(claim);
}

export function judgeDefinition(definition: KubeObject): Judgement {
  const [refusal] = describeMatching(definition.status, ["NamesAccepted=False"]);
  return refusal ? invalid(refusal) : judgeByCondition(definition, { type: "Established", status: "True" });
}

export function judgeAutoscaler({ metadata, status }: KubeObject): Judgement {
  const holder = status?.conditions ? status : { conditions: parsed(metadata.annotations?.[V1_CONDITIONS]) };
  const [able, active] = [findCondition(holder, "AbleToScale"), findCondition(holder, "ScalingActive")];
  const causes = describeMatching(holder, ["AbleToScale=False", "ScalingActive=False"]).join("; ");
  if (able?.reason === "FailedGetScale" || active?.reason === "InvalidSelector") return invalid(causes);
  // ScalingDisabled means that its target was scaled to zero on purpose.
  const isActive = active?.status === "True" || active?.reason === "ScalingDisabled";
  // Missing metrics are not invalid: new pods have none for a minute or two.
  return able?.status === "True" && isActive ? ready("able to scale") : pending(causes || "not scaling yet");
}

function parsed(json = "[]"): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return [];
  }
}
