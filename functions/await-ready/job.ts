import * as z from "zod";
import { MINUTE, SECOND } from "../../lib/clock.ts";
import { namespaceName } from "../../lib/schemas.ts";
import { healthRules, waitDuration, waits as waitsSection } from "./config.ts";
import { messageOf, UsageError } from "../../lib/errors.ts";
import type { Environment, Job, Outcome } from "../../lib/runtime/job.ts";
import { readLastRun } from "../../lib/state/runs.ts";
import type { Wait } from "../../lib/state/waits.ts";
import { count } from "../../lib/text.ts";
import { postJson } from "../../lib/webhook.ts";
import { block } from "./block.ts";
import { culpritsOf, type WaitState } from "./wait-state.ts";
import { type ObjectResult, reportOf, resultsOf, type WaitReport } from "./report.ts";
import {
  labelSelector,
  type OwnRule,
  parseObjects,
  wantedCondition,
  type WaitRequest,
  type Wanted,
} from "./request.ts";
import { type Context, detach, settleWaits } from "./run.ts";
import { getNamespace } from "../../lib/runtime/declaration.ts";

export { labelSelector, waitDuration, wantedCondition };
export type { ObjectResult };

const DEFAULT_TIMEOUT_MILLIS = 10 * MINUTE;
const DEFAULT_SETTLE_MILLIS = 30 * SECOND;
/** A schedule settles waits every minute. */
const SCHEDULE_SILENCE_MILLIS = 3 * MINUTE;
const USUAL_KINDS = [
  "Deployment.apps",
  "HTTPProxy.projectcontour.io",
  "HTTPRoute.gateway.networking.k8s.io",
  "Gateway.gateway.networking.k8s.io",
];

const newWait = {
  selector: labelSelector.optional(),
  skip: z.array(z.string()).optional(),
  namespace: namespaceName.optional(),
  for: wantedCondition.optional(),
  timeout: waitDuration.optional(),
  settle: waitDuration.optional(),
  rules: healthRules.optional(),
  detach: z.boolean().optional(),
};

/** With `objects` or `manifests` it starts a wait. Without, it settles the stored ones. */
const event = z
  .strictObject({
    ...newWait,
    objects: z.array(z.string()).optional(),
    manifests: z.string().optional(),
    id: z.string().min(1).optional(),
    dryRun: z.boolean().optional(),
  })
  .refine((it) => isNew(it) || !Object.keys(newWait).some((key) => key in it), "a new wait needs objects or manifests")
  .refine((it) => !(isNew(it) && it.id), "give objects or id, not both");

function isNew({ objects, manifests }: { objects?: string[]; manifests?: string }): boolean {
  return objects !== undefined || manifests !== undefined;
}

export interface Options extends z.infer<typeof event> {
  /** Paths of manifests, or `-`. Only the command line has files. */
  readonly files?: readonly string[];
  readonly recursive?: boolean;
  readonly ruleFiles?: readonly string[];
  readonly onProgress?: (results: readonly ObjectResult[]) => void;
}

export interface Result {
  /** Of the wait that was started or asked about. */
  readonly outcome?: Wait["outcome"];
  readonly id?: string;
  readonly results?: ObjectResult[];
  readonly waits?: WaitReport[];
}

export const awaitReady: Job<Options, Result> = {
  name: "await-ready",
  section: { key: "waits", schema: waitsSection },
  everyMillis: MINUTE,
  permissions: ({ kubernetes: { namespaces } }) => [
    ...USUAL_KINDS.map((kind) => ({ kind, verbs: ["get", "list", "watch"], namespaces, optional: true })),
    getNamespace("kube-system"),
  ],
  readsChosenKinds: true,
  aws: { timeoutSeconds: 120, memoryMegabytes: 256 },
  doctor: async (environment) => (await import("./doctor.ts")).checkWaits(environment),

  event,
  nothing: { results: [], waits: [] },
  run: (environment, options) => (isNew(options) ? startOne : settleAll)(environment, options),
};

async function startOne(environment: Environment, options: Options): Promise<Outcome<Result>> {
  const { config, journal, signal } = environment;
  const request: WaitRequest = {
    objects: await objectsOf(options),
    rules: await rulesOf(environment, options),
    skip: options.skip,
    selector: options.selector,
    namespace: options.namespace,
    namespaces: config.kubernetes.namespaces,
    condition: options.for,
    timeoutMillis: options.timeout ?? config.waits?.timeout ?? DEFAULT_TIMEOUT_MILLIS,
    settleMillis: options.settle ?? config.waits?.settle ?? DEFAULT_SETTLE_MILLIS,
  };
  if (options.detach) {
    const wait = await detach(contextOf(environment, options), request);
    await warnIfUnscheduled(environment, wait);
    const summary = `${options.dryRun ? "would store" : "stored"} the wait ${wait.id}; ${conclude(environment, wait)}`;
    return { result: { id: wait.id, outcome: wait.outcome, results: resultsOf(wait) }, summary };
  }
  const onProgress = (wait: WaitState): void => options.onProgress?.(resultsOf(wait));
  const wait = await block({ ...environment, kube: await environment.kube() }, request, onProgress);
  if (wait.outcome === "waiting") {
    journal.faults.push({ scope: "job", message: `the wait was cut short: ${messageOf(signal.reason)}` });
  }
  return { result: { outcome: wait.outcome, results: resultsOf(wait) }, summary: conclude(environment, wait) };
}

