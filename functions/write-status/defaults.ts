import { isJson, type Json, type Kind } from "../../lib/kube/kube.ts";
import { resolved, schemaOf } from "../../lib/kube/openapi.ts";
import { fieldsOf } from "../../lib/kube/parent-refs.ts";
import { isSameStatus } from "../../lib/kube/status-writer.ts";
import { withoutNulls } from "./merge.ts";

/** Whether writing `wanted` would change nothing. The schemas are large, so it asks for them only when they decide. */
export async function isAsStored(
  wanted: Json,
  stored: Json | undefined,
  kind: Kind,
  getSchemas: () => Promise<Json>,
): Promise<boolean> {
  const [one, other] = [withoutNulls(wanted) as Json, withoutNulls(stored ?? {}) as Json];
  if (isSameStatus(one, other)) return true;
  if (!onlyLacksFields(one, other)) return false;
  const schemas = await getSchemas();
  const schema = fieldsOf(schemaOf(kind, schemas)?.properties).status;
  return isSameStatus(withDefaults(one, schema, schemas) as Json, withDefaults(other, schema, schemas) as Json);
}

/** Whether `stored` is `wanted` with more fields. Only then can defaults be all that sets them apart. */
function onlyLacksFields(wanted: unknown, stored: unknown): boolean {
  if (Array.isArray(wanted) && Array.isArray(stored)) {
    return wanted.length === stored.length && wanted.every((item, index) => onlyLacksFields(item, stored[index]));
  }
  if (!isJson(wanted) || !isJson(stored)) return wanted === stored;
  return Object.keys(wanted).every((key) => key === "lastTransitionTime" || onlyLacksFields(wanted[key], stored[key]));
}

/** A value as the server would store it. */
function withDefaults(value: unknown, schema: unknown, schemas: Json): unknown {
  const { items, properties, additionalProperties } = resolved(schema, schemas);
  if (Array.isArray(value)) return value.map((item) => withDefaults(item, items, schemas));
  if (!isJson(value)) return value;
  const known = new Map(Object.entries(fieldsOf(properties)));
  const defaults = [...known].flatMap(([key, field]): [string, unknown][] =>
    isJson(field) && "default" in field ? [[key, field.default]] : [],
  );
  const fields = Object.entries({ ...Object.fromEntries(defaults), ...value });
  return Object.fromEntries(
    fields.map(([key, field]) => [key, withDefaults(field, known.get(key) ?? additionalProperties, schemas)]),
  );
}
