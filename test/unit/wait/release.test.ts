import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { readEvents, readWarnings } from "../../../functions/await-ready/events.ts";
import { describeDifferences, differencesOf } from "../../../functions/await-ready/release/differences.ts";
import { readDrift } from "../../../functions/await-ready/release/drift.ts";
import { expectedOf } from "../../../functions/await-ready/release/expected.ts";
import { isSameImage, mayBeMirror } from "../../../functions/await-ready/release/values.ts";
import { advance, begin } from "../../../functions/await-ready/wait-state.ts";
import { refuseIfTooLarge } from "../../../functions/await-ready/wait-store.ts";
import { KubeError } from "../../../lib/kube/kube.ts";
import { at, judgeAmong, objectOf, proxy, sliceOf, valid, workload } from "../../support/wait-fixtures.ts";

const expected = (manifest) => expectedOf(manifest, { resource: manifest, schemas: {}, isStored: false }).expected;
const differenceOf = (manifest, object) => describeDifferences(differencesOf(expected(manifest), object, "foreign"));
const custom = (spec) => objectOf("db.example/v1", "Database", "a", spec);
const pod = (container = {}, spec = {}) =>
  objectOf("v1", "Pod", "a", { containers: [{ name: "web", ...container }], ...spec });
const env = (name: string, value: string) => ({ env: [{ name, value }] });

