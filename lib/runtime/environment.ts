import { readSecret } from "../secret.ts";
import type { Kube } from "../kube/kube.ts";
import type { Environment, Host } from "./job.ts";
import { newJournal } from "./journal.ts";

/** Gives `work` a fresh journal and its own connection to the cluster. */
export async function withEnvironment<T>(host: Host, work: (environment: Environment) => Promise<T>): Promise<T> {
  let kube: Promise<Kube> | undefined;
  try {
    return await work({
      ...host,
      journal: newJournal(),
      kube: () => (kube ??= import("../kube/connect.ts").then(({ connectKube }) => connectKube(host.config))),
      secret: (reference) => readSecret(reference, host.config),
    });
  } finally {
    (await kube?.catch(() => undefined))?.close();
  }
}
