import { describe, expect, it } from "vitest";
import { claimMonitors, listEdits, printMonitors, restoreEdited } from "../../../functions/sync-monitors/job.ts";
import { DAY } from "../../../lib/clock.ts";
import { KubeError } from "../../../lib/kube/kube.ts";
import { withoutMarker } from "../../../lib/kuma/marker.ts";
import { readMonitors } from "../../../lib/state/monitors.ts";
import { describeMonitorJob, OWNER_TAG } from "../../support/kuma-jobs.ts";
import { jobRole } from "../../support/shipped-rbac.ts";

const CRDS = [
  "gateway-api/gateway.networking.k8s.io_httproutes.yaml",
  "gateway-api/gateway.networking.k8s.io_gateways.yaml",
  "contour/projectcontour.io_httpproxies.yaml",
];

describeMonitorJob(
  "monitors under GitOps",
  (rig) => {
    describe("a rename or a move", () => moves(rig));
    describe("a mistake in Git", () => mistakes(rig));
    describe("a deleted namespace", () => previews(rig));
    describe("references by name", () => names(rig));
    describe("import", () => importing(rig));
    describe("discovery", () => discovery(rig));
  },
  { controllers: true, sharedCrds: CRDS },
);

const SHOP = { name: "Shop" };
const movedFrom = (owner) => ({ annotations: { "kube-rounds.dev/moved-from": owner } });
const SYNC_ON = { settings: { sync: true } };
const ownersIn = async (rig) =>
  (await rig.kuma.monitors()).map(({ id, tags }) => [
    id,
    ...tags.filter(({ name }) => name === OWNER_TAG).map(({ value }) => value),
  ]);

const isStalled = async (rig, name) =>
  (await rig.read(name)).status.conditions.find(({ type }) => type === "Stalled").status;