async function objectsOf({
  objects = [],
  selector,
  manifests,
  files = [],
  recursive = false,
}: Options): Promise<Wanted[]> {
  const wanted = parseObjects(objects, selector);
  if (manifests !== undefined || files.length > 0) {
    // The YAML parser stays out of a scheduled run's cold start.
    const { parseManifests, readManifests } = await import("./manifests.ts");
    wanted.push(
      ...(manifests === undefined ? await readManifests(files, recursive) : parseManifests(manifests, "manifests")),
    );
  }
  if (wanted.length === 0) throw new UsageError("name what to wait for, as in deployment/web or -f release.yaml.");
  return wanted;
}

/** Those given with the wait come first, so they win over the config's. */
async function rulesOf({ config }: Environment, { rules = [], ruleFiles = [] }: Options): Promise<OwnRule[]> {
  const configured = config.waits?.rules ?? [];
  if (rules.length + ruleFiles.length + configured.length === 0) return [];
  const { checkRules, readRules } = await import("./cel/rule-file.ts");
  return [
    ...checkRules(rules, "rules"),
    ...(await Promise.all(ruleFiles.map(readRules))).flat(),
    ...checkRules(configured, `${config.path ?? "the config"}: waits.rules`).map((it) => ({ ...it, isShared: true })),
  ];
}

async function warnIfUnscheduled({ store, clock, config, journal }: Environment, wait: Wait): Promise<void> {
  if (wait.outcome !== "waiting" && !config.waits?.webhook) return;
  // The wait is stored by now, so its id must be reported whatever this read does.
  const last = await readLastRun(store, awaitReady.name).catch(() => undefined);
  if (last && clock.now() - last.finishedAt <= SCHEDULE_SILENCE_MILLIS) return;
  journal.warnings.push(
    `no schedule is settling the waits in ${store.location}. Run \`rounds waits ${wait.id}\` later, ` +
      "or put `waits: {}` in the config of `rounds serve` or of the deployed functions",
  );
}

async function settleAll(environment: Environment, options: Options): Promise<Outcome<Result>> {
  const waits = (await settleWaits(contextOf(environment, options))).sort((a, b) => b.createdAt - a.createdAt);
  const open = waits.filter(({ outcome }) => outcome === "waiting").length;
  environment.journal.measures.push({ name: "OpenWaits", unit: "Count", value: open });
  if (options.id === undefined) {
    return {
      result: { waits: waits.map(reportOf) },
      summary: `${count(waits.length, "stored wait")}, ${open} waiting`,
    };
  }
  const wait = waits.find(({ id }) => id === options.id);
  if (!wait) throw new UsageError(`no wait has the id ${options.id}. An outcome is kept for a day.`);
  return { result: { outcome: wait.outcome, waits: [reportOf(wait)] }, summary: conclude(environment, wait) };
}

function contextOf(environment: Environment, { dryRun }: Options): Context {
  const webhook = environment.config.waits?.webhook;
  const post =
    webhook &&
    (async (report: WaitReport): Promise<void> => {
      await postJson(await environment.secret(webhook), report, environment.signal).catch((error: unknown) => {
        throw new Error(`the webhook did not take its outcome: ${messageOf(error)}`);
      });
    });
  return { ...environment, post, dryRun };
}

/** Notes why a wait that someone asked about has ended badly, and gives its summary. */
function conclude({ journal }: Environment, wait: WaitState): string {
  const { outcome, standings } = wait;
  const word = outcome === "timedOut" ? "timed out" : outcome;
  if (outcome === "failed" || outcome === "timedOut") {
    const culprits = culpritsOf(wait);
    const causes =
      culprits.length > 0 ? culprits.map(({ object, message }) => `${object}: ${message}`) : [wait.message];
    for (const cause of causes) journal.faults.push({ scope: "object", message: `${word}: ${cause}` });
  }
  for (const { object, warning } of standings) if (warning) journal.warnings.push(`${object}: ${warning}`);
  const ready = standings.filter((it) => it.outcome === "ready").length;
  return `${word}: ${ready} of ${count(standings.length, "object")} ready`;
}
