import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { type Endpoint, formatEndpoint } from "../../lib/proxies/endpoint.ts";
import { freePort } from "./process.ts";

/** What a scripted proxy does once a connection's first bytes have come. */
export type Script = (socket: Socket, request: Buffer) => void;

const answer =
  (text: string | Buffer): Script =>
  (socket) =>
    socket.end(text);

/** A working HTTP proxy, for loopback targets only. */
const forward =
  (delayMillis = 0, established = "HTTP/1.1 200 OK\r\n\r\n"): Script =>
  (socket, request) => {
    const [method, address = ""] = request.toString().split(" ");
    const { port, origin } = new URL(method === "CONNECT" ? `http://${address}` : address);
    setTimeout(() => {
      if (socket.destroyed) return;
      const target = connect({ host: "127.0.0.1", port: Number(port), noDelay: true }, () => {
        if (method === "CONNECT") socket.write(established);
        else target.write(request.toString().replace(origin, ""));
      });
      target.on("error", () => {}).on("close", () => socket.destroySoon());
      socket.on("close", () => target.destroy());
      socket.pipe(target).pipe(socket);
    }, delayMillis);
  };

/** Hands the connection to another proxy on loopback. */
const relay =
  (port: number): Script =>
  (socket, request) => {
    const next = connect({ host: "127.0.0.1", port, noDelay: true });
    next.on("error", () => {}).on("close", () => socket.destroySoon());
    socket.on("close", () => next.destroy());
    next.write(request);
    socket.pipe(next).pipe(socket);
  };

/** Sends `start`, then `again` for as long as it is read. */
const pouring =
  (start: string, again: string): Script =>
  (socket) => {
    const batch = Buffer.from(again.repeat(Math.ceil(65_536 / again.length)));
    const pour = () => socket.write(batch, (error) => error || pour());
    socket.write(start);
    pour();
  };

const BILL = "<h1>Your plan has expired. Pay to continue.</h1>";

export const scripts = {
  answer,
  forward,
  relay,
  silent: (() => {}) as Script,
  hangUp: ((socket) => socket.end()) as Script,
  reset: ((socket) => socket.resetAndDestroy()) as Script,
  notHttp: answer("SSH-2.0-OpenSSH_9.2\r\n"),
  billingPage: answer(`HTTP/1.1 200 OK\r\nContent-Length: ${BILL.length}\r\n\r\n${BILL}`),
  truncated: answer("HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\npong"),
  /** Grants the tunnel, then says nothing. */
  deadTunnel: ((socket) => socket.write("HTTP/1.1 200 OK\r\n\r\n")) as Script,
  dripping: ((socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    const timer = setInterval(() => socket.write("."), 20);
    socket.on("close", () => clearInterval(timer));
  }) as Script,
  pouring,
  endless: pouring("HTTP/1.1 200 OK\r\n\r\npong", "."),
};

interface Options {
  scheme?: Endpoint["scheme"];
  /** A loopback address. */
  host?: string;
  port?: number;
  /** Makes it an https proxy. */
  tls?: { key: string; cert: string };
  /** Otherwise the prober's request for a host that cannot exist gets a 502, as from any proxy, and is not counted. */
  scriptsDecoys?: boolean;
}

/** A proxy in this process. Assign to `script` to change its behaviour; `requests` holds what each connection sent first. */
export async function startScriptedProxy(
  script: Script,
  { host = "127.0.0.1", port = 0, tls, scheme, scriptsDecoys }: Options = {},
) {
  const sockets = new Set<Socket>();
  function accept(socket: Socket) {
    proxy.connections++;
    sockets.add(socket);
    proxy.mostOpen = Math.max(proxy.mostOpen, sockets.size);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    socket.once("data", (request) => {
      if (!scriptsDecoys && request.includes("GET http://xxxx")) {
        proxy.connections--;
        return void socket.end("HTTP/1.1 502 Bad Gateway\r\n\r\n");
      }
      proxy.requests.push(request.toString());
      proxy.script(socket, request);
    });
  }
  const server = tls ? createTlsServer({ ...tls, noDelay: true }, accept) : createServer({ noDelay: true }, accept);
  await once(server.listen({ host, port, backlog: 4096 }), "listening");
  const endpoint = { scheme: scheme ?? (tls ? "https" : "http"), host, port: (server.address() as AddressInfo).port };
  const proxy = {
    endpoint: endpoint as Endpoint,
    port: endpoint.port,
    url: formatEndpoint(endpoint),
    script,
    requests: [] as string[],
    connections: 0,
    mostOpen: 0,
    open: () => sockets.size,
    async stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return proxy;
}

/** A port that nothing listens on. */
export const deadEndpoint = async (): Promise<Endpoint> => ({
  scheme: "http",
  host: "127.0.0.1",
  port: await freePort(),
});