function moves(rig) {
  const cases = [false, true].flatMap((isMove) =>
    (isMove ? [true] : [false, true]).flatMap((isNamed) =>
      ["prunes", "creates"].map((first) => ({ isMove, isNamed, first })),
    ),
  );

  it.each(cases)("keeps the monitor and its place: %j", async ({ isMove, isNamed, first }) => {
    const id = await rig.created("old", SHOP);
    await rig.kuma.savePage("public", { Shop: [id] });
    const namespace = isMove ? await rig.otherNamespace() : rig.namespace;
    const spec = isNamed ? { name: "Store", url: "http://127.0.0.1:1/" } : SHOP;
    const steps = [
      () => rig.remove("old"),
      () => rig.apply("new", spec, { namespace, ...(isNamed && movedFrom(rig.owner("old"))) }),
    ];
    for (const step of first === "prunes" ? steps : steps.toReversed()) {
      await step();
      expect([...(await rig.sync()).faults, ...(await rig.collect(SYNC_ON)).faults]).toEqual([]);
    }
    await rig.collectAfterGrace(SYNC_ON);
    expect(await ownersIn(rig)).toEqual([[id, `${namespace}/new`]]);
    expect(await rig.kuma.monitor(id)).toMatchObject(spec);
    expect(await rig.kuma.page("public")).toEqual({ Shop: [id] });
    expect((await rig.read("new", namespace)).status.monitorID).toBe(id);
    expect((await rig.sync()).actions).toEqual(["keep"]);
  });

  it("never takes a monitor whose owner lives, cannot be read, or is outside the run", async () => {
    const id = await rig.created("old", SHOP);
    await rig.created("thief", { name: "Mine" }, movedFrom("old"));
    const namespace = await rig.otherNamespace();
    await rig.apply("far", SHOP, { namespace, ...movedFrom(rig.owner("old")) });
    await rig.sync({ namespaces: [namespace] });

    await rig.remove("old");
    const get = (resource, object, signal) =>
      object.name === "old" ? Promise.reject(new KubeError("no", 503)) : rig.syncKube.get(resource, object, signal);
    expect((await rig.sync({ kube: { get } })).faults).toMatchObject([{ scope: "job" }]);
    expect((await ownersIn(rig))[0]).toEqual([id, rig.owner("old")]);
  });

  it("gives way to an owner that returns at the last moment", async () => {
    const id = await rig.created("old", SHOP);
    await rig.remove("old");
    await rig.apply("new", SHOP);
    rig.kuma.relay.intercept("getMonitor", ({ forward }) => rig.apply("old", SHOP).then(() => forward()));
    expect((await rig.sync()).actions).toEqual(["fail"]);
    expect(await ownersIn(rig)).toEqual([[id, rig.owner("old")]]);
  });

  it("does not trade a like monitor that has a history of its own", async () => {
    await rig.created("a", SHOP);
    const id = await rig.created("b", SHOP);
    rig.pass(DAY);
    await rig.remove("a");
    await rig.sync();
    await rig.collectAfterGrace(SYNC_ON);
    expect(await ownersIn(rig)).toEqual([[id, rig.owner("b")]]);
  });

  it("gives a monitor to the object that names it, and a new one to the other", async () => {
    const id = await rig.created("old", SHOP);
    await rig.remove("old");
    await rig.apply("alike", SHOP);
    await rig.apply("named", { name: "Store" }, movedFrom("old"));
    expect((await rig.sync()).monitors).toMatchObject([{ action: "create" }, { action: "adopt", id }]);
  });

  it("is not deleted while its successor cannot sync", async () => {
    const id = await rig.created("old", SHOP);
    await rig.remove("old");
    await rig.apply("new", { ...SHOP, secretFields: { basic_auth_pass: { name: "late", key: "password" } } });
    await rig.sync();
    expect((await rig.collectAfterGrace(SYNC_ON)).monitors).toMatchObject([
      { id, action: "keep", reason: expect.stringContaining(`hand it to ${rig.owner("new")}`) },
    ]);
  });

  it.each(["editMonitor", "editMonitorTag"])(
    "gains no secret across namespaces, though a run dies at %s",
    async (event) => {
      await rig.secret("login", { user: "hunter1", password: "hunter2" });
      const secretFields = {
        basic_auth_user: { name: "login", key: "user" },
        basic_auth_pass: { name: "login", key: "password" },
      };
      const id = await rig.created("old", { ...SHOP, secretFields });
      await rig.editInKuma(id, { headers: '{"Authorization":"hunter3"}', pushToken: "hunter4" });
      await rig.remove("old");
      const namespace = await rig.otherNamespace();
      await rig.apply("new", SHOP, { namespace, ...movedFrom(rig.owner("old")) });
      rig.kuma.relay.intercept(event, ({ client }) => client.conn.close());
      await rig.sync();
      expect(await ownersIn(rig)).toEqual([[id, rig.owner("old")]]);
      rig.kuma.relay.reset();
      await rig.sync();
      expect(await ownersIn(rig)).toEqual([[id, `${namespace}/new`]]);
      expect(JSON.stringify(await rig.kuma.monitor(id))).not.toContain("hunter");
    },
  );

  it("gains no URL with a token across namespaces by way of another type", async () => {
    const id = await rig.monitorOf("old", { url: "http://127.0.0.1:9/?token=hunter2" });
    const namespace = await rig.otherNamespace();
    await rig.apply("new", { type: "group", url: undefined }, { namespace, ...movedFrom(rig.owner("old")) });
    expect((await rig.sync()).monitors).toMatchObject([{ id, action: "adopt" }]);
    expect(JSON.stringify(await rig.kuma.monitor(id))).not.toContain("hunter2");
  });

  it.each([
    ["basic_auth_pass", "hunter2"],
    ["url", "http://127.0.0.1:9/hunter2"],
  ])("waits for a stub of %s to be filled in, where a twin or a move would be without it", async (field, value) => {
    const namespace = await rig.otherNamespace();
    const spec = { ...SHOP, [field]: undefined, secretFields: { [field]: { name: "stub", key: "key" } } };
    const id = await rig.monitorOf("old", { ...SHOP, [field]: value });
    await rig.secret("stub", { key: "" });
    await rig.secret("stub", { key: "" }, { namespace });
    await rig.created("old", spec);
    for (const step of [
      () => rig.apply("new", spec, { namespace, ...movedFrom(rig.owner("old")) }),
      () => rig.remove("old"),
    ]) {
      await step();
      await rig.sync();
      expect((await rig.read("new", namespace)).status.conditions[0].reason).toBe("SecretUnavailable");
    }
    await rig.collectAfterGrace(SYNC_ON);
    expect(rig.writes()).toEqual([]);

    await rig.secret("stub", { key: value }, { namespace });
    await rig.sync();
    expect(await ownersIn(rig)).toEqual([[id, `${namespace}/new`]]);
  });

  it("makes no twin of a push monitor, which would get no pushes", async () => {
    await rig.secret("push", { token: "abc" });
    const spec = { type: "push", name: "Nightly", secretFields: { pushToken: { name: "push", key: "token" } } };
    const id = await rig.created("old", spec);
    await rig.apply("new", spec);
    expect((await rig.sync()).actions).toEqual(["fail", "keep"]);
    // Flux would fail the release, which is about to prune the old one.
    expect(await isStalled(rig, "new")).toBe("False");
    await rig.remove("old");
    await rig.sync();
    expect(await ownersIn(rig)).toEqual([[id, rig.owner("new")]]);
  });

  it("takes a group and its child to another namespace, and resumes the paused orphan", async () => {
    const specs = { all: { type: "group", name: "All" }, web: { ...SHOP, group: "All" } };
    const ids = [await rig.created("all", specs.all), await rig.created("web", specs.web)];
    const namespace = await rig.otherNamespace();
    for (const [name, spec] of Object.entries(specs))
      await rig.apply(name, spec, { namespace, ...movedFrom(rig.owner(name)) });
    await rig.sync();
    for (const name of Object.keys(specs)) await rig.remove(name);
    await rig.collect({ settings: { pauseOrphans: true } });
    expect((await rig.sync()).faults).toEqual([]);
    await rig.collect(SYNC_ON);
    expect(await rig.kuma.monitors()).toMatchObject([{ id: ids[0] }, { id: ids[1], parent: ids[0], active: true }]);
  });
}

