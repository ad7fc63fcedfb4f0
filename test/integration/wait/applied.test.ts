import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { parseManifests } from "../../../functions/await-ready/manifests.ts";
import { start } from "../../../functions/await-ready/start.ts";
import { systemClock } from "../../../lib/clock.ts";
import { newJournal } from "../../../lib/runtime/journal.ts";
import { rounds } from "../../support/build.ts";
import { type Cluster, KUBERNETES, startCluster } from "../../support/cluster.ts";
import { tempDir } from "../../support/process.ts";
import { describeWith } from "../../support/programs.ts";
import { kubeOf } from "../../support/status-fixtures.ts";
import { definitionOf, objectOf, workload } from "../../support/wait-fixtures.ts";

const plain = (apiVersion: string, kind: string, fields: object) => ({
  apiVersion,
  kind,
  metadata: { name: "NAME", namespace: "default" },
  ...fields,
});
const app = (container = {}, pod = {}, kind = "Deployment") => {
  const it = workload(kind, "NAME", {}, { namespace: "default" });
  Object.assign(it.spec.template.spec.containers[0], container);
  Object.assign(it.spec.template.spec, pod);
  return it;
};
const secret = (stringData: object) => plain("v1", "Secret", { stringData });
const settings = (data: object) => plain("v1", "ConfigMap", { data });
const database = (spec: object) => plain("db.example/v1", "Database", { spec });
const service = (selector: object) => plain("v1", "Service", { spec: { selector, ports: [{ port: 80 }] } });
const annotated = (it, annotations: object) => ({ ...it, metadata: { ...it.metadata, annotations } });
const env = (...names: string[]) => ({ env: names.map((name) => ({ name, value: "1" })) });
const ports = (...numbers: number[]) => ({ ports: numbers.map((containerPort) => ({ containerPort })) });

/** Each a field that the message must name, the last release, and the next. These show however they were written. */
const CHANGES = [
  ["env[B]", app(env("A", "B")), app(env("A"))],
  ["env[A]", app(env("A")), app({ env: null })],
  ["ports[1]", app(ports(80, 81)), app(ports(80))],
  [".args", app({ args: ["--debug"] }), app()],
  ["initContainers[setup]", app({}, { initContainers: [{ name: "setup", image: "a" }] }), app()],
  ["data.b", settings({ a: "1", b: "2" }), settings({ a: "1" })],
  ["data.a", settings({ a: "1" }), settings({})],
  ["data.b", settings({ a: "1" }), settings({ a: "1", b: "" })],
  ["data.b", secret({ a: "1", b: "2" }), secret({ a: "1" })],
  ["data.a", secret({ a: "1" }), secret({ a: "" })],
  ["data.b", secret({ a: "1" }), secret({ a: "1", b: "" })],
  ["annotations.auth", annotated(app(), { auth: "on" }), app()],
  ["selector.track", service({ app: "web", track: "blue" }), service({ app: "web" })],
  [".image", app({ image: "old.example/team/web:1" }), app({ image: "new.example/team/web:1" })],
  [".image", app({ image: "code.example/staging/web:1" }), app({ image: "code.example/web:1" })],
  [
    "limits.cpu",
    app({ resources: { limits: { cpu: 1, memory: "1Gi" } } }),
    app({ resources: { limits: { memory: "1Gi" } } }),
  ],
  ["readinessProbe", app({ readinessProbe: { tcpSocket: { port: 80 } } }), app()],
  ["automountServiceAccountToken", app(), app({}, { automountServiceAccountToken: false })],
  ["automountServiceAccountToken", app({}, { automountServiceAccountToken: false }), app()],
  ["runAsUser", app({ securityContext: {} }), app({ securityContext: { runAsUser: 0 } })],
  ["allowPrivilegeEscalation", app(), app({ securityContext: { allowPrivilegeEscalation: false } })],
  ["fsGroup", app({}, { securityContext: { fsGroup: 1 } }), app()],
  ["nodeSelector", app({}, { nodeSelector: { disk: "ssd" } }), app()],
];
/** Only an apply leaves a record that tells these from a default. */
const APPLIED_CHANGES = [
  ["hostNetwork", app(), app({}, { hostNetwork: false })],
  ["spec.backups", database({ size: 1 }), database({ size: 1, backups: false })],
  ["spec.backups", database({ size: 1, backups: true }), database({ size: 1 })],
];
/** Each with the commands for a first and a later release. */
const TOOLS = [
  ["client", ["apply"], ["apply"], [...CHANGES, ...APPLIED_CHANGES]],
  ["server", ["apply", "--server-side"], ["apply", "--server-side"], [...CHANGES, ...APPLIED_CHANGES]],
  ["update", ["create"], ["replace"], CHANGES],
] as const;

