import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { checkCluster } from "../../../cli/doctor/cluster.ts";
import { KubeError } from "../../../lib/kube/kube.ts";
import { HOUR, systemClock } from "../../../lib/clock.ts";
import { formatEndpoint } from "../../../lib/proxies/endpoint.ts";
import { openSqlite } from "../../../lib/store/sqlite.ts";
import { API_VERSION, configOf, crdOf, fleetOf } from "../../integration/gauges/servers.ts";
import { rounds } from "../../support/build.ts";
import { KUBERNETES, startCluster } from "../../support/cluster.ts";
import { startDynalite } from "../../support/dynamo.ts";
import { deadEndpoint, scripts, startScriptedProxy } from "../../support/faulty-proxies.ts";
import { ADMIN, startStandIn } from "../../support/kuma-stand-in.ts";
import { tempDir } from "../../support/process.ts";
import { describeWith } from "../../support/programs.ts";
import { startTinyproxy } from "../../support/proxies.ts";
import { startReceiver } from "../../support/receiver.ts";
import { newStore, proxyState, seedFleet } from "../../support/seed.ts";
import { startTarget } from "../../support/target.ts";

const INFRA = join(import.meta.dirname, "../../../infra");
const LOGIN = { username: "crawler", password: "s3cret" };

async function doctor(config: object, { env = {}, files = {}, args = ["--json"] } = {}) {
  const cwd = tempDir();
  const all = { "rounds.yaml": JSON.stringify(config), ...files };
  for (const [name, text] of Object.entries(all)) writeFileSync(join(cwd, name), text);
  const ran = await rounds(["doctor", ...args], { cwd, env });
  const checks = ran.json?.checks ?? [];
  const named = (name) => checks.find((check) => check.name === name);
  return { ...ran, cwd, named, failed: checks.filter(({ outcome }) => outcome === "failed") };
}

async function stoppedAfterTest(starting) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}

const monitorsAt = (url) => ({ url, username: ADMIN.username, password: { env: "PASSWORD" }, ownerTag: "rounds" });

test("a bad config gives each place and a fix, and exits with 2", async () => {
  const { code, failed, json } = await doctor({ proxys: {}, gauges: { interval: "soon" } });
  expect([code, json.errors.length]).toEqual([2, 2]);
  expect(failed).toContainEqual({
    name: "config",
    outcome: "failed",
    message: "rounds.yaml:1: proxys: unknown key",
    fix: expect.any(String),
  });
});

test("with nothing set up it fails nothing, and leaves no file behind", async () => {
  const { code, named, cwd } = await doctor({});
  expect([code, ...["config", "store", "cluster"].map((name) => named(name).outcome)]).toEqual([
    0,
    "warning",
    "ok",
    "skipped",
  ]);
  expect(readdirSync(cwd)).toEqual(["rounds.yaml"]);
});

test("it warns of stale verdicts", async () => {
  const [store, closed] = [newStore(), formatEndpoint(await deadEndpoint())];
  onTestFinished(() => store.close());
  const proxies = { sources: [{ name: "acme", file: "list.txt" }], healthCheck: { url: closed } };
  async function verdictsOf(probedAt) {
    await seedFleet(store, "acme", [proxyState("one", { probedAt })]);
    return (await doctor({ state: store.location, proxies }, { files: { "list.txt": closed } })).named("verdicts");
  }
  expect(await verdictsOf(Date.now() + HOUR)).toMatchObject({ outcome: "ok" });
  expect(await verdictsOf(Date.now() - HOUR)).toMatchObject({
    outcome: "warning",
    message: expect.stringContaining("acme: 1 verdict is stale"),
  });
});

test("it does not call verdicts fresh that it cannot read", async () => {
  const [store, closed] = [newStore(), formatEndpoint(await deadEndpoint())];
  onTestFinished(() => store.close());
  await seedFleet(store, "acme", [proxyState("one")]);
  const [fleet] = await store.list("probe-proxies#fleets", "");
  await store.put(fleet.key, { ...fleet, format: 99 }, fleet.version);
  const proxies = { sources: [{ name: "acme", file: "list.txt" }], healthCheck: { url: closed } };
  const { named } = await doctor({ state: store.location, proxies }, { files: { "list.txt": closed } });
  expect(named("verdicts")).toMatchObject({ outcome: "warning", message: expect.stringContaining("a newer release") });
});

