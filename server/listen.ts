import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { Socket } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { HOUR } from "../lib/clock.ts";
import type { Host } from "../lib/runtime/job.ts";
import { childController } from "../lib/signals.ts";
import { checkExposure, listen, type TokenReader } from "./access.ts";
import { routes } from "./routes.ts";
import { ServedPool } from "./served-pool.ts";

/** Visitors must not use up the descriptors that probes need. */
const MAX_CONNECTIONS = 128;
/** A balancer must be the one to close an idle connection, or it may send a request into our close. Envoy waits an hour. */
const KEEP_ALIVE_MILLIS = 2 * HOUR;

export interface Dashboard {
  readonly url: string;
  /** Serves another config from now on, on the same port. Throws if that would not be safe. */
  readonly use: (config: Host["config"], token?: TokenReader) => Promise<void>;
  readonly close: () => Promise<void>;
}

interface Settings {
  readonly address: string;
  readonly port: number;
  readonly token?: TokenReader;
  readonly warn?: (message: string) => void;
}

/** Serves what is in `host.store`, and writes nothing to it but bans. */
export async function startDashboard(host: Host, { address, port, token, warn }: Settings): Promise<Dashboard> {
  checkExposure(address, await token?.());
  const serving = childController(host.signal);
  const pool = new ServedPool({ ...host, signal: serving.signal });
  let app = routes(host, token, pool, warn);
  // Left to itself, the adapter replaces the global Request and Response, which the jobs use too.
  const listener = getRequestListener((request, bindings) => app.fetch(request, bindings), {
    overrideGlobalObjects: false,
  });
  const server = createServer(
    { keepAliveTimeout: KEEP_ALIVE_MILLIS },
    (request, response) => void listener(request, response),
  );
  limitConnections(server);
  return {
    url: `${await listen(server, "the dashboard", { host: address, port })}/`,
    async use(config, nextToken) {
      checkExposure(address, await nextToken?.());
      pool.use(config);
      app = routes({ ...host, config }, nextToken, pool, warn);
    },
    async close() {
      serving.abort();
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}

/** A new connection is never refused, since it may be the kubelet's. The one that has been idle longest makes room. */
function limitConnections(server: Server): void {
  const idle = new Set<Socket>();
  const busy = new Set<Socket>();
  const forget = (socket: Socket): boolean => idle.delete(socket) || busy.delete(socket);
  server.on("connection", (socket) => {
    const [oldest] = idle.size > 0 ? idle : busy;
    if (oldest && idle.size + busy.size >= MAX_CONNECTIONS) forget(oldest.destroy());
    idle.add(socket.once("close", () => forget(socket)));
  });
  server.prependListener("request", ({ socket }, response) => {
    if (forget(socket)) busy.add(socket);
    response.once("finish", () => forget(socket) && idle.add(socket));
  });
}
