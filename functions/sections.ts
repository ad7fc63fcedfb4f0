// Every command checks the whole config, and most would take longer to load the jobs than to run.
import * as z from "zod";
import type { Config, ConfiguredJob } from "../lib/runtime/config/config.ts";

interface Section extends Partial<Omit<ConfiguredJob, "section">> {
  readonly name: string;
  readonly key: keyof Config;
  readonly load: () => Promise<z.ZodType>;
}

const monitors = async (): Promise<z.ZodType> => (await import("../lib/kuma/config.ts")).monitors;

const SECTIONS: readonly Section[] = [
  {
    name: "probe-proxies",
    key: "proxies",
    load: async () => (await import("./probe-proxies/config.ts")).proxies,
    aws: { worker: { name: "probe-worker" } },
  },
  { name: "collect-monitors", key: "monitors", load: monitors },
  { name: "sync-monitors", key: "monitors", load: monitors, isOn: (config) => config.monitors?.sync === true },
  { name: "await-ready", key: "waits", load: async () => (await import("./await-ready/config.ts")).waits },
  {
    name: "write-status",
    key: "statusUpdates",
    load: async () => (await import("./write-status/config.ts")).statusUpdates,
  },
  { name: "publish-gauges", key: "gauges", load: async () => (await import("./publish-gauges/config.ts")).gauges },
];

/** Stands in for `JOBS` when this data is parsed. It loads the schemas of only those sections that the data has. */
export function jobsFor(data: object): Promise<ConfiguredJob[]> {
  return Promise.all(
    SECTIONS.map(async ({ key, load, aws = {}, ...job }) => ({
      ...job,
      aws,
      section: { key, schema: Object.hasOwn(data, key) ? await load() : z.never() },
    })),
  );
}

/** What an empty file would give. */
export function emptyConfig(directory: string): Config {
  return { kubernetes: {}, directory, jobs: Object.fromEntries(SECTIONS.map(({ name }) => [name, false])) };
}
