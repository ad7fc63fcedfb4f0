// Five scheduled minutes of the bundled function over 10,000 Proxy objects: writes, memory and CPU of the last three.
// The API server's audit log counts the writes. Most correct a first latency, taken while that server used the same cores.
import assert from "node:assert/strict";
import { startDeployment } from "./probe/deployment.ts";
import { median, printTargets, rounded } from "./probe/usage.ts";

const PROXIES = Number(process.env.PROXIES ?? 10_000);

const deployment = await startDeployment(PROXIES);
console.error(`Created ${PROXIES} objects. Probing them until each has its status.`);
try {
  const runs = { first: await deployment.invoke({}) };
  // A run that could not write every first status leaves the rest to the next.
  for (let written = runs.first.kubernetesWrites; written < PROXIES;) {
    const { kubernetesWrites, result } = await deployment.invoke({});
    assert.ok(kubernetesWrites > 0, `A run wrote no status: ${result.summary}. ${result.errors[0] ?? ""}`);
    written += kubernetesWrites;
    console.error(`${written} statuses written.`);
  }
  // The first latencies are taken while the API server, on these same cores, writes every status. Later runs correct them.
  const minute = () => deployment.invoke({ scheduledTime: new Date().toISOString() });
  const settling = { "minute 1": await minute(), "minute 2": await minute() };
  const before = await deployment.latencies();
  const last = { "minute 3": await minute(), "minute 4": await minute(), "minute 5": await minute() };
  const steady = last["minute 5"];
  const inAll = (figure) => Object.values(last).map((run) => run[figure]);
  assert.match(steady.result.summary, / 0 unhealthy;/);

  const rows = Object.entries({ ...runs, ...settling, ...last }).map(([name, run]) => [
    name,
    {
      probes: run.result.probed,
      seconds: rounded(run.seconds, 1),
      "CPU s": rounded(run.cpuMillis / 1000, 1),
      "peak MB": rounded(run.peakMegabytes),
      "write units": run.writeUnits,
      "read units": run.readUnits,
      "API writes": run.kubernetesWrites,
      "log bytes": run.logBytes,
    },
  ]);
  console.table(Object.fromEntries(rows));
  const moves = (await deployment.latencies()).flatMap((now, at) => (now === before[at] ? [] : `${before[at]}→${now}`));
  console.log(`Latencies that moved in those minutes, in ms: ${moves.slice(0, 100).join(" ") || "none"}`);
  printTargets([
    ["share of the fleet not probed in the minute", Math.max(0, 1 - steady.result.probed / PROXIES), 0.05],
    ["DynamoDB write units a proxy a minute", steady.writeUnits / PROXIES, 0.05],
    ["Kubernetes writes in three minutes", inAll("kubernetesWrites").reduce((sum, writes) => sum + writes), 0],
    ["peak MB", median(inAll("peakMegabytes")), 180],
  ]);
} finally {
  await deployment.stop();
}
