import { setFlagsFromString } from "node:v8";
import * as z from "zod";
import { type Clock, MINUTE } from "../../lib/clock.ts";
import { proxies, type ProxiesConfig } from "./config.ts";
import type { Job, Outcome } from "../../lib/runtime/job.ts";
import { type Assignment, encodeAssignment } from "./workers/message.ts";
import type { Context, Options } from "./context.ts";
import type { Result } from "./report.ts";
import { run, runAssignment } from "./run.ts";
import { probeTopics } from "./alerts.ts";
import { aws, capacityOf, QUEUE_URL_VARIABLE } from "./aws.ts";
import { writeExports } from "./exports/write-exports.ts";
import { openProber } from "./open-prober.ts";
import { openSources, type SourceOptions } from "./open-sources.ts";
import { permissions } from "./permissions.ts";

export { proxies } from "./config.ts";
export { type FleetLogins, type FoundLogins, LoginReader, type ParseList } from "./logins.ts";
export { readNetwork } from "./network.ts";
export type { Observer } from "./context.ts";
export { describeResult, type Result } from "./report.ts";
export { type Trace, traceProxy } from "./trace.ts";

/** A scheduled run covers the time until the next one. */
export const WINDOW_MILLIS = MINUTE;

export interface ProbeOptions extends Options, SourceOptions {
  /** Settings that beat the config. */
  readonly settings?: Partial<ProxiesConfig>;
  /** Makes this a worker's run. */
  readonly assignment?: Assignment;
}

export const probeProxies: Job<ProbeOptions, Result> = {
  name: "probe-proxies",
  section: { key: "proxies", schema: proxies },
  everyMillis: WINDOW_MILLIS,
  permissions,
  aws,
  doctor: async (environment) => (await import("./doctor.ts")).checkProbe(environment),

  alertTopics: probeTopics,

  event: z.strictObject({ dryRun: z.boolean(), all: z.boolean(), refresh: z.boolean() }).partial(),
  nothing: { probed: 0, proxies: [], fleets: [] },
  async run(environment, options): Promise<Outcome<Result>> {
    const { clock, config, scheduled, inLambda } = environment;
    const until = options.until ?? (scheduled ? clock.now() + WINDOW_MILLIS : undefined);
    const configured = config.proxies ?? proxies.parse({});
    // The config's name is for the config's source. Another list under it would replace that fleet's proxies.
    const settings = { ...configured, ...(options.files && { fleet: undefined }), ...options.settings };
    const { sources, cluster, newLogins, close } = await openSources(environment, settings, options);
    const prober = await openProber(environment, settings);
    // Probes make garbage steadily, and V8 would answer with a young generation of 128 MB: half our memory, for little speed.
    // It would also let the old generation grow to four times what is alive.
    setFlagsFromString("--semi-space-growth-factor=1 --heap-growing-percent=25");
    const dispatch = inLambda ? dispatchTo(process.env[QUEUE_URL_VARIABLE], clock) : undefined;
    const hasWebhook = config.alerts?.webhook !== undefined;
    const context: Context = {
      ...environment,
      prober,
      settings,
      cluster,
      newLogins,
      dispatch,
      capacity: capacityOf(config),
      hasWebhook,
      observer: options.observer,
    };
    try {
      if (options.assignment) return await runAssignment(context, sources, options.assignment);
      const outcome = await run(context, sources, {
        ...options,
        until,
        scheduled,
        takeOver: options.takeOver || scheduled || inLambda,
      });
      if (!options.dryRun && !options.files) await writeExports(environment);
      return outcome;
    } finally {
      prober.close();
      await close();
    }
  },
};

function dispatchTo(queueUrl: string | undefined, clock: Clock): Context["dispatch"] {
  if (!queueUrl) return undefined;
  return async (assignment) => {
    const { sendMessage } = await import("./workers/sqs.ts");
    await sendMessage(queueUrl, encodeAssignment(assignment), assignment.sentAt - clock.now());
  };
}
