import { Malformed } from "../http-message.ts";
import type { FailureReason, Place, ProbeResult } from "../proxies/result.ts";

export type Failure = Extract<ProbeResult, { kind: "failure" }>;
/** A failure that takes its place from the stage that it ends, unless it has one. */
export type Fault = Omit<Failure, "place"> & { readonly place?: Place };
export type Inconclusive = Extract<ProbeResult, { kind: "inconclusive" }>;

/** This machine ran out of something that comes back as other probes end. */
const SHORTAGES = new Set(["EMFILE", "ENFILE", "ENOBUFS", "ENOMEM"]);
/** This machine has no local port or address to connect from. */
const NO_LOCAL_ADDRESS = new Set(["EADDRNOTAVAIL", "EAFNOSUPPORT"]);
/** This machine is offline, or has only IPv4 and the proxy only IPv6. Trying again at once cures neither. */
const NO_ROUTE = new Set(["ENETUNREACH", "ENETDOWN"]);
const MAX_SOCKS_REFUSAL_BYTES = 22;
const IS_SOCKS = "the reply is SOCKS, not HTTP";

export const NOT_HTTP = "the reply is not valid HTTP";
export const STALLED = inconclusive("this process stalled during the probe");
export const RUN_ENDED = inconclusive("the run ended before the probe did");

/** Ends a probe early, with its result. */
export class ProbeEnded extends Error {
  readonly result: Fault | Inconclusive;

  constructor(result: Fault | Inconclusive) {
    super(result.message);
    this.result = result;
  }
}

export function failure(reason: FailureReason, message: string, status?: number): Fault {
  return { kind: "failure", reason, message, ...(status !== undefined && { status }) };
}

/** A failure that only the proxy can have caused, whatever the stage. */
export function proxyFailure(reason: FailureReason, message: string, status?: number): Failure {
  return { ...failure(reason, message, status), place: "proxy" };
}

export function inconclusive(message: string): Inconclusive {
  return { kind: "inconclusive", message };
}

/** Results quote only an error's code: its message can hold an address, or text that the peer chose. */
export function codeOf(error: unknown): string {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : "no error code";
}

export function isShortage(error: unknown): boolean {
  return SHORTAGES.has(codeOf(error));
}

export function isRetried(error: unknown): boolean {
  return isShortage(error) || NO_LOCAL_ADDRESS.has(codeOf(error));
}

export function isOurs(error: unknown): boolean {
  return isRetried(error) || NO_ROUTE.has(codeOf(error));
}

/** A step of a probe: what it waits for, and what an error in it means. */
export interface Stage {
  /** As a trace shows it. */
  readonly name: string;
  readonly awaited: string;
  readonly reason: FailureReason;
  readonly problem: string;
  readonly place: Place;
}

const NOT_TLS = /^ERR_SSL_(?:WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG)$/;
const SPEAKS_NO_TLS =
  "the proxy does not speak TLS. Lists often write HTTPS for a plain proxy: give its scheme as http";

const REPLY = {
  name: "request",
  awaited: "the whole reply",
  reason: "BadResponse",
  problem: "the reply was cut short",
} as const;

export const STAGES = {
  connect: {
    name: "connect",
    awaited: "a connection",
    reason: "Unreachable",
    problem: "cannot connect",
    place: "proxy",
  },
  proxyTls: {
    name: "proxy TLS",
    awaited: "TLS with the proxy",
    reason: "TLSFailed",
    problem: "TLS with the proxy failed",
    place: "proxy",
  },
  tunnel: {
    name: "tunnel",
    awaited: "a tunnel",
    reason: "TunnelRefused",
    problem: "proxy hung up on the tunnel",
    place: "tunnel",
  },
  targetTls: {
    name: "target TLS",
    awaited: "TLS with the target",
    reason: "TLSFailed",
    problem: "TLS with the target failed",
    place: "tunnel",
  },
  relay: { ...REPLY, place: "relay" },
  reply: { ...REPLY, place: "target" },
} as const satisfies Record<string, Stage>;

export function blame(error: unknown, stage: Stage): Failure | Inconclusive {
  const result = error instanceof ProbeEnded ? error.result : explain(error, stage);
  return result.kind === "failure" ? { ...result, place: result.place ?? stage.place } : result;
}

function explain(error: unknown, stage: Stage): Fault | Inconclusive {
  const code = codeOf(error);
  if (isShortage(error)) return inconclusive(`this machine ran out of descriptors or memory (${code})`);
  if (NO_LOCAL_ADDRESS.has(code)) return inconclusive(`this machine has no port or address to connect from (${code})`);
  if (NO_ROUTE.has(code)) return inconclusive(`this machine has no route to that network (${code})`);
  if (stage === STAGES.proxyTls && NOT_TLS.test(code)) return failure(stage.reason, SPEAKS_NO_TLS);
  if (error instanceof Malformed) return failure("BadResponse", `${NOT_HTTP}: ${error.message}`);
  return failure(stage.reason, `${stage.problem} (${code})`);
}

/** A SOCKS server answers HTTP with a refusal of its own: version 5's, or version 4's codes 91 to 93. */
export function socksHint(reply: Buffer): Failure | undefined {
  if (reply.length < 2 || reply.length > MAX_SOCKS_REFUSAL_BYTES) return undefined;
  const [first, code = 0] = reply;
  const scheme = first === 5 ? "socks5" : first === 0 && code >= 91 && code <= 93 ? "socks4" : undefined;
  const message = `${IS_SOCKS}. Write ${scheme}:// before the proxy, or try --scheme ${scheme}`;
  return scheme && proxyFailure("BadResponse", message);
}

/** Whether the proxy might pass with another URL. Even its own refusal may be a rule against this one target. */
export function dependsOnTarget({ place, reason, status, message }: Failure, stage: Stage): boolean {
  if (place !== "proxy") return true;
  if (stage.place === "proxy" || reason === "AuthFailed" || reason === "UnexpectedExit") return false;
  return status !== 402 && status !== 429 && !message.startsWith(IS_SOCKS);
}
