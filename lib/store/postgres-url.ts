import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ConnectionOptions } from "node:tls";
import type { ClientConfig } from "pg";
import { UsageError } from "../errors.ts";

/** libpq's parameters that a URL may have, each with the variable that stands in for it. */
const VARIABLES = {
  host: "PGHOST",
  port: "PGPORT",
  dbname: "PGDATABASE",
  user: "PGUSER",
  password: "PGPASSWORD",
  options: "PGOPTIONS",
  application_name: "PGAPPNAME",
  connect_timeout: "PGCONNECT_TIMEOUT",
  channel_binding: "PGCHANNELBINDING",
  sslmode: "PGSSLMODE",
  sslrootcert: "PGSSLROOTCERT",
  sslcrl: "PGSSLCRL",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslpassword: undefined,
};
type Parameters = Partial<Record<keyof typeof VARIABLES, string>>;

/** For each sslmode, whether its tries use TLS, in their order. */
const USES_TLS = new Map([
  ["disable", [false]],
  ["allow", [false, true]],
  ["prefer", [true, false]],
  ["require", [true]],
  ["verify-ca", [true]],
  ["verify-full", [true]],
]);

/** No host, a Unix socket's folder, or loopback. */
const THIS_MACHINE = /^(|\/.*|localhost|127(\.\d+){3}|::1)$/i;

/** Stands in for an empty host, which libpq allows after a user's name and the URL class does not. */
const NO_HOST = "no-host.invalid";

export interface Database {
  /** The URL with no password in it. */
  readonly location: string;
  /** The ways to connect, in the order in which to try them. */
  readonly ways: readonly ClientConfig[];
}

/**
 * Reads a URL as libpq does. pg's own reader has no `prefer` or `allow`, and ignores a misspelt parameter.
 * No error quotes the URL: in a malformed one, any part may be the password.
 */
export function readDatabaseUrl(text: string): Database {
  const url = URL.parse(text.replace(/^\w+:\/\/[^/?]*@(?=(:\d+)?([/?]|$))/, `$&${NO_HOST}`));
  if (!url || url.href.includes("#") || /[@&=]/.test(url.pathname) || /[,;&=]/.test(url.host)) throw malformed();
  const pairs = url.search.slice(1).split("&").filter(Boolean);
  const given: Parameters = {
    host: decoded(url.hostname.replace(NO_HOST, "").replace(/^\[(.*)\]$/, "$1")),
    port: url.port,
    dbname: decoded(url.pathname.slice(1)),
    user: decoded(url.username),
    password: decoded(url.password),
    ...Object.fromEntries(pairs.map(parameterOf)),
  };
  for (const [name, variable] of Object.entries(VARIABLES)) {
    given[name as keyof Parameters] ||= variable && process.env[variable];
  }
  url.password = "";
  url.search = pairs.filter((pair) => !parameterOf(pair)[0].endsWith("password")).join("&");
  return { location: url.href.replace(NO_HOST, ""), ways: waysOf(given) };
}

function parameterOf(pair: string): [string, string] {
  if (pair === "ssl=true") return ["sslmode", "require"];
  const [name = "", ...rest] = pair.split("=").map(decoded);
  if (!Object.hasOwn(VARIABLES, name)) {
    throw refusal(`has an unknown parameter. It takes ${Object.keys(VARIABLES).join(", ")}`);
  }
  if (rest.length !== 1 && !/password|options/.test(name)) throw malformed();
  return [name, rest.join("=")];
}

function waysOf(given: Parameters): ClientConfig[] {
  const { host, port, dbname, user, password, options, application_name, connect_timeout } = given;
  if (port && !(/^\d+$/.test(port) && Number(port) < 65_536)) throw refusal("has a port that is no number up to 65535");
  const mode = modeOf(given);
  // As in libpq, a Unix socket has no TLS.
  const usesTls = (!host?.startsWith("/") && USES_TLS.get(mode)) || [false];
  return usesTls.map((isTls) => ({
    host,
    port: Number(port),
    database: dbname,
    user,
    // With none, pg would fail on the type of its own argument.
    password: password || (() => Promise.reject(new Error("it asks for a password, and none is given"))),
    options,
    application_name: application_name || "rounds",
    connectionTimeoutMillis: Math.max(0, Number(connect_timeout) * 1000) || undefined,
    enableChannelBinding: isTls && given.channel_binding !== "disable",
    ssl: isTls && tlsOf(mode, given),
  }));
}

function modeOf({ host, sslmode, sslrootcert, channel_binding }: Parameters): string {
  if (sslmode && !USES_TLS.has(sslmode)) {
    throw refusal(`has an unknown sslmode. Write one of ${[...USES_TLS.keys()].join(", ")}`);
  }
  if (sslrootcert === "system" && sslmode && sslmode !== "verify-full") {
    throw refusal("has sslrootcert=system, which needs sslmode=verify-full");
  }
  // pg cannot insist on channel binding. A checked certificate keeps out the same impostor.
  const mustVerify = sslrootcert === "system" || (channel_binding === "require" && sslmode !== "verify-ca");
  if (mustVerify) return "verify-full";
  // Under libpq's default, anyone on the network's path could ask for the password, or read the stored ones.
  return sslmode || (THIS_MACHINE.test(host ?? "") ? "prefer" : "verify-full");
}

function tlsOf(mode: string, given: Parameters): ConnectionOptions {
  const ca = given.sslrootcert === "system" ? undefined : readPem(given, "sslrootcert", "root.crt");
  if (mode === "verify-ca" && !ca) throw refusal("has sslmode=verify-ca, which needs sslrootcert");
  return {
    ca,
    crl: readPem(given, "sslcrl", "root.crl"),
    cert: readPem(given, "sslcert", "postgresql.crt"),
    key: readPem(given, "sslkey", "postgresql.key"),
    passphrase: given.sslpassword,
    // Whenever libpq has a root certificate, it checks the chain. Only verify-full checks the name.
    rejectUnauthorized: ca !== undefined || mode === "verify-full",
    ...(mode !== "verify-full" && { checkServerIdentity: () => undefined }),
  };
}

function readPem(given: Parameters, name: keyof Parameters, usualName: string): string | undefined {
  const usual = join(homedir(), ".postgresql", usualName);
  const path = given[name] || (existsSync(usual) ? usual : undefined);
  try {
    return path && readFileSync(path, "utf8");
  } catch (error) {
    throw refusal(`has an ${name} that cannot be read (${(error as NodeJS.ErrnoException).code})`);
  }
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw malformed();
  }
}

function malformed(): UsageError {
  return refusal(
    "is malformed. Write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with one host, and percent-encode any of @ / ? # & % in the password",
  );
}

function refusal(fault: string): UsageError {
  return new UsageError(`the state's PostgreSQL URL ${fault}.`);
}
