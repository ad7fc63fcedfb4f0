import type { Secret } from "../../lib/secret.ts";
import { DEFAULT_ADDRESS } from "../../lib/runtime/config/serve.ts";
import type { Environment } from "../../lib/runtime/job.ts";
import { checkExposure, readToken } from "../../server/access.ts";
import { type DoctorCheck, check, checkSecretUrl, type Finding, howToStore, ok } from "../../lib/runtime/doctor.ts";

/** The secrets that belong to no job. */
export function checkSecrets(environment: Environment): Promise<DoctorCheck[]> {
  const { alerts, serve, gateway } = environment.config;
  return Promise.all([
    ...Object.entries(alerts?.heartbeats ?? {}).flatMap(([job, url]) =>
      url ? checkSecretUrl(environment, `alerts.heartbeats.${job}`, url) : [],
    ),
    ...checkListener(environment, "serve", serve),
    ...checkListener(environment, "gateway", gateway),
    ...checkClients(environment),
  ]);
}

function checkListener(
  environment: Environment,
  section: string,
  { address, token }: { address?: string; token?: Secret } = {},
): Promise<DoctorCheck>[] {
  async function mayListen(): Promise<Finding> {
    checkExposure(address ?? DEFAULT_ADDRESS, token && (await environment.secret(token)).trim(), `${section}.token`);
    return ok(token ? "is fit to be a token" : `none is needed on ${address}`);
  }
  const fix = token ? howToStore(token, "token") : `Set ${section}.token, or leave ${section}.address out.`;
  return token || address ? [check(`secret ${section}.token`, mayListen, fix)] : [];
}

function checkClients({ config }: Environment): Promise<DoctorCheck>[] {
  const owners = new Map<string, string>();
  const serversWith = async (token: string): Promise<string[]> => {
    const settings = Object.entries({ "serve.token": config.serve?.token, "gateway.token": config.gateway?.token });
    // One that cannot be read fails a check of its own.
    const tokens = await Promise.all(
      settings.map(async ([name, it]) => it && readToken(it, config, name).catch(() => "")),
    );
    return settings.flatMap(([name], at) => (tokens[at] === token ? name : []));
  };
  return Object.entries(config.clients ?? {}).map(([name, { token: reference }]) => {
    const setting = `clients.${name}.token`;
    async function isFit(): Promise<Finding> {
      const token = await readToken(reference, config, setting);
      const other = owners.get(token);
      if (other) throw new Error(`${other} has the same token, so it is refused for both`);
      owners.set(token, name);
      const [server] = await serversWith(token);
      if (server) throw new Error(`it is ${server} too, so whoever uses that is taken for ${name}`);
      return ok("is fit to be a token");
    }
    return check(`secret ${setting}`, isFit, howToStore(reference, "client's own token"));
  });
}
