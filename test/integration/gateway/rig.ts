import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { parseConfig } from "../../../functions/jobs.ts";
import { systemClock } from "../../../lib/clock.ts";
import { formatEndpoint } from "../../../lib/proxies/endpoint.ts";
import { originOf } from "../../../lib/sources/files.ts";
import { listedName } from "../../../lib/sources/identity.ts";
import { parseProxyList } from "../../../lib/sources/lists/parse.ts";
import { updateFleet } from "../../../lib/state/fleets.ts";
import { startGateway } from "../../../server/gateway/gateway.ts";
import { scripts } from "../../support/faulty-proxies.ts";
import { NEVER } from "../../support/prober-rig.ts";
import { tempDir } from "../../support/process.ts";
import { newStore, proxyState, seedFleet } from "../../support/seed.ts";

/** The gateway's pauses between readings are cut short. Its other waits are not. */
const clock = { ...systemClock, sleep: (millis, signal) => systemClock.sleep(millis >= 2000 ? 50 : millis, signal) };

/** A list of these proxies, each stored as healthy unless its `state` says otherwise, and gateways on that store. */
export async function pooled(
  upstreams: { url: string; state?: object }[],
  { gateway = {}, proxies = {}, ...sections } = {},
) {
  const [directory, store] = [tempDir(), newStore()];
  const file = join(directory, "proxies.txt");
  const settings = {
    gateway: { port: 0, drainTimeout: "0", ...gateway },
    proxies: { sources: [{ name: "acme", file }], ...proxies },
    ...sections,
  };
  const host = {
    config: parseConfig(settings, directory),
    store,
    clock,
    signal: NEVER,
    inLambda: false,
    scheduled: false,
  };
  const warnings: string[] = [];

  /** Gives their names. */
  async function list(listed: typeof upstreams) {
    writeFileSync(file, listed.map(({ url }) => `${url}\n`).join(""));
    const found = parseProxyList(readFileSync(file, "utf8"), file).proxies.map(({ endpoint, credentials }) => [
      listedName(endpoint, credentials),
      formatEndpoint(endpoint),
    ]);
    const states = found.map(([name, endpoint], index) => proxyState(name, { endpoint, ...listed[index].state }));
    await seedFleet(store, "acme", states);
    await updateFleet(store, "acme", () => ({ origin: { ...originOf(file, undefined), config: "" } }));
    return found.map(([name]) => name);
  }

  async function start(changes = {}) {
    const running = await startGateway({ ...host, ...changes }, host.config.gateway, (it) => warnings.push(it));
    onTestFinished(() => running.close());
    return { ...running, port: Number(new URL(running.url).port) };
  }

  const names = upstreams.length > 0 ? await list(upstreams) : [];
  return { ...(await start()), names, host, file, warnings, list, start };
}

/** So slow that it is all but never the first choice. */
export const lastResort = (proxy: { url: string }) => ({ url: proxy.url, state: { latencyMillis: 1e9 } });

export const withLogin = ({ url }: { url: string }, login: string) => ({ url: url.replace("//", `//${login}@`) });

/** Passes a connection on to the server at `port`, or else to the target of its first request, which is on loopback. */
export const passTo = (port?: number) => (socket, request: Buffer) => {
  const [method, address] = request.toString().split(" ");
  if (!port && method === "CONNECT") return scripts.forward()(socket, request);
  const next = connect(port ?? Number(new URL(address).port), "127.0.0.1").on("error", () => socket.destroy());
  // It reads only a connection's first request, so it must not get a second.
  const only = request.toString("latin1").replace("Connection: keep-alive", "Connection: close");
  next.write(port ? request : only.replace(new URL(address).origin, ""), "latin1");
  socket
    .on("close", () => next.destroy())
    .pipe(next)
    .pipe(socket);
};

/** A working upstream. */
export const FORWARD = passTo();