describe("an object and its manifest", () => {
  it.each([
    [
      "an injected sidecar, variable and toleration",
      pod(env("A", "1"), { tolerations: [{ key: "a" }] }),
      pod(
        {},
        {
          containers: [{ name: "mesh" }, { name: "web", env: [{ name: "B" }, { name: "A", value: "1" }] }],
          tolerations: [{ key: "b" }, { key: "a" }],
        },
      ),
    ],
    [
      "the first of two variables of one name",
      pod({ env: [...env("A", "1").env, ...env("A", "2").env] }),
      pod(env("A", "2")),
    ],
    [
      "amounts as Go writes them",
      custom({ cpu: 0.5, disk: "1024Mi", every: "90m" }),
      custom({ cpu: "500m", disk: "1Gi", every: "1h30m0s" }),
    ],
    [
      "a probe that a mesh has taken over",
      pod({ readinessProbe: { tcpSocket: { port: 80 } } }),
      pod({ readinessProbe: { httpGet: { port: 15020 } } }),
    ],
    ["an injected CA", custom({ clientConfig: { caBundle: "Cg==" } }), custom({ clientConfig: { caBundle: "YQ==" } })],
    ["a role's aggregated rules", { ...custom(), aggregationRule: {}, rules: [] }, { ...custom(), rules: [{}] }],
  ])("do not differ in %s", (_, manifest, object) => expect(differenceOf(manifest, object)).toBeUndefined());

  it.each([
    ["spec.containers[web].env[A].value differs", pod(env("A", "1000")), pod(env("A", "1k"))],
    ["spec.containers[web].env[A].value differs", pod(env("A", "")), pod(env("A", "on"))],
    ["spec.containers[web].env[A] is in the manifest, and not", pod(env("A", "1")), pod(env("B", "1"))],
    ["spec.containers[web].args has 2 entries", pod({ args: ["a"] }), pod({ args: ["a", "b"] })],
    ["spec.containers[web].args[0] differs", pod({ args: ["a", "b"] }), pod({ args: ["b", "a"] })],
    ["spec.version differs", custom({ version: "1.10" }), custom({ version: "1.1" })],
    ["spec.memory differs", custom({ memory: "1G" }), custom({ memory: "1Gi" })],
    ["spec.suspend differs", custom({ suspend: false }), custom({ suspend: true })],
    ["spec.replicas is 2, and the manifest has 0", custom({ replicas: 0 }), custom({ replicas: 2 })],
    ["spec.size differs", custom({ size: 0 }), custom({ size: 1 })],
    [
      "spec.backendRefs has 2 entries",
      custom({ backendRefs: [{ name: "a" }] }),
      custom({ backendRefs: [{ name: "a" }, { name: "b" }] }),
    ],
    ["metadata.labels.version is in", at(1, custom(), undefined, { labels: { version: "2" } }), custom()],
  ])("differ where %s", (words, manifest, object) => expect(differenceOf(manifest, object)).toContain(words));

  it("differ in any changed text, which is neither kept nor quoted", () => {
    const places = [
      (value) => pod(env("PASSWORD", value)),
      (value) => pod({ args: [value] }),
      (value) => custom({ login: { password: value } }),
      (value) => ({ ...objectOf("v1", "ConfigMap", "a"), data: { image: value } }),
      (value) => ({ ...objectOf("v1", "Secret", "a"), data: { name: btoa(value) } }),
    ];
    const property = fc.property(
      fc.constantFrom(...places),
      fc.uniqueArray(fc.uuid(), { minLength: 2 }),
      (place, values) => {
        const [manifest, object] = values.map(place);
        const shown = JSON.stringify([expected(manifest), differenceOf(manifest, object)]);
        expect([differenceOf(manifest, manifest), shown]).toEqual([undefined, expect.stringContaining("differs")]);
        expect(values.flatMap((it) => [it, btoa(it)]).filter((it) => shown.includes(it))).toEqual([]);
      },
    );
    fc.assert(property, { seed: 28 });
  });

  it.each([
    ["nginx", "docker.io/library/nginx:latest", "the same"],
    ["web:1", "web:1@sha256:a", "the same"],
    ["nginx:1", "mirror.example:5000/hub/library/nginx:1", "a mirror's"],
    ["code.example/team/web:1", "mirror.example/web:1@sha256:a", "a mirror's"],
    ["web:1@sha256:a", "mirror.example/web@sha256:a", "a mirror's"],
    ["web:1@sha256:a", "web:1@sha256:b", "another"],
    ["web:2", "mirror.example/web:1", "another"],
    ["web:2", "web@sha256:a", "another"],
    ["web:1", "mirror.example/old-web:1", "another"],
    ["redis:7", "vendor/redis:7", "another"],
    ["code.example/web:1", "code.example/staging/web:1", "another"],
    ["code.example/a/web:1", "mirror.example/b/web:1", "another"],
  ])("with the image %s, take %s for %s", (wanted, running, verdict) => {
    const other = mayBeMirror(wanted, running) ? "a mirror's" : "another";
    expect(isSameImage(wanted, running) ? "the same" : other).toBe(verdict);
  });

  it("may differ by a mirror only if admission changes their kind, or if that cannot be read", async () => {
    const [manifest, object] = ["code", "mirror"].map((it) => custom({ image: `${it}.example/web:1` }));
    const managedFields = [
      { manager: "helm", apiVersion: object.apiVersion, fieldsV1: { "f:spec": { "f:image": {} } } },
    ];
    const target = { resource: { ...manifest, plural: "databases" }, expected: expected(manifest) };
    const drift = (poll) => readDrift(target, at(1, object, {}, { managedFields }), undefined, { poll });
    const hooked = (resource) => async () => [{ webhooks: [{ rules: [{ apiGroups: ["*"], resources: [resource] }] }] }];
    const refused = (code) => () => Promise.reject(new KubeError("no", code));
    const [differs, warns] = ["difference", "warning"].map((key) => ({ [key]: expect.stringContaining("image is") }));
    const drifts = await Promise.all([hooked("pods"), refused(404), hooked("databases"), refused(403)].map(drift));
    expect(drifts.map(({ difference, warning }) => ({ difference, warning }))).toEqual([
      differs,
      differs,
      warns,
      warns,
    ]);
  });

  it("may differ in replicas that a controller has set, even where autoscalers cannot be read", async () => {
    const target = {
      resource: workload("Deployment", "web"),
      expected: expected(workload("Deployment", "web", { replicas: 1 })),
    };
    const reader = { select: () => Promise.reject(new KubeError("forbidden", 403)) };
    const setBy = async (entry) => {
      const object = at(2, workload("Deployment", "web", { replicas: 4 }), {}, { managedFields: [entry] });
      return (await readDrift(target, object, undefined, reader)).difference;
    };
    expect([await setBy({ manager: "keda", subresource: "scale" }), await setBy({ manager: "helm" })]).toEqual([
      undefined,
      "spec.replicas is 4, and the manifest has 1",
    ]);
  });

  it("may differ in whichever field an autoscaler sets on a custom kind, and in no other", async () => {
    const managedFields = [{ manager: "keda", subresource: "scale", fieldsV1: { "f:spec": { "f:instances": {} } } }];
    const target = { resource: custom(), expected: expected(custom({ instances: 1, size: 1 })) };
    const object = at(2, custom({ instances: 4, size: 4 }), {}, { managedFields });
    expect((await readDrift(target, object)).difference).toBe("spec.size differs from the manifest");
  });

  it("are refused for a detached wait if they would not fit the store", () => {
    const targets = (fields: number) => [
      { expected: expected(custom(Array.from({ length: fields }, randomUUID.bind(null, undefined)))) },
    ];
    expect(() => refuseIfTooLarge(targets(15_000))).not.toThrow();
    expect(() => refuseIfTooLarge(targets(30_000))).toThrow("Detach the release in parts");
  });
});

const JOB = workload("Job", "migrate");
const waitFor = (more = {}) =>
  begin({ targets: [{ resource: JOB, name: "migrate", ...more }], settleMillis: 30_000, createdAt: 0, deadline: 1e6 });
