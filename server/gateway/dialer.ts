import { type AddressInfo, isIPv4, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { setImmediate } from "node:timers/promises";
import { SECOND } from "../../lib/clock.ts";
import { failure, ProbeEnded, proxyFailure } from "../../lib/prober/blame.ts";
import type { Connection } from "../../lib/prober/connection.ts";
import { addressMatcher } from "../../lib/prober/guard.ts";
import { NameResolver } from "../../lib/prober/resolver.ts";
import { trustStore } from "../../lib/prober/trust.ts";
import { openTunnel, reachProxy, speaksSocks } from "../../lib/prober/tunnel.ts";
import type { Credentials } from "../../lib/proxies/endpoint.ts";
import { childController } from "../../lib/signals.ts";
import type { Network } from "../../lib/sources/http-get.ts";
import type { Destination } from "./destination.ts";
import { IdleLinks } from "./idle-links.ts";
import { endpointOf, idOf, type Member } from "./member.ts";
import type { Options } from "./options.ts";

/** The timeout is shared between a name's addresses, so only so many are tried. */
const MAX_ADDRESSES = 3;

/** An open way through an upstream. The client's request has not been sent on it. */
export interface Link {
  readonly member: Member;
  /** As the client is told. */
  readonly name: string;
  readonly connection: Connection;
  readonly socket: Socket;
  readonly credentials: Credentials | undefined;
  /** It leads to an HTTP proxy, which takes a plain request as it is. Otherwise it leads to the target. */
  readonly isRelay: boolean;
  /** What the target has said already. */
  readonly early: Buffer[];
  /** After a whole plain exchange, offers it to other requests for so long. */
  readonly keep: (millis: number) => void;
}

/** One exit of a member. */
export type Way = Pick<Link, "member" | "name" | "credentials">;

/** What a link is wanted for. */
interface Purpose {
  readonly destination: Destination;
  readonly isPlain: boolean;
  readonly options: Options;
}

/** Opens links. It connects to nothing but an upstream, and only at addresses that the guard allows. */
export class Dialer {
  readonly #names = new NameResolver();
  readonly #closed = childController();
  readonly #idle = new IdleLinks<Link>();
  readonly #timeoutMillis: number;
  #isRefused: (address: string) => boolean = () => true;
  #isOwn: (address: string, port: number) => boolean = () => false;
  #trust = trustStore(undefined);

  constructor(timeoutMillis: number) {
    this.#timeoutMillis = timeoutMillis;
  }

  /** Until this is called, every address is refused. */
  use({ ca, refusedAddresses }: Network): void {
    this.#isRefused = addressMatcher(refusedAddresses);
    this.#trust = trustStore(ca);
    this.#idle.clear();
  }

  /** Where the gateway listens. An upstream there would send each request round until the descriptors run out. */
  avoid({ address, port: ownPort }: AddressInfo): void {
    const local = Object.values(networkInterfaces()).flatMap((list = []) => list.map((it) => it.address));
    const wildcards: Record<string, string[]> = {
      "0.0.0.0": ["127.0.0.0/8", ...local.filter((it) => isIPv4(it))],
      "::": ["127.0.0.0/8", ...local],
    };
    const matches = addressMatcher(["0.0.0.0", "::", ...(wildcards[address] ?? [address])]);
    this.#isOwn = (candidate, port) => port === ownPort && matches(candidate);
  }

  /** A link that an earlier plain request left open. It is for plain requests only, and has its own `connection`. */
  idle(way: Way, purpose: Purpose): Link | undefined {
    const link = this.#idle.take(reuseKey(way, purpose));
    return link && { ...link, member: way.member };
  }

  /** Rejects with what `blame` can explain. */
  async open(connection: Connection, way: Way, purpose: Purpose): Promise<Link> {
    const { member, name, credentials } = way;
    const { destination: target, isPlain } = purpose;
    const timeoutMillis = this.#timeoutMillis;
    const endpoint = endpointOf(member);
    const addresses = (await this.#resolve(endpoint.host)).filter((it) => !this.#isRefused(it)).slice(0, MAX_ADDRESSES);
    if (addresses.length === 0) throw new ProbeEnded(failure("Unreachable", "its address is in a refused range"));
    if (addresses.some((address) => this.#isOwn(address, endpoint.port))) {
      throw new ProbeEnded(
        proxyFailure("Unreachable", "it is this gateway, which would be a loop. Remove it from its list"),
      );
    }
    const key = isPlain ? reuseKey(way, purpose) : "";
    const host = endpoint.scheme === "socks4" ? await this.#ipv4Of(target.host) : target.host;

    const deadline = setTimeout(() => {
      const message = `waited ${timeoutMillis / SECOND} s for ${connection.stage.awaited}`;
      connection.end(new ProbeEnded(failure("Timeout", message)));
    }, timeoutMillis);
    try {
      const hop = { endpoint, credentials, addresses, trust: this.#trust, timeoutMillis };
      const socket = await reachProxy(connection, hop);
      const isRelay = isPlain && !speaksSocks(endpoint);
      const early: Buffer[] = [];
      if (!isRelay) early.push(await openTunnel(connection, socket, hop, { host, port: target.port }));
      if (speaksSocks(endpoint)) await takeSocksLeftovers(socket, early);
      const keep = (millis: number): void => this.#idle.add(key, link, millis);
      const link: Link = { member, name, credentials, connection, socket, isRelay, early, keep };
      return link;
    } finally {
      clearTimeout(deadline);
    }
  }

  close(): void {
    this.#closed.abort();
    this.#names.close();
    this.#idle.clear();
  }

  async #resolve(host: string): Promise<readonly string[]> {
    const resolution = await this.#names.resolve(host, this.#timeoutMillis, this.#closed.signal);
    if (resolution.kind !== "found") throw new ProbeEnded(resolution);
    return resolution.addresses;
  }

  /** Plain SOCKS4 takes no name. If we have no address either, the upstream may still know SOCKS4a. */
  async #ipv4Of(host: string): Promise<string> {
    return (await this.#resolve(host).catch(() => [])).find(isIPv4) ?? host;
  }
}

/** A vendor may tie the exit to a connection, so each client and login has its own. A link through SOCKS leads to one target. */
function reuseKey({ member, credentials: login }: Way, { options, destination: { host, port } }: Purpose): string {
  const { proxy } = member;
  const target = speaksSocks(endpointOf(member)) && [host, port];
  return JSON.stringify([idOf(proxy), proxy.endpoint, login?.username, login?.password, options.client, target]);
}

/** A turn after its handshake, the SOCKS library emits what came with it, and lets the socket flow. */
async function takeSocksLeftovers(socket: Socket, early: Buffer[]): Promise<void> {
  const take = (chunk: Buffer): unknown => early.push(chunk);
  socket.on("data", take);
  await setImmediate();
  socket.off("data", take).pause();
}