test("one failure hides no other, and each has its fix", async () => {
  const closed = formatEndpoint(await deadEndpoint());
  const config = {
    state: "rounds.yaml/state.db",
    proxies: { files: ["list.txt"], healthCheck: { url: closed }, controlUrl: closed },
    monitors: monitorsAt(closed),
    gauges: { pushgateway: closed },
    alerts: { webhook: { env: "UNSET" }, heartbeats: { "probe-proxies": { env: "PASSWORD" } } },
  };
  const { code, failed, stdout } = await doctor(config, { env: { PASSWORD: "s3cret" }, files: { "list.txt": closed } });
  expect(Object.fromEntries(failed.map(({ name, fix }) => [name, fix]))).toEqual({
    "secret alerts.webhook": "Set UNSET to the URL.",
    "secret alerts.heartbeats.probe-proxies": "Set PASSWORD to the URL.",
    store: expect.stringContaining("--state"),
    cluster: expect.stringContaining("--kubeconfig"),
    kuma: expect.stringContaining("monitors.url"),
    pushgateway: expect.stringContaining("gauges.pushgateway"),
    "control URL": expect.stringContaining("proxies.controlUrl"),
    probe: expect.stringContaining("host and port"),
  });
  expect([code, stdout.includes("s3cret")]).toEqual([1, false]);
});

