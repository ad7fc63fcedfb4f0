import * as z from "zod";
import { MINUTE, SECOND } from "../../lib/clock.ts";
import { secret } from "../../lib/secret.ts";
import { duration, httpUrl, kind, namespaceName } from "../../lib/schemas.ts";
import { areApart, labels, metric, withSharedLabels } from "./metric-config.ts";

export const BUILT_IN_NAMES = [
  "rounds_proxies",
  "rounds_proxies_by_label",
  "rounds_proxies_held",
  "rounds_check_proxies",
  "rounds_check_proxies_held",
  "rounds_probe_bytes_total",
  "rounds_budget_used_ratio",
  "rounds_proxy_latency_seconds",
  "rounds_oldest_probe_age_seconds",
  "rounds_probe_overdue_seconds",
  "rounds_orphans_waiting",
  "rounds_monitors_not_synced",
  "rounds_monitors_skipped",
  "rounds_job_last_success_timestamp_seconds",
  "rounds_alerts_undelivered",
] as const;

const MAX_OBJECT_SETS = 50;
const MAX_PROXY_LABELS = 4;

/** As kube-state-metrics names them. The prefix keeps a proxy's label from replacing one of ours or of the scraper's. */
export function seriesLabelOf(key: string): string {
  return `label_${key.replace(/\W/g, "_")}`;
}

const proxyLabels = z
  .array(z.string().min(1).max(317))
  .max(MAX_PROXY_LABELS, `give at most ${MAX_PROXY_LABELS} labels`)
  .superRefine((keys, context) => {
    const names = keys.map(seriesLabelOf);
    for (const [at, name] of names.entries()) {
      if (names.indexOf(name) < at)
        context.addIssue({ code: "custom", path: [at], message: `an earlier label is ${name} too` });
    }
  });

const objectSet = z
  .strictObject({
    resource: kind.refine(
      ({ apiVersion }) => !/^\*(\/|$)/.test(apiVersion),
      "only the version and the kind may be *. Name the group, as in games.example/*",
    ),
    namespaces: z.array(namespaceName).min(1, "name a namespace, or leave the key out").optional(),
    selector: z.string().min(1).optional(),
    labels,
    metrics: z.array(metric).min(1).max(100),
  })
  .transform(({ labels: shared, metrics, ...set }, context) => ({
    ...set,
    metrics: metrics.map((it, index) =>
      withSharedLabels(it, shared, (path, message) =>
        context.addIssue({ code: "custom", path: ["metrics", index, ...path], message }),
      ),
    ),
  }));
export type ObjectSetSettings = z.infer<typeof objectSet>;

const objectSets = z
  .array(objectSet)
  .max(MAX_OBJECT_SETS)
  .transform((all, context) => {
    const byName = new Map<string, ObjectSetSettings["metrics"]>();
    for (const [setIndex, { metrics }] of all.entries()) {
      for (const [index, it] of metrics.entries()) {
        const refuse = (key: string, message: string): void =>
          context.addIssue({ code: "custom", path: [setIndex, "metrics", index, key], message });
        const namesakes = byName.get(it.name) ?? [];
        if (namesakes.some((other) => !areApart(it, other))) {
          refuse("name", "another metric has this name. Rename one, or give both a label with a different value");
        } else if (namesakes.some((other) => other.cloudWatch !== it.cloudWatch)) {
          refuse("cloudWatch", "metrics that share a name go to CloudWatch together or not at all");
        }
        byName.set(it.name, [...namesakes, it]);
      }
    }
    return all;
  });

const openUrl = httpUrl.refine(
  (url) => !/^[^/]*\/\/[^/]*@/.test(url),
  "a URL with a password is a secret. Write { env: NAME } or { ssm: /name }",
);

export const gauges = z.strictObject({
  pushgateway: z.union([openUrl, secret], "write a URL, { env: NAME } or { ssm: /name }").optional(),
  pushgatewayJob: z
    .string()
    .regex(/^\w[\w.-]{0,199}$/, "use letters, digits, _, . and -")
    .default("kube-rounds"),
  /** Its default depends on where the job runs. */
  interval: duration
    .refine(
      (millis) => millis >= SECOND && millis <= MINUTE,
      "write 1s to 1m: a run starts every minute, and publishes",
    )
    .optional(),
  cloudWatch: z
    .strictObject({
      builtIn: z.array(z.enum(BUILT_IN_NAMES)).default([]),
      maxSeries: z.int().min(1).max(10_000).default(100),
    })
    .prefault({}),
  proxyLabels: proxyLabels.default([]),
  fleets: objectSets.default([]),
});

declare module "../../lib/runtime/config/config.ts" {
  interface Config {
    readonly gauges?: z.infer<typeof gauges>;
  }
}
