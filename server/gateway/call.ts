import type { Request } from "../../lib/http-message.ts";
import { type Fault, inconclusive, ProbeEnded } from "../../lib/prober/blame.ts";
import type { Connection } from "../../lib/prober/connection.ts";
import type { Destination } from "./destination.ts";
import type { Link } from "./dialer.ts";
import type { Member } from "./member.ts";
import type { Options } from "./options.ts";

export const CLIENT_LEFT = new ProbeEnded(inconclusive("the client left"));

/** One client's request for an upstream. */
export class Call {
  readonly options: Options;
  readonly destination: Destination;
  readonly isPlain: boolean;
  /** The Proxy-Authorization header, which must hold for as long as a tunnel is open. */
  readonly authorization: string | undefined;
  /** Those that may still serve it. */
  readonly connections = new Set<Connection>();
  /** From when this is set, the target may have the request, so no other upstream is tried. */
  mayBeApplied = false;
  isAbandoned = false;
  /** Its client has had the 200 for its tunnel, and can be told nothing more. */
  hasConsent = false;
  /** An upstream has failed it, or has kept it waiting. */
  hasHadTrouble = false;
  /** The upstream that it has settled on. */
  member: Member | undefined;
  /** That one, or else the last that was tried. The name has the exit of a backconnect vendor. */
  last: { readonly fleet: string; readonly name: string } | undefined;
  tries = 0;
  /** Over all its tries, as far as they have been counted. */
  bytes = 0;

  constructor(options: Options, destination: Destination, { method, headers }: Request) {
    this.options = options;
    this.destination = destination;
    this.isPlain = method !== "CONNECT";
    this.authorization = headers["proxy-authorization"];
  }

  end(error: Error): void {
    for (const connection of this.connections) connection.end(error);
  }

  abandon(): void {
    this.isAbandoned = true;
    this.end(CLIENT_LEFT);
  }
}

/** One upstream's try at a call. Others may be under way until it commits. */
export interface Attempt {
  /** Makes it the upstream of the call's session. It rejects if the session has another. */
  bind(): Promise<void>;
  /** Binds it, and ends the other tries. It must come before a byte that cannot be sent twice, to either side. */
  commit(): Promise<void>;
  /** From now on, silence is the upstream's or the target's, and no longer the client's. */
  expectAnswer(): void;
  /** Whether there would be another try after this failure. */
  hasNext(fault: Fault): boolean;
}

/** Resolves once the target has spoken. If that went to the client though it may be a failure, it gives that. */
export type Use = (link: Link, attempt: Attempt) => Promise<Fault | undefined>;
