import { readdirSync, readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { describeWithShared, sharedPath } from "../../support/programs.ts";
import { GATEWAY_API } from "../../support/status-fixtures.ts";
import { at, judgeAmong, objectOf, stamped } from "../../support/wait-fixtures.ts";

const OURS = { Healthy: "ready", Degraded: "invalid", Progressing: "pending", Suspended: "pending" };
const GATEWAY_FOLDER = "gateway.networking.k8s.io";
const read = (path: string) => readFileSync(sharedPath(`health-fixtures/${path}`), "utf8");

function fixtures() {
  const builtIn = read("built-in/expected.txt")
    .trim()
    .split("\n")
    .map((line) => line.split(" "));
  return [
    ...builtIn.map(([name, health]) => ({ name, health, path: `built-in/${name}` })),
    ...readdirSync(sharedPath(`health-fixtures/${GATEWAY_FOLDER}`)).flatMap((kind) =>
      parse(read(`${GATEWAY_FOLDER}/${kind}/health_test.yaml`)).tests.map(({ inputPath, healthStatus }) => ({
        name: inputPath.replace("testdata", kind),
        health: healthStatus.status,
        path: `${GATEWAY_FOLDER}/${kind}/${inputPath}`,
      })),
    ),
  ];
}

function judgeFixture(path: string) {
  const text = read(path);
  const object = parseAllDocuments(text)[0].toJS();
  // A server always sets the generation. Where a fixture has none, its status is taken to be current.
  const generation = object.metadata.generation ?? Number(/observedGeneration: (\d+)/.exec(text)?.[1] ?? 1);
  const conditions = [stamped("Accepted", "True"), stamped("Programmed", "True")];
  const parents = (object.spec?.parentRefs ?? []).map(({ name }) =>
    at(1, objectOf(GATEWAY_API, "Gateway", name), { conditions }),
  );
  // The fixtures hold no Services, so theirs are taken to work.
  const services = [...text.matchAll(/name: "?([\w-]+)/gi)].map(([, name]) =>
    objectOf("v1", "Service", name, { type: "ExternalName" }),
  );
  return judgeAmong(at(generation, object, object.status), [...parents, ...services]);
}

describeWithShared([], "Argo CD's health fixtures", () => {
  const judged = () => Promise.all(fixtures().map(async (it) => ({ ...it, ...(await judgeFixture(it.path)) })));

  it("hold no broken object that is ready", async () => {
    const broken = (await judged()).filter(({ health }) => health === "Degraded");
    expect(broken.length).toBeGreaterThan(20);
    expect(broken.filter(({ state }) => state === "ready")).toEqual([]);
  });

  it("get Argo CD's verdict, except where there is a reason not to", async () => {
    const page = readFileSync("docs/reference/await-ready.md", "utf8");
    const listed = [
      // Its only listener has not answered this spec.
      "HTTPRoute/healthy_multiple_generations.yaml Healthy pending",
      // The refusal names no parent.
      "GRPCRoute/degraded_no_parent_name.yaml Degraded pending",
      // New pods have no metrics at first.
      "hpa-v1-degraded-failedgetobjectmetric.yaml Degraded pending",
      // It is in a crash loop.
      "pod-running-restart-onfailure.yaml Progressing invalid",
      // These are Ready. To wait for the end of some work is what a Job is for.
      "pod-running-restart-never.yaml Progressing ready",
      "pod-running-restart-never-hook-with-ignore-annotation.yaml Progressing ready",
    ];
    const all = await judged();
    const differing = all.filter(({ health, state }) => OURS[health] !== state);
    expect(differing.map(({ name, health, state }) => `${name} ${health} ${state}`).sort()).toEqual(listed.sort());
    expect(page).toContain(`${all.length - differing.length} of ${all.length}`);
  });
});
