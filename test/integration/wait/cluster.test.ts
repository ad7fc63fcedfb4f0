import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { block } from "../../../functions/await-ready/block.ts";
import { parseObjects } from "../../../functions/await-ready/request.ts";
import { systemClock } from "../../../lib/clock.ts";
import { newJournal } from "../../../lib/runtime/journal.ts";
import { findKind, qualifiedKind } from "../../../lib/kube/kinds.ts";
import { KubeError } from "../../../lib/kube/kube.ts";
import { childController } from "../../../lib/signals.ts";
import { gateway, kubeOf, patchStatus, route, widget, WIDGET_CRDS } from "../../support/status-fixtures.ts";
import { invoke, rounds } from "../../support/build.ts";
import { type Cluster, KUBERNETES, startCluster } from "../../support/cluster.ts";
import { startDynalite } from "../../support/dynamo.ts";
import { tempDir } from "../../support/process.ts";
import { describeWithShared, sharedPath } from "../../support/programs.ts";
import { startTarget } from "../../support/target.ts";
import { detail, invalid, orphaned, proxy, root, stamped, valid } from "../../support/wait-fixtures.ts";

const READY = { conditions: [stamped("Ready", "True", 1)] };
const PROGRAMMED = { conditions: [stamped("Accepted", "True", 1), stamped("Programmed", "True", 1)] };

