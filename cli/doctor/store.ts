import { randomUUID } from "node:crypto";
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname, isAbsolute } from "node:path";
import { MINUTE } from "../../lib/clock.ts";
import { messageOf } from "../../lib/errors.ts";
import { problemsOf, staleWarnings } from "../../lib/pool/doubts.ts";
import { readPool } from "../../lib/pool/reader.ts";
import { chosenFleets } from "../../lib/proxies/pool.ts";
import type { Environment } from "../../lib/runtime/job.ts";
import { type DoctorCheck, check, checkSelectors, type Finding, ok } from "../../lib/runtime/doctor.ts";
import { describeExposure, exposedFiles } from "../../lib/store/file-mode.ts";
import { isPostgres } from "../../lib/store/store.ts";

const FILE_FIX = "Make the state file and its folder writable, or name another file with --state.";
const TABLE_FIX =
  "Check the table's name, aws.region and your AWS credentials. They need GetItem, Query, PutItem and DeleteItem on the table, which npm run deploy creates.";
const STALE_FIX =
  "Run `rounds serve` or `rounds probe` on this store. If one is running, its log says why it is behind.";
const UNREADABLE_FIX = "Run `rounds probe`, which replaces what is damaged. For a newer format, upgrade rounds.";
const MODE_FIX = "Run rounds as the file's owner, or keep it on a file system that has modes.";
const DATABASE_FIX = "Check the URL's host and port, and that the database is up and can be reached from here.";
const DATABASE_FIXES: [sign: RegExp, fix: string][] = [
  [/pg_hba|SSL required/, "Let this host and user in with a line in pg_hba.conf, or change the URL's sslmode."],
  [/does not support SSL/, "Turn TLS on at the server, or write sslmode=disable."],
  [
    /client certificate|certificate (auth|required)/,
    "Name a certificate that the server trusts for this user, with sslcert and sslkey.",
  ],
  [/certificate|altnames/, "Name the server's CA with sslrootcert, and use a host name that its certificate has."],
  [
    /password|authentication|role .* does not exist|no such user/,
    "Check the URL's user and password. The password may also be in PGPASSWORD.",
  ],
  [/database .* does not exist|no such database/, "Create the database, or correct its name in the URL."],
  [
    /for schema|no schema/,
    "Grant the role USAGE and CREATE on its schema, or run doctor once as a role that has them.",
  ],
  [/permission denied/, "GRANT SELECT, INSERT, UPDATE, DELETE ON rounds_documents TO the role."],
  [/read-only/, "Name the primary server, and a role that may write."],
  [/too many|slots/, "Raise the server's max_connections, or put a pooler in front of it."],
  [/unsupported startup/, "A pooler takes no `options`. Set them with ALTER ROLE … SET instead."],
];

export async function checkStore(environment: Environment): Promise<DoctorCheck[]> {
  const { location } = environment.store;
  const isFile = isAbsolute(location);
  const store = isFile
    ? await check("store", () => checkFile(environment), FILE_FIX)
    : await check("store", () => tryOut(environment), isPostgres(location) ? databaseFix : TABLE_FIX);
  if (store.outcome === "failed" || (isFile && !existsSync(location))) return [store];
  return [
    store,
    ...(environment.config.proxies ? [await checkVerdicts(environment)] : await checkClients(environment)),
  ];
}

/** With no sources in the config, the servers hand out what others have probed. */
async function checkClients(environment: Environment): Promise<DoctorCheck[]> {
  const { clients } = environment.config;
  if (!clients) return [];
  const pool = await readPool(environment, (all) => chosenFleets(all, {})).catch(() => undefined);
  const labels = pool?.fleets.flatMap(({ proxies }) => proxies.map((it) => it.labels)) ?? [];
  return checkSelectors(clients, labels, labels.length > 0);
}

/** Every other check passes when the set-up is sound and nothing runs it. */
function checkVerdicts(environment: Environment): Promise<DoctorCheck> {
  async function look(): Promise<Finding> {
    const pool = await readPool(environment, (all) => chosenFleets(all, {}));
    const [problem] = problemsOf(pool);
    if (problem) return { outcome: "warning", message: problem, fix: UNREADABLE_FIX };
    const message = staleWarnings(pool.fleets, environment.clock.now()).join(" ");
    return message ? { outcome: "warning", message, fix: STALE_FIX } : ok("none is stale");
  }
  return check("verdicts", look, "Let this user read all of the store.");
}

function databaseFix(error: unknown): string {
  // The store's own message has the URL, whose words would mislead.
  const cause = messageOf((error as Error).cause);
  return DATABASE_FIXES.find(([sign]) => sign.test(cause))?.[1] ?? DATABASE_FIX;
}

async function checkFile(environment: Environment): Promise<Finding> {
  const path = environment.store.location;
  if (!existsSync(path)) return couldCreate(path);
  const finding = await tryOut(environment);
  const exposed = exposedFiles(path);
  return exposed.length > 0 ? { outcome: "warning", message: describeExposure(exposed), fix: MODE_FIX } : finding;
}

/** A write would leave a new file behind. */
function couldCreate(path: string): Finding {
  let folder = dirname(path);
  while (!existsSync(folder)) folder = dirname(folder);
  if (!statSync(folder).isDirectory()) throw new Error(`${path} cannot be created: ${folder} is not a folder`);
  accessSync(folder, constants.W_OK);
  return ok(`${path} will be created by the first run`);
}

/** Uses each of the store's calls on an item of its own, which expires if it is left behind. */
async function tryOut({ store, clock }: Environment): Promise<Finding> {
  const key = { partition: "doctor#checks", name: randomUUID() };
  const content = { format: 1, body: Buffer.from("{}"), expiresAt: clock.now() + 10 * MINUTE };
  const version = await store.put(key, content, undefined);
  const [read, [listed]] = await Promise.all([store.get(key), store.list(key.partition, key.name)]);
  if (!version || read?.version !== version || listed?.version !== version || !(await store.delete(key, version))) {
    throw new Error(`${store.location} did not give back what was written`);
  }
  return ok(`${store.location} can be read and written`);
}
