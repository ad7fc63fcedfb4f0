import { existsSync, readdirSync, readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import * as z from "zod";
import { configuredJobs, JOBS, parseConfig } from "../../../functions/jobs.ts";
import { emptyConfig, jobsFor } from "../../../functions/sections.ts";
import { deploymentOf } from "../../../infra/stack/deployment.ts";
import { refusalsOf } from "../../../infra/stack/refusals.ts";
import { stackOf } from "../../../infra/stack/stack.ts";
import { parseConfigOf, parseFunctionConfig } from "../../../lib/runtime/config/config.ts";
import { secret } from "../../../lib/secret.ts";
import { arn, isAllowed } from "../../support/iam.ts";

const read = (path) => readFileSync(path, "utf8");
const EXAMPLE = parse(read("examples/rounds.aws.yaml"));
const NAMES = JOBS.map(({ name }) => name);

it("every folder in functions is a listed job, with a handler, a page and a role", () => {
  const folders = readdirSync("functions", { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(folders.map(({ name }) => name).toSorted()).toEqual(NAMES.toSorted());
  const files = NAMES.flatMap((name) => [`functions/${name}/handler.ts`, `docs/reference/${name}.md`]);
  expect(files.filter((file) => !existsSync(file))).toEqual([]);
  expect(parse(read("infra/kustomization.yaml")).resources).toEqual(
    expect.arrayContaining(NAMES.map((name) => `rbac/${name}.yaml`)),
  );
});

it("a command, which loads no job, knows the config as the jobs declare it", async () => {
  const shapeOf = ({ name, section, isOn, aws }) => ({
    name,
    section,
    worker: aws.worker?.name,
    on: [true, false].map((sync) => isOn?.({ monitors: { sync } })),
  });
  const data = Object.fromEntries(JOBS.map(({ section }) => [section.key, {}]));
  expect((await jobsFor(data)).map(shapeOf)).toEqual(JOBS.map(shapeOf));
  expect(parseConfigOf(await jobsFor({}), {}, "/")).toEqual(parseConfig({}, "/"));
  expect(emptyConfig("/")).toEqual(parseConfig({}, "/"));
});

describe("the shipped RBAC", () => {
  const ours = (kind, name) => ({ resource: { apiVersion: "kube-rounds.dev/v1alpha1", kind }, metrics: [{ name }] });
  /** Every job on, with each kind that its shipped role is meant for. */
  const config = parseConfig(
    {
      ...EXAMPLE,
      statusUpdates: { kinds: ["HTTPRoute.gateway.networking.k8s.io", "SecurityPolicy.gateway.envoyproxy.io"] },
      gauges: { fleets: [ours("Proxy", "a"), ours("KumaMonitor", "b")] },
    },
    "/",
  );
  const documentsOf = (file) => parseAllDocuments(read(`infra/rbac/${file}`)).map((document) => document.toJS());
  const pluralOf = (kind) => `${kind.toLowerCase().replace(/(?<![aeiou])y$/, "ie")}s`;

  function declaredBy(job) {
    return job.permissions(config).flatMap(({ kind, verbs, writesStatus, name, roleFile }) => {
      const [kindName, group] =
        typeof kind === "string" ? kind.split(/\.(.*)/) : [kind.kind, kind.apiVersion.replace(/\/?[^/]*$/, "")];
      const access = { file: roleFile ?? `${job.name}.yaml`, group, name, resource: pluralOf(kindName) };
      const status = { ...access, resource: `${access.resource}/status`, verb: "update" };
      return [...verbs.map((verb) => ({ ...access, verb })), ...(writesStatus ? [status] : [])];
    });
  }

  /** One entry for each group, resource, name and verb of each rule. */
  function grantedBy(file) {
    return documentsOf(file)[0].rules.flatMap(({ apiGroups, resources, resourceNames = [undefined], verbs }) =>
      apiGroups.flatMap((group) =>
        resources.flatMap((resource) =>
          resourceNames.flatMap((name) => verbs.map((verb) => ({ file, group, resource, name, verb }))),
        ),
      ),
    );
  }

  const matches = (grant, access) =>
    ["file", "group", "name", "verb"].every((key) => grant[key] === access[key]) &&
    [access.resource, access.resource.replace(/^[^/]+/, "*")].includes(grant.resource);

  const isHarmlessRead = ({ group, resource, verb }) =>
    ["get", "list", "watch"].includes(verb) && !(["", "*"].includes(group) && ["secrets", "*"].includes(resource));

  it("is checked with every job on", () => expect(configuredJobs(config)).toEqual(JOBS));

  it.each(JOBS)("gives $name all that it declares, and nothing else", (job) => {
    const declared = declaredBy(job);
    const files = [...new Set([`${job.name}.yaml`, ...declared.map(({ file }) => file)])];
    const granted = files.flatMap(grantedBy);
    expect(
      declared.filter(
        (access) => !granted.some((grant) => matches({ ...grant, name: grant.name ?? access.name }, access)),
      ),
    ).toEqual([]);
    const extra = granted.filter((grant) => !declared.some((access) => matches(grant, access)));
    expect(extra.filter((grant) => !(job.readsChosenKinds && isHarmlessRead(grant)))).toEqual([]);
    for (const [role, binding] of files.map(documentsOf)) {
      expect(binding.roleRef.name).toBe(role.metadata.name);
      expect(binding.subjects).toContainEqual({ kind: "Group", name: `kube-rounds:${job.name}` });
    }
  });

  it("lets only the jobs that use Secrets list them", () => {
    const users = JOBS.filter((job) => job.permissions(config).some(({ usesSecret }) => usesSecret));
    const groups = documentsOf("read-secrets.yaml")[1].subjects.filter(({ kind }) => kind === "Group");
    expect(groups.map(({ name }) => name)).toEqual(users.map(({ name }) => `kube-rounds:${name}`));
  });
});

describe("a new job", () => {
  const backUp = {
    name: "back-up",
    section: { key: "backups", schema: z.strictObject({ to: z.string(), headers: z.record(z.string(), secret) }) },
    everyMillis: 600_000,
    permissions: () => [],
    aws: {
      timeoutSeconds: 30,
      memoryMegabytes: 128,
      s3Objects: ({ backups }) => [{ path: ["backups", "to"], address: backups.to, access: "write" }],
    },
  };
  const jobs = [...JOBS, backUp];
  const backups = { to: "s3://vault/state", headers: { authorization: { ssm: "/key" } } };
  const deploy = (data) => deploymentOf(parseConfigOf(jobs, { ...EXAMPLE, ...data }, "/"), "prod", jobs);

  it("gets its function, schedule and role from its declaration alone", async () => {
    const deployment = deploy({ backups, alerts: { heartbeats: { "back-up": { ssm: "/beat" } } } });
    expect(refusalsOf(deployment)).toEqual([]);
    const stack = JSON.parse(JSON.stringify(stackOf(deployment)));
    const { Resources } = stack.resources;
    const may = (role, action, resource, key?) => isAllowed(Resources, role, { action, resource, key });
    expect(stack.functions["back-up"]).toMatchObject({ timeout: 30, memorySize: 128 });
    expect(Resources.BackUpSchedule.Properties.ScheduleExpression).toBe("rate(10 minutes)");
    expect(Resources.BackUpAccessEntry).toBeUndefined();
    expect(await may("BackUpRole", "ssm:GetParameter", arn("ssm", "parameter/key"))).toBe(true);
    expect(await may("BackUpRole", "s3:PutObject", "arn:aws:s3:::vault/state")).toBe(true);
    expect(await may("BackUpRole", "s3:GetObject", "arn:aws:s3:::vault/state")).toBe(false);
    const table = arn("dynamodb", "table/kube-rounds-prod");
    expect(await may("PublishGaugesRole", "dynamodb:GetItem", table, "back-up#runs")).toBe(true);
    expect(JSON.parse(stack.functions["publish-gauges"].environment.ROUNDS_JOBS)["back-up"]).toBe(true);
  });

  it("cannot widen its role with a wildcard in an S3 address", () => {
    const refusals = refusalsOf(deploy({ backups: { ...backups, to: "s3://vault/*" } }));
    expect(refusals.map(({ path }) => path)).toEqual([["backups", "to"]]);
  });
});

it.each(JOBS)("the function of $name reads its section as the CLI does, and refuses an unknown key in it", (job) => {
  const data = { ...EXAMPLE, alerts: { heartbeats: Object.fromEntries(NAMES.map((name) => [name, { ssm: "/a" }])) } };
  const { key } = job.section;
  const inFunction = (it) => parseFunctionConfig(job, it, "/", () => "rounds.json");
  const { [key]: section, alerts, aws, kubernetes } = parseConfig(data, "/");
  expect(inFunction(data)).toMatchObject({ [key]: section, alerts, aws, kubernetes });
  expect(() => inFunction({ [key]: { ...data[key], colour: 1 } })).toThrow(`${key}.colour: unknown key`);
});
