import type { BUILT_IN_NAMES } from "./config.ts";
import { FAILURE_REASONS, SKIP_REASONS } from "../../lib/proxies/result.ts";
import { type FleetSummary, NO_VERDICT_YET, type StateSummary } from "./state-summary.ts";
import { labelText, type Metric, type Series } from "./metric.ts";

const PERCENTILES = [50, 90, 99];

/** Every pair is published, as zero if need be, so that a query never finds a gap. */
const VERDICTS = [
  ["healthy", "ProbeSucceeded"],
  ...FAILURE_REASONS.map((reason) => ["unhealthy", reason] as const),
  ...[NO_VERDICT_YET, ...SKIP_REASONS].map((reason) => ["unknown", reason] as const),
] as const;

export function builtInMetrics({ fleets, orphans, notSynced, skipped, jobs }: StateSummary, now: number): Metric[] {
  const byFleet = (seriesOf: (summary: FleetSummary) => Series[]): Series[] =>
    [...fleets].flatMap(([fleet, summary]) =>
      seriesOf(summary).map(({ labels, value }) => ({ labels: { fleet, ...labels }, value })),
    );

  const metrics: (Metric & { name: (typeof BUILT_IN_NAMES)[number] })[] = [
    { name: "rounds_proxies", help: "Proxies by verdict and reason.", series: byFleet(verdicts) },
    { name: "rounds_proxies_by_label", help: "Proxies by the chosen labels and verdict.", series: byFleet(byLabel) },
    {
      name: "rounds_proxies_held",
      help: "Proxies whose verdicts are held, since nothing can fetch their target.",
      series: byFleet(held),
    },
    { name: "rounds_check_proxies", help: "Healthy proxies by site check and its verdict.", series: byFleet(byCheck) },
    {
      name: "rounds_check_proxies_held",
      help: "Healthy proxies whose verdicts for a site are held, since nothing can fetch it.",
      series: byFleet(({ checks }) => [...checks].map(([check, { held: value }]) => ({ labels: { check }, value }))),
    },
    {
      name: "rounds_probe_bytes_total",
      help: "Bytes that probes have sent and received.",
      isCounter: true,
      series: byFleet(({ probeBytes }) => [{ labels: {}, value: probeBytes }]),
    },
    {
      name: "rounds_budget_used_ratio",
      help: "The share of a source's monthlyGb that gateways and probes have used in this UTC month.",
      series: byFleet(({ budgetUsed: value }) => (value === undefined ? [] : [{ labels: {}, value }])),
    },
    {
      name: "rounds_proxy_latency_seconds",
      help: "Percentiles of the latest latency of the healthy proxies.",
      series: byFleet(latencies),
    },
    {
      name: "rounds_oldest_probe_age_seconds",
      help: "The longest time since a proxy's last probe, among those being probed.",
      series: byFleet(({ oldestProbeAt }) => secondsSince(oldestProbeAt, now)),
    },
    {
      name: "rounds_probe_overdue_seconds",
      help: "The longest that a proxy has gone past its interval without a probe.",
      series: byFleet(({ firstDueAt }) => secondsSince(firstDueAt, now)),
    },
    {
      name: "rounds_orphans_waiting",
      help: "Orphaned monitors that have been sighted and not yet deleted.",
      series: orphans === undefined ? [] : [{ labels: {}, value: orphans }],
    },
    {
      name: "rounds_monitors_not_synced",
      help: "KumaMonitors whose last sync failed.",
      series: notSynced === undefined ? [] : [{ labels: {}, value: notSynced }],
    },
    {
      name: "rounds_monitors_skipped",
      help: "Monitors of ours that the jobs leave alone until a person acts.",
      series: skipped === undefined ? [] : [{ labels: {}, value: skipped }],
    },
    {
      name: "rounds_job_last_success_timestamp_seconds",
      help: "When each job last ran without a fault, or 0 if it never has.",
      // The Pushgateway would overwrite a label named job.
      series: jobs.map(({ name, lastSuccessAt = 0 }) => ({ labels: { job_name: name }, value: lastSuccessAt / 1000 })),
    },
    {
      name: "rounds_alerts_undelivered",
      help: "1 if the job's last run could not deliver an alert.",
      series: jobs.flatMap(({ name, isUndelivered }) =>
        isUndelivered === undefined ? [] : { labels: { job_name: name }, value: Number(isUndelivered) },
      ),
    },
  ];
  return metrics.filter(({ series }) => series.length > 0);
}

function verdicts({ reasons }: FleetSummary): Series[] {
  const zeros = VERDICTS.map(([verdict, reason]) => [reason, { verdict, proxies: 0 }] as const);
  const all = new Map<string, { verdict: string; proxies: number }>([...zeros, ...reasons]);
  return [...all].map(([reason, { verdict, proxies }]) => ({ labels: { verdict, reason }, value: proxies }));
}

function byLabel({ groups }: FleetSummary): Series[] {
  return [...groups.values()].flatMap(({ labels, tally }) =>
    Object.entries(tally).map(([verdict, value]) => ({ labels: { ...labels, verdict }, value })),
  );
}

function byCheck({ checks }: FleetSummary): Series[] {
  return [...checks].flatMap(([check, { tally }]) =>
    Object.entries(tally).map(([verdict, value]) => ({ labels: { check, verdict }, value })),
  );
}

function held({ held: targets }: FleetSummary): Series[] {
  if (targets.size === 0) return [{ labels: { target: "" }, value: 0 }];
  return [...targets].map(([target, value]) => ({ labels: { target: labelText(target) }, value }));
}

/** By nearest rank. Prometheus keeps the label `quantile` for summaries. */
function latencies({ latenciesMillis }: FleetSummary): Series[] {
  const sorted = Float64Array.from(latenciesMillis).sort();
  return PERCENTILES.flatMap((percentile) => {
    const millis = sorted[Math.ceil((sorted.length * percentile) / 100) - 1];
    return millis === undefined ? [] : { labels: { percentile: String(percentile) }, value: millis / 1000 };
  });
}

function secondsSince(time: number, now: number): Series[] {
  return time === Infinity ? [] : [{ labels: {}, value: Math.max(0, Math.floor((now - time) / 1000)) }];
}
