import * as z from "zod";
import { objectName } from "../../lib/schemas.ts";
import type { Json } from "../../lib/kube/kube.ts";
import { READABLE_LABEL, type SecretData } from "../../lib/kube/secrets.ts";
import { parseJson } from "../../lib/kube/transport.ts";
import { BY_NAME, type MonitorsConfig } from "../../lib/kuma/config.ts";
import { type Fields, KumaRefusedError } from "../../lib/kuma/kuma.ts";
import { MARKER_START } from "../../lib/kuma/marker.ts";
import { MONITOR_TYPES, requiredFields } from "../../lib/kuma/monitor-types.ts";
import { describeIssues } from "../../lib/schema-errors.ts";
import { FROM_SECRET_FIELDS, ID_FIELDS, NUMBER_FIELDS, SECRET_FIELDS, SWITCH_FIELDS, TEXT_FIELDS } from "./fields.ts";

/** A fault of one KumaMonitor. `reason` goes to its condition. */
export class ObjectFault extends Error {
  override readonly name = "ObjectFault";
  readonly reason: "InvalidSpec" | "SecretUnavailable" | "OwnerConflict" | "KumaRefused" | "Unclaimed";
  /** It fails a release at once, so it is not for what the rest of a release may mend: a Secret, a group or a prune. */
  readonly isStalled: boolean;

  constructor(reason: ObjectFault["reason"], message: string, key?: string) {
    super(message);
    this.reason = reason;
    this.isStalled = reason === "KumaRefused" || (reason === "InvalidSpec" && key !== "group");
  }
}

/** The cluster did not answer, which says nothing of the object. Its condition stays, and the run fails. */
export class Postponed extends Error {
  override readonly name = "Postponed";
}

export type SpecFault = ObjectFault | Postponed;

export function isSpecFault(value: unknown): value is SpecFault {
  return value instanceof ObjectFault || value instanceof Postponed;
}

/** Any error that is not the matter of one object is thrown again. */
export function asFault(error: unknown): SpecFault {
  if (error instanceof KumaRefusedError) return new ObjectFault("KumaRefused", error.message);
  if (isSpecFault(error)) return error;
  throw error;
}

export function invalid(key: string, cause: string): ObjectFault {
  return new ObjectFault("InvalidSpec", `spec.${key}: ${cause}`, key);
}

const TYPES = [...MONITOR_TYPES.keys()].map(String);

const each = (fields: string[], schema: z.ZodType): Record<string, z.ZodOptional> =>
  Object.fromEntries(fields.map((field) => [field, schema.optional()]));

/** Kuma would read "2xx" as the status 2. */
const asRange = (code: string): string => code.replace(/^([1-5])xx$/i, (_, digit: string) => `${digit}00-${digit}99`);

const secretKeyRef = z.strictObject({ name: objectName, key: z.string().min(1) });

export const specSchema = z.strictObject({
  ...each(TEXT_FIELDS, z.string()),
  ...each(NUMBER_FIELDS, z.int().min(0)),
  ...each(ID_FIELDS, z.int().positive()),
  ...each(SWITCH_FIELDS, z.boolean()),
  ...each(SECRET_FIELDS, z.never("a secret is not written here. Refer to a Secret under secretFields")),
  ...each(["kafkaProducerBrokers", "rabbitmqNodes"], z.array(z.string())),
  ...BY_NAME,
  timeout: z.number().min(0).optional(),
  type: z.enum(TYPES, `write one of Kuma's types: ${TYPES.join(", ")}`),
  name: z.string().trim().min(1).max(150),
  description: z
    .string()
    .refine((text) => !text.includes(MARKER_START), `must not contain "${MARKER_START}"`)
    .optional(),
  headers: z
    .union(
      [z.string(), z.record(z.string(), z.string()).transform((map) => JSON.stringify(map))],
      "write a map of names to text",
    )
    .optional(),
  accepted_statuscodes: z.array(z.union([z.string().transform(asRange), z.int().transform(String)])).optional(),
  notificationIDList: z
    .record(z.string().regex(/^[1-9]\d{0,8}$/), z.boolean(), 'write each id with true, as in { "1": true }')
    .transform((map) => Object.fromEntries(Object.entries(map).filter(([, isOn]) => isOn)))
    .optional(),
  conditions: z.array(z.record(z.string(), z.unknown())).optional(),
  secretFields: z.strictObject(each(FROM_SECRET_FIELDS, secretKeyRef)).optional(),
});

