import type { Socket } from "node:net";
import { SECOND } from "../../lib/clock.ts";
import { failure, type Fault, NOT_HTTP, ProbeEnded, socksHint, STAGES } from "../../lib/prober/blame.ts";
import { ENDLESS, MAX_INTERIM_REPLIES } from "../../lib/prober/http.ts";
import type { Attempt, Call } from "./call.ts";
import type { Client } from "./client.ts";
import type { Link } from "./dialer.ts";
import { replyHead, requestHead, trailerLines, upgradeOf } from "./heads.ts";
import { isHeldBack, LoginGuard } from "./login-guard.ts";
import { BodyDecoder, chunkOf, Malformed, parseReply, type Reply, type Request } from "../../lib/http-message.ts";
import { headerText, ownReply, PROXY_HEADER } from "./refusal.ts";
import { doubtOf, mayBeTheSites, ownRefusal, reusableMillis } from "./reply-rules.ts";
import type { Route } from "./router.ts";
import { drained, Reader } from "./wire.ts";

/** A body up to this size is kept, so that it can be sent again if an upstream refuses it. */
const MAX_KEPT_BODY_BYTES = 64 * 1024;
const REPLY_START = /^(?:HTTP\/|(?:H|HT|HTT|HTTP)$)/;
const WITHHELD = "The upstream's error page is withheld, since it repeats the upstream's login.\n";

/** A link's reader lasts as long as the link, over all its requests. */
const readers = new WeakMap<Socket, Reader>();

interface Exchange {
  readonly call: Call;
  readonly authority: string;
  readonly path: string;
  readonly request: Request;
  readonly client: Client;
}

/** One upstream's turn at an exchange. */
interface Try extends Exchange {
  readonly link: Link;
  readonly reader: Reader;
  readonly guard: LoginGuard | undefined;
  /** Called once the reply's head has been passed on. */
  readonly onBegun: () => void;
}

/** Answers a request for an http:// URL. Resolves once the reply has begun, with what may be wrong with it. */
export async function forward(route: Route, exchange: Exchange): Promise<Fault | undefined> {
  const { call, client, request, authority, path } = exchange;
  const upload = new Upload(exchange);
  client.watch({
    onLeft: () => call.abandon(),
    onIdle: (millis) => call.end(new ProbeEnded(failure("Timeout", `waited ${millis / SECOND} s for the reply`))),
  });
  client.invite();

  async function use(link: Link, attempt: Attempt): Promise<Fault | undefined> {
    const { connection, socket, isRelay, credentials, early } = link;
    await attempt.commit();
    const reader = readers.get(socket) ?? new Reader(socket, Buffer.concat(early).toString("latin1"));
    readers.set(socket, reader);
    const guard = isRelay && credentials ? new LoginGuard(credentials) : undefined;
    let doubt: Fault | undefined;

    async function receive(turn: Try): Promise<void> {
      const reply = await finalReply(turn);
      const refusal = isRelay && ownRefusal(reply, request.method, credentials);
      if (refusal && (!mayBeTheSites(reply) || (upload.canRepeat && attempt.hasNext(refusal)))) {
        // At once, so that no more of the body is taken.
        connection.close();
        call.mayBeApplied = !upload.canRepeat;
        throw new ProbeEnded(refusal);
      }
      doubt = doubtOf(reply, isRelay, credentials);
      await (reply.status === 101 ? switchProtocols(turn, reply) : passOn(turn, reply));
    }

    await connection.step<void>(isRelay ? STAGES.relay : STAGES.reply, (onBegun, reject) => {
      call.mayBeApplied = true;
      void upload.send(requestHead(request, authority, path, link), socket, attempt);
      receive({ call, client, request, authority, path, link, reader, guard, onBegun }).catch((error: Error) => {
        reject(error instanceof Malformed ? badReply(`${NOT_HTTP}: ${error.message}`) : error);
        connection.close();
      });
    });
    return doubt;
  }
  return route(call, use).catch((error: unknown) => Promise.reject(upload.fault ?? error));
}

/** A request's body on its way, to one upstream after another. */
class Upload {
  /** What is wrong with the client's body. */
  fault: unknown;
  readonly #exchange: Exchange;
  /** All that has been read, as it was sent on. */
  #kept = "";
  #bytes = 0;

  /** Throws if what has come so far is malformed. */
  constructor(exchange: Exchange) {
    this.#exchange = exchange;
    this.#take();
  }

  get canRepeat(): boolean {
    return this.#bytes <= MAX_KEPT_BODY_BYTES;
  }

