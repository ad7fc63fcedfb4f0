import { groupOf, type Json, type Kind } from "./kube.ts";
import { entriesOf, fieldsOf } from "./parent-refs.ts";

/** A kind's own among the OpenAPI v3 schemas of its group and version. */
export function schemaOf({ apiVersion, kind }: Kind, schemas: Json): Json | undefined {
  const isIt = (named: Json): boolean => named.kind === kind && named.group === groupOf(apiVersion);
  return entriesOf(Object.values(schemas)).find((it) => entriesOf(it["x-kubernetes-group-version-kind"]).some(isIt));
}

/** Built-in kinds refer to their parts, as `$ref` or as `allOf` with one `$ref`. A CRD's schema is all in one piece. */
export function resolved(reference: unknown, schemas: Json): Json {
  const schema = fieldsOf(reference);
  const target = schema.$ref ?? entriesOf(schema.allOf)[0]?.$ref;
  return typeof target === "string" ? fieldsOf(schemas[target.slice(target.lastIndexOf("/") + 1)]) : schema;
}