function mistakes(rig) {
  const TYPED = { basic_auth_pass: "hunter2", headers: '{"X-Key":"hunter3"}', maxretries: 4 };
  const ELSEWHERE = { name: "Shop", url: "http://127.0.0.1:1/" };
  const restore = (options) => rig.run(restoreEdited, options);
  const settingsOf = async (id) => {
    const { description: _, tags: __, ...fields } = await rig.kuma.monitor(id);
    return fields;
  };
  async function typedInto(name, spec = {}, metadata = {}) {
    const id = await rig.created(name, { ...SHOP, ...spec }, metadata);
    await rig.editInKuma(id, TYPED);
    return { id, before: await settingsOf(id) };
  }

  it("does not hand a pruned monitor to a preview with the same spec", async () => {
    const { id, before } = await typedInto("web");
    const namespace = await rig.otherNamespace();
    await rig.created("web", SHOP, { namespace });
    await rig.remove("web");
    expect((await rig.sync()).actions).toEqual(["keep"]);
    expect((await rig.collect(SYNC_ON)).actions).toEqual(["wait", "keep"]);
    expect(await rig.created("web", SHOP)).toBe(id);
    expect(await settingsOf(id)).toEqual(before);
  });

  it("gives an owner that is back its monitor whole, from one that lives, and tells both", async () => {
    const { id, before } = await typedInto("web");
    const namespace = await rig.otherNamespace();
    await rig.remove("web");
    const spec = { ...ELSEWHERE, maxretries: 1, body: "{}" };
    expect(await rig.created("web", spec, { namespace, ...movedFrom(rig.owner("web")) })).toBe(id);
    expect(JSON.stringify(await rig.kuma.monitor(id))).not.toContain("hunter");

    expect(await rig.created("web", SHOP)).toBe(id);
    expect(await settingsOf(id)).toEqual(before);
    const { monitorID } = (await rig.read("web", namespace)).status;
    expect(await ownersIn(rig)).toEqual([
      [id, rig.owner("web")],
      [monitorID, `${namespace}/web`],
    ]);
    expect((await rig.sync()).actions).toEqual(["keep", "keep"]);
    const told = async (where) =>
      (await rig.cluster.api("GET", `/api/v1/namespaces/${where}/events`)).items.map(({ reason }) => reason);
    for (const where of [rig.namespace, namespace]) {
      expect(await told(where)).toEqual(expect.arrayContaining(["MonitorGained", "MonitorLost"]));
    }
  });

  it.each(["prunes", "creates"])(
    "brings back the old monitor when a rename is reverted days later: %s first",
    async (first) => {
      const { id, before } = await typedInto("old");
      await rig.remove("old");
      await rig.created("new", { ...ELSEWHERE, name: "Store" }, movedFrom("old"));
      rig.pass(3 * DAY);
      const steps = [() => rig.remove("new"), () => rig.apply("old", SHOP)];
      for (const step of first === "prunes" ? steps : steps.toReversed()) {
        await step();
        await rig.sync();
      }
      await rig.collectAfterGrace(SYNC_ON);
      expect(await ownersIn(rig)).toEqual([[id, rig.owner("old")]]);
      expect(await settingsOf(id)).toEqual(before);
    },
  );

  it("keeps a retained monitor in its namespace", async () => {
    const id = await rig.created("web", SHOP, { annotations: { "kube-rounds.dev/retain": "true" } });
    await rig.remove("web");
    const namespace = await rig.otherNamespace();
    await rig.apply("web", SHOP, { namespace, ...movedFrom(rig.owner("web")) });
    expect(await rig.sync()).toMatchObject({ actions: ["create"], warnings: [expect.stringContaining("is retained")] });
    expect((await rig.collect(SYNC_ON)).monitors[0].reason).toMatch("asked for it to be retained");
    expect(await rig.created("heir", {}, movedFrom("web"))).toBe(id);
  });

  it("changes no port while the Secret lacks a value that would be cleared", async () => {
    await rig.secret("stub", { key: "" });
    const secretFields = { headers: { name: "stub", key: "key" } };
    await typedInto("web", { secretFields });
    await rig.apply("web", { ...ELSEWHERE, secretFields });
    await rig.sync();
    expect([(await rig.synced("web")).reason, rig.writes()]).toEqual(["SecretUnavailable", []]);
  });

  it("brings back what a changed port cleared: on a revert, and with rounds restore", async () => {
    const { id, before } = await typedInto("web");
    await rig.created("web", ELSEWHERE);
    await rig.created("web", SHOP);
    expect(await settingsOf(id)).toEqual(before);

    await rig.editInKuma(id, { basic_auth_pass: null });
    await rig.created("web", ELSEWHERE);
    await rig.created("web", SHOP);
    expect(await settingsOf(id)).toEqual({ ...before, basic_auth_pass: null });

    await rig.created("web", ELSEWHERE);
    await rig.editInKuma(id, { basic_auth_pass: "newer" });
    const report = await restore({ ids: [id, 999_999] });
    expect((await rig.sync()).actions).toEqual(["keep"]);
    expect(await rig.kuma.monitor(id)).toMatchObject({
      ...ELSEWHERE,
      headers: TYPED.headers,
      basic_auth_pass: "newer",
    });
    expect(report.returned).toMatchObject({
      monitors: [{ fields: ["headers"], lost: [expect.stringContaining("another value now. --edit 1")] }],
      others: [999_999],
    });
    expect(JSON.stringify([report, await rig.run(listEdits)])).not.toContain("hunter");
  });

  it("restores no secret into another namespace's monitor, but into a paused copy", async () => {
    const { id } = await typedInto("web");
    await rig.remove("web");
    await rig.created("web", SHOP, { namespace: await rig.otherNamespace(), ...movedFrom(rig.owner("web")) });
    expect((await restore({ ids: [id] })).faults[0].message).toMatch("now in another namespace. --edit 1");
    for (let times = 0; times < 2; times++) await restore({ ids: [id], edit: 1 });
    expect(await rig.kuma.monitors()).toMatchObject([{ basic_auth_pass: null }, { ...TYPED, active: false, tags: [] }]);
  });

  it("edits nothing whose values cannot be archived, and goes on with the others", async () => {
    const { id, before } = await typedInto("a");
    await rig.apply("a", ELSEWHERE);
    await rig.apply("b");
    const put = (key, ...rest) =>
      key.partition.endsWith("#edits") ? Promise.reject(new Error("full")) : rig.store.put(key, ...rest);
    expect(await rig.sync({ store: { put } })).toMatchObject({
      actions: ["fail", "create"],
      faults: [{ scope: "job" }],
    });
    expect(await settingsOf(id)).toEqual(before);
  });

  it.each(["this release", "0.2"])("refuses another cluster than a store of %s knows, until told", async (release) => {
    await typedInto("web");
    for (const { key, version } of release === "0.2" ? await rig.store.list("sync-monitors#cluster", "") : []) {
      await rig.store.delete(key, version);
    }
    await rig.apply("web", ELSEWHERE);
    const kube = {
      get: (resource, object, signal) =>
        rig.collectKube.get(resource, object.name === "kube-system" ? { name: "default" } : object, signal),
    };
    const refused = [
      await rig.sync({ kube }),
      await rig.sync({ kube, dryRun: true }),
      await rig.collect({ kube, ...SYNC_ON }),
      await rig.run(claimMonitors, { kube, ids: [] }),
    ];
    for (const { error } of refused) expect(error).toMatch(/^this is the wrong cluster.*rounds sync --take-over/);
    expect(rig.writes()).toEqual([]);
    expect((await rig.sync({ dryRun: true })).actions).toEqual(["update"]);
    expect((await rig.sync({ kube, takeOver: true })).actions).toEqual(["update"]);
    expect((await rig.collect({ kube, ...SYNC_ON })).actions).toEqual(["keep"]);
    expect((await rig.sync()).error).toMatch("wrong cluster");
  });
}

