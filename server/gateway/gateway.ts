import { type AddressInfo, createServer } from "node:net";
import { LRUCache } from "lru-cache";
import { LoginReader, type ParseList, proxies, readNetwork } from "../../functions/probe-proxies/job.ts";
import { type Clock, MINUTE } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import type { GatewayConfig } from "../../lib/runtime/config/gateway.ts";
import { withEnvironment } from "../../lib/runtime/environment.ts";
import type { Host } from "../../lib/runtime/job.ts";
import { childController } from "../../lib/signals.ts";
import { listen } from "../access.ts";
import { forgetListeners } from "./blocks.ts";
import { Client } from "./client.ts";
import { Dialer } from "./dialer.ts";
import { Door } from "./door.ts";
import { Evidence } from "./evidence.ts";
import { Limits } from "./limits.ts";
import { Members } from "./members.ts";
import type { Request } from "../../lib/http-message.ts";
import { Meter } from "./meter.ts";
import { createMetrics } from "./metrics.ts";
import { ownPages } from "./own-pages.ts";
import { Picker } from "./picker.ts";
import { Refusal } from "./refusal.ts";
import { type Access, Requests } from "./requests.ts";
import { router } from "./router.ts";
import { Sessions } from "./sessions.ts";
import { Slots } from "./slots.ts";

/** Past the limit, this many more connections are taken: to be told so, and for the kubelet. */
const SPARE_CONNECTIONS = 256;
const BACKLOG = 4096;

type Warn = (message: string) => void;

export interface Gateway {
  readonly url: string;
  /** Takes a changed config's sources, tokens, sites, CA and address guard. If it throws, nothing has changed. */
  readonly use: (host: Host) => Promise<void>;
  /** Stops listening, and gives open connections `drainTimeout` to end. */
  readonly close: () => Promise<void>;
}

/** A forward proxy over the pool in `host.store`. It starts even if the store is away or the pool is empty. */
export async function startGateway(
  host: Host,
  settings: GatewayConfig,
  report: Warn,
  { parse, logAccess }: { parse?: ParseList; logAccess?: (access: Access) => void } = {},
): Promise<Gateway> {
  const { clock, store } = host;
  const { maxConnections, idleTimeout: idleMillis } = settings;
  const warn = withoutRepeats(report, clock);
  const pool = new Members(host, new LoginReader(parse), warn);
  const evidence = new Evidence(report);
  const picker = new Picker(pool.roster, evidence);
  const metrics = createMetrics(pool, picker, clock);
  const meter = new Meter({ store, clock, warn, onCounted: metrics.counted });
  const dialer = new Dialer(settings.connectTimeout);
  const [sessions, limits, door] = [new Sessions(store, clock, warn), new Limits(), new Door()];
  const route = router({ pool, picker, evidence, dialer, metrics, meter, clock, sessions, limits });
  const requests = new Requests({ route, door, pool, meter, metrics, idleMillis, checkRoom, warn, logAccess });
  const clients = new Slots<Client>();
  const [closing, closed] = [childController(), childController()];
  const full = `the gateway has ${maxConnections} connections, its limit (gateway.maxConnections)`;
  const answerOwn = ownPages({ pool, sessions, door, metrics: metricsText, stopping: closing.signal });

  async function use(next: Host): Promise<void> {
    const { gateway, proxies: probing = proxies.parse({}) } = next.config;
    const changeTokens = await door.prepare(next, settings.address, warn);
    dialer.use(await withEnvironment(next, (environment) => readNetwork(environment, probing)));
    changeTokens();
    pool.use(next);
    limits.use(gateway?.sites ?? {});
    await meter.use(next.config);
  }

  function metricsText(): Promise<string> {
    meter.count();
    return metrics.text(clients.size);
  }

  function checkRoom(): void {
    if (closing.signal.aborted) throw new Refusal(503, "the gateway is stopping");
    if (clients.size <= maxConnections) return;
    warn(full);
    throw new Refusal(503, full);
  }

  function onRequest(request: Request, client: Client): void {
    if (request.method === "CONNECT" || !request.url.startsWith("/")) void requests.serve(request, client);
    else answerOwn(request, client).catch((error: unknown) => client.refuse(requests.refusalOf(error)));
  }

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    socket.on("close", clients.add(new Client(socket, idleMillis, onRequest))).on("close", forgetListeners);
  });
  server.maxConnections = maxConnections + SPARE_CONNECTIONS;
  server.on("drop", () => warn(full));

  await use(host);
  await pool.read();
  const url = await listen(server, "the gateway", { host: settings.address, port: settings.port, backlog: BACKLOG });
  dialer.avoid(server.address() as AddressInfo);
  // Such as a failed accept, when descriptors run out.
  server.on("error", (error) => warn(`a connection could not be taken: ${messageOf(error)}`));
  const following = pool.follow(closing.signal, () => void requests.closeBarredTunnels(clients.items));
  const metering = meter.run(closed.signal);

  return {
    url,
    use,
    async close() {
      closing.abort();
      for (const client of clients.items) client.stop();
      const cut = setTimeout(() => clients.items.forEach((client) => client.cut()), settings.drainTimeout);
      await Promise.all([new Promise((resolve) => server.close(resolve)), following]);
      clearTimeout(cut);
      dialer.close();
      closed.abort();
      await metering;
    },
  };
}

/** Says each thing at most once a minute. */
function withoutRepeats(report: Warn, clock: Clock): Warn {
  const saidAt = new LRUCache<string, number>({ max: 1000 });
  return (message) => {
    if (Math.abs(clock.now() - (saidAt.get(message) ?? -Infinity)) < MINUTE) return;
    saidAt.set(message, clock.now());
    report(message);
  };
}
