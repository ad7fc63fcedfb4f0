// Serves one tunnel or plain request, and accounts for it.
import { SECOND } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Fault } from "../../lib/prober/blame.ts";
import { authorityOf } from "../../lib/proxies/endpoint.ts";
import { matches } from "../../lib/proxies/selector.ts";
import { DEFAULT_CLIENT } from "../../lib/runtime/config/clients.ts";
import { tokenIn } from "../access.ts";
import { type Caller, OWNER } from "../callers.ts";
import { Call } from "./call.ts";
import { badRequest, type Client } from "./client.ts";
import { plainTarget, tunnelDestination } from "./destination.ts";
import type { Door } from "./door.ts";
import type { Members } from "./members.ts";
import { Malformed, type Request } from "../../lib/http-message.ts";
import type { Meter } from "./meter.ts";
import type { Metrics, Outcome } from "./metrics.ts";
import { optionsOf } from "./options.ts";
import { forward } from "./plain.ts";
import { Refusal, refuseTunnel } from "./refusal.ts";
import type { Route } from "./router.ts";
import { tunnel } from "./tunnel.ts";

/** What a tunnel has left once it may no longer be used, so that a reply that is under way can end. */
const BARRED_MILLIS = { quiet: SECOND / 2, most: 2.5 * SECOND };

/** A line of the access log. It has no path, query or login. */
export interface Access {
  readonly client: string;
  readonly site: string;
  readonly upstream: string | null;
  readonly tries: number;
  readonly outcome: Outcome;
  readonly bytes: number;
  readonly millis: number;
}

interface Parts {
  readonly route: Route;
  readonly door: Door;
  readonly pool: Members;
  readonly meter: Meter;
  readonly metrics: Metrics;
  readonly idleMillis: number;
  /** Throws the refusal, if the gateway can take no more. */
  readonly checkRoom: () => void;
  readonly warn: (message: string) => void;
  readonly logAccess?: (access: Access) => void;
}

export class Requests {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async serve(request: Request, client: Client): Promise<void> {
    const { route, door, meter, metrics, idleMillis, checkRoom } = this.#parts;
    const { method, url, headers } = request;
    const isPlain = method !== "CONNECT";
    if (!isPlain) client.release();
    let call: Call | undefined;
    let log: ((outcome: Outcome) => void) | undefined;
    let outcome: Outcome;
    try {
      const caller = door.isOpen ? OWNER : await door.callerOf(headers["proxy-authorization"]);
      if (!caller) throw new Refusal(407, "give the gateway's token as the proxy password");
      checkRoom();
      if (method === "TRACE")
        throw new Refusal(405, "TRACE is not passed on: its reply could hold the upstream's login");
      const target = isPlain ? plainTarget(url) : undefined;
      const destination = target?.destination ?? tunnelDestination(url);
      call = new Call(optionsOf(headers["proxy-authorization"], caller), destination, request);
      log = this.#logOf(call, client);
      if (!isPlain) client.tunnel = call;
      outcome = outcomeOfReply(
        await (target
          ? forward(route, { call, authority: target.authority, path: target.path, request, client })
          : tunnel(route, call, client, idleMillis)),
      );
    } catch (error) {
      const refusal = this.refusalOf(error);
      outcome = outcomeOfRefusal(refusal, call);
      if (isPlain) client.refuse(refusal);
      else if (!call?.hasConsent) refuseTunnel(client.socket, refusal);
      else if (!call.mayBeApplied) client.cut({ isMidway: true });
    }
    metrics.ended(isPlain ? "plain" : "tunnel", outcome);
    if (call) meter.ended(call, outcome !== "served" && outcome !== "abandoned");
    log?.(outcome);
  }

  /** Those whose upstream is banned or paused, or whose token would no longer be given it. */
  async closeBarredTunnels(clients: readonly Client[]): Promise<void> {
    const { door, pool } = this.#parts;
    const callers = new Map<string, Caller | undefined>();
    for (const client of clients) {
      if (!client.tunnel) continue;
      const { member, last, destination, options, authorization } = client.tunnel;
      if (!member || !last) continue;
      const token = tokenIn(authorization);
      if (!callers.has(token)) callers.set(token, await door.callerOf(authorization));
      const caller = callers.get(token);
      const isAllowed = caller && caller.name === options.client && matches(caller.selector, member.proxy.labels);
      if (isAllowed && !pool.isBarred(member, last.name, destination.host)) continue;
      client.tunnel = undefined;
      client.socket.setTimeout(BARRED_MILLIS.quiet);
      setTimeout(() => client.cut({ isMidway: true }), BARRED_MILLIS.most).unref();
    }
  }

  refusalOf(error: unknown): Refusal {
    if (error instanceof Refusal) return error;
    if (error instanceof Malformed) return badRequest(error);
    this.#parts.warn(`a request failed in the gateway: ${messageOf(error)}`);
    return new Refusal(500, "the gateway failed. See its log");
  }

  /** The line is written once the outcome is known and the last byte has moved, in whichever order. */
  #logOf(call: Call, client: Client): ((outcome: Outcome) => void) | undefined {
    const { logAccess, meter } = this.#parts;
    if (!logAccess) return undefined;
    const startedAt = performance.now();
    const over = new Promise<void>((resolve) => client.afterRequest(resolve));
    return (outcome) =>
      void over.then(() => {
        for (const connection of call.connections) meter.settle(connection);
        const { options, destination, last, tries, bytes } = call;
        const [site, millis] = [authorityOf(destination), Math.round(performance.now() - startedAt)];
        logAccess({
          client: options.client ?? DEFAULT_CLIENT,
          site,
          upstream: last?.name ?? null,
          tries,
          outcome,
          bytes,
          millis,
        });
      });
  }
}

function outcomeOfReply(doubt: Fault | undefined): Outcome {
  if (!doubt) return "served";
  return doubt.status === 403 || doubt.status === 429 ? "blocked" : "failed";
}

/** A client that gave up while upstreams failed it did not leave by choice. */
function outcomeOfRefusal({ status }: Refusal, call: Call | undefined): Outcome {
  if (call?.isAbandoned) return call.hasHadTrouble ? "failed" : "abandoned";
  if (status < 500) return status === 429 ? "limited" : "refused";
  return status === 503 ? "unavailable" : "failed";
}
