import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { checkCluster } from "../../../cli/doctor/cluster.ts";
import { configuredJobs, parseConfig } from "../../../functions/jobs.ts";
import { systemClock } from "../../../lib/clock.ts";
import { withEnvironment } from "../../../lib/runtime/environment.ts";
import { childController } from "../../../lib/signals.ts";
import manifest from "../../../package.json" with { type: "json" };
import { KUBERNETES, startCluster } from "../../support/cluster.ts";
import { outputOf, tempDir } from "../../support/process.ts";
import { describeWith, describeWithShared, program, sharedPath } from "../../support/programs.ts";
import { configIn, guideCommands, guideFiles, release, render, toolEnv } from "./helm.ts";

const MONITORS = { url: "http://kuma.example", ownerTag: "test" };
const TABLE = { state: "dynamodb:rounds" };
const counting = (apiVersion, kind) => ({ fleets: [{ resource: { apiVersion, kind }, metrics: [{ name: "n" }] }] });
const EVERY_JOB = {
  proxies: {},
  monitors: { ...MONITORS, sync: true, discover: ["Ingress", "HTTPRoute"] },
  waits: {},
  gauges: counting("kube-rounds.dev/v1alpha1", "Proxy"),
};
const OPERATOR = { serviceMonitor: { enabled: true }, prometheusRule: { enabled: true } };

const ofKind = (objects, kind) => objects.filter((object) => object.kind === kind);
const configOf = (objects) => parseConfig(configIn(objects.find(({ data }) => data?.["rounds.yaml"])), "/etc/rounds");

