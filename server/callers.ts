import { messageOf } from "../lib/errors.ts";
import type { Selector } from "../lib/proxies/selector.ts";
import type { Host } from "../lib/runtime/job.ts";
import type { Secret } from "../lib/secret.ts";
import { digestOf, readToken, tokenIn } from "./access.ts";
import { cached } from "./cache.ts";

/** Whoever has sent a request. */
export interface Caller {
  /** One of `clients`. The holder of the server's own token has none. */
  readonly name?: string;
  /** It may use, see and ban only the proxies that match. */
  readonly selector: Selector;
}

/** What the routes of `rounds serve` know of a request. */
export interface Called {
  Variables: { caller: Caller };
}

export const OWNER: Caller = { selector: [] };

export type FindCaller = (authorization: string | undefined) => Promise<Caller | undefined>;

/**
 * Knows the clients, and the holder of the gateway's token if that is given. Gives nothing if there is neither. Tokens are
 * read again as they are used, so they can be rotated. One that cannot be read stops nobody else, and its last value holds.
 */
export function callerFinder(
  { clock, config }: Host,
  warn: (message: string) => void,
  gatewayToken?: Secret,
): FindCaller | undefined {
  const clients = Object.entries(config.clients ?? {}).map(([name, { token, selector = [] }]) => ({
    caller: { name, selector },
    setting: `clients.${name}.token`,
    token,
    digest: "",
  }));
  const owners = gatewayToken ? [{ setting: "gateway.token", token: gatewayToken, digest: "" }] : [];
  if (clients.length + owners.length === 0) return undefined;

  const read = cached(clock, async () => {
    const reading = [...clients, ...owners].map(async (holder) => {
      try {
        holder.digest = digestOf(await readToken(holder.token, config, holder.setting));
      } catch (error) {
        warn(`${holder.setting} cannot be used: ${messageOf(error)}`);
      }
    });
    await Promise.all(reading);
    const byDigest = new Map<string, Caller | undefined>();
    for (const { caller, setting, digest } of clients.filter((it) => it.digest)) {
      const isShared = byDigest.has(digest);
      if (isShared) warn(`${setting} is another client's too, so it is refused for both.`);
      byDigest.set(digest, isShared ? undefined : caller);
    }
    // A client whose token is also the gateway's own is still bound.
    for (const { digest } of owners) if (!byDigest.has(digest)) byDigest.set(digest, OWNER);
    return byDigest;
  });
  void read();
  return async (authorization) => (await read()).get(digestOf(tokenIn(authorization)));
}
