import type { LoginReader } from "../functions/probe-proxies/job.ts";
import type { Search } from "../lib/pool/find.ts";
import type { FleetView } from "../lib/pool/fleet-view.ts";
import type { FleetProxy } from "../lib/proxies/view.ts";
import type { Host } from "../lib/runtime/job.ts";

/** It brings the whole probe job with it, so it is loaded only when logins are needed. */
export async function openLogins(): Promise<LoginReader> {
  return new (await import("../functions/probe-proxies/job.ts")).LoginReader();
}

/** The stored proxies, for finding one by its name or its URL. */
export function searchOf(host: Host, fleets: readonly FleetView[]): Search<FleetProxy> {
  let logins: Promise<LoginReader> | undefined;
  return {
    lists: fleets.flatMap(({ parts }) => parts.map((part) => part.proxies)),
    userNames: async (objects) => (await (logins ??= openLogins())).search(host, fleets).userNames(objects),
  };
}
