import { expect, onTestFinished, test } from "vitest";
import { publishGauges } from "../../../functions/publish-gauges/job.ts";
import { readStateSummary } from "../../../functions/publish-gauges/state-summary.ts";
import { storedMetrics } from "../../../functions/publish-gauges/stored-metrics.ts";
import { SECOND, systemClock } from "../../../lib/clock.ts";
import { newJournal } from "../../../lib/runtime/journal.ts";
import { writeChecks } from "../../../lib/state/buckets.ts";
import { openFleet, updateFleet } from "../../../lib/state/fleets.ts";
import { COLLECT_STATE, recordFindings, SYNC_STATE } from "../../../lib/state/monitors.ts";
import { recordRun } from "../../../lib/state/runs.ts";
import { checksKey, down, newStore, proxyState, seedFleet, seedOrphan, writeRecords } from "../../support/seed.ts";
import { configOf, samplesOf } from "./servers.ts";

const now = Date.now();
const clock = { ...systemClock, now: () => now };

function world() {
  const store = newStore();
  onTestFinished(() => store.close());
  return {
    store,
    lines: async (gauges = {}) => samplesOf(await storedMetrics(store, clock, configOf(gauges)), "rounds_"),
  };
}

test("built-in gauges count verdicts, rank healthy latencies, and age only proxies being probed", async () => {
  const { store, lines } = world();
  const [a, b, c] = [30, 100, 9].map((latencyMillis) => proxyState(`p${latencyMillis}`, { latencyMillis }));
  await seedFleet(store, "eu", [a, b]);
  await openFleet(store, { key: "namesake", name: "eu" }, { now });
  await seedFleet(store, "namesake", [
    c,
    proxyState("dead", { ...down("Timeout", ""), latencyMillis: 4000, probedAt: now - 120 * SECOND }),
    proxyState("skipped", { skip: "NoHost", probedAt: 1 }),
    proxyState("new", { healthy: null, latencyMillis: null, probedAt: 0 }),
  ]);
  await seedOrphan(store, { name: "web", owner: "shop/web" }, now);
  const rows = ["failed", "synced", "failed"].map((state, id) => ({ owner: `shop/m${id}`, id, name: "web", state }));
  const left = [{ state: "skipped" }, { state: "skipped", isOutside: true }, { state: "retained" }].map((it, id) => ({
    ...rows[id],
    ...it,
  }));
  for (const [partition, found] of [
    [SYNC_STATE, rows],
    [COLLECT_STATE, left],
  ]) {
    await recordFindings(
      store,
      partition,
      { kuma: "http://kuma.example", ownerTag: "t" },
      { rows: found, owners: [] },
      now,
    );
  }
  await recordRun(store, "probe-proxies", { startedAt: now, finishedAt: now, succeeded: true, summary: "" });
  expect(await lines()).toContain('rounds_proxies{fleet="eu",verdict="unhealthy",reason="AuthFailed"} 0');
  expect((await lines()).filter((line) => !line.endsWith(" 0"))).toEqual([
    'rounds_proxies{fleet="eu",verdict="healthy",reason="ProbeSucceeded"} 3',
    'rounds_proxies{fleet="eu",verdict="unhealthy",reason="Timeout"} 1',
    'rounds_proxies{fleet="eu",verdict="unknown",reason="NoVerdictYet"} 1',
    'rounds_proxies{fleet="eu",verdict="unknown",reason="NoHost"} 1',
    'rounds_proxy_latency_seconds{fleet="eu",percentile="50"} 0.03',
    'rounds_proxy_latency_seconds{fleet="eu",percentile="90"} 0.1',
    'rounds_proxy_latency_seconds{fleet="eu",percentile="99"} 0.1',
    'rounds_oldest_probe_age_seconds{fleet="eu"} 120',
    'rounds_probe_overdue_seconds{fleet="eu"} 60',
    "rounds_orphans_waiting 1",
    "rounds_monitors_not_synced 2",
    "rounds_monitors_skipped 1",
    `rounds_job_last_success_timestamp_seconds{job_name="probe-proxies"} ${now / 1000}`,
  ]);
});

test("what can be read only in part has no gauge, never one that is too low", async () => {
  const { store, lines } = world();
  await seedFleet(store, "eu", [proxyState("a"), proxyState("b")]);
  await seedFleet(store, "us", [proxyState("c")]);
  const newer = { format: 99, body: Buffer.from("?") };
  const key = checksKey("eu", "a");
  await store.put(key, newer, (await store.get(key)).version);
  await store.put({ partition: "collect-monitors#sightings", name: "kuma" }, newer, undefined);
  expect(await lines()).toContain('rounds_proxies{fleet="us",verdict="healthy",reason="ProbeSucceeded"} 1');
  expect((await lines()).filter((line) => /"eu"|orphans/.test(line))).toEqual([]);
});

test("a retired fleet has no series", async () => {
  const { store, lines } = world();
  for (const name of ["old", "new"]) await seedFleet(store, name, [proxyState("a")]);
  await updateFleet(store, "old", () => ({ retired: "unnamed" }));
  expect(new Set((await lines()).flatMap((line) => /fleet="(\w+)"/.exec(line)?.[1] ?? []))).toEqual(new Set(["new"]));
});

