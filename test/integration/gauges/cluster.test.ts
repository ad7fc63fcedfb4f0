import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { builtInMetrics } from "../../../functions/publish-gauges/built-in.ts";
import { emptySummary } from "../../../functions/publish-gauges/state-summary.ts";
import { exposition } from "../../../functions/publish-gauges/metric.ts";
import { invoke, rounds } from "../../support/build.ts";
import { KUBERNETES, startCluster } from "../../support/cluster.ts";
import { startDynalite } from "../../support/dynamo.ts";
import { freePort, runProcess, startProcess, tempDir } from "../../support/process.ts";
import { describeWith, program } from "../../support/programs.ts";
import { API_VERSION, crdOf, fleetOf, samplesOf } from "./servers.ts";

const EXAMPLE = parse(readFileSync(join(import.meta.dirname, "../../../examples/minecraft-servers.yaml"), "utf8"));
const [SERVERS] = EXAMPLE.gauges.fleets;
const WORLDS = fleetOf("World", { name: "world_size_bytes", sum: ".spec.size" });

const promtool = (text) => runProcess(program("promtool"), ["check", "metrics"], { stdin: text });

describeWith([...KUBERNETES, "prometheus-pushgateway", "promtool"], "gauges from a real cluster", () => {
  let cluster, gateway, gatewayUrl;
  beforeAll(async () => {
    const port = await freePort();
    gatewayUrl = `http://127.0.0.1:${port}`;
    const args = [`--web.listen-address=127.0.0.1:${port}`, "--persistence.file="];
    [cluster, gateway] = await Promise.all([
      startCluster({
        job: "publish-gauges",
        otherKinds: ["minecraftservers.games.example", "worlds.games.example", "ovens.bakery.example"],
      }),
      startProcess(program("prometheus-pushgateway"), args, { port }),
    ]);
    await cluster.apply([crdOf("MinecraftServer"), crdOf("World")]);
    for (const kind of ["MinecraftServer", "World"])
      await cluster.pathOf({ apiVersion: API_VERSION, kind, metadata: {} });
  });
  afterAll(() => Promise.all([cluster?.stop(), gateway?.stop()]));

  /** A namespace, a folder and a Pushgateway job of its own. */
  async function setUp() {
    const [namespace, cwd] = [await cluster.namespace(), tempDir()];
    const configWith = (gauges = {}) => ({
      kubernetes: { namespaces: [namespace] },
      gauges: { pushgateway: gatewayUrl, pushgatewayJob: namespace, fleets: [SERVERS, WORLDS], ...gauges },
    });
    const object = (name, fields = {}, kind = "MinecraftServer") => ({
      apiVersion: API_VERSION,
      kind,
      ...fields,
      metadata: { name, namespace, ...fields.metadata },
    });
    function gauges(args = [], settings = {}) {
      writeFileSync(join(cwd, "rounds.yaml"), JSON.stringify(configWith(settings)));
      return rounds(["gauges", ...args], { cwd, env: { KUBECONFIG: cluster.kubeconfig } });
    }
    async function pushed(prefix = "felis_") {
      const lines = (await (await fetch(`${gatewayUrl}/metrics`)).text()).split("\n");
      return samplesOf(lines.filter((line) => line.includes(`job="${namespace}"`)).join("\n"), prefix);
    }
    return { namespace, configWith, object, gauges, pushed };
  }

  test("a changed phase and a deleted object leave no series, and an empty fleet gives zeros", async () => {
    const { object, gauges, pushed } = await setUp();
    const lobby = { metadata: { labels: { "games.example/role": "lobby" } }, spec: { desiredState: "Running" } };
    await cluster.apply([object("a", { ...lobby, status: { phase: "Starting" } }), object("b")]);
    const first = await gauges();
    expect(first.code).toBe(0);
    expect(first.stdout).toContain('felis_server_phase{server="a",role="lobby",phase="Starting",desired="Running"} 1');
    expect(await pushed()).toEqual([
      'felis_server_phase{desired="Running",phase="Starting",role="lobby",server="a"} 1',
      'felis_server_phase{desired="Stopped",phase="Unknown",role="",server="b"} 1',
      'felis_servers_total{state="Running"} 1',
      'felis_servers_total{state="Stopped"} 1',
    ]);

    await cluster.apply(object("a", { ...lobby, status: { phase: "Running" } }));
    await cluster.api("DELETE", await cluster.pathOf(object("b")));
    await gauges();
    expect(await pushed("felis_server_phase")).toEqual([
      'felis_server_phase{desired="Running",phase="Running",role="lobby",server="a"} 1',
    ]);

    await cluster.api("DELETE", await cluster.pathOf(object("a")));
    await gauges();
    expect(await pushed()).toEqual([
      'felis_servers_total{state="Running"} 0',
      'felis_servers_total{state="Stopped"} 0',
    ]);
  });

  test("the guide for moving from kube-state-metrics prints what it says", async () => {
    const guide = readFileSync("docs/guides/move-from-kube-state-metrics.md", "utf8");
    const [, config, args, output] = /(# rounds\.yaml[^`]*)[^]*?```sh\nrounds (.*)\n```\n\n```text\n([^`]*)/.exec(
      guide,
    );
    const [namespace, cwd] = [await cluster.namespace(), tempDir()];
    const conditions = Object.entries({ Lit: "True", Clean: "False", Level: "Unknown" }).map(([type, status]) => ({
      type,
      status,
    }));
    await cluster.apply(crdOf("Oven", "bakery.example", "v2"));
    await cluster.apply({
      apiVersion: "bakery.example/v2",
      kind: "Oven",
      metadata: { namespace, name: "left" },
      status: { conditions },
    });
    writeFileSync(join(cwd, "rounds.yaml"), config);
    const { code, stdout } = await rounds(args.split(" "), { cwd, env: { KUBECONFIG: cluster.kubeconfig } });
    expect([code, samplesOf(stdout, "kube_")]).toEqual([0, output.trim().split("\n")]);
  });

  test("a failed list changes nothing, even from a new store, and the other fleet goes on", async () => {
    const { namespace, object, gauges, pushed } = await setUp();
    await cluster.apply(object("a"));
    await gauges();
    const before = await pushed();

    const rbac = { apiVersion: "rbac.authorization.k8s.io/v1", metadata: { namespace, name: "worlds" } };
    await cluster.apply([
      object("w", { spec: { size: "2Ki" } }, "World"),
      object("b"),
      { ...rbac, kind: "Role", rules: [{ apiGroups: ["games.example"], resources: ["worlds"], verbs: ["list"] }] },
      {
        ...rbac,
        kind: "RoleBinding",
        roleRef: { kind: "Role", name: "worlds" },
        subjects: [{ kind: "ServiceAccount", name: "limited" }],
      },
    ]);
    const limited = ["--kubeconfig", await cluster.kubeconfigFor(namespace, "limited")];
    await expect.poll(async () => (await gauges(limited), pushed("world_"))).toEqual(["world_size_bytes 2048"]);

    const kept = await gauges(limited);
    expect(kept).toMatchObject({ code: 1, stderr: expect.stringMatching(/fleet MinecraftServer: .*403/) });
    expect(kept.stdout).toContain('felis_servers_total{state="Stopped"} 1');
    const fresh = await gauges([...limited, "--state", "other.db", "--json"]);
    expect(fresh.json.fleets).toMatchObject([
      { outcome: "missing", objects: null },
      { outcome: "counted", objects: 1 },
    ]);
    expect(fresh.stdout).not.toContain("felis_");
    expect(await pushed()).toEqual(before);
    expect(before).toHaveLength(3);
  });

  test("a set of every kind in a group is pushed with its copied labels, beside a namesake in another set", async () => {
    const { object, gauges, pushed } = await setUp();
    await cluster.apply([object("a", { metadata: { labels: { job: "x", "a.b/c": "y" } } }), object("b", {}, "World")]);
    const metric = (from) => ({
      name: "thing_info",
      labels: { from: { value: from }, kind: ".kind", "*": ".metadata.labels" },
    });
    const group = { resource: { apiVersion: "games.example/*", kind: "*" }, metrics: [metric("group")] };
    const { code, stdout } = await gauges([], { fleets: [group, fleetOf("World", metric("kind"))] });
    expect([code, await promtool(stdout)]).toEqual([0, { code: 0, stdout: "", stderr: "" }]);
    expect((await pushed("thing_")).toSorted()).toEqual([
      'thing_info{a_b_c="y",exported_job="x",from="group",kind="MinecraftServer"} 1',
      'thing_info{from="group",kind="World"} 1',
      'thing_info{from="kind",kind="World"} 1',
    ]);
  });

  test("a fleet that leaves the config takes its series with it", async () => {
    const { gauges, pushed } = await setUp();
    await gauges();
    expect(await pushed()).toHaveLength(2);
    await gauges([], { fleets: [WORLDS] });
    expect([await pushed(), await pushed("world_")]).toEqual([[], ["world_size_bytes 0"]]);
  });

  test("a dry run, and a count of one namespace, push nothing", async () => {
    const { gauges, pushed, object } = await setUp();
    await cluster.apply(object("a"));
    expect((await gauges(["--dry-run"])).stdout).toContain('felis_servers_total{state="Stopped"} 1');
    const part = await gauges(["-n", "default"]);
    expect(part.stdout).toContain('felis_servers_total{state="Stopped"} 0');
    expect(part.stderr).toContain("nothing was pushed");
    expect([await pushed(), await pushed("rounds_")]).toEqual([[], []]);
  });

  test("a Pushgateway that is away fails the run, and the gauges are still printed", async () => {
    const { gauges } = await setUp();
    const ran = await gauges([], { pushgateway: `http://127.0.0.1:${await freePort()}` });
    expect(ran).toMatchObject({ code: 1, stderr: expect.stringContaining("gauges.pushgateway failed: not reached") });
    expect(ran.stdout).toContain("world_size_bytes 0");
  });

  test("markup, quotes, newlines and terminal escapes stay one label's text", async () => {
    const { object, gauges, pushed } = await setUp();
    await cluster.apply(object("a", { status: { phase: '=<b>"} 9\nfelis_forged 1\r\u001b[2J\\' } }));
    const { stdout, code } = await gauges();
    const label = String.raw`phase="=<b>\"} 9\nfelis_forged 1\\u000d\\u001b[2J\\"`;
    expect([code, stdout]).toEqual([0, expect.stringContaining(label)]);
    expect(await pushed("felis_server_phase")).toEqual([expect.stringContaining(label)]);
    expect(await pushed("felis_forged")).toEqual([]);
    // Its one remark is on the name that the example has from its operator.
    expect((await promtool(stdout)).stderr.trim()).toBe(
      'felis_servers_total non-counter metrics should not have "_total" suffix',
    );
  });

  test("promtool has nothing to say of the built-in gauges", async () => {
    const summary = { ...emptySummary(), latenciesMillis: [20], oldestProbeAt: 0, firstDueAt: 0 };
    const fleets = new Map([['a"\n', summary]]);
    const all = builtInMetrics({ fleets, orphans: 1, jobs: [{ name: "await-ready" }] }, 0);
    expect(all).toHaveLength(8);
    const { stdout } = await (await setUp()).gauges([], { fleets: [WORLDS] });
    for (const text of [stdout, await exposition(all)])
      expect(await promtool(text)).toEqual({ code: 0, stdout: "", stderr: "" });
  });

  test("the function sends CloudWatch only marked metrics, and keeps a count from one invocation to the next", async () => {
    const { object, configWith, pushed } = await setUp();
    await cluster.apply(object("a"));
    const dynalite = await startDynalite();
    try {
      const config = configWith({ interval: "1m", cloudWatch: { builtIn: ["rounds_orphans_waiting"] } });
      const env = { ...dynalite.env, ROUNDS_TABLE: await dynalite.createTable(), KUBECONFIG: cluster.kubeconfig };
      const { logs, error } = await invoke("publish-gauges", { scheduledTime: "now" }, { config, env });
      expect(error).toBeUndefined();
      const names = logs.flatMap((line) => line._aws?.CloudWatchMetrics[0].Metrics.map(({ Name }) => Name) ?? []);
      expect(new Set(names)).toEqual(
        new Set(["Succeeded", "ObjectFaults", "rounds_orphans_waiting", "felis_servers_total"]),
      );
      expect(logs).toContainEqual(expect.objectContaining({ state: "Stopped", felis_servers_total: 1 }));
      expect(await pushed()).toHaveLength(3);

      const cutOff = { config, env: { ...env, KUBECONFIG: await cluster.kubeconfigFor("default", "nobody") } };
      const { result } = await invoke("publish-gauges", {}, cutOff);
      expect(result.fleets[0]).toMatchObject({ outcome: "kept", objects: 1 });
      expect((await invoke("publish-gauges", { scheduledTime: "now" }, cutOff)).error.message).toContain("403");
    } finally {
      await dynalite.stop();
    }
  });
});
