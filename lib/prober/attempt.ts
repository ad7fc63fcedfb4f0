import type { Socket } from "node:net";
import { SECOND } from "../clock.ts";
import {
  blame,
  dependsOnTarget,
  failure,
  type Fault,
  isRetried,
  ProbeEnded,
  proxyFailure,
  RUN_ENDED,
  STAGES,
  STALLED,
} from "./blame.ts";
import { Connection, type Resumption } from "./connection.ts";
import type { ProbeResult } from "../proxies/result.ts";
import { showsRelay } from "./decoy.ts";
import { decompress } from "./decompress.ts";
import { type Expectations } from "./expectations.ts";
import { get, type Page } from "./http.ts";
import { statedCause } from "./redact.ts";
import type { StallMeter } from "./stalls.ts";
import type { Target } from "./target.ts";
import type { Tracer } from "./tracer.ts";
import { type Hop, openTunnel, reachProxy, speaksSocks } from "./tunnel.ts";

/** A latency is suspect when our own stalls make up more than this share of it, and more than the floor. */
const LAGGED_SHARE = 0.2;
const LAGGED_FLOOR_MILLIS = 5;
/** Stalls up to half the timeout, or up to this, are given back to the proxy. Longer ones void a failure. */
const TOLERATED_STALL_MILLIS = SECOND;

/** With no endpoint it is a direct fetch, and the addresses are the target's. */
export type Route = (Hop | (Omit<Hop, "endpoint"> & { readonly endpoint?: undefined })) & {
  readonly target: Target;
  /** What to ask a SOCKS4 proxy for, in place of the target's name. */
  readonly targetAddress?: string;
  /** With none, the connection is all that is tested, and no request is sent. */
  readonly expectations?: Expectations;
  readonly tracer?: Tracer;
} & Resumption;

export interface Attempt {
  readonly result: ProbeResult;
  /** It failed, and might not with another URL. */
  readonly mayFallBack: boolean;
  /** It passed with this page, which the proxy may have made up. */
  readonly doubted?: Page;
  readonly bytes: number;
  readonly handshakes: number;
}

type Proof = Pick<Extract<ProbeResult, { kind: "success" }>, "exitAddress" | "isUnproven">;

/** One fetch over one new connection, under one deadline. Rejects only when this machine could not make it. */
export async function attempt(route: Route, stalls: StallMeter, signal: AbortSignal): Promise<Attempt> {
  if (signal.aborted) return { result: RUN_ENDED, mayFallBack: false, bytes: 0, handshakes: 0 };
  const { timeoutMillis, expectations, tracer } = route;
  const toleratedMillis = Math.max(TOLERATED_STALL_MILLIS, timeoutMillis / 2);
  const connection = new Connection(tracer);
  const watch = stalls.watch();
  const started = performance.now();

  function expire(): void {
    const stalled = watch.stalledMillis();
    const owed = started + timeoutMillis + stalled - performance.now();
    if (owed >= 1 && stalled <= toleratedMillis) deadline = setTimeout(expire, owed);
    else {
      const message = `waited ${timeoutMillis / SECOND} s for ${connection.stage.awaited}`;
      connection.end(new ProbeEnded(failure("Timeout", message)));
    }
  }
  const others = openUnder(signal).add(connection);
  let deadline = setTimeout(expire, timeoutMillis);

  let result: ProbeResult;
  let doubted: Page | undefined;
  try {
    const socket = await open(connection, route);
    const relay = isRelayed(route) ? route : undefined;
    const page = expectations && (await get(connection, socket, route.target, expectations, relay));
    const millis = performance.now() - started;
    const lagged = watch.stalledMillis() > Math.max(LAGGED_FLOOR_MILLIS, millis * LAGGED_SHARE);
    const proof = page && (await judge(page, expectations, route));
    result = { kind: "success", latencyMillis: Math.ceil(millis), lagged, ...proof };
    doubted = page && proof?.isUnproven && !(relay && showsRelay(page)) ? page : undefined;
  } catch (error) {
    if (isRetried(error)) throw error;
    const frozen = watch.stalledMillis() > toleratedMillis;
    result = frozen ? STALLED : blame(error, connection.stage);
  } finally {
    clearTimeout(deadline);
    others.delete(connection);
    watch.release();
    connection.close();
  }
  tracer?.end(result.kind === "success" ? undefined : result.message);
  const mayFallBack = result.kind === "failure" && dependsOnTarget(result, connection.stage);
  return { result, mayFallBack, doubted, bytes: connection.bytes, handshakes: connection.handshakes };
}

