import { writeFileSync } from "node:fs";
import { Agent } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { SQS } from "@aws-sdk/client-sqs";
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { writeStatuses } from "../../../functions/write-status/run.ts";
import { checkUpdate } from "../../../functions/write-status/update.ts";
import { systemClock } from "../../../lib/clock.ts";
import { newJournal } from "../../../lib/runtime/journal.ts";
import { createKube } from "../../../lib/kube/client.ts";
import { KubeError } from "../../../lib/kube/kube.ts";
import { childController } from "../../../lib/signals.ts";
import { invoke, rounds } from "../../support/build.ts";
import { type Cluster, KUBERNETES, startCluster } from "../../support/cluster.ts";
import { awsClientOptions, startDynalite } from "../../support/dynamo.ts";
import { MOTO, startMoto } from "../../support/moto.ts";
import { tempDir } from "../../support/process.ts";
import { describeWith, describeWithShared, sharedPath } from "../../support/programs.ts";
import { startTarget } from "../../support/target.ts";
import {
  condition,
  GATEWAY_API,
  gateway,
  kubeOf,
  patchStatus,
  read,
  route,
  updateOf,
  widget,
  WIDGET_CRDS,
} from "../../support/status-fixtures.ts";

const ME = "example.com/me";
const THEN = "2026-01-01T00:00:00Z";
const parent = (name: string, controllerName = ME) => ({
  parentRef: { name },
  controllerName,
  conditions: [condition("Accepted", "True", { lastTransitionTime: THEN })],
});

