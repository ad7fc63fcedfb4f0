import type { Check } from "../proxies/check.ts";
import type { Credentials, Endpoint } from "../proxies/endpoint.ts";
import type { ProbeResult } from "../proxies/result.ts";
import type { Secret } from "../secret.ts";
import type { Tracer } from "./tracer.ts";

/** Lambda allows 1,024 descriptors. The rest are for Node, the store, the API server and DNS. */
export const MAX_OPEN_PROBES = 900;
/** Elsewhere Node has far more, as a rule. This is enough for 10,000 proxies that all hang, with time to spare. */
export const MAX_OPEN_PROBES_OUTSIDE_LAMBDA = 1800;

export interface ProbeRequest {
  /** Differs for every proxy, also behind one gateway. */
  readonly proxyId: string;
  readonly endpoint: Endpoint;
  readonly credentials?: Credentials;
  readonly check: Check;
  /** Asked when the first attempt has timed out, since the fallback may take as long again. Absent means yes. */
  readonly mayFallBackAfterTimeout?: () => boolean;
  /** Only opens a tunnel to the check's URL, with TLS if it has that. No request is sent, and no fallback tried. */
  readonly connectOnly?: boolean;
  /** It only keeps a good verdict. So it may resume a TLS session, and takes a plain page on trust. */
  readonly isRoutine?: boolean;
  readonly tracer?: Tracer;
}

export interface Prober {
  /** Resolves when one more probe can start without adding to the others' latency, or when `signal` aborts. */
  readonly turn: (signal: AbortSignal) => Promise<void>;
  /** Never rejects. Its sockets are closed when it resolves. */
  probe(request: ProbeRequest, signal: AbortSignal): Promise<ProbeResult>;
  /** Fetches the control URL with no proxy. Resolves to the cause of a failure, or to nothing if we are online. */
  control(url: string, timeoutSeconds: number, signal: AbortSignal): Promise<string | undefined>;
  /**
   * Fetches the check's URL with no proxy, and judges the status and body. Never rejects.
   * The address guard applies, since whoever may create a Proxy chooses this URL.
   */
  readonly direct: (check: Check, signal: AbortSignal) => Promise<ProbeResult>;
  /** Connects to the check's URL with no proxy, with TLS if it has that, and sends no request. Otherwise as `direct`. */
  readonly reach: (check: Check, signal: AbortSignal) => Promise<ProbeResult>;
  close(): void;
}

export interface ProberSettings {
  /** By default, `MAX_OPEN_PROBES`. */
  readonly maxOpen?: number;
  /** PEM certificates to trust besides Node's own. */
  readonly ca?: string;
  /** CIDR ranges that no proxy's address may be in. */
  readonly refusedAddresses: readonly string[];
  readonly maxBodyBytes: number;
  /** For the secrets that checks' headers name. */
  readonly readSecret?: (reference: Secret) => Promise<string>;
}
