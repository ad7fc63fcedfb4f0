import * as z from "zod";
import { UsageError } from "../../lib/errors.ts";
import { findKind } from "../../lib/kube/kinds.ts";
import type { Kube } from "../../lib/kube/kube.ts";
import { checkUpdate, type Submission } from "./update.ts";

const STATUSES = ["True", "False", "Unknown"];

/** One condition for one object, as it is typed on the command line. */
export interface OneCondition {
  readonly kind: string;
  readonly name: string;
  readonly condition: { type: string; status: string; reason?: string; message?: string; observedGeneration?: number };
}

export const generation = z
  .string()
  .regex(/^\d{1,15}$/, "write a whole number")
  .transform(Number);

/** Reads `KIND/NAME` and `TYPE=STATUS`. */
export function parseCondition(
  object: string,
  setting: string,
  fields: Omit<OneCondition["condition"], "type" | "status">,
): OneCondition {
  const [, kind, name] = /^([^/]+)\/([^/]+)$/.exec(object) ?? [];
  if (!kind || !name) throw new UsageError("give one file, or an object and a condition, as in widget/one Ready=True.");
  const [, type, typed] = /^([^=\s]+)=(.*)$/.exec(setting) ?? [];
  const status = STATUSES.find((it) => it.toLowerCase() === typed?.toLowerCase());
  if (!type || !status) throw new UsageError("write the condition as TYPE=True, TYPE=False or TYPE=Unknown.");
  const given = Object.entries<unknown>(fields).filter(([, value]) => value !== undefined);
  return { kind, name, condition: { type, status, ...Object.fromEntries(given) } };
}

export async function submissionOf(
  kube: Pick<Kube, "apiVersions" | "resources">,
  { kind: typed, name, condition }: OneCondition,
  signal: AbortSignal,
): Promise<Submission> {
  const { apiVersion, kind } = await findKind(kube, typed, signal);
  const update = { apiVersion, kind, metadata: { name }, status: { conditions: [condition] } };
  return { ...checkUpdate(update, () => `${condition.type}=${condition.status}`), completesConditions: true };
}
