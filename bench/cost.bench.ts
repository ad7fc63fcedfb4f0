// A month of the probe job on AWS with the default config and an https target. The bundled functions run on a real
// schedule under their sizes' CPU shares, for three minutes, and a steady round of each fleet is priced.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { builtFunction } from "../test/support/build.ts";
import { startDynalite } from "../test/support/dynamo.ts";
import { startSquid } from "../test/support/proxies.ts";
import { describeRun, DOLLARS, MINUTES_A_MONTH, monthly } from "./cost/prices.ts";
import { LIST, listOf, startStack } from "./cost/stack.ts";
import { startNginx } from "./probe/nginx.ts";
import { printTargets, rounded } from "./probe/usage.ts";

const MAX_DOLLARS = { 10: 7, 1000: 25, 10_000: 90 };
const SIZES = process.env.PROXIES?.split(",").map(Number) ?? Object.keys(MAX_DOLLARS).map(Number);

/** What loopback does not show. */
const ASSUMED = {
  /** The last probe's round trips, and the table's. */
  networkSeconds: 1,
  /** Ten packets' headers, and a host name in place of an address. */
  moreBytesOut: 10 * 52 + 40,
  /** Real latencies and histories compress less. This is the most that the probe-store benchmark allows. */
  writeUnitsAProxy: 0.05,
  /** Both ways, with a public certificate chain. */
  natBytesAProbe: 8000,
  /** Three of the fleet, and two of each function that reports. */
  metrics: { alone: 5, withWorkers: 7 },
};

/** How long a run waits for the last one's lease, on average, when each starts anywhere in its minute. */
function leaseWait(seconds: number) {
  let [random, freeAt, waited] = [1, 0, 0];
  for (let minute = 0; minute < MINUTES_A_MONTH; minute++) {
    random = (random * 48_271) % 2_147_483_647;
    const at = 60 * (minute + random / 2_147_483_647);
    waited += Math.max(0, freeAt - at);
    freeAt = Math.max(freeAt, at) + Math.min(seconds, 59);
  }
  return waited / MINUTES_A_MONTH;
}

const [dynalite, nginx, squid] = await Promise.all([startDynalite(), startNginx(), startSquid()]);
await builtFunction("probe-proxies");
const sent = { bytes: 0, connections: 0 };
/** The smallest fleet goes through this, which counts what a probe sends. */
const relay = createServer({ noDelay: true }, (client) => {
  const upstream = connect({ host: "127.0.0.1", port: squid.port, noDelay: true }).on("error", () => {});
  sent.connections += 1;
  client.on("data", ({ length }) => (sent.bytes += length)).on("error", () => upstream.destroy());
  client.pipe(upstream).pipe(client);
});
await once(relay.listen(0, "127.0.0.1"), "listening");

const start = Date.now();
async function measure(proxies: number) {
  const settings = { files: [LIST], healthCheck: { url: nginx.urls.https }, ca: nginx.ca.pem, refusedAddresses: [] };
  const list = listOf(proxies === SIZES[0] ? relay.address().port : squid.port, proxies);
  const stack = await startStack(dynalite, { proxies: settings }, { list });
  // The first round is always a worker's, and the second warms the scheduled function. Ranges run a minute later.
  const rounds = [0, 1].map((round) => stack.round(start + round * 60_000, round));
  await sleep(start + 120_000 - Date.now());
  const before = { ...stack.used };
  // A steady round resumes its TLS sessions, and so sends more than the first.
  Object.assign(sent, { bytes: 0, connections: 0 });
  const [last] = await Promise.all([stack.coordinate(start + 120_000, 2), ...rounds]);
  await stack.stop();
  const runs = stack.runs.filter(({ round, role }) => round === (role === "worker" ? 1 : 2));
  assert.equal(runs.filter(({ role }) => role === "worker").length, last.length);
  assert.equal(
    runs.reduce((probed, { result }) => probed + (result.probed ?? 0), 0),
    proxies,
  );
  const used = (units) => stack.used[units] - before[units];
  return { proxies, deployment: stack.deployment, runs, readUnits: used("readUnits"), writeUnits: used("writeUnits") };
}
const measured = await Promise.all(SIZES.map(measure)).finally(async () => {
  relay.close();
  await Promise.all([dynalite, nginx, squid].map((server) => server.stop()));
});

console.table(measured.flatMap(({ proxies, runs }) => runs.map((run) => ({ proxies, ...describeRun(run) }))));
const bytesAProbe = sent.bytes / sent.connections + ASSUMED.moreBytesOut;
console.log(`A probe sends ${rounded(sent.bytes / sent.connections)} bytes, priced as ${rounded(bytesAProbe)}.`);
const rows = measured.map(({ proxies, runs, writeUnits, ...rest }) => {
  const billed = runs.map((run) => {
    const seconds = run.seconds + (run.result.probed ? ASSUMED.networkSeconds : 0);
    return { ...run, seconds: seconds + (run.role === "scheduled" ? leaseWait(seconds) : 0) };
  });
  const nat = DOLLARS.natGateway + (proxies * ASSUMED.natBytesAProbe * MINUTES_A_MONTH * DOLLARS.natGigabyte) / 1e9;
  return {
    proxies,
    "write units": writeUnits,
    ...monthly({
      ...rest,
      job: "probe-proxies",
      runs: billed,
      writeUnits: Math.max(writeUnits, proxies * ASSUMED.writeUnitsAProxy),
      metrics: runs.length > 1 ? ASSUMED.metrics.withWorkers : ASSUMED.metrics.alone,
      bytesOut: proxies * bytesAProbe,
    }),
    "NAT, apart": rounded(nat),
  };
});
console.table(rows);
printTargets(
  rows.map(({ proxies, total }) => [`dollars for ${proxies} proxies`, total, MAX_DOLLARS[proxies] ?? Infinity]),
);
