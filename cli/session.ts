import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { systemClock } from "../lib/clock.ts";
import { emptyConfig, jobsFor } from "../functions/sections.ts";
import type { Config } from "../lib/runtime/config/config.ts";
import { DEFAULT_CONFIG_FILE, readConfigFile } from "../lib/runtime/config/file.ts";
import type { Host } from "../lib/runtime/job.ts";
import { childController } from "../lib/signals.ts";
import type { CommonFlags } from "./flags.ts";
import { openStore } from "./open-store.ts";
import { complain, type LogFlags, note, setLogFormat } from "./output.ts";

/**
 * Sets a command up: its config with the flags laid over it, its store, and a signal that the first
 * SIGINT or SIGTERM aborts, so that a run can commit what it has. A second one ends the process.
 */
export async function withSession<T>(
  flags: CommonFlags & LogFlags,
  work: (host: Host) => Promise<T>,
  { usesStore = true }: { usesStore?: boolean } = {},
): Promise<T> {
  setLogFormat(flags);
  const config = await loadConfig(flags);
  const store = await openStore(flags, config);
  if (usesStore) note(`State: ${store.location}`);
  const stop = childController();
  const unhook = (): unknown => process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
  function interrupt(): void {
    unhook();
    stop.abort(new Error("interrupted"));
  }
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
  try {
    return await work({ config, store, clock: systemClock, signal: stop.signal, inLambda: false, scheduled: false });
  } finally {
    unhook();
    store.close();
  }
}

export function configPath(flags: CommonFlags): string | undefined {
  return flags.config ?? (existsSync(DEFAULT_CONFIG_FILE) ? DEFAULT_CONFIG_FILE : undefined);
}

export async function loadConfig(flags: CommonFlags): Promise<Config> {
  const path = configPath(flags);
  const file = path === undefined ? undefined : await readConfigFile(jobsFor, path);
  if (file?.isEmpty) complain("warning", `${path} is empty, so it names no proxies and turns no job on.`);
  const config = file?.config ?? emptyConfig(process.cwd());
  const kubernetes = {
    ...config.kubernetes,
    ...(flags.context && { context: flags.context, eks: undefined }),
    ...(flags.kubeconfig && { kubeconfig: resolve(flags.kubeconfig), eks: undefined }),
    ...(flags.namespace && { namespaces: [flags.namespace] }),
  };
  return { ...config, kubernetes };
}
