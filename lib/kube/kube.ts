export type Json = Record<string, unknown>;

export interface KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: {
    readonly name: string;
    readonly namespace?: string;
    readonly uid: string;
    readonly resourceVersion: string;
    readonly generation?: number;
    readonly creationTimestamp?: string;
    readonly deletionTimestamp?: string;
    readonly labels?: Record<string, string>;
    readonly annotations?: Record<string, string>;
    readonly ownerReferences?: readonly (Kind & { name: string; uid: string; controller?: boolean })[];
    readonly managedFields?: readonly Json[];
  };
  readonly spec?: Json;
  readonly status?: Json;
  readonly [field: string]: unknown;
}

export interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
}

/** A kind as the server's discovery describes it. */
export interface Resource extends Kind {
  readonly plural: string;
  readonly namespaced: boolean;
  readonly hasStatus: boolean;
  readonly shortNames?: readonly string[];
}

export interface ObjectName {
  readonly namespace?: string;
  readonly name: string;
}

export interface Selection {
  /** Leave out for all. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
}

interface Page {
  readonly items: readonly KubeObject[];
  readonly resourceVersion: string;
}

export interface WatchEvent {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: KubeObject;
}

/** Every call has a deadline of its own, besides `signal`. All but a watch wait out a 429. Failures are KubeErrors. */
export interface Kube {
  /** The kubeconfig context's namespace, or `default`. */
  readonly defaultNamespace: string;
  /** Every group and version served, each group's preferred version first. */
  apiVersions(signal: AbortSignal): Promise<string[]>;
  /** Empty if the server does not serve this group and version. */
  resources(apiVersion: string, signal: AbortSignal): Promise<Resource[]>;
  /** The OpenAPI v3 schemas of a group and version, by name. */
  schemas(apiVersion: string, signal: AbortSignal): Promise<Json>;
  /** The pages of one snapshot. Unless the iteration ends without an error, the list is partial. */
  list(resource: Resource, selection: Selection, signal: AbortSignal): AsyncIterable<Page>;
  /** Gives nothing only if the server says that this very object is not there. Any other 404 is an error. */
  get(resource: Resource, object: ObjectName, signal: AbortSignal): Promise<KubeObject | undefined>;
  /** Writes under the object's resourceVersion and UID. With `strict`, a field that the schema lacks is an error. */
  putStatus(
    resource: Resource,
    object: KubeObject,
    options: { strict?: boolean; dryRun?: boolean },
    signal: AbortSignal,
  ): Promise<KubeObject>;
  create(resource: Resource, object: Json & { metadata: ObjectName }, signal: AbortSignal): Promise<KubeObject>;
  /** Like `delete`, it fails with 409 if the object has changed since it was read. */
  replace(resource: Resource, object: KubeObject, signal: AbortSignal): Promise<KubeObject>;
  delete(resource: Resource, object: KubeObject, signal: AbortSignal): Promise<void>;
  /** Ends when the server closes the watch. An expired resourceVersion is an error with code 410. */
  watch(
    resource: Resource,
    from: Selection & { resourceVersion: string },
    signal: AbortSignal,
  ): AsyncIterable<WatchEvent>;
  /** Whether RBAC lets us do this. */
  may(
    access: { verb: string; group: string; resource: string; subresource?: string; namespace?: string; name?: string },
    signal: AbortSignal,
  ): Promise<boolean>;
  close(): void;
}

export class KubeError extends Error {
  override readonly name = "KubeError";
  /** The HTTP status, if the server answered. */
  readonly code: number | undefined;

  constructor(message: string, code?: number) {
    super(message);
    this.code = code;
  }
}

export function hasCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof KubeError && error.code !== undefined && codes.includes(error.code);
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** `namespace/name`, or the name alone for a cluster-scoped object. */
export function nameOf({ namespace, name }: ObjectName): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function isJson(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