describeWith(["helm", "kubectl", "promtool"], "the chart", () => {
  it("has the package's version, and passes Helm's lint", async () => {
    expect(parse(readFileSync("infra/chart/Chart.yaml", "utf8")).appVersion).toBe(manifest.version);
    const linted = await outputOf(program("helm"), ["lint", "--strict", "infra/chart"], { env: toolEnv() });
    expect(linted).toContain("0 chart(s) failed");
  });

  it("mounts only Secrets that it makes, and leaves the example's Secret its name", async () => {
    const objects = await render({ gateway: { enabled: true } });
    const made = ofKind(objects, "Secret").map(({ metadata }) => metadata.name);
    const { volumes } = ofKind(objects, "Deployment")[0].spec.template.spec;
    expect(made).toEqual(expect.arrayContaining(volumes.flatMap(({ secret }) => secret?.secretName ?? [])));
    expect(made).not.toContain(parse(readFileSync("examples/service-account-token.yaml", "utf8")).metadata.name);
  });

  it("gives each client the token of its Secret, which need not exist yet", async () => {
    const clients = { ads: { tokenSecret: "a", selector: "namespace=ads" }, search: { tokenSecret: "b" } };
    const objects = await render({ clients, gateway: { enabled: true } });
    const { volumes, containers } = ofKind(objects, "Deployment")[0].spec.template.spec;
    const { name, projected } = volumes.find((it) => it.projected);
    const [serve, gateway] = containers.map((it) => it.volumeMounts.find((mount) => mount.name === name).mountPath);
    const fileOf = (wanted) =>
      `${serve}/${projected.sources.find(({ secret }) => secret.name === wanted && secret.optional).secret.items[0].path}`;
    expect([gateway, configOf(objects).clients]).toMatchObject([
      serve,
      {
        ads: { token: { file: fileOf("a") }, selector: [{ key: "namespace" }] },
        search: { token: { file: fileOf("b") } },
      },
    ]);
  });

  it("holds the CRDs of infra/crds", async () => {
    const shipped = readdirSync("infra/crds").map((name) => parse(readFileSync(`infra/crds/${name}`, "utf8")).spec);
    expect(ofKind(await render({}), "CustomResourceDefinition").map(({ spec }) => spec)).toEqual(shipped);
  });

  it.each([
    {},
    { proxies: { files: ["/lists/a.txt"] }, gauges: {}, statusUpdates: { kinds: ["Pod"] } },
    { proxies: { sources: [{ name: "a", url: { env: "URL" } }] }, waits: {} },
    {
      proxies: {
        sources: [
          { name: "a", file: "a" },
          { name: "b", cluster: {} },
        ],
      },
    },
    { proxies: { sources: [{ name: "a", credentials: { username: "a" }, backconnect: { endpoint: "a.example:1" } }] } },
    { monitors: MONITORS },
    { monitors: { ...MONITORS, sync: true } },
    EVERY_JOB,
  ])("grants the roles of just the jobs that use the cluster under %j", async (config) => {
    const objects = await render({ config });
    const parsed = configOf(objects);
    const needed = configuredJobs(parsed)
      .filter(({ everyMillis }) => everyMillis)
      .flatMap((job) => job.permissions(parsed).map(({ roleFile }) => roleFile?.replace(".yaml", "") ?? job.name));
    const granted = ofKind(objects, "ClusterRole").map(({ metadata }) => metadata.name.split(":").at(-1));
    expect(new Set(granted)).toEqual(new Set(needed));
  });

  it("probes Proxy objects only while the config turns no other job on", async () => {
    const jobsOf = async (config) => configuredJobs(configOf(await render({ config }))).map(({ name }) => name);
    expect(await jobsOf({})).toEqual(["probe-proxies"]);
    expect(await jobsOf({ waits: {} })).toEqual(["await-ready"]);
    expect(await jobsOf({ waits: null })).toEqual(["await-ready"]);
  });

  it("hands on the config's numbers and texts as they are", async () => {
    const healthCheck = { url: "http://t.example/", headers: { "X-Odd": '{{ .Release.Name }}: "no" # x' } };
    const config = { proxies: { maxBodyBytes: 16_777_216, healthCheck } };
    expect(configIn(ofKind(await render({ config }), "ConfigMap")[0]).proxies).toEqual(config.proxies);
  });

  it("answers to its Service's and its Ingress's names", async () => {
    const values = { ingress: { enabled: true, host: "a.example" }, config: { serve: { hostNames: ["b.example"] } } };
    expect(configOf(await render(values)).serve.hostNames).toEqual(
      expect.arrayContaining(["kube-rounds.ops", "kube-rounds.ops.svc.cluster.local", "a.example", "b.example"]),
    );
  });

  it("replaces the pod for a changed config, and not for a changed list", async () => {
    const podOf = async (values) => ofKind(await render(values), "Deployment")[0].spec.template;
    const pod = await podOf({});
    expect(await podOf({ lists: { "a.txt": "proxy.example:3128" } })).toEqual(pod);
    expect(await podOf({ config: { waits: {} } })).not.toEqual(pod);
  });

  it("runs the gateway beside serve on SQLite, and with replicas of its own and no volume on DynamoDB", async () => {
    const podsOf = (objects) =>
      ofKind(objects, "Deployment").map(({ spec }) => [
        spec.replicas,
        ...spec.template.spec.containers.map(({ name }) => name),
      ]);
    expect(podsOf(await render({ gateway: { enabled: true } }))).toEqual([[1, "gateway", "serve"]]);
    const onTable = await render({ config: TABLE, replicas: 2, gateway: { enabled: true, replicas: 3 } });
    expect(podsOf(onTable)).toEqual([
      [3, "gateway"],
      [2, "serve"],
    ]);
    expect(JSON.stringify(onTable)).not.toMatch(/persistentVolumeClaim/i);
  });

  it.each([
    { config: { state: { file: "/secrets/db/uri" } }, secrets: ["db"] },
    { config: { state: { env: "DATABASE_URL" } }, envFrom: [{ secretRef: { name: "db" } }] },
    { config: { state: "postgresql://rounds@db:5432/rounds" }, envFrom: [{ secretRef: { name: "db" } }] },
  ])("runs replicas of both, each with the database's Secret and no volume, under %j", async (values) => {
    const objects = await render({ ...values, replicas: 2, gateway: { enabled: true, replicas: 3 } });
    expect(configOf(objects).state).toEqual(values.config.state);
    const specs = ofKind(objects, "Deployment").map(({ spec }) => spec);
    expect(specs.map(({ replicas, strategy }) => `${replicas} ${strategy.type}`)).toEqual([
      "3 RollingUpdate",
      "2 RollingUpdate",
    ]);
    for (const { template } of specs) expect(JSON.stringify(template.spec.containers)).toMatch(/"(\/secrets\/)?db"/);
    expect(JSON.stringify(objects)).not.toMatch(/persistentVolumeClaim/i);
  });

  it("narrows the alerts to its own series and jobs", async () => {
    const prometheusRule = { enabled: true, without: ["RoundsProbesLate"] };
    const objects = await render({ ...OPERATOR, prometheusRule, config: { waits: {}, gauges: {} } });
    const [{ spec }] = ofKind(objects, "PrometheusRule");
    const [{ replacement }] = ofKind(objects, "ServiceMonitor")[0].spec.endpoints[0].relabelings;
    const text = spec.groups[0].rules.map(({ expr }) => expr).join("\n");
    const selectors = text.match(/rounds_\w+\{[^,}]*/g).map((selector) => selector.split("{")[1]);
    expect(new Set(selectors)).toEqual(new Set([`job="${replacement}"`]));
    expect(text).toContain('job_name=~"await-ready|publish-gauges"');
    expect(text).not.toContain("rounds_probe_overdue_seconds");
    const file = join(tempDir(), "rules.json");
    writeFileSync(file, JSON.stringify(spec));
    expect(await outputOf(program("promtool"), ["check", "rules", file])).toContain("SUCCESS");
  });

  it.each([
    [{ replicas: 2 }, "serve cannot have 2 replicas"],
    [{ gateway: { enabled: true, replicas: 2 } }, "gateway cannot have 2 replicas"],
    [{ config: { state: ".rounds/state.db" } }, "a path under /data/"],
    [{ config: { state: "postgres://me:s3cret@db/a" } }, "holds a password"],
    [{ config: { state: "postgres://db/a?password=s3cret" } }, "holds a password"],
    [{ config: { serve: { token: { env: "TOKEN" } } } }, "Name your Secret in tokenSecret"],
    [{ ingress: { enabled: true } }, "needs ingress.host"],
    [{ prometheusRule: { enabled: true } }, "needs serviceMonitor.enabled"],
    [{ ...OPERATOR, prometheusRule: { enabled: true, without: ["Nope"] } }, "there is no alert Nope"],
    [{ replicaCount: 1 }, "replicaCount"],
    [{ logFormat: "xml" }, "logFormat"],
    [{ lists: { "a/b.txt": "" } }, "a/b.txt"],
  ])("refuses %j", async (values, cause) => {
    await expect(render(values)).rejects.toThrow(cause);
  });
});

