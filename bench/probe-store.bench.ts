// DynamoDB units for one round of 10,000 steady proxies. It needs no cluster, so it is far quicker than probe-steady.
// A relay adds up what dynalite reports. The later figures write generated buckets, and add 21 units for a run's other documents.
import { randomUUID } from "node:crypto";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { systemClock } from "../lib/clock.ts";
import { bucketOf, writeChecks } from "../lib/state/buckets.ts";
import { openDynamoDb } from "../lib/store/dynamodb.ts";
import { randomBucket } from "../test/support/random-bucket.ts";
import { awsClientOptions, awsEnv, startDynalite } from "../test/support/dynamo.ts";
import { startSquid } from "../test/support/proxies.ts";
import { startMeter } from "./probe/deployment.ts";
import { listedFleet } from "./probe/list.ts";
import { startNginx } from "./probe/nginx.ts";
import { printTargets, rounded } from "./probe/usage.ts";

const PROXIES = 10_000;
const BUCKETS = 64;
/** A scheduled minute also writes its lease 17 times, its last run, and a fleet document of up to 3 KB. */
const OTHER_UNITS = 21;
/** Each is written at once. This many come of three sites at the default rate, if each bans a tenth. */
const BANS_A_MINUTE = 18;
process.env.AWS_EC2_METADATA_DISABLED = "true";

const [dynalite, nginx, squid] = await Promise.all([startDynalite(), startNginx(), startSquid()]);
const meter = await startMeter(dynalite.endpoint);
try {
  const fleet = listedFleet(squid.port, PROXIES, awsEnv(meter.origin));
  const flags = ["--url", nginx.urls.http, "--state", `dynamodb:${await dynalite.createTable()}`];
  async function round() {
    Object.assign(meter.used, { readUnits: 0, writeUnits: 0 });
    const { seconds, cpuMillis, peakMegabytes } = await fleet.probe(...flags);
    return { ...meter.used, seconds: rounded(seconds), cpuMillis: rounded(cpuMillis), peakMB: rounded(peakMegabytes) };
  }
  const rounds = { first: await round(), steady: await round() };
  console.table(rounds);
  // Proxies that all live on loopback compress better than real ones do.
  const store = openDynamoDb(
    new DynamoDBClient(awsClientOptions(meter.origin)),
    await dynalite.createTable(),
    systemClock,
  );
  const sizes = Array(BUCKETS).fill(0);
  for (let n = 0; n < PROXIES; n++) sizes[bucketOf(randomUUID(), BUCKETS)] += 1;
  async function unitsOf(names: string[]) {
    meter.used.writeUnits = 0;
    for (const [index, size] of sizes.entries()) {
      const [records, now] = [randomBucket(size, Date.now(), { checks: names }), Date.now()];
      const checks = { listedAt: now, states: records.map(({ proxy, checks }) => ({ ...proxy, checks })), events: [] };
      await writeChecks(store, names.join("-"), { versions: { index }, checks, now });
    }
    return meter.used.writeUnits;
  }
  const bucketUnits = await unitsOf(["default"]);
  const withSites = await unitsOf(["default", "a", "b", "c"]);
  const withBans = withSites * (1 + BANS_A_MINUTE / BUCKETS);
  store.close();
  printTargets([
    ["DynamoDB write units a proxy a round", rounds.steady.writeUnits / PROXIES, 0.05],
    ["the same for a minute, with random exits and histories", (bucketUnits + OTHER_UNITS) / PROXIES, 0.05],
    ["the same for each check, with three site checks", (withSites + OTHER_UNITS) / PROXIES / 4, 0.05],
    [`the same with ${BANS_A_MINUTE} new bans a minute`, (withBans + OTHER_UNITS) / PROXIES / 4, 0.05],
  ]);
} finally {
  await Promise.all([dynalite, nginx, squid, meter].map((part) => part.stop()));
}