  /** Sends until the body ends or the socket closes. */
  async send(head: string, socket: Socket, attempt: Attempt): Promise<void> {
    const { call, client } = this.#exchange;
    const { body } = client;
    socket.write(head + this.#kept, "latin1");
    try {
      while (!body.isDone) {
        await drained(socket);
        if (socket.writable) await client.moreBody();
        if (!socket.writable) return;
        socket.write(this.#take(), "latin1");
        if (!this.canRepeat) this.#kept = "";
      }
      attempt.expectAnswer();
    } catch (error) {
      this.fault = error;
      call.abandon();
    }
  }

  #take(): string {
    const { request, client } = this.#exchange;
    const { body } = client;
    const data = client.reader.take(body);
    const piece =
      request.framing === "chunked" ? chunkOf(data, body.isDone ? trailerLines(body.trailers) : undefined) : data;
    this.#bytes += data.length;
    this.#kept += piece;
    return piece;
  }
}

async function finalReply({ request, client, link, reader, guard }: Try): Promise<Reply> {
  for (let interim = 0; interim <= MAX_INTERIM_REPLIES; interim++) {
    const head = await reader.head(REPLY_START);
    if (head === undefined) {
      const hint = link.isRelay ? socksHint(Buffer.from(reader.unread, "latin1")) : undefined;
      if (hint) throw new ProbeEnded(hint);
      throw badReply(reader.unread ? NOT_HTTP : "the connection was closed with no reply");
    }
    const reply = parseReply(head, request.method);
    if (reply.status >= 200 || reply.status === 101) return reply;
    // A client that waited for a 100 has had ours.
    if (reply.status !== 100) client.inform(`${replyHead(reply, guard)}\r\n`);
  }
  throw badReply(ENDLESS);
}

async function passOn({ request, client, link, reader, guard, onBegun }: Try, reply: Reply): Promise<void> {
  // A server that answers before it has the whole request may never read the rest.
  const wasSent = client.body.isDone && link.socket.writableLength === 0;
  const reusableUntil = performance.now() + (wasSent ? reusableMillis(request, reply) : 0);
  const body = new BodyDecoder(reply.framing);
  const hasLength = typeof reply.framing === "number";
  // In chunks, a reply that has no length shows whether it is whole.
  const isChunked = !hasLength && !request.isOld;
  const isFramed = hasLength || isChunked;
  let hasBegun = false;
  try {
    for (;;) {
      const taken = reader.take(body);
      const data = guard ? await guard.pass(reply, taken, body.isDone) : taken;
      if (!client.socket.writable || (data === undefined && hasBegun)) throw badReply("the reply cannot be passed on");
      if (data === undefined) {
        link.connection.close();
        client.answer(ownReply(reply.status, { [PROXY_HEADER]: nameOf(link), "Content-Type": "text/plain" }, WITHHELD));
        return onBegun();
      }
      const piece = isChunked ? chunkOf(data, body.isDone ? trailerLines(body.trailers, guard) : undefined) : data;
      if (hasBegun) client.write(piece);
      else if (data || body.isDone || !guard || !isHeldBack(reply)) {
        client.reply(`${replyHead(reply, guard, isChunked)}${PROXY_HEADER}: ${nameOf(link)}\r\n`, piece, {
          isLast: !isFramed,
        });
        hasBegun = true;
        onBegun();
      }
      if (body.isDone) break;
      if (client.socket.writableNeedDrain) await drained(client.socket);
      if (!(await reader.ready())) body.end();
    }
  } catch (error) {
    if (!hasBegun) throw error;
    link.connection.close();
    return isFramed ? client.finish({ isLast: true }) : client.cut();
  }
  keepOrClose(link, reader, reusableUntil - performance.now());
  client.finish();
}

function keepOrClose({ connection, keep }: Link, reader: Reader, millis: number): void {
  const close = (): void => connection.close();
  if (millis <= 0 || reader.unread) return close();
  // Whatever comes now is no reply. The next request ends this wait.
  reader.ready().then(close, close);
  keep(millis);
}

/** Such as to a WebSocket. From then on, bytes pass both ways as they are. */
async function switchProtocols(turn: Try, reply: Reply): Promise<void> {
  const { call, request, client, link, reader, guard, onBegun } = turn;
  if (!upgradeOf(request)) throw badReply("the reply switches to another protocol");
  client.begin(`${replyHead(reply, guard)}${PROXY_HEADER}: ${nameOf(link)}\r\nConnection: Upgrade\r\n\r\n`);
  onBegun();
  client.tunnel = call;
  link.socket.allowHalfOpen = true;
  // The client's close, which follows both ends, closes the link.
  await Promise.all([copy(client.reader, link.socket), copy(reader, client.socket)]).catch(() => client.cut());
}

async function copy(from: Reader, to: Socket): Promise<void> {
  const stream = new BodyDecoder("close");
  while (await from.ready()) {
    if (!to.write(from.take(stream), "latin1")) await drained(to);
  }
  to.end();
}

function nameOf({ name }: Link): string {
  return headerText(name);
}

function badReply(message: string): ProbeEnded {
  return new ProbeEnded(failure("BadResponse", message));
}
