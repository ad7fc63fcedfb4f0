// Where a server listens, and how a request shows that it may be answered.
import { hash } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, isIP, type ListenOptions, type Server } from "node:net";
import ipaddr from "ipaddr.js";
import { messageOf, UsageError } from "../lib/errors.ts";
import { authorityOf } from "../lib/proxies/endpoint.ts";
import type { Host } from "../lib/runtime/job.ts";
import { readSecret, type Secret } from "../lib/secret.ts";
import { cached } from "./cache.ts";

/** Wrong guesses are not slowed down, so a token must be too long to guess. It must also fit in a header. */
const TOKEN = /^[\x21-\x7e]{16,}$/;

/** Gives the server's origin. `host` is an IP address, and port 0 is any free one. */
export async function listen(server: Server, name: string, options: ListenOptions & { host: string }): Promise<string> {
  try {
    await once(server.listen(options), "listening");
  } catch (error) {
    throw new UsageError(`${name} cannot start: ${messageOf(error)}. Choose another port or address.`);
  }
  return `http://${authorityOf({ host: options.host, port: (server.address() as AddressInfo).port })}`;
}

/** Throws unless it is safe to listen on `address`. */
export function checkExposure(address: string, token: string | undefined, setting = "serve.token"): void {
  if (token === undefined && ipaddr.process(address).range() !== "loopback") {
    throw new UsageError(
      `other machines can reach ${address}, so a token is needed. Set ${setting} to { env: NAME }, { file: PATH } or { ssm: /name }.`,
    );
  }
  if (token !== undefined) checkToken(token, setting);
}

function checkToken(token: string, setting: string): void {
  if (!TOKEN.test(token)) {
    throw new UsageError(`${setting} needs 16 or more ASCII characters and no spaces. Try \`openssl rand -hex 24\`.`);
  }
}

export type TokenReader = () => Promise<string>;

/** Reads `serve.token` now, so that a bad one stops the start, and again as it is used, so that it can be rotated. */
export async function openToken(reference: Secret, { clock, config }: Host): Promise<TokenReader> {
  const read = cached(clock, () => readToken(reference, config, "serve.token"));
  await read();
  return read;
}

export async function readToken(reference: Secret, config: Host["config"], setting: string): Promise<string> {
  const token = (await readSecret(reference, config)).trim();
  checkToken(token, setting);
  return token;
}

/** A web page can point a name of its own at our address and read us (DNS rebinding). It cannot with an address. */
export function isOurHost(header: string | undefined, hostNames: readonly string[]): boolean {
  const name = (header ?? "").toLowerCase().replace(/\.?(?::\d+)?$/, "");
  return name === "localhost" || isIP(name.replace(/^\[(.*)\]$/, "$1")) !== 0 || hostNames.includes(name);
}

export function carriesToken(authorization: string | undefined, token: string): boolean {
  return digestOf(tokenIn(authorization)) === digestOf(token);
}

/** As a bearer token or, from a browser, as the password of any user. */
export function tokenIn(authorization: string | undefined): string {
  const [, scheme = "", value = ""] = /^(bearer|basic) +(\S+)$/i.exec(authorization ?? "") ?? [];
  if (scheme.toLowerCase() !== "basic") return value;
  return Buffer.from(value, "base64")
    .toString()
    .replace(/^[^:]*:/, "");
}

/** Tokens are compared by this, so that the time which that takes tells nothing of them. */
export function digestOf(token: string): string {
  return hash("sha256", token);
}
