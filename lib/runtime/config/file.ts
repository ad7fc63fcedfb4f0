import { dirname, resolve } from "node:path";
import { UsageError } from "../../errors.ts";
import { MEBIBYTE, readTextFile } from "../../text.ts";
import type { Config, ConfiguredJob } from "./config.ts";

export const DEFAULT_CONFIG_FILE = "rounds.yaml";
const MAX_CONFIG_BYTES = MEBIBYTE / 4;

/** `data` is the file as written, which is what a function's bundle carries. */
export async function readConfigFile(
  jobs: readonly ConfiguredJob[] | ((data: object) => Promise<ConfiguredJob[]>),
  path: string,
): Promise<{ config: Config; data: unknown; isEmpty: boolean }> {
  // Every command loads this module, and one that has no file is spared the parser and the schemas.
  const [{ parseYaml }, { parseConfigOf }] = await Promise.all([import("../../yaml.ts"), import("./config.ts")]);
  const [document, second] = parseYaml(await readTextFile(path, MAX_CONFIG_BYTES), path);
  if (second) throw new UsageError(`${second.placeOf([])}: a second YAML document starts here. Remove the --- line.`);
  const data = document?.value ?? {};
  const known = typeof jobs === "function" ? await jobs(data) : jobs;
  const config = parseConfigOf(known, data, dirname(resolve(path)), (keys) => document?.placeOf(keys) ?? path);
  return { config: { ...config, path: resolve(path) }, data, isEmpty: !document };
}