function previews(rig) {
  async function deletedPreview(job) {
    const namespace = await rig.cluster.namespace();
    await rig.apply("web", {}, { namespace });
    await rig.kuma.add({}, { [OWNER_TAG]: `${namespace}/web` });
    await rig[job]({ namespaces: [namespace] });
    await rig.cluster.api("DELETE", `/api/v1/namespaces/${namespace}`);
    await expect
      .poll(() => rig.cluster.api("GET", `/api/v1/namespaces/${namespace}`).catch(({ status }) => status))
      .toBe(404);
  }

  it("leaves orphans if this store saw their owners here, and otherwise needs --force", async () => {
    await Promise.all([deletedPreview("sync"), deletedPreview("collect")]);
    await rig.sync({ namespaces: undefined });

    const store = rig.newStore();
    expect((await rig.collectAfterGrace({ store })).actions).toEqual(["skip", "skip"]);
    expect((await readMonitors(store, rig.now())).stranded).toHaveLength(2);
    expect((await rig.collect({ store, force: true, dryRun: true })).actions).toEqual(["delete", "delete"]);
    expect((await rig.collect({ store: rig.newStore(), force: true })).actions).toEqual(["wait", "wait"]);
    const get = (resource, object, signal) =>
      rig.collectKube.get(resource, object.name === "kube-system" ? { name: "default" } : object, signal);
    expect((await rig.collect({ kube: { get }, dryRun: true })).actions).toEqual(["skip", "skip"]);

    expect((await rig.collectAfterGrace()).actions).toEqual(["delete", "delete"]);
  });
}

function names(rig) {
  it("ship groups and their children in one commit, in a dry run too", async () => {
    await rig.apply("a-web", { group: "Payments" });
    await rig.apply("b-payments", { type: "group", name: "Payments", group: "Shop" });
    await rig.apply("c-shop", { type: "group", name: "Shop" });
    expect(await rig.sync({ dryRun: true })).toMatchObject({ actions: ["create", "create", "create"], faults: [] });
    await rig.sync();
    const [shop, payments, web] = await rig.kuma.monitors();
    expect([shop.parent, payments.parent, web.parent]).toEqual([null, shop.id, payments.id]);

    await rig.apply("b-payments", { type: "group", name: "Checkout" });
    await rig.apply("a-web", { group: "Checkout" });
    expect(await rig.sync()).toMatchObject({ actions: ["update", "keep", "keep"], faults: [] });
    expect((await rig.kuma.monitor(payments.id)).parent).toBeNull();
  });

  it("fail with the choices when a name is unknown or ambiguous", async () => {
    const twice = [await rig.kuma.addNotification("mail"), await rig.kuma.addNotification("mail")];
    await rig.kuma.addNotification("pagerduty");
    await rig.kuma.add({ type: "group", name: "Theirs" }, { [OWNER_TAG]: "their/group" });
    await rig.kuma.add({ type: "group", name: "Shop" });
    const cases = [
      [{ notifications: ["pager"] }, 'no notification is named "pager". The choices are "mail", "pagerduty"'],
      [{ notifications: ["mail"] }, `the notifications with the ids ${twice.join(", ")} are all named "mail"`],
      [{ group: "Theirs" }, 'no group is named "Theirs". The choices are "Shop"'],
      [{ url: "hhttp://127.0.0.1:9/" }, "spec.url: write a URL that starts with http:// or https://"],
    ];
    for (const [at, [spec]] of cases.entries()) await rig.apply(`case-${at}`, spec);
    await rig.sync();
    for (const [at, [spec, message]] of cases.entries()) {
      expect(await rig.synced(`case-${at}`)).toMatchObject({
        reason: "InvalidSpec",
        message: expect.stringContaining(message),
      });
      // The group may be further on in the same release.
      expect(await isStalled(rig, `case-${at}`)).toBe("group" in spec ? "False" : "True");
      const { objects } = await readMonitors(rig.store, Date.now());
      expect(objects.find(({ owner }) => owner.endsWith(`/case-${at}`)).isStalled).toBe(!("group" in spec));
    }
    expect(rig.writes()).toEqual([]);
  });

  it("join no group of another cluster", async () => {
    await rig.apply("shop", { type: "group", name: "Shop" });
    await rig.sync({ settings: { ownerTag: "staging" }, store: rig.newStore() });
    const [theirs] = await rig.kuma.ids();
    const id = await rig.created("web", { group: "Shop" });
    const { parent } = await rig.kuma.monitor(id);
    await rig.apply("shop", { type: "group", name: "Store" });
    await rig.apply("by-id", { parent: theirs });
    await rig.sync();
    expect([(await rig.synced("web")).reason, (await rig.synced("by-id")).reason]).toEqual([
      "InvalidSpec",
      "InvalidSpec",
    ]);
    expect([parent === theirs, (await rig.kuma.monitor(id)).parent]).toEqual([false, parent]);
  });

  it("make the monitor though its status page is missing, and say so until the page is there", async () => {
    await rig.kuma.savePage("public");
    await rig.apply("web", { statusPages: [{ slug: "late" }, { slug: "public" }] });
    expect(await rig.sync()).toMatchObject({ actions: ["fail"], changes: [{ kind: "creation" }] });
    const [id] = await rig.kuma.ids();
    expect(await rig.kuma.page("public")).toEqual({ Services: [id] });
    expect((await rig.synced("web")).message).toMatch('no status page is named "late". The choices are "public"');
    await rig.kuma.savePage("late");
    expect((await rig.sync()).faults).toEqual([]);
    expect(await rig.kuma.page("late")).toEqual({ Services: [id] });
  });

  it("set and remove their own tags, and leave a person's", async () => {
    const tagsOf = async () =>
      Object.fromEntries((await rig.kuma.monitor(id)).tags.map(({ name, value }) => [name, value]));
    const id = await rig.created("web", { tags: { team: "shop", tier: "" } });
    await rig.kuma.tag(id, "note", "mine");
    await rig.created("web", { tags: { team: "pay" } });
    expect(await tagsOf()).toEqual({ [OWNER_TAG]: rig.owner("web"), team: "pay", note: "mine" });
    expect((await rig.sync()).actions).toEqual(["keep"]);
  });

  it("take monitors.defaults where the spec is silent", async () => {
    const pager = await rig.kuma.addNotification("pagerduty");
    const id = await rig.created("web");
    await rig.apply("quiet", { notifications: [] });
    await rig.sync({ settings: { defaults: { notifications: ["pagerduty"], maxretries: 2 } } });
    const monitors = await rig.kuma.monitors();
    expect(monitors).toMatchObject([{ id, maxretries: 2 }, { maxretries: 2 }]);
    expect(monitors.map(({ notificationIDList }) => notificationIDList)).toEqual([{ [pager]: true }, {}]);
  });

  it("touch only their own entries on a status page", async () => {
    const [linked, custom, plain] = [await rig.kuma.add(), await rig.kuma.add(), await rig.kuma.add()];
    const entries = [
      { id: linked, sendUrl: true },
      { id: custom, sendUrl: true, url: "http://127.0.0.1:9/docs" },
    ];
    await rig.kuma.savePage("public", { Theirs: entries, Shop: [plain] }, { title: "Status", footerText: "Hello" });
    const read = async () => [
      (await rig.kuma.call("getStatusPage", "public")).config,
      await rig.kuma.sections("public"),
    ];
    const before = await read();

    const id = await rig.created("web", { statusPages: [{ slug: "public", section: "Shop" }] });
    expect(await rig.kuma.page("public")).toEqual({ Theirs: [linked, custom], Shop: [plain, id] });
    expect((await rig.sync()).actions).toEqual(["keep"]);
    await rig.created("web", { statusPages: [{ slug: "public", section: "New" }] });
    expect(await rig.kuma.page("public")).toEqual({ Theirs: [linked, custom], Shop: [plain], New: [id] });
    await rig.created("web");
    const [config, sections] = await read();
    expect([config, sections.slice(0, 2)]).toEqual(before);
    expect(sections[2].monitorList).toEqual([]);

    await rig.editInKuma(linked, { url: "http://127.0.0.1:1/" });
    expect((await rig.kuma.sections("public"))[0].monitorList[0].url).toBe("http://127.0.0.1:1/");
  });

  it("do not fix a link on a page to the URL that its monitor got in the same run", async () => {
    const id = await rig.created("a");
    await rig.kuma.savePage("public", { Shop: [{ id, sendUrl: true }] });
    await rig.apply("a", { url: "http://127.0.0.1:9/second" });
    await rig.created("b", { statusPages: [{ slug: "public" }] });
    await rig.created("a", { url: "http://127.0.0.1:9/third" });
    expect((await rig.kuma.sections("public"))[0].monitorList[0].url).toBe("http://127.0.0.1:9/third");
  });

  it("lose no entry of a page when a monitor on it is deleted during the save", async () => {
    const [doomed, other] = [await rig.kuma.add(), await rig.kuma.add()];
    await rig.kuma.savePage("public", { Shop: [doomed, other] });
    rig.kuma.relay.intercept("saveStatusPage", ({ forward }) =>
      rig.kuma.call("deleteMonitor", doomed).then(() => forward()),
    );
    const id = await rig.created("web", { statusPages: [{ slug: "public", section: "Shop" }] });
    expect(await rig.kuma.page("public")).toEqual({ Shop: [other, id] });
  });
}

