import type { Config } from "../../lib/runtime/config/config.ts";
import { isSecret } from "../../lib/secret.ts";
import { isJson, type Json } from "../../lib/kube/kube.ts";
import type { SettingPath } from "../../lib/runtime/declaration.ts";
import type { DeployedFunction } from "./deployment.ts";
import { WEB } from "./web.ts";

interface Setting {
  readonly path: SettingPath;
  readonly value: unknown;
}

/** Every value, at any depth, that a function reads from the config. */
export function settingsOf(config: Config, { job, usesCluster }: DeployedFunction): Setting[] {
  const paths: SettingPath[] = [
    ...(usesCluster ? [["kubernetes"]] : []),
    [job.section.key],
    ...(job.aws.alsoReads?.(config) ?? []),
  ];
  // A worker may be handed a whole round, and then sends its heartbeat.
  if (job !== WEB) paths.push(["alerts", "webhook"], ["alerts", "heartbeats", job.name]);
  return paths.flatMap((path) => walk(valueAt(config, path), path));
}

/** The SSM parameters that a function reads. */
export function parametersOf(config: Config, lambda: DeployedFunction): string[] {
  const names = settingsOf(config, lambda).flatMap(({ value }) => (isSecret(value) && "ssm" in value ? value.ssm : []));
  return [...new Set(names)];
}

function valueAt(config: Config, path: SettingPath): unknown {
  return path.reduce<unknown>((value, key) => (value as Json | undefined)?.[key], config);
}

function walk(value: unknown, path: SettingPath): Setting[] {
  const children = Array.isArray(value) ? [...value.entries()] : isJson(value) ? Object.entries(value) : [];
  return [{ path, value }, ...children.flatMap(([key, child]) => walk(child, [...path, key]))];
}