/** So that each issue's path starts with `spec`. */
const underSpec = z.object({ spec: specSchema });

export interface Placement {
  readonly slug: string;
  readonly section: string;
}

export interface Spec {
  /** Under Kuma's names. */
  readonly fields: Fields;
  readonly secretFields: Record<string, z.infer<typeof secretKeyRef>>;
  /** By field, why its Secret gave no value. */
  readonly unavailable?: Readonly<Record<string, string>>;
  readonly group?: string | undefined;
  readonly notifications?: readonly string[] | undefined;
  readonly tags: Readonly<Record<string, string>>;
  readonly statusPages: readonly Placement[];
}

/** Each key that refers by name, and the field that it sets. */
const BY_ID = { group: "parent", notifications: "notificationIDList" };

/** A default gives way to the spec's own key, by name or by id. */
function withDefaults(spec: Json, defaults: MonitorsConfig["defaults"]): Json {
  const applying: Json = { ...defaults };
  for (const [byName, byId] of Object.entries(BY_ID)) if (byId in spec) delete applying[byName];
  // Else the default group would be its own child, or its parent's parent.
  if (spec["type"] === "group") delete applying["group"];
  return { ...applying, ...spec };
}

export function parseSpec(given: Json | undefined, defaults: MonitorsConfig["defaults"] = {}): Spec {
  const parsed = underSpec.safeParse({ spec: given && withDefaults(given, defaults) });
  if (!parsed.success) throw new ObjectFault("InvalidSpec", describeIssues(parsed.error).slice(0, 10).join("; "));
  const spec: Json = parsed.data.spec;
  const { secretFields = {}, group, notifications, tags = {}, statusPages = [], ...fields } = parsed.data.spec;

  const twice = Object.keys(secretFields).find((field) => field in fields);
  if (twice) throw invalid(twice, "it is also under secretFields. Remove one");
  for (const [byName, byId] of Object.entries(BY_ID)) {
    if (byName in spec && byId in spec) throw invalid(byName, `${byId} says the same by id. Remove one`);
  }
  const missing = requiredFields(fields).find((field) => isBlank(spec[field]) && !(field in secretFields));
  if (missing) {
    const key = SECRET_FIELDS.includes(missing) ? `secretFields.${missing}` : missing;
    throw invalid(key, `a monitor of type ${fields.type} needs one`);
  }
  return { fields, secretFields: secretFields as Spec["secretFields"], group, notifications, tags, statusPages };
}

export function isBlank(value: unknown): boolean {
  return Array.isArray(value) ? value.length === 0 : (value ?? "") === "";
}

/**
 * The spec with the values of its Secrets, which are the labelled ones of its own namespace. An empty value is a stub
 * that nobody has filled in, so it sets nothing. Nor does a missing one, which the plan then judges.
 */
export function resolveSecrets(spec: Spec, secrets: ReadonlyMap<string, SecretData>): Spec {
  const fields = { ...spec.fields };
  const unavailable: Record<string, string> = {};
  for (const [field, { name, key }] of Object.entries(spec.secretFields)) {
    const value = secrets.get(name)?.get(key);
    if (value === undefined) {
      unavailable[field] = secrets.has(name)
        ? `Secret ${name} has no key ${key}`
        : `this namespace has no Secret ${name} with the label ${READABLE_LABEL}=true`;
    }
    if (!value) continue;
    fields[field] = field === "kafkaProducerSaslOptions" ? parseJson(value) : value;
    if (!fields[field]) throw secretUnavailable(field, `key ${key} of Secret ${name} is not JSON`);
  }
  return { ...spec, fields, unavailable };
}

export function secretUnavailable(field: string, cause: string): ObjectFault {
  return new ObjectFault("SecretUnavailable", `spec.secretFields.${field}: ${cause}`);
}

export function emptySecrets({ fields, secretFields }: Pick<Spec, "fields" | "secretFields">): string[] {
  return Object.keys(secretFields).filter((field) => !(field in fields));
}