test("held verdicts are counted by target, and the bytes of all buckets add up", async () => {
  const { store, lines } = world();
  const heldFor = "https://a.test";
  await seedFleet(store, "eu", [
    proxyState("a", { heldFor }),
    proxyState("b", { heldFor, healthy: null }),
    proxyState("c"),
  ]);
  await seedFleet(store, "us", []);
  for (const index of [3, 9]) {
    const checks = { listedAt: now, probeBytes: index * 100, states: [], events: [] };
    await writeChecks(store, "us", { versions: { index }, checks, now });
  }
  expect((await lines()).filter((line) => /held|bytes/.test(line))).toEqual([
    'rounds_proxies_held{fleet="eu",target="https://a.test"} 2',
    'rounds_proxies_held{fleet="us",target=""} 0',
    'rounds_probe_bytes_total{fleet="eu"} 0',
    'rounds_probe_bytes_total{fleet="us"} 1200',
  ]);
});

test("proxies are counted by the chosen labels, under names that Prometheus takes", async () => {
  const { store, lines } = world();
  const labels = { "geo.io/country": 'D"E' };
  const dead = proxyState("b", { labels, ...down("Timeout", "") });
  await seedFleet(store, "eu", [proxyState("a", { labels }), dead, proxyState("c")]);
  const split = await lines({ proxyLabels: ["geo.io/country", "scheme"] });
  expect(split.filter((line) => /by_label.* [^0]$/.test(line)).toSorted()).toEqual([
    'rounds_proxies_by_label{fleet="eu",label_geo_io_country="",label_scheme="http",verdict="healthy"} 1',
    'rounds_proxies_by_label{fleet="eu",label_geo_io_country="D\\"E",label_scheme="http",verdict="healthy"} 1',
    'rounds_proxies_by_label{fleet="eu",label_geo_io_country="D\\"E",label_scheme="http",verdict="unhealthy"} 1',
  ]);
  expect(() => configOf({ proxyLabels: ["a.b", "a-b"] })).toThrow("an earlier label is label_a_b too");
});

test("a site check's verdicts are counted among the healthy proxies, while the fleet has that check", async () => {
  const { store, lines } = world();
  await seedFleet(store, "eu", []);
  const [up, dead] = [proxyState("up"), proxyState("dead", down("UnexpectedStatus", ""))];
  const pairs = [
    [up, up],
    [up, dead],
    [up, { ...up, heldFor: "https://shop.test" }],
    [dead, up],
  ];
  const records = pairs.map(([own, shop], n) => ({
    proxy: {
      name: `p${n}`,
      id: `${n}`.repeat(12),
      identity: "000000",
      endpoint: "",
      line: 0,
      labels: {},
      unlistedAt: 0,
    },
    checks: { default: own, shop, removed: dead },
  }));
  await writeRecords(store, "eu", { index: 0 }, records, now);
  await updateFleet(store, "eu", () => ({ checks: { shop: { sites: ["shop.test"] } } }));
  expect((await lines()).filter((line) => line.startsWith("rounds_check"))).toEqual([
    'rounds_check_proxies{fleet="eu",check="shop",verdict="healthy"} 2',
    'rounds_check_proxies{fleet="eu",check="shop",verdict="unhealthy"} 1',
    'rounds_check_proxies{fleet="eu",check="shop",verdict="unknown"} 0',
    'rounds_check_proxies_held{fleet="eu",check="shop"} 1',
  ]);
});

test("a label with too many values gives a bounded number of series, which still add up", async () => {
  const { store, lines } = world();
  await seedFleet(
    store,
    "eu",
    Array.from({ length: 400 }, (_, n) => proxyState(`p${n}`, { labels: { id: `${n}` } })),
  );
  const healthy = (await lines({ proxyLabels: ["id"] })).filter((line) => /by_label.*"healthy"/.test(line));
  expect(healthy).toHaveLength(301);
  expect(healthy).toContain('rounds_proxies_by_label{fleet="eu",label_id="(other)",verdict="healthy"} 100');
  const { problems } = await readStateSummary(store, clock, configOf({ proxyLabels: ["id"] }));
  expect(problems).toEqual([expect.stringContaining("over 300 groups")]);
});

test.each([
  ["by hand", { scheduled: false, inLambda: false }, [], true],
  ["in Lambda, with one marked for CloudWatch", { scheduled: true, inLambda: true }, ["rounds_proxies"], true],
  ["in Lambda, with none marked", { scheduled: true, inLambda: true }, [], false],
  ["under serve", { scheduled: true, inLambda: false }, ["rounds_proxies"], false],
])(
  "with no Pushgateway, the proxies are read only if something takes their gauges: %s",
  async (_, host, builtIn, reads) => {
    const sqlite = world().store;
    const listed = [];
    const store = { ...sqlite, list: (partition, prefix) => (listed.push(partition), sqlite.list(partition, prefix)) };
    const config = configOf({ cloudWatch: { builtIn } });
    const signal = new AbortController().signal;
    await publishGauges.run({ ...host, config, store, clock, signal, journal: newJournal() }, {});
    expect(listed.includes("probe-proxies#fleets")).toBe(reads);
  },
);
