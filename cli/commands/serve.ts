import { messageOf } from "../../lib/errors.ts";
import type { Config } from "../../lib/runtime/config/config.ts";
import { DEFAULT_ADDRESS, DEFAULT_PORT, listenAddress, listenPortText } from "../../lib/runtime/config/serve.ts";
import type { Host } from "../../lib/runtime/job.ts";
import { childController } from "../../lib/signals.ts";
import { watchWrites } from "../../lib/store/watched.ts";
import type { TokenReader } from "../../server/access.ts";
import type { ServingHost } from "../../server/dashboard/serving.ts";
import { followConfig, type NextConfig, refuseChanges } from "../config-changes.ts";
import { type CommonFlags, newClusterCommand, parsedBy } from "../flags.ts";
import { announce, complain, type LogFlags, logFormatOption, note, printJson } from "../output.ts";
import { logRun } from "../run-log.ts";
import { withSession } from "../session.ts";

interface Flags extends CommonFlags, LogFlags {
  port?: number;
  address?: string;
  jobs: boolean;
}

export const serve = newClusterCommand("serve", "Run the configured jobs on their schedules, with the dashboard")
  .option("--port <number>", `the dashboard's port (default: ${DEFAULT_PORT})`, parsedBy(listenPortText))
  .option(
    "--address <ip>",
    `where to listen; only loopback needs no token (default: ${DEFAULT_ADDRESS})`,
    parsedBy(listenAddress),
  )
  .option("--no-jobs", "only show the state")
  .addOption(logFormatOption())
  .action(async (flags: Flags) => {
    let refusal: string | undefined;
    const nextConfig = await followConfig(flags, "serve", (cause) => (refusal = cause));
    const serving = { hasStateFlag: flags.state !== undefined, configRefusal: () => refusal };
    await withSession(flags, (host) => serveUntilStopped({ ...host, ...serving }, flags, nextConfig));
  });

async function serveUntilStopped(first: ServingHost, flags: Flags, nextConfig: NextConfig): Promise<void> {
  const { startDashboard } = await import("../../server/listen.ts");
  const { runJobs, scheduledJobs } = await import("../../server/run-jobs.ts");
  const { openToken } = await import("../../server/access.ts");
  const tokenOf = async (host: Host): Promise<TokenReader | undefined> =>
    host.config.serve?.token && openToken(host.config.serve.token, host);
  const fixed = fixedSettings(first.config, flags);
  // Only the jobs' writes are watched. A ban that cannot be written says nothing of the verdicts.
  const store = watchWrites(first.store, first.clock, "probe-proxies#");
  const viewer = { ...first, store: { ...first.store, writeFailure: () => store.writeFailure?.() } };
  const dashboard = await startDashboard(viewer, {
    address: fixed["serve.address"],
    port: fixed["serve.port"],
    token: await tokenOf(first),
    warn: (message) => complain("warning", message),
  });

  async function accept(config: Config): Promise<void> {
    refuseChanges(fixed, fixedSettings(config, flags));
    await dashboard.use(config, await tokenOf({ ...first, config }));
  }

  try {
    for (let config: Config | undefined = first.config; config;) {
      const runs = childController(first.signal);
      const host: Host = { ...first, store, config, signal: runs.signal };
      const jobs = flags.jobs ? scheduledJobs(host) : [];
      const names = jobs.map(({ job }) => job.name);
      if (names.length > 0) note(`Jobs: ${names.join(", ")}`);
      else if (flags.jobs) complain("warning", "the config turns no scheduled job on, so this only shows the state.");
      if (config === first.config) {
        if (flags.json) printJson({ url: dashboard.url, jobs: names, errors: [] });
        else announce(`Dashboard: ${dashboard.url}`);
      }
      // The old runs commit and give up their leases before the new ones start.
      [config] = await Promise.all([
        nextConfig(first, accept).finally(() => runs.abort(new Error("interrupted"))),
        runJobs(jobs, host, { report: logRun, error: (job, error) => complain("error", messageOf(error), { job }) }),
      ]);
    }
  } finally {
    await dashboard.close();
  }
}

function fixedSettings(
  { serve: settings, state, aws }: Config,
  flags: Flags,
): { "serve.address": string; "serve.port": number; state?: Config["state"]; "aws.region"?: string } {
  return {
    "serve.address": flags.address ?? settings?.address ?? DEFAULT_ADDRESS,
    "serve.port": flags.port ?? settings?.port ?? DEFAULT_PORT,
    state: flags.state ?? state,
    "aws.region": aws?.region,
  };
}