describeWith(KUBERNETES, "what was applied, on a real API server", () => {
  let cluster: Cluster;
  let kube;
  beforeAll(async () => {
    const flags = [
      "--feature-gates=MutatingAdmissionPolicy=true",
      "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
    cluster = await startCluster({ flags });
    kube = await kubeOf(cluster);
    const open = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
    await cluster.apply([
      definitionOf("db.example", "Database", { spec: open }),
      objectOf("db.example/v1", "Database", "first", {}, "default"),
    ]);
  });
  afterAll(async () => {
    kube?.close();
    await cluster?.stop();
  });

  const textOf = (object, name: string) => stringify(object, { version: "1.1" }).replaceAll("NAME", name);
  const run = (command: readonly string[], text: string) =>
    cluster.kubectl([...command, "--validate=false", "-f", "-"], text);
  /** For each object, how it differs from its manifest. */
  async function differences(text: string) {
    const request = { objects: parseManifests(text, "f"), timeoutMillis: 60_000, settleMillis: 60_000 };
    const context = { kube, clock: systemClock, signal: AbortSignal.timeout(100_000), journal: newJournal() };
    return (await start(context, request)).standings.map(({ seen, message }) => (seen ? "none" : message));
  }

  describe.each(TOOLS)("by %s", (tool, create, update, changes) => {
    it("shows a release that only removes, empties or moves something until it is applied", async () => {
      const release = (at: number) => changes.map((it, index) => textOf(it[at], `${tool}-${index}`)).join("---\n");
      const none = changes.map(() => "none");
      await run(create, release(1));
      expect(await differences(release(1))).toEqual(none);
      expect(await differences(release(2))).toEqual(changes.map(([field]) => expect.stringContaining(field)));
      await run(update, release(2));
      expect(await differences(release(2))).toEqual(none);
    });

    it("takes nothing that tools, people or controllers add for a field that was removed", async () => {
      const name = `${tool}-added`;
      const labels = { "kustomize.toolkit.fluxcd.io/name": "shop", "app.kubernetes.io/instance": "shop" };
      const tracked = annotated(app(env("A")), { "argocd.argoproj.io/tracking-id": "shop" });
      const others = [settings({}), secret({ key: "" })].map((it) => textOf(it, name));
      await run(
        create,
        [textOf({ ...tracked, metadata: { ...tracked.metadata, labels } }, name), ...others].join("---\n"),
      );
      await cluster.kubectl(["set", "env", `deployment/${name}`, "B=1"]);
      await cluster.kubectl(["rollout", "restart", `deployment/${name}`]);
      for (const kind of ["configmaps", "secrets"]) {
        const path = `/api/v1/namespaces/default/${kind}/${name}?fieldManager=operator`;
        await cluster.api("PATCH", path, { data: { key: "YQ==", more: "YQ==" } });
      }
      expect(await differences([textOf(app(env("A")), name), ...others].join("---\n"))).toEqual([
        "none",
        "none",
        "none",
      ]);
    });

    it("reads keys as kubectl does", async () => {
      const data = '{ on: a, No: b, "yes": c, 010: d, 1.50: e, 0x1f: f, 1_000: g, 0b11: h }';
      const text = `${textOf(plain("v1", "ConfigMap", {}), `${tool}-keys`)}data: ${data}\n`;
      await run(create, text);
      expect(await differences(text)).toEqual(["none"]);
    });
  });

  it("does not go by kubectl's annotation once another tool has taken over", async () => {
    await run(["apply"], textOf(settings({ a: "1", b: "2" }), "moved"));
    await cluster.kubectl(["patch", "configmap/moved", "--field-manager=helm", "-p", '{"data":{"a":"3","b":null}}']);
    expect(await differences(textOf(settings({ a: "3" }), "moved"))).toEqual(["none"]);
  });

  it("passes no Secret or ConfigMap for a value that the server would refuse", async () => {
    await run(["apply"], [secret({ a: "1" }), settings({ a: "1" })].map((it) => textOf(it, "typed")).join("---\n"));
    const refused = [{ a: 5432 }, { a: true }, { a: { b: "1" } }, { a: null }, { a: "1", b: 0 }, { a: "1", b: false }];
    for (const manifest of refused.flatMap((it) => [secret(it), settings(it)])) {
      expect(await differences(textOf(manifest, "typed"))).toEqual([expect.stringContaining("data.")]);
    }
  });

  it("tells a mirror's rewriting from a change of registry that was never applied, or was undone", async () => {
    const policy = (kind: string, spec: object) =>
      objectOf("admissionregistration.k8s.io/v1beta1", `MutatingAdmissionPolicy${kind}`, "mirror", spec);
    const image = "object.spec.template.spec.containers[0].image.replace('code.example', 'mirror.example/code')";
    const expression = `[JSONPatch{op: 'replace', path: '/spec/template/spec/containers/0/image', value: ${image}}]`;
    const rule = {
      apiGroups: ["apps"],
      apiVersions: ["v1"],
      resources: ["daemonsets"],
      operations: ["CREATE", "UPDATE"],
    };
    await cluster.apply([
      policy("", {
        matchConstraints: { resourceRules: [rule] },
        reinvocationPolicy: "Never",
        mutations: [{ patchType: "JSONPatch", jsonPatch: { expression } }],
      }),
      policy("Binding", { policyName: "mirror" }),
    ]);
    const at = (name: string, from: string) => textOf(app({ image: `${from}/web:1` }, {}, "DaemonSet"), name);
    await expect
      .poll(() => run(["create", "--dry-run=server", "-o", "yaml"], at("trial", "code.example")))
      .toContain("mirror.example");

    const differs = [expect.stringContaining(".image is")];
    for (const [name, create] of TOOLS) {
      await run(create, at(name, "code.example/team"));
      expect(await differences(at(name, "code.example/team"))).toEqual(["none"]);
      expect(await differences(at(name, "code.example/other"))).toEqual(differs);
    }
    expect(await differences(at("client", "new.example/team"))).toEqual(differs);
    for (const [name] of TOOLS) {
      await cluster.kubectl(["set", "image", `daemonset/${name}`, "web=old.example/team/web:1"]);
      expect(await differences(at(name, "code.example/team"))).toEqual(differs);
    }
  });

  it("refuses a rule for a kind that the cluster lacks, unless the config may hold it for another cluster", async () => {
    const cwd = tempDir();
    const wait = (file: string, apiVersion: string, kind?: string) => {
      const rules = [{ apiVersion, kind, current: "false" }];
      writeFileSync(join(cwd, "rounds.yaml"), "{}");
      writeFileSync(join(cwd, file), stringify({ waits: { rules } }));
      const flags = file === "rounds.yaml" ? [] : ["--rules", file];
      return rounds(["wait", "database/first", "--timeout", "0", "--kubeconfig", cluster.kubeconfig, ...flags], {
        cwd,
      });
    };
    const says = (code: number, words: string) => ({ code, stderr: expect.stringContaining(words) });
    expect([
      await wait("rules.yaml", "db.example/v2", "database"),
      await wait("rules.yaml", "bd.example/v1"),
      await wait("rounds.yaml", "db.example/v1", "Databases"),
      await wait("rounds.yaml", "v1", "Database"),
      await wait("rounds.yaml", "queues.example/v1", "Queue"),
    ]).toMatchObject([
      says(3, "no status yet"),
      says(2, "rules.yaml:3: the cluster has no group bd.example"),
      says(2, "waits.rules[0]: the cluster has no kind Databases in db.example/v1"),
      says(2, "waits.rules[0]: the cluster has no kind Database in v1"),
      says(0, "waits.rules[0]: the cluster has no kind Queue"),
    ]);
  });

  it("detaches and settles a wait with the guide's rights, which end at a namespace", async () => {
    const namespace = await cluster.namespace();
    await cluster.kubectl(["apply", "-f", "infra/rbac/await-ready.yaml", "-l", "kube-rounds.dev/part=role"]);
    const role = ["--clusterrole=kube-rounds:await-ready", `--serviceaccount=${namespace}:ci`];
    await cluster.kubectl(["create", "rolebinding", "ci", "-n", namespace, ...role]);
    const [confined, state] = [await cluster.kubeconfigFor(namespace, "ci"), join(tempDir(), "state.db")];
    const as = (kubeconfig: string, ...args: string[]) =>
      rounds([...args, "--kubeconfig", kubeconfig, "--state", state, "--json"]);
    for (const [name, settler] of [
      ["a", confined],
      ["b", cluster.kubeconfig],
    ]) {
      const { json } = await as(confined, "wait", `configmap/${name}`, "-n", namespace, "--detach");
      expect(json).toMatchObject({ outcome: "waiting", errors: [] });
      await cluster.apply(objectOf("v1", "ConfigMap", name, undefined, namespace));
      expect((await as(settler, "waits", json.id)).json).toMatchObject({ outcome: "ready", errors: [] });
    }
  });
});