test("a terminal gets each failure with its fix, as plain text", async () => {
  const proxies = { files: ["a\u001b[2J.txt"], healthCheck: { url: "http://127.0.0.1:1" } };
  const { stdout } = await doctor({ proxies }, { args: [] });
  expect(stdout).toMatch(/^failed +proxies: .*a\\u001b\[2J\.txt.*\n +fix: Check proxies\.files/m);
  expect(stdout).not.toContain("\u001b");
});

test.each([
  [{ address: "0.0.0.0" }, "", "a token is needed"],
  [{ token: { env: "TOKEN" } }, "s3cret", "16 or more"],
  [{ address: "0.0.0.0", token: { env: "TOKEN" } }, "s3cret-of-sixteen-or-more\n", undefined],
])("fails just the serve settings that serve would refuse: %j", async (serve, TOKEN, cause) => {
  const { failed, stdout } = await doctor({ serve }, { env: { TOKEN } });
  expect(failed).toMatchObject(cause ? [{ name: "secret serve.token", message: expect.stringContaining(cause) }] : []);
  expect(stdout).not.toContain("s3cret");
});

test("fails each client's token that the servers would refuse, and quotes none", async () => {
  const env = { GOOD: "s3cret-of-sixteen-or-more", SHORT: "s3cret", SAME: "s3cret-that-two-have" };
  const names = { a: "GOOD", b: "UNSET", c: "SHORT", d: "SAME", e: "SAME" };
  const clients = Object.fromEntries(Object.entries(names).map(([name, it]) => [name, { token: { env: it } }]));
  const { failed, stdout } = await doctor({ clients }, { env });
  expect(failed.map(({ name, message }) => `${name}: ${message}`)).toEqual([
    expect.stringMatching(/^secret clients.b.token: .*UNSET/),
    expect.stringMatching(/^secret clients.c.token: .*16 or more/),
    "secret clients.e.token: d has the same token, so it is refused for both",
  ]);
  expect(stdout).not.toContain("s3cret");
});

test("fails a client's token that is a server's own", async () => {
  const env = { A: "s3cret-of-the-server", B: "s3cret-of-the-gateway", C: "s3cret-of-a-client" };
  const clients = Object.fromEntries(Object.keys(env).map((name) => [name, { token: { env: name } }]));
  const { failed } = await doctor({ clients, serve: clients.A, gateway: clients.B }, { env });
  expect(failed).toMatchObject([
    { name: "secret clients.A.token", message: expect.stringMatching(/^it is serve.token too/) },
    { name: "secret clients.B.token", message: expect.stringMatching(/^it is gateway.token too/) },
  ]);
});

test("warns of a client that selects no proxy, among those listed or else those stored", async () => {
  const env = { A: "s3cret-of-one-client", B: "s3cret-of-another-one" };
  const clients = {
    a: { token: { env: "A" }, selector: "fleet=eu" },
    b: { token: { env: "B" }, selector: "fleet=ue" },
  };
  const dead = await deadEndpoint();
  const files = { "list.txt": `${dead.host}:${dead.port}\n` };
  const from = (file) => ({
    sources: [{ name: "eu", file }],
    healthCheck: { url: `http://${dead.host}:${dead.port}/` },
  });
  const state = join(tempDir(), "state.db");
  const store = openSqlite(state, systemClock);
  await seedFleet(store, "eu", [proxyState("a")]);
  store.close();
  const outcomes = [{ proxies: from("list.txt") }, { state }, { proxies: from("absent.txt") }].map(async (more) => {
    const { named } = await doctor({ clients, ...more }, { env, files });
    return `${named("client a").outcome} ${named("client b").outcome}`;
  });
  expect(await Promise.all(outcomes)).toEqual(["ok warning", "ok warning", "skipped skipped"]);
});

test("sends an alert only when asked, and shows the answer without the URL's secrets", async () => {
  const receiver = await stoppedAfterTest(startReceiver());
  const env = { HOOK: `http://me:s3cret-a@127.0.0.1:${receiver.port}/s3cret-b?sig=s3cret%2Fc` };
  const config = { alerts: { webhook: { env: "HOOK" }, format: "discord" } };
  const args = ["--json", "--send-alert"];
  expect([(await doctor(config, { env })).code, receiver.bodies]).toEqual([0, []]);

  receiver.answer = (response) => response.end("taken");
  expect((await doctor(config, { env, args })).named("test alert").message).toBe("it answered 200: taken");
  expect(receiver.bodies).toMatchObject([{ content: expect.stringContaining("this is a test") }]);

  receiver.answer = (response, { url, headers }) => response.writeHead(400).end(`No: ${url} ${headers.authorization}`);
  expect(await doctor(config, { env, args })).toMatchObject({
    code: 1,
    failed: [{ name: "test alert", message: "it answered 400: No: /***?sig=***&wait=true Basic ***=" }],
  });
  expect((await doctor({}, { args })).failed).toMatchObject([{ message: "there is no webhook" }]);
});

test("tries each site check through a proxy that it selects, and blames no site for a dead proxy", async () => {
  const [target, live] = await Promise.all(
    [startTarget(), startScriptedProxy(scripts.forward())].map(stoppedAfterTest),
  );
  const dead = await deadEndpoint();
  const files = { "list.csv": `host,port,vendor\n${dead.host},${dead.port},gone\n127.0.0.1,${live.port},acme\n` };
  const checks = {
    open: { url: target.url, selector: "vendor=acme" },
    banned: { url: `${target.origin}/status/403`, maxProbesPerSecond: 100 },
    typo: { url: target.url, selector: "vendor=acne" },
    dead: { url: target.url, selector: "vendor=gone" },
    secret: { url: target.url, headers: { cookie: { env: "UNSET" } }, maxProbesPerSecond: 100 },
  };
  const sources = [{ name: "all", file: "list.csv", labelColumns: ["vendor"] }];
  const { named } = await doctor({ proxies: { sources, checks, healthCheck: { url: target.url } } }, { files });
  expect(Object.keys(checks).map((name) => named(`site check ${name}`))).toMatchObject([
    { outcome: "ok" },
    { outcome: "warning", message: expect.stringContaining("403") },
    { outcome: "warning", message: "it selects no proxy" },
    { outcome: "skipped" },
    { outcome: "failed", message: expect.stringContaining("UNSET") },
  ]);
});

test.each([
  ["2.5.3", "", { outcome: "failed", fix: expect.stringContaining("Supply the secret") }],
  ["1.23.17", ADMIN.password, { outcome: "ok", message: expect.stringContaining("Kuma 1.23.17") }],
  ["2.5.3", "wrong", { outcome: "failed", fix: expect.stringContaining("monitors.password") }],
  ["1.21.0", ADMIN.password, { outcome: "failed", fix: "Run Uptime Kuma 1.23, 2.x or 3.0." }],
])("checks the login and version of Kuma %s", async (version, PASSWORD, expected) => {
  const kuma = await stoppedAfterTest(startStandIn({ version }));
  expect((await doctor({ monitors: monitorsAt(kuma.url) }, { env: { PASSWORD } })).named("kuma")).toMatchObject(
    expected,
  );
});

test.each([
  [404, "Install its CRD"],
  [503, "kubectl get apiservices"],
])("a kind whose API answers %d has a fix of its own", async (code, fix) => {
  const kube = { apiVersions: async () => [], resources: () => Promise.reject(new KubeError("no", code)) };
  const config = configOf({ fleets: [fleetOf("World", { name: "m" })] });
  const [, kind] = await checkCluster({ config, kube: async () => kube });
  expect(kind.fix).toContain(fix);
});

test("tries a table and leaves it empty, and names one that is missing", async () => {
  const { env, client, createTable } = await stoppedAfterTest(startDynalite());
  const TableName = await createTable();
  expect((await doctor({ state: `dynamodb:${TableName}` }, { env })).named("store").outcome).toBe("ok");
  expect((await client.send(new ScanCommand({ TableName }))).Count).toBe(0);
  expect((await doctor({ state: "dynamodb:absent" }, { env })).failed).toMatchObject([
    { name: "store", message: expect.stringContaining("absent"), fix: expect.stringContaining("aws.region") },
  ]);
});

describeWith([...KUBERNETES, "tinyproxy"], "doctor on a real cluster", () => {
  let cluster, proxy, target, kuma, namespace;
  beforeAll(async () => {
    [cluster, proxy, target, kuma] = await Promise.all([
      startCluster(),
      startTinyproxy({ credentials: LOGIN }),
      startTarget(),
      startStandIn(),
    ]);
    await cluster.kubectl(["apply", "--validate=false", "-k", INFRA]);
    namespace = await cluster.namespace();
    const proxyAt = (name, endpoint) => ({
      apiVersion: "kube-rounds.dev/v1alpha1",
      kind: "Proxy",
      metadata: { namespace, name },
      spec: { endpoint },
    });
    await cluster.apply([
      crdOf("World"),
      { apiVersion: API_VERSION, kind: "World", metadata: { namespace, name: "w" } },
      proxyAt("a-dead", await deadEndpoint()),
      proxyAt("b-live", { ...proxy.endpoint, credentialsSecretRef: { name: "login" } }),
      {
        apiVersion: "v1",
        kind: "Secret",
        type: "kubernetes.io/basic-auth",
        metadata: { namespace, name: "login", labels: { "kube-rounds.dev/readable": "true" } },
        stringData: LOGIN,
      },
    ]);
  });
  afterAll(() => Promise.all([cluster, proxy, target, kuma].map(async (part) => part?.stop())));

  const as = async (...account) => ({
    env: { KUBECONFIG: await cluster.kubeconfigFor(...account), PASSWORD: ADMIN.password },
  });

  test("the shipped roles pass once Secrets are granted as it says, and it changes nothing", async () => {
    const config = {
      proxies: { healthCheck: { url: target.url } },
      monitors: { ...monitorsAt(kuma.url), sync: true },
      waits: {},
      gauges: {
        fleets: [{ resource: { apiVersion: "kube-rounds.dev/v1alpha1", kind: "Proxy" }, metrics: [{ name: "m" }] }],
      },
    };
    const shipped = await as("kube-rounds", "kube-rounds");
    const { failed } = await doctor(config, shipped);
    expect(failed.map(({ name }) => name)).toEqual(["probe-proxies may list secrets", "probe"]);
    expect(failed[0].fix).toContain(join(INFRA, "rbac/read-secrets.yaml"));
    const [, ...words] = failed[0].fix.match(/'.*'|\S+/g).map((word) => word.replace(/^'|'$/g, ""));
    await cluster.kubectl(words);
    await expect.poll(async () => (await doctor(config, shipped)).failed).toEqual([]);

    const { code, named, json } = await doctor(config, shipped);
    expect([code, json.warnings]).toEqual([0, []]);
    expect(named("probe").message).toContain("b-live answered");
    expect(named("kind HTTPProxy.projectcontour.io").outcome).toBe("skipped");
    const written = cluster.requests().filter(({ write }) => write);
    expect(new Set(written.map(({ resource }) => resource))).toEqual(new Set(["selfsubjectaccessreviews"]));
  });

  test("names a missing CRD, a missing status subresource and each denied permission", async () => {
    const config = {
      kubernetes: { namespaces: [namespace] },
      statusUpdates: { kinds: ["World.games.example"] },
      gauges: { fleets: [fleetOf("Absent", { name: "a" }), fleetOf("World", { name: "b" })] },
    };
    const newcomer = await as(namespace, "newcomer");
    const { failed } = await doctor(config, newcomer);
    expect(failed.map(({ name, message }) => `${name}: ${message}`)).toEqual([
      "kind World.games.example: it has no status subresource, which write-status writes",
      `write-status may get worlds: get denied in ${namespace}`,
      `write-status may update worlds/status: update denied in ${namespace}`,
      expect.stringMatching(/^kind Absent in games.example\/v1alpha1: the cluster does not serve/),
      `publish-gauges may list worlds: list denied in ${namespace}`,
    ]);

    for (const { fix } of failed.filter(({ name }) => name.includes(" may "))) {
      const command = fix.split("kubectl ").at(-1).split(" ");
      await cluster.kubectl(command);
      const binding = [`--role=${command[2]}`, `--serviceaccount=${namespace}:newcomer`];
      await cluster.kubectl(["create", "rolebinding", command[2], "-n", namespace, ...binding]);
    }
    await expect.poll(async () => (await doctor(config, newcomer)).failed).toHaveLength(2);
  });
});
