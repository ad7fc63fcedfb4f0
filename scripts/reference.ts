// Writes what commander, the config's schema and the CRDs already know: three pages, and rounds.schema.json.
import { readFileSync, writeFileSync } from "node:fs";
import { type Command, Help, type Option } from "commander";
import { format, resolveConfig } from "prettier";
import prettyMs from "pretty-ms";
import { parse } from "yaml";
import * as z from "zod";
import { COMMAND_NAMES, type CommandHelp, exampleLines, loadCommand, TASKS } from "../cli/tasks.ts";
import { JOBS } from "../functions/jobs.ts";
import { resolveCheck } from "../lib/proxies/check.ts";
import { configSchema } from "../lib/runtime/config/config.ts";
import { duration } from "../lib/schemas.ts";
import { secret } from "../lib/secret.ts";

type Schema = z.core.JSONSchema.JSONSchema;
type Row = [key: string, takes: string, byDefault: string];

/** The page of docs/reference that explains a key, and those under it. */
const PAGES: Record<string, string> = {
  state: "stores.md",
  kubernetes: "configuration.md",
  aws: "aws-stack.md",
  proxies: "probe-proxies.md",
  "proxies.sources": "sources.md",
  "proxies.sources.healthCheck": "checks.md",
  "proxies.healthCheck": "checks.md",
  "proxies.checks": "site-checks.md",
  "proxies.exports": "pool.md",
  monitors: "collect-monitors.md",
  "monitors.defaults": "kumamonitor.md",
  waits: "await-ready.md",
  statusUpdates: "write-status.md",
  gauges: "publish-gauges.md",
  alerts: "alerts.md",
  serve: "serve.md",
  gateway: "gateway.md",
  clients: "clients.md",
};

const NOTE = "<!-- Written by `npm run reference`. Change the code, not this page. -->";
const SHARED_FLAGS = ["Common options:", "Cluster options:", "Health check options:"];
const help = new Help();
const COMMANDS = new Map(
  await Promise.all(COMMAND_NAMES.map(async (name) => [name, await loadCommand(name)] as const)),
);

