import type { Environment } from "../../lib/runtime/job.ts";
import { kumaKey, type MonitorsConfig } from "../../lib/kuma/config.ts";
import { configuredKuma, monitorSettings } from "../../lib/kuma/connect.ts";
import { type Kuma, kumaAddress, LoginRefusedError, UnsupportedKumaError, withKuma } from "../../lib/kuma/kuma.ts";
import { hasTag } from "../../lib/kuma/orphan-tags.ts";
import { readMonitors } from "../../lib/state/monitors.ts";
import { count } from "../../lib/text.ts";
import { type DoctorCheck, check, type Finding, ok } from "../../lib/runtime/doctor.ts";

export async function checkKuma(environment: Environment): Promise<DoctorCheck[]> {
  const look = async (): Promise<Finding> => {
    const { settings, connectKuma } = await configuredKuma(environment);
    const logIn = (): Promise<Finding> =>
      withKuma({ ...environment, connectKuma }, (kuma) => describeKuma(kuma, settings));
    return check("kuma", logIn, fixFor);
  };
  return [
    await check("kuma", look, "Supply the secret or file that monitors names."),
    ...(await checkSkipped(environment)),
  ];
}

async function checkSkipped({ store, clock, config }: Environment): Promise<DoctorCheck[]> {
  // The store has a check of its own.
  const view = await readMonitors(store, clock.now(), kumaKey(monitorSettings(config))).catch(() => undefined);
  const { stranded = [] } = view ?? {};
  const [first] = stranded;
  if (!first) return [];
  const message = `${count(stranded.length, "monitor")} left alone, such as ${first.id} (${first.owner}): ${first.cause}`;
  const fix = '"rounds collect --dry-run" and "rounds sync --dry-run" say what each one needs.';
  return [{ name: "skipped monitors", outcome: "warning", message, fix }];
}

async function describeKuma(kuma: Kuma, { url, ownerTag }: MonitorsConfig): Promise<Finding> {
  const monitors = await kuma.list();
  const ours = monitors.filter((monitor) => hasTag(monitor, ownerTag)).length;
  const share = `${ours} of ${count(monitors.length, "monitor")} tagged ${ownerTag}`;
  return ok(`logged in to Kuma ${kuma.version} at ${kumaAddress(url)}; ${share}`);
}

function fixFor(error: unknown): string {
  if (error instanceof UnsupportedKumaError) return "Run Uptime Kuma 1.23, 2.x or 3.0.";
  if (error instanceof LoginRefusedError) return "Check monitors.username and monitors.password, or monitors.token.";
  return "Check monitors.url, and that Kuma is up and can be reached from here. For a private CA, set monitors.ca.";
}
