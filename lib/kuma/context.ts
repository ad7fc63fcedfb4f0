import type { Runtime } from "../runtime/job.ts";
import type { MonitorsConfig } from "./config.ts";

/** What every part of the two monitor jobs is handed. */
export interface MonitorsContext extends Runtime {
  readonly settings: MonitorsConfig;
  /** Missing for the whole cluster. */
  readonly namespaces?: readonly string[];
}