const see = (wait, observation, now = 0) =>
  advance(wait, [[{ name: "migrate", ...observation }]], { from: now, to: now });

describe("a wait", () => {
  const drift = { difference: "spec.a differs" };

  it("takes neither the failure nor the replacement of the last release for this one's", () => {
    const old = see(waitFor(), { object: at(1, JOB, { conditions: [{ type: "Failed", status: "True" }] }), drift });
    const object = at(1, JOB, { conditions: [{ type: "Complete", status: "True" }] }, { uid: "u2" });
    expect([old.outcome, see(old, { object }).outcome]).toEqual(["waiting", "ready"]);
  });

  it("counts the pods that a Deployment at zero has yet to stop", async () => {
    const status = { observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2 };
    expect(await judgeAmong(at(2, workload("Deployment", "web", { replicas: 0 }), status), [])).toMatchObject({
      state: "pending",
      message: expect.stringMatching(/^2 .*to stop/),
    });
  });

  it("fails once an object that was as its manifest has been otherwise for the settle time", () => {
    const changed = { object: at(2, JOB, {}), drift };
    const first = see(see(waitFor(), { object: at(1, JOB, {}) }), changed);
    expect([first.outcome, see(first, changed, 30_000).outcome]).toEqual(["waiting", "failed"]);
  });
});

describe("Events", () => {
  const event = (uid: string, reason: string, second: number, type = "Normal") => ({
    metadata: { name: `migrate.${second}` },
    involvedObject: { uid },
    lastTimestamp: `2027-01-01T00:00:0${second}Z`,
    message: "s3cret",
    reason,
    type,
  });
  const gone = async (...items) => ({
    events: await readEvents({ poll: async () => items }, "Job", { name: "migrate" }),
  });
  const [failure, success] = [event("u0", "BackoffLimitExceeded", 1, "Warning"), event("u1", "Completed", 2)];

  it("judge a Job that is gone by the last run of its name", async () => {
    const started = event("u2", "SuccessfulCreate", 3);
    const observations = [
      await gone(failure),
      await gone(failure, success),
      await gone(success, started),
      await gone(),
    ];
    expect(observations.map((it) => see(waitFor(), it).outcome)).toEqual(["failed", "ready", "waiting", "waiting"]);
    expect(observations.map((it) => see(waitFor({ hook: true }), it).outcome)).toEqual([
      "failed",
      "ready",
      "waiting",
      "ready",
    ]);
  });

  it.each([{}, { hook: true }])(
    "do not count if they are those of a Job that was not as its manifest: %j",
    async (more) => {
      const old = see(waitFor(more), { object: at(1, JOB, {}), drift: { difference: "spec.a differs" } });
      const removed = see(old, await gone(success));
      const next = await gone(success, event("u2", "Completed", 3));
      expect([removed.outcome, see(removed, next).outcome]).toEqual(["waiting", "ready"]);
    },
  );

  it("get a moment to arrive for a Job that was seen running, and count only if they are its own", async () => {
    const removed = see(see(waitFor(), { object: at(1, JOB, {}) }), await gone());
    const another = await gone(event("u0", "Completed", 1));
    const waits = [removed, see(removed, await gone(success), 2000), see(removed, another, 2000)];
    expect(waits.map(({ outcome }) => outcome)).toEqual(["waiting", "ready", "failed"]);
  });

  it("count for a hook only if they can be this release's", async () => {
    const appliedAt = Date.parse("2027-01-01T00:00:05Z");
    const outcomeOf = (mustRun, observation, minutes = 1) => {
      const targets = [...waitFor({ hook: true, mustRun }).targets, { resource: custom(), statusless: true }];
      const applied = { name: "a", object: at(1, custom()), drift: { appliedAt } };
      const now = appliedAt + minutes * 60_000;
      const wait = begin({ targets, settleMillis: 0, createdAt: now, deadline: Infinity });
      return advance(wait, [[{ name: "migrate", ...observation }], [applied]], { from: now, to: now }).outcome;
    };
    const kept = (second: number) => {
      const lastTransitionTime = `2027-01-01T00:00:0${second}Z`;
      return { object: at(1, JOB, { conditions: [{ type: "Complete", status: "True", lastTransitionTime }] }) };
    };
    expect({
      notYetMade: outcomeOf("last", await gone()),
      oldSuccess: outcomeOf("last", await gone(success)),
      oldJob: outcomeOf("last", kept(2)),
      newSuccess: outcomeOf("last", await gone(event("u2", "Completed", 6))),
      newJob: outcomeOf("last", kept(6)),
      newFailure: outcomeOf("last", await gone(event("u2", "BackoffLimitExceeded", 6, "Warning"))),
      ranFirst: outcomeOf("once", await gone(success)),
      failedBeforeRollback: outcomeOf("once", await gone(failure)),
      expired: outcomeOf("last", await gone(), 120),
      unreadable: outcomeOf("last", { events: "unreadable" }),
    }).toEqual({
      notYetMade: "waiting",
      oldSuccess: "waiting",
      oldJob: "waiting",
      newSuccess: "ready",
      newJob: "ready",
      newFailure: "failed",
      ranFirst: "ready",
      failedBeforeRollback: "ready",
      expired: "ready",
      unreadable: "ready",
    });
  });

  it("that cannot be read leave a warning on a hook that is gone", () => {
    expect(see(waitFor({ hook: true }), { events: "unreadable" }).standings[0].warning).toContain("may have failed");
  });

  it("explain only their own object, and never with a container's output", async () => {
    const reader = {
      poll: async () => [event("u1", "Unhealthy", 1, "Warning"), event("u0", "FailedMount", 2, "Warning")],
    };
    expect(await readWarnings(reader, [at(1, pod())])).toEqual([{ subject: "Pod a", text: "Unhealthy" }]);
  });

  it("explain nothing once their object has a new spec, or has got further", async () => {
    const reader = { poll: async () => [event("u1", "FailedScheduling", 2, "Warning")] };
    const time = (second: number) => `2027-01-01T00:00:0${second}Z`;
    const met = (type, second) =>
      at(1, pod(), { conditions: [{ type, status: "True", lastTransitionTime: time(second) }] });
    const written = (field, second) =>
      at(2, pod(), {}, { managedFields: [{ time: time(second), fieldsV1: { [`f:${field}`]: {} } }] });
    const outdated = [met("PodScheduled", 3), written("spec", 3)];
    const current = [met("PodScheduled", 2), met("Failed", 3), written("spec", 2), written("status", 3)];
    expect(await readWarnings(reader, outdated)).toEqual([]);
    expect(await readWarnings(reader, current)).toHaveLength(current.length);
  });
});