describeWithShared(KUBERNETES, "write-status on a real API server", () => {
  let cluster: Cluster;
  let kube;
  let namespace: string;
  beforeAll(async () => {
    cluster = await startCluster({
      crds: [
        WIDGET_CRDS,
        sharedPath("crds/gateway-api"),
        sharedPath("crds/contour"),
        sharedPath("crds/envoy-gateway/gateway.envoyproxy.io_envoyproxies.yaml"),
      ],
      job: "write-status",
      otherKinds: [
        ...["widgets", "gadgets", "sundials"].map((plural) => `${plural}.status.example`),
        "httpproxies.projectcontour.io",
        "envoyproxies.gateway.envoyproxy.io",
        "deployments.apps",
      ],
    });
    kube = await kubeOf(cluster);
  });
  afterAll(async () => {
    kube?.close();
    await cluster?.stop();
  });
  beforeEach(async () => {
    namespace = await cluster.namespace();
  });

  async function send(updates: object[], more = {}) {
    const journal = newJournal();
    const context = {
      kube,
      journal,
      clock: systemClock,
      signal: childController().signal,
      permissions: { defaultNamespace: namespace },
      ...more,
    };
    const results = await writeStatuses(
      context,
      updates.map((update) => checkUpdate(update, () => "test")),
    );
    return { results, journal, outcomes: results.map(({ outcome }) => outcome) };
  }
  const writes = () => cluster.requests().filter(({ write }) => write).length;
  const statusOf = async (object) => (await read(cluster, object)).status;
  const phase = (name: string, value: unknown) => widget(namespace, name, { status: { phase: value } });

  async function expectWrittenOnce(updates: object[]) {
    expect((await send(updates)).results).toMatchObject(updates.map(() => ({ outcome: "updated" })));
    const before = writes();
    expect((await send(updates)).outcomes).toEqual(updates.map(() => "unchanged"));
    expect(writes()).toBe(before);
  }

  it.each([
    ["no controllerName", {}, {}],
    ["a controllerName beside status", { controllerName: ME }, {}],
    ["a controllerName in the entry", {}, { controllerName: ME }],
  ])("writes and removes an EnvoyProxy's ancestors, which name no controller, given %s", async (_, beside, inside) => {
    const metadata = { namespace, name: "edge" };
    const [proxy] = await cluster.apply({
      apiVersion: "gateway.envoyproxy.io/v1alpha1",
      kind: "EnvoyProxy",
      metadata,
      spec: {},
    });
    const setting = (name, status) =>
      updateOf(proxy, {
        ...beside,
        status: { ancestors: [{ ancestorRef: { name }, ...inside, conditions: [condition("Accepted", status)] }] },
      });
    const stored = async () =>
      (await statusOf(proxy)).ancestors.map((it) => `${it.ancestorRef.name} ${it.conditions[0].status}`);
    await expectWrittenOnce([setting("a", "True"), setting("b", "True")]);
    await expectWrittenOnce([setting("a", "False")]);
    expect(await stored()).toEqual(["a False", "b True"]);
    await expectWrittenOnce([updateOf(proxy, { ...beside, remove: { ancestors: [{ name: "a" }] } })]);
    expect(await stored()).toEqual(["b True"]);
  });

  it("still asks for a controllerName where a policy's ancestors must have one", async () => {
    const [policy] = await cluster.apply({
      apiVersion: GATEWAY_API,
      kind: "BackendTLSPolicy",
      metadata: { namespace, name: "tls" },
      spec: {
        targetRefs: [{ group: "", kind: "Service", name: "web" }],
        validation: { hostname: "web.example", wellKnownCACertificates: "System" },
      },
    });
    const status = { ancestors: [{ ancestorRef: { name: "a" }, conditions: [condition("Accepted")] }] };
    const { results } = await send([updateOf(policy, { status })]);
    expect(results).toMatchObject([{ outcome: "failed", message: expect.stringContaining("controllerName") }]);
  });

  it("writes every kind of Gateway API, Contour's and a built-in one, and writes nothing the second time", async () => {
    const rules = [{ backendRefs: [{ name: "web", port: 80 }] }];
    const routes = [
      ...["HTTPRoute", "GRPCRoute", "TCPRoute", "UDPRoute"].map((kind) => route(namespace, ["a"], kind, { rules })),
      route(namespace, ["a"], "TLSRoute", { rules, hostnames: ["shop.example"] }),
    ];
    const named = (apiVersion, kind, spec, metadata: object = { namespace }) => ({
      apiVersion,
      kind,
      metadata: { ...metadata, name: "one" },
      spec,
    });
    const validation = { hostname: "shop.example", wellKnownCACertificates: "System" };
    const policy = named(GATEWAY_API, "BackendTLSPolicy", {
      targetRefs: [{ group: "", kind: "Service", name: "web" }],
      validation,
    });
    const others = [
      [named(GATEWAY_API, "GatewayClass", { controllerName: ME }, {}), { conditions: [condition("Accepted")] }],
      [policy, { ancestors: [{ ancestorRef: { name: "a" }, conditions: [condition("Accepted")] }] }],
      [named("projectcontour.io/v1", "HTTPProxy", {}), { currentStatus: "valid", conditions: [condition("Valid")] }],
      [
        named("apps/v1", "Deployment", {
          selector: { matchLabels: { a: "b" } },
          template: { metadata: { labels: { a: "b" } }, spec: { containers: [{ name: "a", image: "a" }] } },
        }),
        { conditions: [condition("Checked")] },
      ],
    ];
    await cluster.apply([...routes, ...others.map(([object]) => object)]);
    await expectWrittenOnce([
      ...routes.map((object) => updateOf(object, { status: { parents: [parent("a")] } })),
      ...others.map(([object, status]) => updateOf(object, { controllerName: ME, status })),
    ]);
    expect((await statusOf(policy)).ancestors).toMatchObject([
      { controllerName: ME, ancestorRef: { kind: "Gateway" } },
    ]);
  });

  it("writes nothing when only the server's defaults differ, and does when a real field is dropped", async () => {
    const [edge, one] = await cluster.apply([gateway(namespace), widget(namespace, "one")]);
    const listeners = [
      { name: "http", attachedRoutes: 1, supportedKinds: [{ kind: "HTTPRoute" }], conditions: [condition("Accepted")] },
    ];
    await expectWrittenOnce([
      updateOf(edge, { status: { addresses: [{ value: "192.0.2.1" }], listeners } }),
      updateOf(one, { status: { ports: [{ port: 53, name: "dns" }] } }),
    ]);
    const ports = [{ port: 53 }, { port: 53, protocol: "UDP" }, { port: 53 }];
    const { outcomes } = await send(ports.map((port) => updateOf(one, { status: { ports: [port] } })));
    expect(outcomes).toEqual(["updated", "updated", "updated"]);
    expect((await statusOf(one)).ports).toEqual([{ port: 53, protocol: "TCP" }]);
  });

  it("writes conditions to a kind that has no lastTransitionTime, unless the sender gives one", async () => {
    const [dial] = await cluster.apply({ ...widget(namespace, "one"), kind: "Sundial" });
    const ready = { type: "Ready", status: "True" };
    await expectWrittenOnce([updateOf(dial, { status: { conditions: [ready] } })]);
    const timed = { ...ready, status: "False", lastTransitionTime: THEN };
    expect((await send([updateOf(dial, { status: { conditions: [timed] } })])).outcomes).toEqual(["failed"]);
    expect(await statusOf(dial)).toEqual({ conditions: [ready] });
  });

  it("keeps the entry that another controller adds between our read and our write", async () => {
    const [web] = await cluster.apply(route(namespace, ["a", "b"]));
    let raced;
    const putStatus = async (...args) => {
      await (raced ??= patchStatus(cluster, web, { parents: [parent("b", "example.com/other")] }));
      return kube.putStatus(...args);
    };
    const { outcomes, journal } = await send([updateOf(web, { status: { parents: [parent("a")] } })], {
      kube: { ...kube, putStatus },
    });
    expect(outcomes).toEqual(["updated"]);
    expect((await statusOf(web)).parents).toMatchObject([parent("b", "example.com/other"), parent("a")]);
    expect(journal.measures).toMatchObject([
      { name: "Updates", value: 1, dimensions: { kind: "HTTPRoute", outcome: "updated" } },
      { name: "Conflicts", value: 1, dimensions: { kind: "HTTPRoute" } },
      { name: "UpdateDuration", dimensions: { kind: "HTTPRoute" } },
    ]);
  });

  it("drops our entry for a parent that has left the spec, and keeps another controller's", async () => {
    const [web] = await cluster.apply(route(namespace, ["a", "b"]));
    await patchStatus(cluster, web, { parents: [parent("b", "example.com/other"), parent("b"), parent("a")] });
    await cluster.apply(route(namespace, ["a"]));
    await send([updateOf(web, { status: { parents: [parent("a")] } })]);
    expect((await statusOf(web)).parents).toMatchObject([parent("b", "example.com/other"), parent("a")]);
    await cluster.apply(route(namespace, []));
    await send([updateOf(web, { controllerName: ME, status: {} })]);
    expect((await statusOf(web)).parents).toMatchObject([parent("b", "example.com/other")]);
  });

  it("keeps the conditions and parents of twenty writers at once, and writes nothing when all repeat", async () => {
    const names = Array.from({ length: 20 }, (_, index) => `w${index}`);
    const [web, one] = await cluster.apply([route(namespace, names), widget(namespace, "one")]);
    const everyWriter = () =>
      Promise.all(
        names.map(async (name) => {
          const own = await kubeOf(cluster);
          const updates = [
            updateOf(web, { status: { parents: [parent(name, `example.com/${name}`)] } }),
            updateOf(one, { status: { conditions: [condition(name)] } }),
          ];
          return (await send(updates, { kube: own }).finally(() => own.close())).outcomes;
        }),
      );
    expect((await everyWriter()).flat()).toEqual(Array(40).fill("updated"));
    expect(new Set((await statusOf(web)).parents.map((it) => it.parentRef.name))).toEqual(new Set(names));
    expect(new Set((await statusOf(one)).conditions.map((it) => it.type))).toEqual(new Set(names));
    const before = writes();
    expect((await everyWriter()).flat()).toEqual(Array(40).fill("unchanged"));
    expect(writes()).toBe(before);
  }, 600_000);

  it("calls an update for a missing object or another UID gone, and an older one stale, and writes none of them", async () => {
    const [one] = await cluster.apply(widget(namespace, "one"));
    await cluster.api("PATCH", await cluster.pathOf(one), { spec: { size: 2 } });
    await patchStatus(cluster, one, { observedGeneration: 2 });
    const before = writes();
    const { outcomes, journal } = await send([
      phase("missing", "Up"),
      { ...phase("one", "Up"), metadata: { name: "one", uid: "another" } },
      updateOf(one, { status: { observedGeneration: 1, phase: "Up" } }),
    ]);
    expect([outcomes, journal.faults, writes()]).toEqual([["gone", "gone", "stale"], [], before]);
  });

  it("never writes to an object that is created again between its read and its write", async () => {
    const [one] = await cluster.apply(widget(namespace, "one"));
    const putStatus = async (...args) => {
      await cluster.api("DELETE", await cluster.pathOf(one));
      await cluster.apply(widget(namespace, "one"));
      return kube.putStatus(...args);
    };
    expect((await send([phase("one", "Up")], { kube: { ...kube, putStatus } })).outcomes).toEqual(["gone"]);
    expect(await statusOf(one)).toBeUndefined();
  });

  it("fails a kind with no status subresource, a field that the schema would drop and an unknown kind", async () => {
    const [gadget, one] = await cluster.apply([
      { ...widget(namespace, "one"), kind: "Gadget" },
      widget(namespace, "one"),
    ]);
    const { results, journal } = await send([
      updateOf(gadget, { status: { phase: "Up" } }),
      updateOf(one, { status: { phase: "Up", colour: "red" } }),
      { ...phase("one", "Up"), kind: "Gizmo" },
    ]);
    const causes = ["no status subresource", 'unknown field "status.colour"', "Is its CRD installed?"];
    expect(results).toMatchObject(
      causes.map((cause) => ({ outcome: "failed", message: expect.stringContaining(cause) })),
    );
    expect(journal.faults.map(({ scope }) => scope)).toEqual(["object", "object", "object"]);
    expect(await statusOf(one)).toBeUndefined();
  });

  it("applies one object's updates in order, and holds back only those behind a failure", async () => {
    const [one, two] = await cluster.apply([widget(namespace, "one"), widget(namespace, "two")]);
    const unplaced = { ...phase("one", "Late"), kind: "widget", metadata: { name: "one" } };
    const { outcomes } = await send([
      phase("one", "A"),
      phase("two", "A"),
      phase("one", 7),
      phase("two", "B"),
      unplaced,
      phase("two", "C"),
    ]);
    expect(outcomes).toEqual(["updated", "updated", "failed", "updated", "failed", "updated"]);
    expect([await statusOf(one), await statusOf(two)]).toEqual([{ phase: "A" }, { phase: "C" }]);
  });

  it("reads many objects by one list, yet loses no later change and needs no right to list", async () => {
    // The shipped role leaves this out, as a batch from the queue is too small for a list.
    const rbac = { apiVersion: "rbac.authorization.k8s.io/v1", metadata: { namespace, name: "list" } };
    await cluster.grant([
      { ...rbac, kind: "Role", rules: [{ apiGroups: ["status.example"], resources: ["widgets"], verbs: ["list"] }] },
      {
        ...rbac,
        kind: "RoleBinding",
        roleRef: { kind: "Role", name: "list" },
        subjects: [{ kind: "Group", name: "kube-rounds:write-status" }],
      },
    ]);
    const names = Array.from({ length: 50 }, (_, index) => `w${index}`);
    const [first] = await cluster.apply(names.map((name) => widget(namespace, name)));
    async function* list(...args) {
      for await (const page of kube.list(...args)) {
        await patchStatus(cluster, first, { observedGeneration: 1 });
        yield page;
      }
    }
    const updates = names.map((name) => phase(name, "Up"));
    const { outcomes } = await send([...updates, phase("w1", null), phase("missing", "Up")], {
      kube: { ...kube, list },
    });
    expect(outcomes).toEqual([...Array(51).fill("updated"), "gone"]);
    expect(await statusOf(first)).toEqual({ observedGeneration: 1, phase: "Up" });
    const reads = cluster.requests().filter((it) => it.verb === "get" && it.namespace === namespace);
    expect(new Set(reads.map(({ name }) => name))).toEqual(new Set(["w0", "w1", "missing"]));
    const forbidden = () => {
      throw new KubeError("forbidden", 403);
    };
    const again = await send(updates, { kube: { ...kube, list: forbidden } });
    expect(again.outcomes).toEqual(names.map((name) => (name === "w1" ? "updated" : "unchanged")));
  });

  it("sends a throttled write again once Retry-After has passed", async () => {
    const [one] = await cluster.apply(widget(namespace, "one"));
    const times: number[] = [];
    const front = await startTarget({
      async respond(request, response) {
        if (request.method === "PUT" && times.push(Date.now()) === 1)
          return void response.writeHead(429, { "retry-after": "1" }).end("busy");
        response.end(
          JSON.stringify(await cluster.api(request.method!, request.url!, (await text(request)) || undefined)),
        );
      },
    });
    const throttled = createKube({ server: front.origin, agent: async () => new Agent(), headers: async () => ({}) });
    const { outcomes } = await send([phase("one", "Up")], { kube: throttled });
    throttled.close();
    await front.stop();
    expect([outcomes, await statusOf(one)]).toEqual([["updated"], { phase: "Up" }]);
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(990);
  });

  describe("rounds set-status", () => {
    const run = (args: string[], stdin?: string) =>
      rounds(["set-status", ...args, "--kubeconfig", cluster.kubeconfig, "--json"], { stdin });

    it("applies the good updates of a file, names the line of a bad one, and exits with 1", async () => {
      await cluster.apply(widget(namespace, "one"));
      const file = join(tempDir(), "updates.yaml");
      writeFileSync(
        file,
        `kind: Widget\n---\napiVersion: status.example/v1\nkind: Widget\nmetadata: { name: one }\nstatus: { phase: Up }\n`,
      );
      const { code, json } = await run([file, "-n", namespace]);
      expect(json.results).toMatchObject([
        { outcome: "failed" },
        { object: `Widget ${namespace}/one`, outcome: "updated" },
      ]);
      expect([code, json.errors]).toEqual([1, [expect.stringContaining("updates.yaml:1: apiVersion: missing")]]);
    });

    it("sets one condition from the command line, for the current generation, and keeps the others", async () => {
      const [edge] = await cluster.apply(gateway(namespace));
      await cluster.api("PATCH", await cluster.pathOf(edge), { spec: { gatewayClassName: "other" } });
      const set = (...args) => run(["gtw/edge", ...args, "-n", namespace]);
      const outcomeOf = async (...args) => (await set(...args)).json.results[0].outcome;
      expect([await outcomeOf("Programmed=true"), await outcomeOf("Programmed=True")]).toEqual([
        "updated",
        "unchanged",
      ]);
      expect(await outcomeOf("Programmed=False", "--generation", "1")).toBe("stale");
      await set("example.com/Drained=False", "--reason", "InUse", "--message", "3 = three");
      expect((await statusOf(edge)).conditions).toMatchObject([
        { type: "Accepted", status: "Unknown" },
        { type: "Programmed", status: "True", reason: "SetByHand", message: "", observedGeneration: 2 },
        { type: "example.com/Drained", status: "False", reason: "InUse", message: "3 = three" },
      ]);
    });

    it("fills in only the fields that the kind's conditions have, and drops none that was typed", async () => {
      const [sundial] = await cluster.apply(widget(namespace, "one", { kind: "Sundial" }));
      expect((await run(["sundial/one", "Ready=True", "-n", namespace])).code).toBe(0);
      expect(await statusOf(sundial)).toEqual({ conditions: [{ type: "Ready", status: "True" }] });
      const { code, json } = await run(["sundial/one", "Ready=False", "--reason", "Night", "-n", namespace]);
      expect([code, json.errors]).toEqual([1, [expect.stringMatching(/unknown field .*reason/)]]);
    });

    it.each([
      [["widget/absent", "Ready=True"], 1, "default/absent does not exist"],
      [["wigdet/one", "Ready=True"], 2, "no kind"],
      [["widget/one", "Ready=Maybe"], 2, "TYPE=True"],
      [["one.yaml", "two.yaml"], 2, "give one file"],
      [["widget/one", "--reason", "Up"], 2, "need a condition"],
    ])("refuses %j", async (args, exit, message) => {
      const { code, json } = await run(args);
      expect([code, json.errors]).toEqual([exit, [expect.stringContaining(message)]]);
    });

    it("takes what kubectl prints, and writes nothing in a dry run", async () => {
      const [one] = await cluster.apply(widget(namespace, "one", { spec: { size: 1 } }));
      const printed = await cluster.kubectl(["get", "widget", "one", "-n", namespace, "-o", "yaml"]);
      const { code, json } = await run(["-", "--dry-run"], `${printed}status:\n  phase: Up\n`);
      expect([code, json.results[0].outcome, await statusOf(one)]).toEqual([0, "updated", undefined]);
    });

    it("writes nothing outside the namespace of -n, nor from a file that is not YAML", async () => {
      const [one] = await cluster.apply(widget(namespace, "one"));
      const good = JSON.stringify(phase("one", "Up"));
      expect(await run(["-", "-n", "default"], good)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("is not among"),
      });
      expect(await run(["-"], `${good}\n---\n{ a: [`)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("stdin:3"),
      });
      expect(await statusOf(one)).toBeUndefined();
    });
  });

  describe("the function", () => {
    let dynalite;
    let call;
    beforeAll(async () => {
      dynalite = await startDynalite();
      const env = { ...dynalite.env, ROUNDS_TABLE: await dynalite.createTable() };
      const statusUpdates = { kinds: ["Widget.status.example"] };
      call = (event, kubeconfig = cluster.kubeconfig) =>
        invoke("write-status", event, { config: { kubernetes: { kubeconfig }, statusUpdates }, env });
    });
    afterAll(() => dynalite?.stop());
    const batch = (...messages: [string, unknown][]) => ({
      Records: messages.map(([MessageGroupId, body], index) => ({
        messageId: `m${index}`,
        body: typeof body === "string" ? body : JSON.stringify(body),
        attributes: { MessageGroupId },
      })),
    });
    const failuresOf = ({ result }) => result.batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
    const counted = (logs) =>
      Object.fromEntries(
        logs.filter((it) => it.Updates).map((it) => [`${it.kind} ${it.outcome}`, [it.Updates].flat().length]),
      );

    it("hands back a failed message with those behind it in its group, and no others", async () => {
      const [one, two, three] = await cluster.apply(["one", "two", "three"].map((name) => widget(namespace, name)));
      const unlisted = updateOf(gateway(namespace), { status: {} });
      const called = await call(
        batch(
          ["1", phase("one", "A")],
          ["1", phase("one", 7)],
          ["2", phase("two", "A")],
          ["1", phase("one", "B")],
          ["3", "{ not json"],
          ["3", phase("three", "A")],
          ["4", unlisted],
          ["5", phase("missing", "A")],
        ),
      );
      expect(failuresOf(called)).toEqual(["m1", "m3", "m4", "m5", "m6"]);
      expect(await Promise.all([one, two, three].map(statusOf))).toEqual([{ phase: "A" }, { phase: "A" }, undefined]);
      expect(counted(called.logs)).toEqual({
        "Widget updated": 2,
        "Widget failed": 3,
        "Widget gone": 1,
        "unknown failed": 2,
      });
      expect(called.output).toContain("Add it to statusUpdates.kinds");
    });

    describeWith(MOTO, "behind a FIFO queue", () => {
      it("sends a failed message and the one behind it to the dead-letter queue, and frees their group", async () => {
        const [one, two] = await cluster.apply([widget(namespace, "one"), widget(namespace, "two")]);
        const moto = await startMoto();
        onTestFinished(() => moto.stop());
        const sqs = new SQS({ ...awsClientOptions(moto.endpoint), useQueueUrlAsEndpoint: false });
        const create = (QueueName: string, more = {}) =>
          sqs.createQueue({ QueueName, Attributes: { FifoQueue: "true", ...more } });
        const dead = await create("dead.fifo");
        const { Attributes } = await sqs.getQueueAttributes({ QueueUrl: dead.QueueUrl, AttributeNames: ["QueueArn"] });
        const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: Attributes.QueueArn, maxReceiveCount: 2 });
        const { QueueUrl } = await create("status.fifo", { RedrivePolicy, VisibilityTimeout: "600" });
        const enqueue = (name: string, value: unknown) =>
          sqs.sendMessage({
            QueueUrl,
            MessageBody: JSON.stringify(phase(name, value)),
            MessageGroupId: name,
            MessageDeduplicationId: `${name}-${String(value)}`,
          });
        const receive = async (url) =>
          (await sqs.receiveMessage({ QueueUrl: url, MaxNumberOfMessages: 10, AttributeNames: ["All"] })).Messages ??
          [];

        /** Lambda's part: it deletes what the reply does not name, and the rest comes back. */
        async function drain() {
          for (let messages; (messages = await receive(QueueUrl)).length > 0;) {
            const failures = failuresOf(
              await call(batch(...messages.map((it) => [it.Attributes.MessageGroupId, it.Body]))),
            );
            for (const [index, { ReceiptHandle }] of messages.entries()) {
              await (failures.includes(`m${index}`)
                ? sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout: 0 })
                : sqs.deleteMessage({ QueueUrl, ReceiptHandle }));
            }
          }
        }

        for (const [name, value] of [
          ["one", "A"],
          ["one", 7],
          ["two", "A"],
          ["one", "B"],
        ])
          await enqueue(name, value);
        await drain();
        expect((await receive(dead.QueueUrl)).map(({ Body }) => JSON.parse(Body).status.phase)).toEqual([7, "B"]);
        expect([await statusOf(one), await statusOf(two)]).toEqual([{ phase: "A" }, { phase: "A" }]);
        await enqueue("one", "C");
        await drain();
        expect(await statusOf(one)).toEqual({ phase: "C" });
      }, 300_000);
    });

    it("hands back every message when it cannot reach the cluster", async () => {
      const called = await call(batch(["1", phase("one", "A")], ["2", phase("two", "A")]), join(tempDir(), "missing"));
      expect(failuresOf(called)).toEqual(["m0", "m1"]);
      expect(counted(called.logs)).toEqual({ "unknown failed": 2 });
    });

    it("answers a direct call, an empty one and a dry run, and refuses an unknown option", async () => {
      const [one] = await cluster.apply(widget(namespace, "one"));
      expect((await call({})).result).toMatchObject({ results: [], errors: [] });
      expect((await call({ dryRun: true, ...phase("one", "A") })).result.results).toMatchObject([
        { outcome: "updated" },
      ]);
      expect((await call({ dryrun: true, updates: [phase("one", "A")] })).error.message).toContain(
        "dryrun: unknown key",
      );
      expect(await statusOf(one)).toBeUndefined();
      const { logs } = await call({ updates: [phase("one", "B")] });
      expect([await statusOf(one), counted(logs)]).toEqual([{ phase: "B" }, { "Widget updated": 1 }]);
    });
  });
});
