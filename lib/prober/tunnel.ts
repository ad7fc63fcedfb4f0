import type { Socket } from "node:net";
import type { SecureContext } from "node:tls";
import { authorityOf, type Credentials, type Endpoint } from "../proxies/endpoint.ts";
import { STAGES } from "./blame.ts";
import type { Connection } from "./connection.ts";
import { httpTunnel } from "./http.ts";
import { socksTunnel } from "./socks.ts";

const NOTHING = Buffer.alloc(0);

/** A proxy, and how to reach it. */
export interface Hop {
  readonly endpoint: Endpoint;
  readonly credentials?: Credentials;
  /** Those of its addresses that the guard allows. Nothing else is connected to. */
  readonly addresses: readonly string[];
  readonly trust: () => SecureContext;
  /** The caller keeps the deadline, and ends the connection when it passes. */
  readonly timeoutMillis: number;
}

export function speaksSocks({ scheme }: Endpoint): boolean {
  return scheme !== "http" && scheme !== "https";
}

/** Connects to a proxy, over TLS if its scheme is https. */
export async function reachProxy(connection: Connection, hop: Hop): Promise<Socket> {
  const { scheme, host, port } = hop.endpoint;
  const socket = await connection.dial(hop.addresses, port, hop.timeoutMillis);
  return scheme === "https" ? connection.secure(STAGES.proxyTls, socket, host, hop.trust()) : socket;
}

/**
 * Makes a socket from `reachProxy` lead to `destination`. Gives the bytes that came with the proxy's consent.
 * Plain SOCKS4 needs an IPv4 address here.
 */
export async function openTunnel(
  connection: Connection,
  socket: Socket,
  hop: Hop,
  destination: Pick<Endpoint, "host" | "port">,
): Promise<Buffer> {
  if (!speaksSocks(hop.endpoint)) return httpTunnel(connection, socket, authorityOf(destination), hop.credentials);
  await socksTunnel(connection, socket, hop, destination);
  return NOTHING;
}