describe("what a route needs", () => {
  const service = objectOf("v1", "Service", "web", { selector: { app: "web" }, ports: [{ port: 80 }] });
  const ingress = (backend: object = { service: { name: "web", port: { number: 80 } } }) =>
    at(1, objectOf("networking.k8s.io/v1", "Ingress", "a", { defaultBackend: backend }), {
      loadBalancer: { ingress: [{ ip: "192.0.2.1" }] },
    });
  const contour = (...services) => at(1, proxy("shop", "root", { virtualhost: {}, routes: [{ services }] }), valid());
  const [idle, up] = [workload("Deployment", "web", { replicas: 0 }), [service, sliceOf("web", [{}])]];
  const web = { name: "web", port: 80 };

  it.each([
    ["an endpoint that does not say whether it is ready", ingress(), up, "ready"],
    ["only endpoints that are not ready", ingress(), [service, sliceOf("web", [{ ready: false }]), idle], "pending"],
    ["a workload that is scaled to zero", ingress(), [service, idle], "ready", "scaled to zero"],
    ["a second workload that is not", ingress(), [service, idle, workload("StatefulSet", "web")], "pending"],
    // An Argo Rollout runs ReplicaSets, and scales a Deployment that it takes its template from to zero.
    ["a Rollout that has taken over", ingress(), [service, idle, workload("ReplicaSet", "web")], "pending"],
    ["a Rollout at zero", ingress(), [service, workload("ReplicaSet", "web", { replicas: 0 })], "ready", "to zero"],
    ["a DaemonSet that has taken over", ingress(), [service, idle, workload("DaemonSet", "web")], "pending"],
    [
      "another's workload that is scaled to zero",
      ingress(),
      [service, workload("Deployment", "db", { replicas: 0 })],
      "pending",
    ],
    ["a controller's own kind of backend", ingress({ resource: { kind: "Bucket", name: "a" } }), [], "ready"],
    [
      "an action of AWS's controller",
      ingress({ service: { name: "a", port: { name: "use-annotation" } } }),
      [],
      "ready",
    ],
    ["no right to look", ingress(), [new KubeError("forbidden", 403)], "ready", "Service shop/web: it cannot be read"],
    ["an HTTPProxy's Service with no endpoint", contour(web), [service], "pending"],
    [
      "missing Services that get no traffic",
      contour({ ...web, weight: 9 }, { name: "a" }, { name: "b", mirror: true, weight: 1 }),
      up,
      "ready",
    ],
  ])("with %s", async (_, route, others, state, warning?) => {
    const judgement = await judgeAmong(route, others);
    expect([judgement.state, judgement.warnings]).toEqual([state, warning && [expect.stringContaining(warning)]]);
  });

  it("is never taken to be there because a read failed", async () => {
    await expect(judgeAmong(ingress(), [new KubeError("no answer", 503)])).rejects.toThrow("no answer");
  });
});
