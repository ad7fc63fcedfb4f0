import type { Host } from "../../lib/runtime/job.ts";
import { checkExposure, readToken } from "../access.ts";
import { type Caller, callerFinder, type FindCaller, OWNER } from "../callers.ts";

/** Who may use the gateway. */
export class Door {
  #find: FindCaller | undefined;

  /** It asks nobody for a token. */
  get isOpen(): boolean {
    return !this.#find;
  }

  /** Throws if the config is not safe at this address. Gives the function that puts it in force. */
  async prepare(host: Host, address: string, warn: (message: string) => void): Promise<() => void> {
    const { config } = host;
    const reference = config.gateway?.token;
    if (reference) await readToken(reference, config, "gateway.token");
    const find = callerFinder(host, warn, reference);
    if (!find) checkExposure(address, undefined, "gateway.token");
    // So that each token has a last value from the start.
    await find?.(undefined);
    return () => (this.#find = find);
  }

  async callerOf(authorization: string | undefined): Promise<Caller | undefined> {
    return this.#find ? this.#find(authorization) : OWNER;
  }
}
