import { expect, it, onTestFinished } from "vitest";
import { shortHash } from "../../../lib/hash.ts";
import { restoreMonitors } from "../../../functions/collect-monitors/restore.ts";
import { NUMBER_FIELDS, SECRET_FIELDS, SWITCH_FIELDS, TEXT_FIELDS } from "../../../functions/sync-monitors/fields.ts";
import { MINUTE } from "../../../lib/clock.ts";
import { KubeError } from "../../../lib/kube/kube.ts";
import { READABLE_LABEL } from "../../../lib/kube/secrets.ts";
import { describeMonitorJob, OWNER_TAG, WAIT_MILLIS } from "../../support/kuma-jobs.ts";
import { startTarget } from "../../support/target.ts";

describeMonitorJob("sync-monitors", (rig) => {
  const { synced, secret, created, editInKuma } = rig;
  const marker = (name) => `Managed by kube-rounds (${OWNER_TAG}) for ${rig.owner(name)}`;
  const owned = (name) => ({ tags: [{ name: OWNER_TAG, value: rig.owner(name) }] });
  const password = (name, key = "password") => ({ secretFields: { basic_auth_pass: { name, key } } });

  it("creates a tagged monitor, and writes monitorID and Synced", async () => {
    await rig.apply("web", { interval: 30, description: "Our shop" });
    expect(await rig.sync()).toMatchObject({ actions: ["create"], changes: [{ kind: "creation" }], faults: [] });
    const [monitor] = await rig.kuma.monitors();
    expect(monitor).toMatchObject({
      name: "web",
      interval: 30,
      retryInterval: 30,
      timeout: 24,
      active: true,
      ...owned("web"),
    });
    expect(monitor.description.split("\n")).toEqual([
      "Our shop",
      "",
      expect.stringMatching(/^Managed by kube-rounds: {"fields":\["description","interval","url"\],"target":"\w{6}"}$/),
      `${marker("web")} [${shortHash(monitor.name, 6)}]`,
    ]);
    expect((await rig.read("web")).status).toMatchObject({
      monitorID: monitor.id,
      observedGeneration: 1,
      conditions: [
        { type: "Synced", status: "True", observedGeneration: 1 },
        { type: "Ready", status: "True" },
        { type: "Stalled", status: "False" },
        { type: "Up", observedGeneration: 1 },
      ],
    });
  });

  it("makes no call for each monitor when nothing differs", async () => {
    const notificationIDList = { [await rig.kuma.addNotification()]: true, 999: false };
    const forms = { headers: { Accept: "text/html" }, accepted_statuscodes: [200, "300-399"], keyword: "", port: 80 };
    await created("web", {
      ...forms,
      notificationIDList,
      description: " two\nlines\n",
      ignoreTls: true,
      active: false,
    });
    const before = rig.cluster.requests().length;
    expect((await rig.sync()).actions).toEqual(["keep"]);
    expect(rig.calls()).toEqual(["getMonitorList"]);
    expect(
      rig.cluster
        .requests()
        .slice(before)
        .flatMap(({ name }) => name ?? []),
    ).toEqual(["kube-system"]);
  });

  it("updates the fields that the spec sets, and leaves the others as they are in Kuma", async () => {
    const id = await created("web", { interval: 30 });
    const notificationIDList = { [await rig.kuma.addNotification()]: true };
    await editInKuma(id, { name: "renamed", maxretries: 4, port: 81, notificationIDList });
    await rig.apply("web", { interval: 45, active: false });
    expect((await rig.sync()).monitors).toMatchObject([
      { id, action: "update", reason: "differed in interval, active, name" },
    ]);
    expect(await rig.kuma.monitors()).toMatchObject([
      { name: "web", interval: 45, active: false, maxretries: 4, port: 81, notificationIDList, ...owned("web") },
    ]);
    expect(await synced("web")).toMatchObject({ status: "True", observedGeneration: 2 });
  });

  it("creates, updates and restores every plain field that this Kuma has", async () => {
    const blank = await rig.kuma.monitor(await rig.kuma.add());
    const all = (fields, valueOf) =>
      Object.fromEntries(fields.filter((it) => it in blank).map((it) => [it, valueOf(it)]));
    const secrets = SECRET_FIELDS.filter((field) => field !== "kafkaProducerSaslOptions");
    const secretFields = all(secrets, () => ({ name: "login", key: "password" }));
    // Paused, so that Kuma never acts on these values.
    const valuesOf = (round) => ({
      ...all(TEXT_FIELDS, () => `v${round}`),
      ...all(NUMBER_FIELDS, () => 30 + round),
      ...all(SWITCH_FIELDS, () => round === 1),
      ...all(["snmpVersion"], () => ["1", "3"][round - 1]),
      type: "group",
      active: false,
    });
    for (const round of [1, 2]) {
      await secret("login", { password: `s${round}` });
      await rig.apply("web", { ...valuesOf(round), secretFields });
      expect((await rig.sync()).faults).toEqual([]);
      expect((await rig.kuma.monitors())[1]).toMatchObject({ ...valuesOf(round), ...all(secrets, () => `s${round}`) });
    }

    const id = (await rig.read("web")).status.monitorID;
    await rig.remove("web");
    await rig.collect();
    rig.pass(WAIT_MILLIS);
    await rig.collect();
    const { restored } = await rig.run(restoreMonitors, { ids: [id] });
    expect(await rig.kuma.monitor(restored.newId)).toMatchObject({ ...valuesOf(2), ...all(secrets, () => "s2") });
  });

  it("does not keep resuming a monitor whose group is paused", async () => {
    await created("web", { parent: await rig.kuma.add({ type: "group" }), active: true });
    expect((await rig.sync()).actions).toEqual(["keep"]);
  });

  it("makes no duplicate when its state and the object's status are lost", async () => {
    const id = await created("web");
    await rig.remove("web");
    await rig.apply("web");
    expect((await rig.sync({ store: rig.newStore() })).actions).toEqual(["keep"]);
    expect((await rig.read("web")).status.monitorID).toBe(id);
  });

  it("makes no duplicate when two runs start at once", async () => {
    await rig.apply("web");
    const runs = await Promise.all([rig.sync(), rig.sync()]);
    expect(runs.flatMap(({ actions }) => actions)).toEqual(expect.arrayContaining(["create", "keep"]));
  });

  it.each([
    ["a crash between add and tag", "addMonitorTag", ({ client }) => client.conn.close()],
    ["an add whose answer was lost", "add", ({ forward, client }) => forward(() => client.conn.close())],
    [
      "an add that failed but left a monitor",
      "add",
      ({ forward, answer }) => forward(() => answer({ ok: false, msg: "Busy" })),
    ],
  ])("adopts by the marker after %s", async (_, event, hook) => {
    await rig.apply("web");
    rig.kuma.relay.intercept(event, hook);
    expect((await rig.sync()).faults).toHaveLength(1);
    expect(await rig.kuma.monitors()).toMatchObject([{ tags: [] }]);

    rig.kuma.relay.reset();
    expect((await rig.sync()).actions).toEqual(["adopt"]);
    expect((await rig.sync()).actions).toEqual(["keep"]);
    expect(await rig.kuma.monitors()).toMatchObject([owned("web")]);
    expect(await synced("web")).toMatchObject({ status: "True" });
  });

  it.each([
    ["a crash between add and tag", "addMonitorTag", ({ client }) => client.conn.close()],
    ["an add whose answer was lost", "add", ({ forward, client }) => forward(() => client.conn.close())],
  ])("leaves collect the monitor of an object that went after %s", async (_, event, hook) => {
    await rig.apply("web");
    rig.kuma.relay.intercept(event, hook);
    await rig.sync();
    rig.kuma.relay.reset();
    await rig.remove("web");

    expect((await rig.sync({ dryRun: true })).actions).toEqual(["adopt"]);
    expect(rig.writes()).toEqual([]);
    expect(await rig.sync()).toMatchObject({ actions: ["adopt"], summary: expect.stringMatching(/^0 KumaMonitors/) });
    expect((await rig.collectAfterGrace()).actions).toEqual(["delete"]);
  });

  it.each([false, true])("never puts back a tag that was removed to keep an orphan (crashed: %s)", async (crashed) => {
    await rig.apply("web");
    if (crashed) {
      rig.kuma.relay.intercept("addMonitorTag", ({ client }) => client.conn.close());
      await rig.sync();
      rig.kuma.relay.reset();
    }
    await rig.sync();
    await rig.remove("web");
    const [{ id, tags }] = await rig.kuma.monitors();
    await rig.kuma.call("deleteMonitorTag", tags[0].tag_id, id, tags[0].value);

    expect((await rig.sync()).actions).toEqual(["skip"]);
    expect(await rig.kuma.monitors()).toMatchObject([{ tags: [] }]);
  });

  it("says in Up why a check failed", async () => {
    const target = await startTarget({ respond: (_, response) => response.writeHead(503).end() });
    onTestFinished(() => target.stop());
    await created("web", { url: `http://127.0.0.1:${target.port}/` });
    expect((await rig.read("web")).status.conditions.at(-1)).toMatchObject({
      type: "Up",
      status: "False",
      message: "Kuma's last check failed: the answer had the status 503.",
    });
  });

  it("adds nothing once another run has taken its lease", async () => {
    await secret("login", { password: "hunter2" });
    await rig.apply("web", password("login"));
    async function* list(resource, ...rest) {
      yield* rig.syncKube.list(resource, ...rest);
      if (resource.kind !== "Secret") return;
      rig.pass(MINUTE);
      await rig.sync();
    }
    expect((await rig.sync({ kube: { list } })).faults).toMatchObject([{ scope: "job" }]);
    expect(await rig.kuma.ids()).toHaveLength(1);
  });

  it("tags the copy of a run that froze in its add, so that collect removes it", async () => {
    await rig.apply("web");
    rig.kuma.relay.intercept("add", async ({ forward, client }) => {
      rig.kuma.relay.reset();
      rig.pass(MINUTE);
      await rig.sync();
      forward(() => client.conn.close());
    });
    await rig.sync();
    await expect.poll(() => rig.kuma.ids()).toHaveLength(2);
    const [first] = await rig.kuma.ids();

    expect((await rig.sync()).monitors).toMatchObject([{ id: first, action: "adopt" }]);
    expect((await rig.collect()).actions).toEqual(["keep", "delete"]);
    expect(await rig.kuma.ids()).toEqual([first]);
  });

  it("leaves alone a namesake, another cluster's monitor, and someone's clone of ours", async () => {
    const others = [
      await rig.kuma.add({ name: "web" }),
      await rig.kuma.add(
        { name: "web", description: marker("web").replace(OWNER_TAG, "other") },
        { other: rig.owner("web") },
      ),
    ];
    expect(others).not.toContain(await created("web"));
    await rig.kuma.add({ name: "Clone of web", description: `${marker("web")} [${shortHash("web", 6)}]` });
    expect((await rig.sync()).actions).toEqual(["keep", "skip"]);
    expect(rig.writes()).toEqual([]);
  });

  it("does not take someone's clone in place of a monitor that has gone", async () => {
    const id = await created("web");
    const { description } = await rig.kuma.monitor(id);
    const clone = await rig.kuma.add({ name: "Clone of web", description });
    await rig.kuma.call("deleteMonitor", id);
    expect((await rig.sync()).actions).toEqual(["create", "skip"]);
    expect(await rig.kuma.monitor(clone)).toMatchObject({ name: "Clone of web", tags: [] });
  });

  it("never deletes, and does not tag an orphan again that a person has rescued", async () => {
    const id = await created("web");
    await rig.remove("web");
    await rig.collect();
    await rig.kuma.untag(id, OWNER_TAG, rig.owner("web"));
    rig.pass(WAIT_MILLIS);
    expect((await rig.sync()).monitors).toMatchObject([{ id, action: "skip" }]);
    await rig.collect();
    expect(rig.writes()).toEqual([]);
  });

  it("does not edit a monitor that changed its owner since the list", async () => {
    const id = await created("web");
    await rig.apply("web", { interval: 45 });
    rig.kuma.relay.intercept("getMonitor", async ({ forward }) => {
      await rig.kuma.untag(id, OWNER_TAG, rig.owner("web"));
      forward();
    });
    expect((await rig.sync()).actions).toEqual(["fail"]);
    expect(rig.writes()).toEqual([]);
  });

  it("does not edit a monitor that has two owners", async () => {
    await rig.kuma.tag(await rig.monitorOf("web"), OWNER_TAG, "a/b");
    await rig.apply("web", { interval: 45 });
    await rig.sync();
    expect(await synced("web")).toMatchObject({ status: "False", reason: "OwnerConflict" });
    expect(rig.writes()).toEqual([]);
  });

  it("lets no spec reach another's monitor, and goes on with the good ones", async () => {
    const theirs = await rig.kuma.add({ type: "group" }, { [OWNER_TAG]: "their/group" });
    await rig.kuma.add({ description: "Managed by kube-rounds (their-cluster) for their/web [abcdef]" });
    await secret("login", { password: "1" });
    const specs = {
      id: { id: theirs },
      "other-spelling": { _id: theirs, Id: theirs },
      user: { user_id: 2 },
      tags: { tags: { [OWNER_TAG]: "their/group" } },
      "tag-of-another-cluster": { tags: { "their-cluster": "their/web" } },
      marker: { description: `Managed by kube-rounds (${OWNER_TAG}) for their/group` },
      "id-by-secret": { secretFields: { id: { name: "login", key: "password" } } },
      "marker-by-secret": { secretFields: { description: { name: "login", key: "password" } } },
      group: { parent: theirs },
      "no-such-group": { parent: 999_999 },
      "no-such-notification": { notificationIDList: { 999_999: true } },
      "no-such-browser": { remote_browser: 1 },
      "inline-secret": { basic_auth_pass: "hunter2" },
    };
    for (const [name, spec] of Object.entries(specs)) await rig.apply(name, spec);
    await rig.apply("web");

    const report = await rig.sync();
    for (const name of Object.keys(specs)) {
      expect(await synced(name), name).toMatchObject({
        status: "False",
        reason: "InvalidSpec",
        message: expect.stringMatching(/^spec\./),
      });
    }
    expect(report.faults.map(({ scope }) => scope)).toEqual(Object.keys(specs).map(() => "object"));
    expect(JSON.stringify(report)).not.toContain("hunter2");
    expect(rig.kuma.relay.callsOf("add")).toMatchObject([[{ name: "web" }]]);
    expect(rig.kuma.relay.callsOf("editMonitor")).toEqual([]);
  });

  it("goes by no monitorID in the status", async () => {
    const theirs = await rig.kuma.add({ name: "theirs" });
    const [object] = await rig.apply("web");
    await rig.cluster.api("PATCH", `${await rig.cluster.pathOf(object)}/status`, { status: { monitorID: theirs } });
    await rig.sync();
    expect(await rig.kuma.monitors()).toMatchObject([{ name: "theirs", tags: [] }, owned("web")]);
  });

  it("does not let a group be its own parent", async () => {
    const id = await created("all", { type: "group" });
    await rig.apply("all", { type: "group", parent: id });
    await rig.sync();
    expect([(await rig.read("all")).status.monitorID, (await synced("all")).reason]).toEqual([id, "InvalidSpec"]);
  });

  it("takes a secret field from a labelled Secret, follows its rotation, and never shows it", async () => {
    await secret("login", { password: "hunter2" });
    const id = await created("web", password("login"));
    expect((await rig.kuma.monitor(id)).basic_auth_pass).toBe("hunter2");
    await secret("login", { password: "hunter3" });
    const report = await rig.sync();
    expect((await rig.kuma.monitor(id)).basic_auth_pass).toBe("hunter3");
    expect(JSON.stringify([report, await rig.read("web")])).not.toContain("hunter");
  });

  it("reads no Secret that is unlabelled or in another namespace", async () => {
    await secret("private", { password: "hunter2" }, { labels: {} });
    await secret("far", { password: "hunter2" }, { namespace: await rig.cluster.namespace() });
    await secret("login", { user: "me" });
    for (const name of ["private", "far", "login"]) await rig.apply(name, password(name));
    await rig.sync();
    for (const name of ["private", "far"]) {
      expect(await synced(name)).toMatchObject({
        reason: "SecretUnavailable",
        message: expect.stringContaining(READABLE_LABEL),
      });
    }
    expect((await synced("login")).message).toMatch("Secret login has no key password");
    expect(rig.writes()).toEqual([]);
  });

  it("does not send a password that the spec does not supply to a new host, and says that it is cleared", async () => {
    const id = await created("web");
    await editInKuma(id, { basic_auth_pass: "hunter2", headers: '{"Authorization":"hunter2"}' });
    await rig.apply("web", { url: "http://127.0.0.1:9/health" });
    await rig.sync();
    expect((await rig.kuma.monitor(id)).basic_auth_pass).toBe("hunter2");
    await rig.apply("web", { url: "http://127.0.0.1:1/health" });
    const told =
      "cleared basic_auth_pass, headers, which the spec does not supply for the new destination or namespace";
    for (const dryRun of [true, false]) {
      expect(await rig.sync({ dryRun })).toMatchObject({
        monitors: [{ reason: `differed in url; ${told}` }],
        warnings: [expect.stringContaining(told)],
      });
    }
    expect(JSON.stringify(await rig.kuma.monitor(id))).not.toContain("hunter2");
  });

  it("says so when this Kuma lacks a field or does not keep it", async () => {
    await created("web");
    await rig.apply("web", { interval: 45 });
    rig.kuma.relay.intercept("editMonitor", ({ answer }) => answer({ ok: true }));
    await rig.sync();
    expect(await synced("web")).toMatchObject({
      reason: "KumaRefused",
      message: "Kuma did not keep the spec's interval",
    });

    rig.kuma.relay.reset();
    await rig.apply("web", { conditions: [] });
    await rig.sync();
    expect((await synced("web")).message).toMatch(rig.kuma.isV1 ? "this version of Kuma has no such field" : "matches");
  });

  it("repairs a status whose write failed, and keeps others' conditions", async () => {
    const [object] = await rig.apply("web");
    const theirs = { type: "Reviewed", status: "True" };
    await rig.cluster.api("PATCH", `${await rig.cluster.pathOf(object)}/status`, { status: { conditions: [theirs] } });
    const putStatus = () => Promise.reject(new KubeError("forbidden", 403));
    expect(await rig.sync({ kube: { putStatus } })).toMatchObject({ actions: ["create"], faults: [{ scope: "job" }] });
    await rig.sync();
    expect((await rig.read("web")).status.conditions.slice(0, 2)).toMatchObject([
      theirs,
      { type: "Synced", status: "True" },
    ]);
  });

  it("creates nothing when the list never arrives", async () => {
    await created("web");
    rig.kuma.relay.mute("monitorList");
    expect((await rig.sync()).error).toMatch(/sent no monitor list/);
    expect(rig.writes()).toEqual([]);
  });

  it("attaches Kuma's default notifications to a new monitor that names none", async () => {
    const [usual, other] = [
      await rig.kuma.addNotification("a", { isDefault: true }),
      await rig.kuma.addNotification("b"),
    ];
    const attached = async (id) => Object.keys((await rig.kuma.monitor(id)).notificationIDList).map(Number);
    expect(await attached(await created("silent", { notifications: [] }))).toEqual([]);
    expect(await attached(await created("plain"))).toEqual([usual]);
    const id = await created("named", { notifications: ["b"] });
    expect(await attached(id)).toEqual([other]);
    await created("named");
    expect(await attached(id)).toEqual([usual]);
  });

  it("returns a field to its default when it leaves the spec, and shows a pause in the status", async () => {
    const id = await created("web");
    await editInKuma(id, { maxretries: 4 });
    await created("web", { active: false, upsideDown: true, description: "Back soon", keyword: "x" });
    expect((await rig.read("web")).status).toMatchObject({ paused: true });
    expect(await rig.cluster.kubectl(["get", "kumamonitors", "-n", rig.namespace])).toMatch(
      new RegExp(`MONITOR +SYNCED +UP +PAUSED +REASON .*\\nweb +http +${id} +True +Unknown +true +Synced`),
    );

    await rig.apply("web");
    expect((await rig.sync()).monitors).toMatchObject([{ reason: "reset active, description, keyword, upsideDown" }]);
    // Resumed while it was still inverted, it would page.
    expect(rig.writes().map(({ event }) => event)).toEqual(["editMonitor", "resumeMonitor", "editMonitor"]);
    const monitor = await rig.kuma.monitor(id);
    expect(monitor).toMatchObject({ active: true, upsideDown: false, keyword: null, maxretries: 4 });
    expect(monitor.description).toMatch(/^Managed by/);
    expect((await rig.read("web")).status.paused).toBe(false);

    await rig.kuma.call("pauseMonitor", id);
    expect((await rig.sync()).actions).toEqual(["keep"]);
    expect((await rig.read("web")).status.paused).toBe(true);
  });

  it("still resumes a monitor after a run died between its edit and the resume", async () => {
    const id = await created("web", { active: false });
    await rig.apply("web", { interval: 45 });
    rig.kuma.relay.intercept("resumeMonitor", ({ client }) => client.conn.close());
    await rig.sync();
    rig.kuma.relay.reset();
    await rig.sync();
    expect(await rig.kuma.monitor(id)).toMatchObject({ active: true, interval: 45 });
  });

  it("gives each type the defaults of Kuma's form", async () => {
    const monitorOf = async (name, spec) => rig.kuma.monitor(await created(name, { ...spec, active: false }));
    expect(await monitorOf("json", { type: "json-query", expectedValue: "1" })).toMatchObject({
      jsonPath: "$",
      ...(!rig.kuma.isV1 && { jsonPathOperator: "==" }),
    });
    const host = { hostname: "127.0.0.1" };
    expect(await monitorOf("dns", { type: "dns", ...host })).toMatchObject({ port: 53, dns_resolve_server: "1.1.1.1" });
    expect(await monitorOf("ping", { type: "ping", ...host })).toMatchObject({ timeout: 10, packetSize: 56 });
  });

  it("has a CRD that refuses a spec which could only be down", async () => {
    await expect(rig.apply("a", { type: "htpp" })).rejects.toThrow(/Unsupported value: "htpp"/);
    await expect(rig.apply("a", { url: undefined })).rejects.toThrow(/needs url/);
    await expect(rig.apply("a", { type: "keyword" })).rejects.toThrow(/needs keyword/);
    await expect(rig.apply("a", { type: "push" })).rejects.toThrow(/needs secretFields.pushToken/);
    await rig.apply("a", { url: undefined, secretFields: { url: { name: "a", key: "url" } } });
    await rig.apply("b", { type: "keyword", keyword: "" });
    await rig.apply("c", { type: "snmp", hostname: "127.0.0.1", snmpOid: "1", active: false });
    await rig.sync();
    expect(await synced("b")).toMatchObject({ reason: "InvalidSpec", message: expect.stringMatching(/^spec.keyword/) });
    if (rig.kuma.isV1) expect((await synced("c")).message).toMatch(/^spec.type: it needs Kuma 2.0, and this is 1.23/);
  });

  it("puts the marker on a monitor that was tagged by hand, and so adopts it again after the tag is lost", async () => {
    const id = await rig.monitorOf("web", { description: "Ours" });
    await created("web");
    await rig.kuma.untag(id, OWNER_TAG, rig.owner("web"));
    expect((await rig.sync()).monitors).toMatchObject([{ id, action: "adopt" }]);
    expect(await rig.kuma.monitors()).toMatchObject([
      { description: expect.stringMatching(/^Ours\n\nManaged/), ...owned("web") },
    ]);
  });

  it.each([
    [503, "job", "Synced"],
    [403, "object", "SecretUnavailable"],
  ])("takes a %i for the list of Secrets as a fault of the %s", async (code, scope, reason) => {
    await secret("login", { password: "hunter2" });
    await created("web", password("login"));
    await rig.apply("other");
    async function* list(resource, ...rest) {
      if (resource.kind === "Secret") throw new KubeError("no", code);
      yield* rig.syncKube.list(resource, ...rest);
    }
    expect(await rig.sync({ kube: { list } })).toMatchObject({ actions: ["create", "fail"], faults: [{ scope }] });
    expect(await synced("web")).toMatchObject({ reason });
  });

  it("posts an Event when an object begins to fail and when drift is put back, and none for an edit", async () => {
    const id = await created("web");
    await created("web", { interval: 45 });
    await rig.apply("bad", { group: "nowhere" });
    await editInKuma(id, { interval: 90 });
    await rig.sync();
    await rig.sync();
    expect(await rig.events()).toMatchObject([
      { type: "Warning", reason: "InvalidSpec", involvedObject: { kind: "KumaMonitor", name: "bad" } },
      { reason: "DriftReverted", message: expect.stringContaining("in interval"), involvedObject: { name: "web" } },
    ]);
  });

  it("goes on when an Event cannot be posted", async () => {
    await rig.apply("bad", { group: "nowhere" });
    await rig.apply("web");
    const forbidden = () => Promise.reject(new KubeError("forbidden", 403));
    expect(await rig.sync({ kube: { create: forbidden } })).toMatchObject({
      actions: ["fail", "create"],
      faults: [{ scope: "object" }],
      warnings: ["no Kubernetes Event was posted: forbidden"],
    });
  });

  it("changes nothing in a dry run", async () => {
    await created("old");
    await rig.apply("old", { interval: 45 });
    await rig.apply("new");
    await rig.apply("stray");
    await rig.kuma.add({ name: "stray", description: marker("stray") });
    const writes = [];
    const record = (...args) => writes.push(args);
    const report = await rig.sync({ dryRun: true, store: { put: record }, kube: { putStatus: record } });
    expect(report).toMatchObject({ actions: ["create", "update", "adopt"], changes: [] });
    expect([...writes, ...rig.writes()]).toEqual([]);
  });
});