/** The operator's own CRDs are not at hand, so these take any spec. */
const operatorCrd = (kind) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${kind.toLowerCase()}s.monitoring.coreos.com` },
  spec: {
    group: "monitoring.coreos.com",
    scope: "Namespaced",
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
      },
    ],
  },
});

describeWithShared([...KUBERNETES, "helm"], "a release", () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startCluster({ crds: ["infra/crds", sharedPath("crds/gateway-api")] });
    await cluster.apply(["ServiceMonitor", "PrometheusRule"].map(operatorCrd));
  });
  afterAll(() => cluster.stop());
  const install = (namespace, values) => release(cluster, namespace, { ...values, crds: { install: false } });
  const items = async (namespace, kinds) =>
    JSON.parse(await cluster.kubectl(["get", kinds, "-n", namespace, "-o=json"])).items;

  it("upgrades through each of the guide's values, with a valid config and pods that pass the restricted level", async () => {
    const namespace = await cluster.namespace();
    await cluster.kubectl(["label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted"]);
    const admit = (spec) =>
      cluster.api("POST", `/api/v1/namespaces/${namespace}/pods?dryRun=All`, { metadata: { name: "p" }, spec });
    const examples = guideFiles("values.yaml").map((text) => parse(text));
    expect(examples.length).toBeGreaterThan(2);
    const tokens = new Set();
    for (const values of [{}, ...examples, { config: TABLE, gateway: { enabled: true } }, {}]) {
      await install(namespace, values);
      const objects = await items(namespace, "deployments,services,configmaps,secrets");
      expect(configOf(objects).serve.address).toBe("0.0.0.0");
      tokens.add(objects.find(({ metadata }) => metadata.name === "kube-rounds-serve-token").data.token);
      const pods = ofKind(objects, "Deployment").map(({ spec }) => spec.template);
      for (const { spec } of pods) {
        await admit(spec);
        await expect(admit({ ...spec, securityContext: {} })).rejects.toThrow("violates PodSecurity");
      }
      for (const { spec } of ofKind(objects, "Service")) {
        const chosen = pods.filter(({ metadata }) =>
          Object.entries(spec.selector).every(([key, value]) => metadata.labels[key] === value),
        );
        const ports = chosen.flatMap((pod) => pod.spec.containers.flatMap((container) => container.ports));
        expect(ports.map(({ name }) => name)).toContain(spec.ports[0].targetPort);
      }
    }
    expect(tokens.size).toBe(1);
  });

  it("upgrades though a namespace that it names has been deleted, and grants nothing wider for that", async () => {
    const [namespace, doomed] = [await cluster.namespace(), await cluster.namespace()];
    await install(namespace, { rbac: { secretNamespaces: [doomed] } });
    expect(await items(doomed, "rolebindings")).toHaveLength(1);
    await cluster.api("DELETE", `/api/v1/namespaces/${doomed}`);
    const gone = [doomed, "never-made"];
    await install(namespace, { rbac: { secretNamespaces: gone }, config: { kubernetes: { namespaces: gone } } });
    const bindings = (await items(namespace, "clusterrolebindings")).map(({ metadata }) => metadata.name);
    expect(bindings.filter((name) => name.includes(namespace))).toEqual([`kube-rounds:${namespace}:cluster`]);
  });

  it.each(["the cluster", "one namespace"])("has every permission that doctor asks for in %s", async (scope) => {
    const [namespace, own] = [await cluster.namespace(), await cluster.namespace()];
    const namespaces = scope === "the cluster" ? undefined : [own];
    const gauges = {
      fleets: [...EVERY_JOB.gauges.fleets, { resource: { apiVersion: "v1", kind: "Node" }, metrics: [{ name: "m" }] }],
    };
    const config = { ...EVERY_JOB, kubernetes: { namespaces }, ...(!namespaces && { gauges }) };
    const extraRules = [{ apiGroups: [""], resources: ["nodes"], verbs: ["list"] }];
    await install(namespace, { config, rbac: { extraRules, secretNamespaces: [own] } });

    const parsed = configOf(await items(namespace, "configmaps"));
    const kubeconfig = await cluster.kubeconfigFor(namespace, "kube-rounds");
    const host = {
      config: { ...parsed, kubernetes: { namespaces, kubeconfig } },
      clock: systemClock,
      signal: childController().signal,
    };
    const problems = async () =>
      (await withEnvironment(host, checkCluster)).filter(({ outcome }) => !["ok", "skipped"].includes(outcome));
    await expect.poll(problems, { timeout: 20_000, interval: 1000 }).toEqual([]);

    const may = async (resource, where) => {
      const spec = {
        user: `system:serviceaccount:${namespace}:kube-rounds`,
        resourceAttributes: { ...resource, verb: "list", namespace: where },
      };
      return (await cluster.api("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", { spec })).status.allowed;
    };
    const [secrets, proxies] = [{ resource: "secrets" }, { group: "kube-rounds.dev", resource: "proxies" }];
    expect([await may(secrets, own), await may(secrets, namespace), await may(proxies, "default")]).toEqual([
      true,
      false,
      !namespaces,
    ]);
  });
});

describeWith([...KUBERNETES, "helm"], "the guide", () => {
  it("has helm and kubectl commands that work, and an uninstall leaves the objects and the volume", async () => {
    const cluster = await startCluster();
    onTestFinished(() => cluster.stop());
    const cwd = tempDir();
    cpSync("infra", join(cwd, "infra"), { recursive: true, verbatimSymlinks: true });
    // The first install is of an older release, whose CRD has no columns.
    const older = parse(readFileSync("infra/crds/proxies.yaml", "utf8"));
    delete older.spec.versions[0].additionalPrinterColumns;
    writeFileSync(join(cwd, "infra/crds/proxies.yaml"), JSON.stringify(older));
    for (const name of ["proxy.yaml", "values.yaml"]) writeFileSync(join(cwd, name), guideFiles(name)[0]);
    const env = { ...toolEnv(cluster), KUMA_PASSWORD: "s3cret" };
    const sh = (line) => outputOf("sh", ["-c", line], { cwd, env });
    const starting = (start) => guideCommands.find((line) => line.startsWith(start));
    const CRD = "crd/proxies.kube-rounds.dev";

    // test/e2e/image runs the build and the exec.
    for (const line of guideCommands.filter((it) => /^(helm|kubectl (?!exec|port-forward))/.test(it))) {
      if (line.startsWith("helm upgrade")) cpSync("infra/crds", join(cwd, "infra/crds"), { recursive: true });
      const output = await sh(line);
      if (line.includes("go-template")) expect(output).toMatch(/^\w{40}$/);
      if (line.startsWith("helm install")) await cluster.kubectl(["wait", "--for=condition=Established", CRD]);
      if (line.startsWith("helm upgrade"))
        expect(await cluster.kubectl(["get", CRD, "-o=json"])).toMatch(/"additionalPrinterColumns": \[/);
      if (line.startsWith("helm uninstall")) {
        expect(await sh("kubectl get proxies,pvc,deployments -A -o name")).toBe(
          "proxy.kube-rounds.dev/eu-1\npersistentvolumeclaim/kube-rounds\n",
        );
        await sh(`${starting("helm install")} && ${line}`);
      }
    }
    expect(await sh("kubectl get crds,clusterroles,clusterrolebindings -o name")).not.toContain("kube-rounds");
  });
});