const code = (text: string): string => `\`${text}\``;
const table = (head: string[], rows: string[][]): string =>
  [head, head.map(() => "-"), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`)
    .join("\n");
const flagRow = (option: Option): string[] => [code(option.flags), help.optionDescription(option)];
const flagsOf = (command: Command, group: string): Option[] =>
  command.options.filter((it) => !it.hidden && (it.helpGroupHeading ?? "Options:") === group);
const nameOf = (group: string): string => group.slice(0, -1);

function commandSection(entry: CommandHelp): string[] {
  const [command, page] = [COMMANDS.get(entry[0])!, entry[1]];
  const shared = SHARED_FLAGS.slice(1)
    .filter((group) => flagsOf(command, group).length > 0)
    .map((group) => nameOf(group).toLowerCase())
    .map((name) => `[${name}](#${name.replaceAll(" ", "-")})`);
  const rows = [
    ...command.registeredArguments.map((it) => [code(it.name() + (it.variadic ? "..." : "")), it.description]),
    ...flagsOf(command, "Options:").map(flagRow),
  ];
  return [
    `### rounds ${command.name()}`,
    `${command.description()}. [Details](${page}).`,
    ["```sh", ...exampleLines(entry), "```"].join("\n"),
    rows.length > 0 ? table(["Argument or flag", "Meaning"], rows) : "",
    shared.length > 0 ? `It also takes ${shared.join(" and ")}.` : "",
  ];
}

function commandsPage(): string[] {
  const probe = COMMANDS.get("probe")!;
  const link = ([name]: CommandHelp): string => `[${name}](#rounds-${name})`;
  const tasks = Object.entries(TASKS);
  return [
    "# Commands",
    NOTE,
    "`rounds COMMAND --help` prints the same. Every command takes the [common options](#common-options). [Configuration](configuration.md#output-and-exit-codes) has the exit codes.",
    table(
      ["To", "Use"],
      tasks.map(([task, commands]) => [task, commands.map(link).join(", ")]),
    ),
    ...tasks.flatMap(([task, commands]) => [`## ${task}`, ...commands.flatMap(commandSection)]),
    "## Shared flags",
    ...SHARED_FLAGS.flatMap((group) => [
      `### ${nameOf(group)}`,
      table(["Flag", "Meaning"], flagsOf(probe, group).map(flagRow)),
    ]),
  ];
}

const inputOf = (schema: z.ZodType): Schema => z.toJSONSchema(schema, { io: "input" });
const DURATION_PATTERN = inputOf(duration).pattern;

/** Mends what zod's conversion loses, so that an editor marks nothing that `rounds` accepts. */
function mend({ zodSchema, jsonSchema }: { zodSchema: z.core.$ZodTypes; jsonSchema: Schema }): void {
  const { def } = zodSchema._zod;
  if (zodSchema === secret) jsonSchema.title = "secret";
  if (jsonSchema.pattern === DURATION_PATTERN) jsonSchema.title = "duration";
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
  // JSON Schema has no flag for ignoring case, and its format for a URL is stricter than a browser.
  const ignoresCase = def.checks?.some((it) => (it._zod.def as { pattern?: RegExp }).pattern?.ignoreCase);
  if (ignoresCase) delete jsonSchema.pattern;
  if (jsonSchema.format === "uri") jsonSchema.title = "URL";
  delete jsonSchema.format;
  if (def.type === "default" && jsonSchema.title === "duration") {
    jsonSchema.default = prettyMs(def.defaultValue as number);
  }
  // A section may be left empty, and a gauge's label may be only its path.
  if (def.type === "pipe" && def.in._zod.def.type === "transform") {
    jsonSchema.type = ["object", z.parse(def.in, null) ? "null" : "string"] as never;
  }
}

function jsonSchemaOfConfig(): Schema {
  const schema = z.toJSONSchema(configSchema(JOBS), { io: "input", target: "draft-7", override: mend });
  // A copy, because the keys of every check are one object.
  const copy = JSON.parse(JSON.stringify(schema)) as Schema;
  const at = (path: string): Schema => path.split(".").reduce((it, key) => keysOf(itemOf(it))[key]!, copy);
  for (const [path, page] of Object.entries(PAGES)) {
    at(path).description = `See docs/reference/${page}.`;
  }
  for (const [key, value] of Object.entries(resolveCheck({ url: "" }) ?? {})) {
    if (value) at(`proxies.healthCheck.${key}`).default = value;
  }
  return { title: "rounds.yaml", ...copy };
}

const keysOf = (schema: Schema): Record<string, Schema> => (schema.properties ?? {}) as Record<string, Schema>;
const itemOf = (schema: Schema): Schema => (schema.items || schema.additionalProperties || schema) as Schema;
const stepInto = (schema: Schema): string => (schema.items ? "[]" : schema.additionalProperties ? ".NAME" : "");

function takes(schema: Schema): string {
  const { title, type, anyOf, minimum, maximum, exclusiveMinimum, maxItems } = schema;
  const or = (words: string[]): string => new Intl.ListFormat("en-GB", { type: "disjunction" }).format(new Set(words));
  if (title) return title;
  if (schema.enum) return or(schema.enum.map((it) => code(String(it))));
  if (anyOf) return or(anyOf.map(takes));
  if (type === "array") return `list${maxItems ? ` (up to ${maxItems})` : ""}: ${takes(itemOf(schema))}`;
  if (schema.additionalProperties) return `map: ${takes(itemOf(schema))}`;
  if (Array.isArray(type))
    return type.includes("object") ? (type.includes("string") ? "text or keys" : "keys") : "text";
  if (type === "string") return "text";
  if (type === "boolean") return "boolean";
  if (type !== "number" && type !== "integer") return "keys";
  if ((minimum ?? exclusiveMinimum) === undefined) return type;
  const from = minimum === undefined ? `above ${exclusiveMinimum}` : `from ${minimum}`;
  return `${type} ${from}${maximum === undefined ? "" : ` to ${maximum}`}`;
}

/** A row for the key, and for each under it that has no section of its own. */
function keyRows(key: string, schema: Schema, isRequired = false): Row[] {
  const value = JSON.stringify(schema.default ?? {})
    .replaceAll('"', "")
    .replaceAll(/,|(?<=[{,]\w+):/g, "$& ");
  const row: Row = [code(key), takes(schema), isRequired ? "required" : /^(\{\}|\[\])$/.test(value) ? "" : code(value)];
  const under = schema.description ? [] : rowsUnder(key, schema);
  return row[1] === "keys" && !row[2] ? under : [row, ...under];
}

function rowsUnder(key: string, schema: Schema): Row[] {
  const prefix = key + stepInto(schema);
  const item = itemOf(schema);
  return Object.entries(keysOf(item)).flatMap(([name, it]) =>
    keyRows(`${prefix}.${name}`.replace(/^\./, ""), it, item.required?.includes(name)),
  );
}

function keysPage(schema: Schema): string[] {
  const sections = Object.entries(PAGES).filter(([path]) => path !== "state" && path !== "proxies.sources.healthCheck");
  return [
    "# Config keys",
    NOTE,
    `Every key of [rounds.yaml](configuration.md#roundsyaml), with what it takes. Each section links to the page that says what
its keys mean. Where no default is shown, that page says what happens without the key.`,
    "At the top, `state` takes text or a secret, and the other keys are the sections below. A source's `healthCheck` takes the keys of `proxies.healthCheck`.",
    ...sections.flatMap(([path, page]) => {
      const section = path.split(".").reduce((it, key) => keysOf(it)[key]!, schema);
      const rows = rowsUnder(itemOf(section) === section ? "" : path.replace(/.*\./, ""), section);
      return [`## ${path}`, `See [${page}](${page}).`, table(["Key", "Takes", "Default"], rows)];
    }),
  ];
}

/** Conditions have Kubernetes' usual fields, and a check's have a page of their own. */
function fieldRows(prefix: string, schema: Schema): string[][] {
  const item = itemOf(schema);
  return Object.entries(keysOf(item)).flatMap(([name, it]) => {
    const path = `${prefix}${name}`;
    const notes = [it.description, it.default && `The default is ${code(JSON.stringify(it.default))}.`];
    const row = [
      code(path),
      takes(it) + (item.required?.includes(name) ? "; required" : ""),
      notes.filter(Boolean).join(" "),
    ];
    if (name === "healthCheck") return [[code(path), "[a check's settings](checks.md#settings)", row[2]!]];
    return [row, ...(name === "conditions" ? [] : fieldRows(`${path}${stepInto(it)}.`, it))];
  });
}

function resourcesPage(): string[] {
  const pages = { proxies: "probe-proxies.md#the-proxy-resource", kumamonitors: "kumamonitor.md" };
  return [
    "# Resources",
    NOTE,
    "`kubectl apply -k infra` installs these two namespaced kinds, with the roles of the jobs. `kubectl explain` prints the same.",
    ...Object.entries(pages).flatMap(([plural, page]) => {
      const { group, names, versions } = parse(readFileSync(`infra/crds/${plural}.yaml`, "utf8")).spec;
      const schema: Schema = versions[0].schema.openAPIV3Schema;
      return [
        `## ${names.kind}`,
        `${schema.description} Its \`apiVersion\` is \`${group}/${versions[0].name}\`. [Examples and rules](${page}).`,
        table(["Field", "Takes", "Meaning"], fieldRows("", schema)),
      ];
    }),
  ];
}

/** Each file's path and text. */
export async function referenceFiles(): Promise<[path: string, text: string][]> {
  const schema = jsonSchemaOfConfig();
  const files = {
    "docs/reference/commands.md": commandsPage().join("\n\n"),
    "docs/reference/config-keys.md": keysPage(schema).join("\n\n"),
    "docs/reference/resources.md": resourcesPage().join("\n\n"),
    "rounds.schema.json": JSON.stringify(schema),
  };
  const options = await resolveConfig("package.json");
  return Promise.all(
    Object.entries(files).map(async ([filepath, text]) => [filepath, await format(text, { ...options, filepath })]),
  );
}

if (process.argv[1] === import.meta.filename) {
  for (const [path, text] of await referenceFiles()) writeFileSync(path, text);
}