function importing(rig) {
  const print = (options = {}) => rig.run(printMonitors, { ids: [], namespace: rig.namespace, ...options });
  const claim = (options = {}) => rig.run(claimMonitors, { ids: [], ...options });
  /** Of eight types. Kuma 1.23 rebuilds its list after each write, so many more would take minutes. */
  const AMOUNT = 24;

  async function makeByHand() {
    const pager = await rig.kuma.addNotification("pagerduty", { isDefault: true });
    const [mail] = [await rig.kuma.addNotification("mail"), await rig.kuma.addNotification("mail")];
    const host = { url: "https://", hostname: "127.0.0.1" };
    const kinds = [
      { type: "group", url: "https://" },
      { type: "http", authMethod: "basic", basic_auth_user: "me", basic_auth_pass: "hunter2", timeout: 57.6 },
      { type: "keyword", keyword: "no", headers: '{\n    "X-Key": "hunter2"\n}', description: "Two\nlines" },
      { type: "json-query", url: "http://127.0.0.1:9/?token=hunter2", jsonPath: "$.ok", expectedValue: "1.0" },
      { type: "port", ...host, port: 9, upsideDown: true },
      {
        type: "dns",
        ...host,
        hostname: "shop.invalid",
        dns_resolve_server: "127.0.0.1",
        dns_resolve_type: "A",
        port: 9,
      },
      { type: "push", url: "https://", pushToken: "hunter2" },
      { type: "postgres", url: "https://", databaseConnectionString: "postgres://me:hunter2@127.0.0.1:9/db" },
    ];
    const ids = [];
    for (let at = 0; at < AMOUNT; at++) {
      const fields = {
        name: ["Shop", "Café № 1", "日本", ` Spaced ${at} `, "on"][at % 5],
        ...kinds[at % 8],
        active: at % 7 !== 6,
        maxretries: at % 3,
        parent: at % 8 > 3 ? ids[at - (at % 8)] : null,
        notificationIDList: [{ [pager]: true }, {}, { [mail]: true }][at % 3],
      };
      ids.push(await rig.kuma.add(fields, at % 2 ? { team: `t${at % 4}`, public: "" } : {}));
    }
    await rig.kuma.tag(ids[1], "team", "twice");
    await rig.kuma.savePage("public", { A: ids.filter((_, at) => at % 3 === 0).reverse(), B: ids.slice(0, 5) });
    return ids;
  }

  async function everything() {
    const monitors = (await rig.kuma.monitors()).map(({ description, tags, ...fields }) => ({
      ...fields,
      description: withoutMarker(description ?? ""),
      tags: tags
        .filter(({ name }) => name !== OWNER_TAG)
        .map(({ name, value }) => `${name}=${value}`)
        .sort(),
    }));
    return { monitors, page: await rig.kuma.sections("public") };
  }

  it(
    "with apply, claim and sync changes nothing in Kuma but the owner tag and the marker",
    { timeout: 900_000 },
    async () => {
      const ids = await makeByHand();
      const settings = { sync: true, defaults: { notifications: ["pagerduty"], maxretries: 5, tags: { from: "git" } } };
      const before = await everything();
      const beatsOf = async (id) => (await rig.kuma.call("getMonitorBeats", id, 24)).data.map((beat) => beat.id);
      const beats = await Promise.all(ids.map(beatsOf));
      expect(beats.flat().length).toBeGreaterThan(0);

      const printed = await print({ settings });
      expect(printed.faults).toEqual([]);
      expect(JSON.stringify(printed)).not.toContain("hunter2");
      await rig.cluster.apply(printed.manifests);
      expect((await rig.sync({ settings })).monitors.map(({ id }) => id)).toEqual(ids.map(() => null));
      expect(await rig.synced("shop")).toMatchObject({
        reason: "Unclaimed",
        message: expect.stringContaining("--claim"),
      });
      await claim({ dryRun: true });
      expect(rig.writes()).toEqual([]);

      expect((await claim()).summary).toBe(`${AMOUNT} monitors without an owner: ${AMOUNT} claimed`);
      const { monitors, faults } = await rig.sync({ settings });
      expect(faults).toEqual([]);
      expect(new Set(monitors.map(({ reason }) => reason))).toEqual(new Set(["its marker was out of date"]));
      expect(new Set((await rig.collectAfterGrace({ settings })).actions)).toEqual(new Set(["keep"]));
      expect(new Set((await rig.sync({ settings })).actions)).toEqual(new Set(["keep"]));
      expect(await everything()).toEqual(before);
      for (const [at, id] of ids.entries()) expect(await beatsOf(id)).toEqual(expect.arrayContaining(beats[at]));
      expect((await print()).manifests).toEqual([]);
    },
  );

  it("prints references by name, and one to a Secret, whose value takes over once it is there, and outlasts it", async () => {
    const notificationIDList = { [await rig.kuma.addNotification("pagerduty")]: true };
    const parent = await rig.kuma.add({ type: "group", name: "Shop", active: true });
    const id = await rig.kuma.add({ parent, notificationIDList, basic_auth_pass: "hunter2" }, { team: "shop" });
    const { manifests } = await print({ ids: [id] });
    expect(manifests).toMatchObject([
      { spec: { group: "Shop", notifications: ["pagerduty"], tags: { team: "shop" }, active: false } },
    ]);
    await rig.cluster.apply(manifests);
    await claim();
    expect((await rig.sync()).warnings).toEqual([
      expect.stringMatching(/no value for basic_auth_pass.*no Secret web-monitor with the label kube-rounds/),
    ]);
    await rig.secret("web-monitor", { basic_auth_pass: "hunter3" });
    await rig.sync();
    expect((await rig.kuma.monitor(id)).basic_auth_pass).toBe("hunter3");

    await rig.secret("web-monitor", { basic_auth_pass: "" });
    expect((await rig.sync()).actions).toEqual(["keep"]);
    await rig.created("web", { secretFields: undefined });
    expect((await rig.kuma.monitor(id)).basic_auth_pass).toBeNull();
  });

  it("shows a secret nowhere, whichever other fields repeat it, and still claims the monitor", async () => {
    const url = "http://127.0.0.1:9/n?token=SEKRET8";
    const parent = await rig.kuma.add({ type: "group", name: `All of ${url}` });
    const description = "The token is SEKRET8";
    const ids = [
      parent,
      await rig.kuma.add({ name: url, url, parent, description }, { link: url, key: "SEKRET8", team: "shop" }),
      await rig.kuma.add({
        type: "keyword",
        name: "Pay (sekretword)",
        keyword: "sekretword",
        basic_auth_pass: "sekretword",
      }),
      await rig.kuma.add({ name: "API sekret123", headers: '{"Authorization": "Bearer sekret123"}' }),
    ];
    await rig.kuma.add({ type: "quantum", name: url });
    const printed = await print();
    expect(printed.manifests.map(({ spec }) => spec.name)).toEqual([
      "All of http://127.0.0.1:9/…",
      "http://127.0.0.1:9/…",
      "Pay (…)",
      "API …",
    ]);
    expect(printed.manifests[1].spec.tags).toEqual({ team: "shop" });
    expect(printed.warnings).toHaveLength(4);
    await rig.cluster.apply(printed.manifests);
    const runs = [await rig.sync(), await claim(), await rig.sync(), await rig.collect(), await rig.run(listEdits)];
    expect(JSON.stringify([printed, runs])).not.toMatch(/sekret/i);
    expect(runs[2]).toMatchObject({
      faults: [],
      monitors: expect.arrayContaining(ids.map((id) => expect.objectContaining({ id }))),
    });
    const kept = await rig.kuma.monitor(ids[1]);
    expect(kept).toMatchObject({ url, parent, description: expect.stringContaining(description) });
    expect(kept.tags).toHaveLength(4);
  });

  it("holds the settings that it left out to their defaults, and leaves a pause by hand", async () => {
    const id = await rig.kuma.add({ active: true, timeout: 48 });
    await rig.cluster.apply((await print()).manifests);
    await claim();
    await rig.sync();
    await rig.editInKuma(id, {
      interval: 86_400,
      upsideDown: true,
      accepted_statuscodes: ["100-599"],
      basic_auth_pass: "a",
    });
    await rig.kuma.call("pauseMonitor", id);
    await rig.sync();
    expect(await rig.kuma.monitor(id)).toMatchObject({
      interval: 60,
      timeout: 48,
      upsideDown: false,
      accepted_statuscodes: ["200-299"],
      basic_auth_pass: "a",
    });
    expect((await rig.read("web")).status.paused).toBe(true);
    expect((await rig.events()).map(({ reason }) => reason).sort()).toEqual(["DriftReverted", "MonitorGained"]);
    expect((await rig.sync()).actions).toEqual(["keep"]);
  });

  it("follows a changed interval in one run, with the settings whose defaults depend on it", async () => {
    const id = await rig.kuma.add({ active: true, interval: 30, retryInterval: 30, timeout: 24 });
    const [manifest] = (await print()).manifests;
    await rig.cluster.apply(manifest);
    await claim();
    await rig.cluster.apply({ ...manifest, spec: { ...manifest.spec, interval: 50 } });
    await rig.sync();
    const settled = { interval: 50, retryInterval: 50, timeout: 40 };
    expect(await rig.kuma.monitor(id)).toMatchObject(settled);
    await rig.editInKuma(id, { interval: 86_400, retryInterval: 86_400, timeout: 48 });
    await rig.sync();
    expect(await rig.kuma.monitor(id)).toMatchObject(settled);
  });

  it("names a group by its path where its name is not enough, which another Kuma can follow", async () => {
    const group = (name, parent = null) => rig.kuma.add({ type: "group", name, parent });
    const parents = [await group("EU"), await group("EU", await group("Shop")), await group("EU", await group("Pay"))];
    for (const [at, parent] of parents.entries()) await rig.kuma.add({ name: `web${at}`, parent });
    const { manifests } = await print();
    expect(manifests.slice(-3).map(({ spec }) => spec.group)).toEqual(["/ EU", "Shop / EU", "Pay / EU"]);

    await rig.kuma.reset();
    await rig.cluster.apply(manifests);
    expect((await rig.sync()).faults).toEqual([]);
    const monitors = await rig.kuma.monitors();
    const pathOf = (it) => (it ? `${pathOf(monitors.find(({ id }) => id === it.parent))}/${it.name}` : "");
    expect(monitors.slice(-3).map(pathOf)).toEqual(["/EU/web0", "/Shop/EU/web1", "/Pay/EU/web2"]);
  });

  it("names what it leaves out, and prints the rest", async () => {
    const ids = [await rig.monitorOf("owned"), await rig.kuma.add({ type: "quantum" }), await rig.kuma.add()];
    const { manifests, faults } = await print({ ids });
    expect(manifests).toHaveLength(1);
    expect(faults.map(({ message }) => message)).toEqual([
      expect.stringMatching(/it belongs to/),
      expect.stringMatching(/spec.type/),
    ]);
    expect((await print({ ids: [999_999] })).error).toBe("Kuma has no monitor 999999.");
  });

  it("leaves out a monitor that the default group would take from another namespace's group", async () => {
    await rig.kuma.add({ parent: await rig.kuma.add({ type: "group" }, { [OWNER_TAG]: "their/group" }) });
    expect((await print()).manifests).toHaveLength(1);
    expect(await print({ settings: { defaults: { group: "Shop" } } })).toMatchObject({
      manifests: [],
      faults: [{ message: expect.stringContaining("belongs to another namespace") }],
    });
  });

  it("is named in a warning when a KumaMonitor doubles a monitor made by hand, and a claim undoes the twin", async () => {
    const id = await rig.kuma.add({ name: "web" });
    await rig.apply("web");
    for (const dryRun of [true, false, false]) {
      expect((await rig.sync({ dryRun })).warnings).toEqual([expect.stringContaining(`rounds import --claim ${id}`)]);
    }
    await claim({ ids: [id] });
    expect((await rig.sync()).warnings).toEqual([]);
    await rig.collect();
    expect(await ownersIn(rig)).toEqual([[id, rig.owner("web")]]);
  });

  it("claims no monitor that two objects fit, or that collect would then delete", async () => {
    await rig.created("first");
    await rig.kuma.add({ name: "first" });
    await rig.kuma.add({ name: "Shop" });
    for (const name of ["a", "b"]) await rig.apply(name, { name: "Shop" });
    expect((await claim()).claims.map(({ reason }) => reason)).toEqual([
      expect.stringMatching(/has the older monitor/),
      expect.stringMatching(/both fit it/),
    ]);
    expect(rig.writes()).toEqual([]);
  });
}

