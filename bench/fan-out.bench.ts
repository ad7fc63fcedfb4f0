// The whole fan-out under each function's CPU share: the scheduled function, the worker that it hands the round to, and
// the workers that probe. Then the coordinator alone over 100,000 proxies, from a list and from a cluster.
// CPU shares need root and cgroup v1. The cluster of 100,000 is a stand-in that only lists. PROXIES shortens it.
import assert from "node:assert/strict";
import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { systemClock } from "../lib/clock.ts";
import { proxyId, proxyIdentity } from "../lib/proxies/proxy.ts";
import { listedName, namedFleet } from "../lib/sources/identity.ts";
import { bucketOf, readRecords } from "../lib/state/buckets.ts";
import { listFleets, openFleet } from "../lib/state/fleets.ts";
import { openDynamoDb } from "../lib/store/dynamodb.ts";
import { startDynalite } from "../test/support/dynamo.ts";
import { startSquid } from "../test/support/proxies.ts";
import { proxyState, writeRecords } from "../test/support/seed.ts";
import { startTarget } from "../test/support/target.ts";
import { describeRun } from "./cost/prices.ts";
import { LIST, listOf, startStack } from "./cost/stack.ts";
import { startNginx } from "./probe/nginx.ts";
import { printTargets } from "./probe/usage.ts";

const PROXIES = Number(process.env.PROXIES ?? 30_000);
const PLANNED = Number(process.env.PLANNED ?? 100_000);
const ROUNDS = 2;

const [dynalite, nginx, squid] = await Promise.all([startDynalite(), startNginx(), startSquid()]);
const storeOf = ({ table }) => openDynamoDb(dynalite.client, table, systemClock);
// Over TLS, two cores cannot also run the proxy and the target for so many.
const settings = { fleet: "fleet", healthCheck: { url: nginx.urls.http }, refusedAddresses: [] };
const runs = [];
const targets = [];

async function fanOut() {
  const stack = await startStack(
    dynalite,
    { proxies: { ...settings, files: [LIST] } },
    { list: listOf(squid.port, PROXIES) },
  );
  // Each run starts at the end of its minute, so that the queue holds its messages for no time.
  const start = Date.now() - 59_000;
  await Promise.all(
    Array.from({ length: ROUNDS }, (_, round) =>
      sleep(round * 60_000).then(() => stack.round(start + round * 60_000, round)),
    ),
  ).finally(() => stack.stop());
  const [fleet] = (await listFleets(storeOf(stack))).fleets;
  const { records } = await readRecords(storeOf(stack), fleet, Date.now());
  const onTime = records.filter(({ checks }) => checks.default.recent === 2 ** (ROUNDS + 1) - 1);
  runs.push(...stack.runs.map((run) => ({ proxies: PROXIES, round: run.round, ...describeRun(run) })));
  targets.push(["proxies that did not pass exactly one probe a minute", PROXIES - onTime.length, 0]);
}

/** A real API server would take many minutes to fill. This one only lists. */
function startApiServer() {
  const objectOf = (index) => ({
    apiVersion: "kube-rounds.dev/v1alpha1",
    kind: "Proxy",
    metadata: {
      name: `proxy-${index}`,
      namespace: "crawl",
      uid: randomUUID(),
      generation: 1,
      resourceVersion: "1",
      labels: { vendor: "acme" },
    },
    spec: { endpoint: { host: `proxy-${index}.invalid`, port: 3128 } },
    status: {
      latencyMillis: randomInt(1000),
      probedEndpoint: `http://proxy-${index}.invalid:3128`,
      conditions: [
        {
          type: "Healthy",
          status: "True",
          reason: "ProbeSucceeded",
          message: "",
          observedGeneration: 1,
          lastTransitionTime: new Date().toISOString(),
        },
      ],
    },
  });
  return startTarget({
    respond(request, response) {
      const { pathname, searchParams } = new URL(request.url, "http://localhost");
      const from = Number(searchParams.get("continue"));
      const to = Math.min(PLANNED, from + Number(searchParams.get("limit")));
      const items = Array.from({ length: to - from }, (_, index) => objectOf(from + index));
      const page = {
        kind: "ProxyList",
        metadata: { resourceVersion: "1", ...(to < PLANNED && { continue: String(to) }) },
        items,
      };
      const resources = ["proxies", "proxies/status"].map((name) => ({ name, kind: "Proxy", namespaced: true }));
      response.end(JSON.stringify(pathname.endsWith("/proxies") ? page : { resources }));
    },
  });
}

/** Its messages are not delivered. */
async function coordinate(source, nameOf, config, options) {
  const stack = await startStack(dynalite, config, options);
  const [store, now] = [storeOf(stack), Date.now()];
  const { fleet } = await openFleet(store, namedFleet(settings.fleet), { now });
  const buckets = Array.from({ length: fleet.bucketCount }, () => []);
  for (let index = 0; index < PLANNED; index++) {
    const { name, endpoint, line, labels, ...state } = proxyState(nameOf(index), { latencyMillis: randomInt(1000) });
    const proxy = {
      name,
      id: proxyId(name),
      identity: proxyIdentity("", endpoint),
      endpoint,
      line,
      labels,
      unlistedAt: 0,
    };
    buckets[bucketOf(name, fleet.bucketCount)].push({ proxy, checks: { default: state } });
  }
  for (const [index, records] of buckets.entries()) await writeRecords(store, fleet.id, { index }, records, now);
  const messages = await stack.coordinate(Date.now(), 0).finally(() => stack.stop());
  const run = stack.runs.at(-1);
  assert.match(
    run.result.summary,
    new RegExp(`${PLANNED.toLocaleString("en-US")} healthy.* ${messages.length} worker`),
  );
  runs.push({ proxies: PLANNED, round: source, ...describeRun(run), messages: messages.length });
  targets.push(
    [`coordinator, ${source}: seconds`, run.seconds, 60],
    [`coordinator, ${source}: MB`, run.peakMegabytes, run.megabytes],
  );
}

const api = await startApiServer();
try {
  if (PROXIES > 0) await fanOut();
  const gateway = { scheme: "http", host: "127.0.0.1", port: squid.port };
  const inList = (index) => listedName(gateway, { username: `user-${index}` });
  await coordinate("list", inList, { proxies: { ...settings, files: [LIST] } }, { list: listOf(squid.port, PLANNED) });
  const KUBE = JSON.stringify({
    clusters: [{ name: "a", cluster: { server: api.origin, "insecure-skip-tls-verify": true } }],
    users: [{ name: "a", user: { token: "token" } }],
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
    "current-context": "a",
  });
  const config = { kubernetes: { kubeconfig: { env: "KUBE" } }, proxies: settings };
  await coordinate("cluster", (index) => `crawl/proxy-${index}`, config, { env: { KUBE } });
} finally {
  console.table(runs);
  await Promise.all([dynalite, nginx, squid, api].map((server) => server.stop()));
}
printTargets(targets);