describeWithShared(KUBERNETES, "await-ready on a real API server", () => {
  let cluster: Cluster;
  let kube;
  let namespace: string;
  beforeAll(async () => {
    const gatewayApi = ["gateways", "httproutes"].map((it) =>
      sharedPath(`crds/gateway-api/gateway.networking.k8s.io_${it}.yaml`),
    );
    cluster = await startCluster({
      crds: [WIDGET_CRDS, sharedPath("crds/contour"), ...gatewayApi],
      job: "await-ready",
      otherKinds: ["widgets.status.example"],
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

  /** Its clock never lets the fresh reads come, unless a test gives another: what it sees, a watch has shown it. */
  const watchOnly = {
    ...systemClock,
    sleep: (millis, signal) => systemClock.sleep(millis === 10_000 ? 1e9 : millis, signal),
  };
  function waitFor(words: string[], request: object = {}, context = {}) {
    const stop = childController();
    onTestFinished(() => stop.abort());
    const messages: string[] = [];
    const done = block(
      { kube, clock: watchOnly, signal: stop.signal, journal: newJournal(), ...context },
      {
        objects: parseObjects(words, request.selector),
        namespace,
        timeoutMillis: 600_000,
        settleMillis: 600_000,
        ...request,
      },
      (wait) => messages.push(wait.message),
    );
    return { done, messages, sees: (part: string) => expect.poll(() => messages.at(-1) ?? "").toContain(part) };
  }
  async function create(object, status?: object) {
    await cluster.apply(object);
    if (status) await patchStatus(cluster, object, status);
    return object;
  }
  const remove = async (object) => cluster.api("DELETE", await cluster.pathOf(object));
  const labelled = (name: string) => ({
    ...widget(namespace, name),
    metadata: { namespace, name, labels: { app: "web" } },
  });

  it("finds a kind as kubectl takes it, and refuses one that two groups have", async () => {
    const find = (text) => findKind(kube, text, childController().signal);
    const forms = [
      "Widget",
      "WIDGETS",
      "wd",
      "widget.status.example",
      "widgets.v1.status.example",
      "svc",
      "event.",
      "Gadget.other.example",
    ];
    expect(await Promise.all(forms.map(async (form) => qualifiedKind(await find(form))))).toEqual([
      ...Array(5).fill("Widget.status.example"),
      "Service",
      "Event",
      "Gadget.other.example",
    ]);
    await expect(find("gadget")).rejects.toThrow(
      /names more than one kind. Write "Gadget\.\w+\.example" or "Gadget\.\w+\.example"/,
    );
    await expect(find("widget.other.example")).rejects.toThrow("has no kind");
  });

  it("finds a kind while another group is down, and does not call that group's kinds unknown", async () => {
    const resources = (version, signal) =>
      version === "apps/v1" ? Promise.reject(new KubeError("down", 503)) : kube.resources(version, signal);
    const find = (text) => findKind({ ...kube, resources }, text, childController().signal);
    expect((await find("wd")).kind).toBe("Widget");
    await expect(find("deploy")).rejects.toThrow("down");
  });

  it("reads many named objects by one list, and asks by name only for one that the list lacks", async () => {
    const names = Array.from({ length: 50 }, (_, index) => `w${index}`);
    await Promise.all(names.map((name) => create(widget(namespace, name), READY)));
    const { standings } = await waitFor(["widget", ...names, "missing"], { timeoutMillis: 0 }).done;
    expect(standings.map(({ outcome }) => outcome)).toEqual([...Array(50).fill("ready"), "pending"]);
    const reads = () => cluster.requests().filter((it) => it.verb === "get" && it.namespace === namespace);
    await expect.poll(() => reads().map(({ name }) => name)).toEqual(["missing"]);
  });

  it("calls a child that is applied before its root ready at once, and notes that it is orphaned", async () => {
    await create(proxy(namespace, "child"), orphaned());
    expect(await waitFor(["httpproxy/child"]).done).toMatchObject({
      outcome: "ready",
      message: expect.stringContaining("orphaned"),
    });
  });

  it("does not fail a root whose include is missing and then arrives", async () => {
    const object = await create(
      root(namespace, [{ name: "child" }]),
      invalid(1, [detail("IncludeError", "IncludeNotFound", "no child")]),
    );
    const wait = waitFor(["httpproxy/root"]);
    await wait.sees("IncludeNotFound");
    await create(proxy(namespace, "child"), valid());
    await patchStatus(cluster, object, valid());
    expect((await wait.done).outcome).toBe("ready");
  });

  it("is not fooled by the valid status of an older spec, and fails once invalid has lasted", async () => {
    await create(root(namespace), valid());
    const object = await create(root(namespace, [], "new.example"));
    const wait = waitFor(["httpproxy/root"], { settleMillis: 500 });
    await wait.sees("no status for generation 2");
    const brokenAt = Date.now();
    await patchStatus(cluster, object, invalid(2));
    const { outcome, message, settledAt } = await wait.done;
    expect([outcome, message]).toEqual([
      "failed",
      `HTTPProxy ${namespace}/root: invalid: ServiceError=True (ServiceUnresolvedReference): no service web`,
    ]);
    expect(settledAt - brokenAt).toBeGreaterThanOrEqual(500);
  });

  it("fails a valid root by the name of an invalid grandchild in another namespace, despite a cycle", async () => {
    const other = await cluster.namespace();
    await create(root(namespace, [{ name: "child", namespace: other }]), valid());
    await create(proxy(other, "child", { includes: [{ name: "leaf" }] }), valid());
    await create(proxy(other, "leaf", { includes: [{ name: "child" }] }), invalid());
    expect(await waitFor(["httpproxy/root"], { settleMillis: 0 }).done).toMatchObject({
      outcome: "failed",
      message: expect.stringContaining(`included HTTPProxy ${other}/leaf: invalid`),
    });
  });

  it.each(["include", "includes"])("fails a valid root whose tcpproxy.%s names an invalid child", async (key) => {
    const spec = { virtualhost: { fqdn: "shop.example" }, tcpproxy: { [key]: { name: "child" } } };
    await create(proxy(namespace, "root", spec), valid());
    await create(proxy(namespace, "child"), invalid());
    expect(await waitFor(["httpproxy/root"], { settleMillis: 0 }).done).toMatchObject({
      outcome: "failed",
      message: expect.stringContaining(`included HTTPProxy ${namespace}/child: invalid`),
    });
  });

  it("waits for a Gateway and for every parent of a route, which need not exist yet", async () => {
    const wait = waitFor(["gtw/edge", "httproutes/web"]);
    await wait.sees("does not exist yet");
    const edge = await create(gateway(namespace));
    await wait.sees("Accepted=Unknown (Pending)");
    await patchStatus(cluster, edge, PROGRAMMED);
    const conditions = [stamped("Accepted", "True", 1), stamped("ResolvedRefs", "True", 1)];
    const parents = ["a", "b"].map((name) => ({ parentRef: { name }, controllerName: "example.com/c", conditions }));
    const web = await create(route(namespace, ["a", "b"]), { parents: parents.slice(0, 1) });
    await wait.sees(`Gateway ${namespace}/b: no controller has answered`);
    await patchStatus(cluster, web, { parents });
    await wait.sees(`Gateway ${namespace}/a: does not exist`);
    for (const name of ["a", "b"]) await create({ ...edge, metadata: { namespace, name } }, PROGRAMMED);
    expect((await wait.done).outcome).toBe("ready");
  });

  it("holds a route back until its listener is repaired, even where the Gateway may be read but not listed", async () => {
    const withListener = (status: string) => ({
      ...PROGRAMMED,
      listeners: [
        { name: "http", attachedRoutes: 1, conditions: [stamped("Programmed", status, 1, { reason: "Invalid" })] },
      ],
    });
    const edge = await create(gateway(namespace), withListener("False"));
    const conditions = [stamped("Accepted", "True", 1), stamped("ResolvedRefs", "True", 1)];
    await create(route(namespace, ["edge"]), {
      parents: [{ parentRef: { name: "edge" }, controllerName: "example.com/c", conditions }],
    });
    const list = (resource, ...rest) => {
      if (resource.kind === "Gateway") throw new KubeError("cannot list gateways", 403);
      return kube.list(resource, ...rest);
    };
    const waits = [waitFor(["httproute/web"]), waitFor(["httproute/web"], {}, { kube: { ...kube, list } })];
    for (const wait of waits) await wait.sees("listener http: Programmed=False");
    await patchStatus(cluster, edge, withListener("True"));
    for (const wait of waits) expect((await wait.done).outcome).toBe("ready");
  });

  it.each([
    ["goes quiet", (signal) => once(signal, "abort")],
    ["is forbidden", () => Promise.reject(new KubeError("forbidden", 403))],
  ])("finds a change by a fresh read when the watch %s", async (_, fault) => {
    const one = await create(widget(namespace, "one"));
    let watches = 0;
    const watch = (_resource, _from, signal) => ({
      [Symbol.asyncIterator]: () => ({ next: () => (watches++, fault(signal).then(() => ({ done: true }))) }),
    });
    const clock = {
      ...systemClock,
      sleep: (millis, signal) => systemClock.sleep(millis === 10_000 ? 200 : millis, signal),
    };
    const wait = waitFor(["wd/one"], {}, { kube: { ...kube, watch }, clock });
    await expect.poll(() => watches).toBeGreaterThan(0);
    await patchStatus(cluster, one, READY);
    expect((await wait.done).outcome).toBe("ready");
  });

  it("fails nothing on the word of a quiet watch, which has missed a repair and a new object", async () => {
    const broken = await create(root(namespace), invalid());
    let [watches, skipped] = [0, 0];
    const watch = (_resource, _from, signal) => ({
      [Symbol.asyncIterator]: () => ({ next: () => (watches++, once(signal, "abort").then(() => ({ done: true }))) }),
    });
    const clock = {
      now: () => Date.now() + skipped,
      sleep: (millis, signal) => watchOnly.sleep(millis > 10_000 && millis <= 300_000 ? 20 : millis, signal),
    };
    const request = { settleMillis: 300_000 };
    const wait = waitFor(["httpproxy/root", "wd/late"], request, { kube: { ...kube, watch }, clock });
    await expect.poll(() => watches).toBe(2);
    await patchStatus(cluster, broken, valid());
    await create(widget(namespace, "late"));
    skipped = 300_000;
    // The wait must outlive the direct read, and the next look at the watches' old copies.
    const firstDirect = () => wait.messages.findIndex((it) => it.includes("late: no Ready"));
    await expect.poll(() => firstDirect() >= 0 && wait.messages.length > firstDirect() + 1).toBe(true);
  });

  it("says at once that it may not list, instead of sitting out its timeout", async () => {
    await create(widget(namespace, "one"));
    const list = () => {
      throw new KubeError("cannot list widgets", 403);
    };
    await expect(waitFor(["wd/one"], {}, { kube: { ...kube, list } }).done).rejects.toThrow("cannot list widgets");
  });

  it("takes a failed list for neither a deletion nor an end, and shows it", async () => {
    const one = await create(widget(namespace, "one"));
    let lists = 0;
    const list = (...args) => {
      if (++lists <= 2) throw new KubeError("away", 503);
      return kube.list(...args);
    };
    const wait = waitFor(["wd/one"], {}, { kube: { ...kube, list } });
    await expect.poll(() => lists).toBeGreaterThan(2);
    expect(wait.messages[0]).toContain("the last read failed: away");
    await patchStatus(cluster, one, READY);
    expect((await wait.done).outcome).toBe("ready");
  });

  it("times out with the last thing seen when the server falls silent", async () => {
    await create(widget(namespace, "one"), { conditions: [stamped("Ready", "False", 1, { message: "warming up" })] });
    let [reads, skipped] = [0, 0];
    const silence = (signal) => once(signal, "abort").then(() => Promise.reject(new KubeError("no answer")));
    const get = (...args) => (++reads === 1 ? kube.get(...args) : silence(args[2]));
    const listed = childController();
    const list = (_resource, _selection, signal) => ({
      [Symbol.asyncIterator]: () => ({ next: () => (listed.abort(), silence(signal)) }),
    });
    // Time jumps to the end of the wait once the list hangs.
    const clock = {
      now: () => Date.now() + skipped,
      sleep: async (millis, signal) => {
        if (millis < 600_000) return systemClock.sleep(millis, signal);
        await once(listed.signal, "abort");
        skipped = millis;
      },
    };
    const { outcome, message } = await waitFor(["wd/one"], {}, { kube: { ...kube, get, list }, clock }).done;
    expect([outcome, message]).toEqual([
      "timedOut",
      expect.stringContaining("warming up (the last read failed: no answer)"),
    ]);
  });

  it("fails when an object is deleted during the wait", async () => {
    const one = await create(widget(namespace, "one"));
    const wait = waitFor(["wd/one"]);
    await wait.sees("no Ready condition");
    await remove(one);
    expect(await wait.done).toMatchObject({
      outcome: "failed",
      message: expect.stringContaining("deleted during the wait"),
    });
  });

  it("waits for a selector's first match and for later ones, and lets go of one that loses its label", async () => {
    await create(widget(namespace, "unlabelled"));
    const wait = waitFor(["widgets"], { selector: "app=web" });
    await wait.sees("no object matches yet");
    const [a, b] = [await create(labelled("a")), await create(labelled("b"))];
    await wait.sees("(and 1 more)");
    await patchStatus(cluster, a, READY);
    await wait.sees("/b: no Ready");
    await cluster.api("PATCH", await cluster.pathOf(b), { metadata: { labels: null } });
    expect(await wait.done).toMatchObject({ outcome: "ready", standings: [{ object: `Widget ${namespace}/a` }] });
  });

  it("fails when an object that a selector chose is deleted", async () => {
    await create(labelled("a"), READY);
    const b = await create(labelled("b"));
    const wait = waitFor(["widgets"], { selector: "app=web" });
    await wait.sees("/b: no Ready");
    await remove(b);
    expect((await wait.done).standings.map(({ outcome }) => outcome)).toEqual(["ready", "failed"]);
  });

  it("follows many names over a bounded number of watches", async () => {
    const objects = await cluster.apply(Array.from({ length: 30 }, (_, index) => widget(namespace, `w${index}`)));
    const wait = waitFor(objects.map(({ metadata }) => `wd/${metadata.name}`));
    await wait.sees("(and 29 more)");
    for (const object of objects) await patchStatus(cluster, object, READY);
    expect((await wait.done).outcome).toBe("ready");
    expect(
      cluster.requests().filter((it) => it.verb === "watch" && it.namespace === namespace).length,
    ).toBeLessThanOrEqual(17);
  });

  describe("the commands", () => {
    const run = (args: string[], kubeconfig = cluster.kubeconfig, cwd?: string) =>
      rounds([...args, "--kubeconfig", kubeconfig, "-n", namespace, "--json"], { cwd });

    it("report a proxy that Contour has not answered by the deadline as pending, and exit with 3", async () => {
      await create(root(namespace));
      const { code, json } = await run(["wait", "httpproxy/root", "--timeout", "3s"]);
      expect([code, json.results]).toEqual([
        3,
        [
          {
            object: `HTTPProxy ${namespace}/root`,
            outcome: "pending",
            message: expect.stringContaining("NotReconciled"),
          },
        ],
      ]);
      expect(json.errors).toEqual([expect.stringContaining("timed out")]);
    });

    it("exit with 0 when ready, 1 when failed or forbidden, and 2 for a bad selector", async () => {
      await create(widget(namespace, "one"), { conditions: [stamped("Available", "True", 1)] });
      await create(root(namespace), invalid());
      expect(await run(["wait", "wd/one", "--for", "condition=Available"])).toMatchObject({
        code: 0,
        json: { errors: [] },
      });
      expect(await run(["wait", "httpproxy/root", "--settle", "0"])).toMatchObject({
        code: 1,
        json: { errors: [expect.stringContaining("no service web")] },
      });
      expect(await run(["wait", "wd/one"], await cluster.kubeconfigFor(namespace, "nobody"))).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("403"),
      });
      expect(await run(["wait", "wd", "-l", "a in ("])).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("selector is refused"),
      });
    });

    it("end by themselves when a watch shows the change", async () => {
      const one = await create(widget(namespace, "one"));
      const running = run(["wait", "wd/one"]);
      await expect
        .poll(() => cluster.requests().some((it) => it.verb === "watch" && it.namespace === namespace))
        .toBe(true);
      await patchStatus(cluster, one, READY);
      expect(await running).toMatchObject({ code: 0, json: { outcome: "ready" } });
    });

    it("warn that nothing will settle a detached wait, unless something has lately", async () => {
      const cwd = tempDir();
      const detach = async () => (await run(["wait", "wd/one", "--detach"], undefined, cwd)).json.warnings;
      expect(await detach()).toEqual([expect.stringContaining("no schedule is settling")]);
      await run(["waits"], undefined, cwd);
      expect(await detach()).toEqual([]);
    });

    it("store a detached wait, and settle it later", async () => {
      const cwd = tempDir();
      const { code, json } = await run(["wait", "wd/one", "--detach"], undefined, cwd);
      expect([code, json.outcome]).toEqual([0, "waiting"]);
      await create(widget(namespace, "one"), READY);
      expect((await run(["waits"], undefined, cwd)).json.waits).toMatchObject([{ id: json.id, outcome: "ready" }]);
      // Nothing is open now, so it needs no cluster.
      expect(await run(["waits", json.id], join(cwd, "missing"), cwd)).toMatchObject({
        code: 0,
        json: { outcome: "ready" },
      });
      expect((await run(["waits", "other"], undefined, cwd)).code).toBe(2);
    });
  });

  it("is started by a call to the function, settled by its schedule, and posted until the webhook takes it", async () => {
    const dynalite = await startDynalite();
    const bodies: object[] = [];
    const hook = await startTarget({
      respond: async (request, response) =>
        response.writeHead(bodies.push(JSON.parse(await text(request))) === 1 ? 500 : 204).end(),
    });
    onTestFinished(() => dynalite.stop().then(() => hook.stop()));
    const env = { ...dynalite.env, ROUNDS_TABLE: await dynalite.createTable(), HOOK: `${hook.origin}/s3cret` };
    const config = { kubernetes: { kubeconfig: cluster.kubeconfig }, waits: { webhook: { env: "HOOK" } } };
    const call = (event) => invoke("await-ready", event, { config, env });
    const schedule = () => call({ scheduledTime: new Date().toISOString() });

    expect((await call({ objects: ["wd/one"], detached: true })).error.message).toContain("detached: unknown key");
    const { id } = (await call({ objects: ["wd/one"], namespace, detach: true })).result;
    await create(widget(namespace, "one"), READY);
    const refused = await schedule();
    expect(refused.error.message).toContain("it answered 500");
    expect(refused.output + refused.error.message).not.toContain("s3cret");
    await schedule();
    const { result } = await schedule();
    expect(result.waits).toMatchObject([{ id, outcome: "ready", objects: [`Widget ${namespace}/one`] }]);
    expect(bodies).toEqual([result.waits[0], result.waits[0]]);
    expect((await call({ objects: ["wd/one"], namespace })).result).toMatchObject({ outcome: "ready" });
  });
});