function discovery(rig) {
  // Paused, so that Kuma never looks these hosts up.
  const ASKS = { "kube-rounds.dev/monitor": "true", "kube-rounds.dev/monitor-spec": "active: false" };
  const settings = { sync: true, discover: ["Ingress", "HTTPRoute", "HTTPProxy"] };
  const objects = async () =>
    (await rig.cluster.api("GET", `/apis/kube-rounds.dev/v1alpha1/namespaces/${rig.namespace}/kumamonitors`)).items;
  const urls = async () => (await objects()).map(({ spec }) => spec.url).sort();

  async function discover(options = {}) {
    await rig.cluster.grant(jobRole("discover-monitors"));
    return rig.sync({ settings, ...options });
  }
  async function route(apiVersion, kind, name, spec, annotations = ASKS) {
    const [applied] = await rig.cluster.apply({
      apiVersion,
      kind,
      metadata: { namespace: rig.namespace, name, annotations },
      spec,
    });
    return applied;
  }
  const ingress = (name, hosts, annotations?, tls?) =>
    route("networking.k8s.io/v1", "Ingress", name, { rules: hosts.map((host) => ({ host })), tls }, annotations);

  it("gives each host of an annotated route a monitor, and says that it skips a wildcard", async () => {
    const hosts = ["a.shop.invalid", "b.invalid", "b.invalid", "*.shop.invalid"];
    await ingress("web", hosts, { ...ASKS, "kube-rounds.dev/monitor-path": "/health" }, [
      { hosts: ["*.shop.invalid"] },
    ]);
    await ingress("unasked", ["no.invalid"], {});
    const gateways = "gateway.networking.k8s.io/v1";
    const listeners = [
      { name: "plain", port: 80, protocol: "HTTP", hostname: "c.invalid" },
      { name: "secure", port: 443, protocol: "HTTPS", tls: { certificateRefs: [{ name: "x" }] } },
    ];
    await route(gateways, "Gateway", "edge", { gatewayClassName: "x", listeners }, {});
    await route(gateways, "HTTPRoute", "plain", { parentRefs: [{ name: "edge", sectionName: "plain" }] });
    await route(gateways, "HTTPRoute", "secure", { parentRefs: [{ name: "edge" }], hostnames: ["d.invalid"] });
    await route("projectcontour.io/v1", "HTTPProxy", "web", {
      virtualhost: { fqdn: "e.invalid", tls: { secretName: "x" } },
    });

    expect((await discover({ dryRun: true })).actions).toEqual(Array(5).fill("create"));
    expect(await objects()).toEqual([]);
    expect(await discover()).toMatchObject({
      faults: [],
      warnings: [expect.stringContaining("*.shop.invalid is a wildcard")],
    });
    const wanted = [
      "http://b.invalid/health",
      "http://c.invalid/",
      "https://a.shop.invalid/health",
      "https://d.invalid/",
      "https://e.invalid/",
    ];
    expect([await urls(), (await rig.kuma.monitors()).map(({ url }) => url).sort()]).toEqual([wanted, wanted]);
    const before = rig.cluster.requests().length;
    expect((await discover()).changes).toEqual([]);
    expect(
      rig.cluster
        .requests()
        .slice(before)
        .filter(({ write }) => write),
    ).toEqual([]);
  });

  it("follows the route, and Kubernetes and then collect clean up after it", async () => {
    await ingress("web", ["a.invalid", "b.invalid"]);
    await ingress("other", ["c.invalid"]);
    await discover();
    const web = await ingress("web", ["a.invalid"], ASKS, [{ hosts: ["a.invalid"] }]);
    await ingress("other", ["c.invalid"], {});
    await discover();
    expect(await urls()).toEqual(["https://a.invalid/"]);

    await rig.cluster.api("DELETE", await rig.cluster.pathOf(web));
    await expect.poll(urls).toEqual([]);
    await rig.collectAfterGrace(SYNC_ON);
    expect(await rig.kuma.ids()).toEqual([]);
  });

  it("keeps a host's monitor when its route is replaced by one of another kind", async () => {
    const old = await ingress("web", ["a.invalid"]);
    const [{ id }] = (await discover()).monitors;
    await route("projectcontour.io/v1", "HTTPProxy", "web", { virtualhost: { fqdn: "a.invalid" } });
    await discover();
    await rig.cluster.api("DELETE", await rig.cluster.pathOf(old));
    await expect.poll(urls).toHaveLength(1);
    await discover();
    await rig.collect(SYNC_ON);
    expect(await ownersIn(rig)).toEqual([[id, rig.owner("httpproxy-web-a.invalid")]]);
  });

  it("never changes a KumaMonitor that it did not make, nor any under a broken annotation", async () => {
    await rig.created("ingress-web-a.invalid");
    await ingress("web", ["a.invalid"]);
    await ingress("typo", ["b.invalid"]);
    await discover();
    const before = await objects();
    await ingress("typo", ["c.invalid"], { ...ASKS, "kube-rounds.dev/monitor-spec": "intervall: 30" });
    expect((await discover()).faults.map(({ message }) => message)).toEqual([
      `Ingress ${rig.namespace}/typo: spec.intervall: unknown key`,
      expect.stringContaining("was not made for this route"),
    ]);
    await ingress("web", ["a.invalid"], {});
    await discover();
    expect(await objects()).toEqual(before);
    expect((await rig.events()).map(({ reason, involvedObject }) => `${involvedObject.name} ${reason}`)).toContain(
      "typo MonitorNotMade",
    );
  });

  it("keeps a route's KumaMonitors as they are while its Gateway is gone", async () => {
    const gateways = "gateway.networking.k8s.io/v1";
    const listeners = [{ name: "plain", port: 80, protocol: "HTTP", hostname: "a.invalid" }];
    const gateway = await route(gateways, "Gateway", "edge", { gatewayClassName: "x", listeners }, {});
    const parentRefs = [{ name: "edge" }];
    await route(gateways, "HTTPRoute", "hostless", { parentRefs });
    await route(gateways, "HTTPRoute", "named", { parentRefs, hostnames: ["a.invalid"] });
    await discover();
    await rig.cluster.api("DELETE", await rig.cluster.pathOf(gateway));
    const fault = { scope: "object", message: expect.stringContaining(`Gateway ${rig.namespace}/edge does not exist`) };
    expect((await discover()).faults).toEqual([fault, fault]);
    expect(await urls()).toEqual(["http://a.invalid/", "http://a.invalid/"]);
  });

  it("removes nothing when routes cannot be listed, names its role, and lets the sync go on", async () => {
    await ingress("web", ["a.invalid"]);
    await discover();
    async function* list(resource, ...rest) {
      if (resource.kind === "Ingress") throw new KubeError("forbidden", 403);
      yield* rig.syncKube.list(resource, ...rest);
    }
    expect(await discover({ kube: { list } })).toMatchObject({
      actions: ["keep"],
      faults: [{ scope: "job", message: expect.stringContaining("infra/rbac/discover-monitors.yaml") }],
    });
  });
}
