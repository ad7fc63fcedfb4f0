import { connect, isIP, type Socket, type TcpNetConnectOpts } from "node:net";
import { connect as connectTls, type PeerCertificate, type SecureContext, TLSSocket } from "node:tls";
import { authorityOf } from "../proxies/endpoint.ts";
import { blame, failure, isOurs, isShortage, ProbeEnded, type Stage, STAGES } from "./blame.ts";
import type { Ticket } from "./ticket.ts";
import type { Tracer } from "./tracer.ts";

export interface Resumption {
  readonly ticket?: Ticket;
  readonly isRoutine?: boolean;
}

/**
 * One TCP connection and the layers on it. Whatever step it is in, `end` stops that step and closes them all,
 * which proxy agents do not guarantee.
 */
export class Connection {
  stage: Stage = STAGES.connect;
  handshakes = 0;
  isClosed = false;
  readonly tracer: Tracer | undefined;
  /** The lowest layer comes first. */
  readonly #layers: Socket[] = [];
  #sent = 0;
  #received = 0;
  #interrupt: ((error: Error) => void) | undefined;
  #endedBy: Error | undefined;
  readonly #connect: (options: TcpNetConnectOpts) => Socket;

  constructor(tracer?: Tracer, connectTcp: (options: TcpNetConnectOpts) => Socket = connect) {
    this.#connect = connectTcp;
    this.tracer = tracer;
  }

  /** The TCP socket also counts what the TLS layers on it move. */
  get sent(): number {
    return this.#layers[0]?.bytesWritten ?? this.#sent;
  }

  get received(): number {
    return this.#layers[0]?.bytesRead ?? this.#received;
  }

  get bytes(): number {
    return this.sent + this.received;
  }

  begin(stage: Stage): void {
    if (this.#endedBy) throw this.#endedBy;
    this.stage = stage;
    this.tracer?.begin(stage.name);
  }

  step<T>(stage: Stage, start: (resolve: (value: T) => void, reject: (error: Error) => void) => void): Promise<T> {
    return new Promise((resolve, reject) => {
      this.begin(stage);
      this.#interrupt = reject;
      start(resolve, reject);
    });
  }

  /** Hands `take` each read as Latin-1 text, and nothing at the end, until it gives or throws. Then pauses the socket. */
  read<T>(socket: Socket, take: (text: string | undefined) => T | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      function onRead(chunk?: Buffer): void {
        try {
          const taken = take(chunk?.toString("latin1"));
          if (taken === undefined) return;
          resolve(taken);
        } catch (error) {
          reject(error as Error);
        }
        socket.off("data", onRead).off("end", onRead).pause();
      }
      this.#interrupt = reject;
      if (this.#endedBy ?? socket.errored) reject(this.#endedBy ?? (socket.errored as Error));
      else if (socket.readableEnded) onRead();
      else socket.on("data", onRead).on("end", onRead).resume();
    });
  }

  /** Tries the addresses in turn. Each but the last gets an equal share of `timeoutMillis`. */
  async dial(addresses: readonly string[], port: number, timeoutMillis: number): Promise<Socket> {
    const errors: unknown[] = [];
    for (const [index, host] of addresses.entries()) {
      const giveUp = (): void => this.#interrupt?.(new ProbeEnded(failure("Timeout", "no address answered in time")));
      const share = index < addresses.length - 1 ? setTimeout(giveUp, timeoutMillis / addresses.length) : undefined;
      try {
        return await this.step<Socket>(STAGES.connect, (resolve) => {
          const socket: Socket = this.#own(this.#connect({ host, port, noDelay: true }));
          socket.on("connect", () => resolve(socket));
          this.tracer?.count(socket);
          this.tracer?.note(authorityOf({ host, port }));
        });
      } catch (error) {
        if (this.#endedBy || isShortage(error)) throw error;
        errors.push(error);
        if (share) this.tracer?.end(blame(error, STAGES.connect).message);
        this.#layers.pop()?.destroy();
      } finally {
        clearTimeout(share);
      }
    }
    // An address that we could reach says more than one that we could not.
    throw errors.find((error) => !isOurs(error)) ?? errors[0];
  }

  /** A full handshake renews the `ticket`, whether or not this one may resume it. */
  async secure(
    stage: Stage,
    socket: Socket,
    host: string,
    secureContext: SecureContext,
    { ticket, isRoutine }: Resumption = {},
  ): Promise<Socket> {
    const session = isRoutine ? ticket?.session : undefined;
    const secured = await this.step<Socket>(stage, (resolve) => {
      const servername = isIP(host) ? undefined : host;
      // Stated outright, or NODE_TLS_REJECT_UNAUTHORIZED=0 would pass a proxy that intercepts.
      const options = { socket, host, servername, secureContext, session, rejectUnauthorized: true };
      const layer: TLSSocket = this.#own(
        connectTls(options, () => {
          ticket?.noteHandshake(layer, session !== undefined);
          resolve(layer);
        }),
      );
      // OpenSSL verifies the chain. Node then checks the leaf's name, but first copies the whole chain into
      // objects, which costs a tenth of a probe. This gives it the leaf alone.
      layer.getPeerCertificate = leafOnly as TLSSocket["getPeerCertificate"];
      this.tracer?.watchTls(layer);
    }).catch((error: unknown) => {
      ticket?.noteFailure();
      throw error;
    });
    this.handshakes++;
    return secured;
  }

  end(error: Error): void {
    this.#endedBy ??= error;
    this.#interrupt?.(error);
    this.close();
  }

  close(): void {
    this.#sent = this.sent;
    this.#received = this.received;
    this.isClosed = true;
    this.#interrupt = undefined;
    while (this.#layers.length > 0) this.#layers.pop()?.destroy();
  }

  #own<Layer extends Socket>(socket: Layer): Layer {
    this.#layers.push(socket);
    return socket.on("error", (error) => this.#interrupt?.(error));
  }
}

function leafOnly(this: TLSSocket): PeerCertificate {
  return TLSSocket.prototype.getPeerCertificate.call(this, false);
}