const openConnections = new WeakMap<AbortSignal, Set<Connection>>();

/** Those that the signal ends. With a listener each, every probe would search the list of all the others. */
function openUnder(signal: AbortSignal): Set<Connection> {
  const known = openConnections.get(signal);
  if (known) return known;
  const connections = new Set<Connection>();
  signal.addEventListener("abort", () => connections.forEach((it) => it.end(new ProbeEnded(RUN_ENDED))));
  openConnections.set(signal, connections);
  return connections;
}

/** An HTTP proxy is sent a plain request as it is, with no tunnel. */
function isRelayed({ endpoint, target, expectations }: Route): boolean {
  return endpoint !== undefined && expectations !== undefined && !target.secure && !speaksSocks(endpoint);
}

/** Gives a socket that takes the request. */
async function open(connection: Connection, route: Route): Promise<Socket> {
  const { target } = route;
  const socket = await (route.endpoint
    ? reachProxy(connection, route)
    : connection.dial(route.addresses, target.port, route.timeoutMillis));
  if (isRelayed(route)) return socket;
  if (route.endpoint) {
    const destination = { host: route.targetAddress ?? target.host, port: target.port };
    // In TLS and in HTTP the client speaks first.
    if ((await openTunnel(connection, socket, route, destination)).length > 0) {
      const [reason, awaited] = target.secure
        ? (["TLSFailed", "the target's TLS"] as const)
        : (["BadResponse", "a tunnel"] as const);
      throw new ProbeEnded(proxyFailure(reason, `proxy sent a page of its own in place of ${awaited}`));
    }
  }
  return target.secure ? connection.secure(STAGES.targetTls, socket, target.host, route.trust(), route) : socket;
}

/** Gives what a reply that passes does and does not prove. Throws if it fails. */
async function judge(page: Page, expectations: Expectations, route: Route): Promise<Proof> {
  route.tracer?.begin("expectations", expectations.settings.join(", "));
  const judgement = expectations.judge(
    page.head.headers["content-encoding"] ? await decoded(page, expectations) : page,
  );
  if (judgement.kind === "failure") throw new ProbeEnded(withCause(judgement, page, route));
  const { exitAddress } = judgement;
  const isForgeable = route.endpoint !== undefined && !route.target.secure;
  const isUnproven = isForgeable && page.head.status === 200 && !expectations.expectsText && !exitAddress;
  return { exitAddress, ...(isUnproven && { isUnproven }) };
}

/** An error to a relayed request may be the proxy's own page. Only its headers can say so: the status line could be anyone's. */
function withCause(fault: Fault, { head }: Page, route: Route): Fault {
  if (fault.reason !== "UnexpectedStatus" || head.status < 400 || !isRelayed(route)) return fault;
  const cause = statedCause({ ...head, phrase: "" }, route.credentials, route.target.secrets);
  return cause ? { ...fault, message: `${fault.message}: ${cause}` } : fault;
}

async function decoded(page: Page, { maxBodyBytes }: Expectations): Promise<Page> {
  if (page.body.length === 0) return page;
  const body = await decompress(page.body, page.head.headers["content-encoding"] ?? "", maxBodyBytes);
  return { ...page, body: body.subarray(0, maxBodyBytes), cut: body.length > maxBodyBytes ? "cap" : page.cut };
}
