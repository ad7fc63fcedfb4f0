import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { setFlagsFromString } from "node:v8";
import { type LoginTable, tableOfList } from "../../lib/pool/login-table.ts";
import type { Config } from "../../lib/runtime/config/config.ts";
import { DEFAULT_GATEWAY_PORT, gateway as section, type GatewayConfig } from "../../lib/runtime/config/gateway.ts";
import { DEFAULT_ADDRESS, listenAddress, listenPortText } from "../../lib/runtime/config/serve.ts";
import type { Host } from "../../lib/runtime/job.ts";
import type { ListText } from "../../lib/sources/source.ts";
import type { Access } from "../../server/gateway/requests.ts";
import { followConfig, type NextConfig, refuseChanges } from "../config-changes.ts";
import { type CommonFlags, newClusterCommand, parsedBy } from "../flags.ts";
import { announce, complain, type LogFlags, logFormatOption, note, printJson } from "../output.ts";
import { withSession } from "../session.ts";

interface Flags extends CommonFlags, LogFlags {
  port?: number;
  address?: string;
  accessLog?: boolean;
}

/** A list of this length is parsed in about 10 ms. */
const PARSED_HERE_LENGTH = 32 * 1024;

export const gateway = newClusterCommand("gateway", "Be one proxy address that uses the whole pool")
  .option("--port <number>", `the port to listen on (default: ${DEFAULT_GATEWAY_PORT})`, parsedBy(listenPortText))
  .option(
    "--address <ip>",
    `where to listen; any but loopback needs gateway.token (default: ${DEFAULT_ADDRESS})`,
    parsedBy(listenAddress),
  )
  .option("--access-log", "log a line for each tunnel and plain request")
  .addOption(logFormatOption())
  .action(async (flags: Flags) => {
    const nextConfig = await followConfig(flags, "gateway");
    await withSession(flags, (host) => forwardUntilStopped(host, flags, nextConfig));
  });

async function forwardUntilStopped(host: Host, flags: Flags, nextConfig: NextConfig): Promise<void> {
  // Connections make garbage steadily, and V8 would answer with a young generation of 128 MB.
  // It would also let the old generation grow to four times what is alive.
  setFlagsFromString("--semi-space-growth-factor=1 --heap-growing-percent=20");
  const { startGateway } = await import("../../server/gateway/gateway.ts");
  const warn = (message: string): void => complain("warning", message);
  const running = await startGateway(host, settingsOf(host.config, flags), warn, {
    parse: parseAside,
    logAccess: flags.accessLog ? logAccess : undefined,
  });
  const fixed = fixedSettings(host.config, flags);

  async function accept(config: Config): Promise<void> {
    refuseChanges(fixed, fixedSettings(config, flags));
    await running.use({ ...host, config });
  }

  try {
    if (flags.json) printJson({ url: running.url, errors: [] });
    else announce(`Gateway: ${running.url}`);
    while (await nextConfig(host, accept));
    note("Stopping once the open connections have ended. A second Ctrl-C cuts them.");
  } finally {
    await running.close();
  }
}

function logAccess(access: Access): void {
  const words = Object.entries(access).map(([key, value]) => `${key}=${value ?? "-"}`);
  note(words.join(" "), { job: "gateway", details: access });
}

/** A long list would hold all traffic up for a second. A process, unlike a thread, gives back all its memory when it ends. */
function parseAside(list: ListText): LoginTable | Promise<LoginTable> {
  if (list.pages.reduce((total, { length }) => total + length, 0) < PARSED_HERE_LENGTH) return tableOfList(list);
  const args = ["--optimize-for-size", fileURLToPath(new URL("parse-list.js", import.meta.url))];
  return new Promise((resolve, reject) => {
    const { stdin } = execFile(process.execPath, args, { maxBuffer: Infinity }, (error, table, cause) =>
      error ? reject(new Error(cause || error.message)) : resolve(table),
    );
    stdin?.on("error", reject).end(JSON.stringify(list));
  });
}

function settingsOf({ gateway: settings = section.parse({}) }: Config, flags: Flags): GatewayConfig {
  return { ...settings, address: flags.address ?? settings.address, port: flags.port ?? settings.port };
}

function fixedSettings(config: Config, flags: Flags): Record<string, unknown> {
  const { token: _token, sites: _sites, ...settings } = settingsOf(config, flags);
  return {
    ...Object.fromEntries(Object.entries(settings).map(([key, value]) => [`gateway.${key}`, value])),
    state: flags.state ?? config.state,
    "aws.region": config.aws?.region,
  };
}
