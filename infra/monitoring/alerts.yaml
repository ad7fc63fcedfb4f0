# Prometheus rules for /metrics. The chart narrows each job!="" to its own release, and job_name to its own jobs.
# Replicas on one table all report the same store, hence max in place of sum.
groups:
  - name: kube-rounds
    rules:
      - alert: RoundsDown
        expr: absent(rounds_job_last_success_timestamp_seconds{job!=""})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus gets no metrics from kube-rounds.
          description: The process is down, its store cannot be read, or the scrape's token is wrong. See its log.

      # The slowest job runs every 5 minutes, and a queue drives write-status. One that never succeeded reads as 1970.
      - alert: RoundsJobFailing
        expr: time() - max by (job, job_name) (rounds_job_last_success_timestamp_seconds{job!="",job_name!="write-status"}) > 600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_name }} keeps failing, or does not run."
          description: The dashboard shows its last error. Run rounds doctor.

      - alert: RoundsAlertsUndelivered
        expr: max by (job, job_name) (rounds_alerts_undelivered{job!="",job_name!="write-status"}) > 0
        for: 6m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job_name }} cannot deliver its alerts."
          description: Nobody hears what the webhook should. Run rounds doctor --send-alert.

      - alert: RoundsFleetDown
        expr: |
          max by (job, fleet) (rounds_proxies{job!="",verdict="healthy"}) == 0
          and max by (job, fleet) (rounds_proxies{job!="",verdict="unhealthy"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.fleet }} has no healthy proxy."
          description: Run rounds proxies --unhealthy for the reasons.

      - alert: RoundsFleetDegraded
        expr: |
          0 < max by (job, fleet) (rounds_proxies{job!="",verdict="healthy"})
            / sum by (job, fleet) (max by (job, fleet, reason) (rounds_proxies{job!="",verdict!="unknown"})) < 0.8
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of {{ $labels.fleet }} is healthy."
          description: Run rounds proxies --unhealthy for the reasons.

      - alert: RoundsProxiesSkipped
        expr: max by (job, fleet, reason) (rounds_proxies{job!="",verdict="unknown",reason!~"NoVerdictYet|OverBudget"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.fleet }} has proxies that are not probed: {{ $labels.reason }}."
          description: Run rounds proxies to see which, and correct their entries or their Secrets.

      - alert: RoundsBudgetNearlySpent
        expr: 0.8 <= max by (job, fleet) (rounds_budget_used_ratio{job!=""}) < 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.fleet }} has used {{ $value | humanizePercentage }} of its budget for this month."
          description: At 100% it leaves the pool. Run rounds usage to see who spent it.

      - alert: RoundsBudgetSpent
        expr: max by (job, fleet) (rounds_budget_used_ratio{job!=""}) >= 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.fleet }} has used up its budget, and has left the pool."
          description: It comes back in the next UTC month, or with a higher monthlyGb.

      - alert: RoundsProbesLate
        expr: max by (job, fleet) (rounds_probe_overdue_seconds{job!=""}) > 3600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A proxy of {{ $labels.fleet }} is over an hour late for its probe."
          description: Its verdict is stale. If the fleet is no longer wanted, run rounds forget.

      - alert: RoundsVerdictsHeld
        expr: max by (job, fleet, target) (rounds_proxies_held{job!=""}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No proxy of {{ $labels.fleet }} can fetch {{ $labels.target }}."
          description: The target may be down, so the verdicts are held, and a proxy that has died may still be handed out.

      - alert: RoundsMonitorsNotSynced
        expr: max by (job) (rounds_monitors_not_synced{job!=""}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Some KumaMonitors do not have the monitor that they ask for.
          description: Run kubectl get kumamonitors --all-namespaces to see which.

      - alert: RoundsObjectCountStale
        expr: time() - max by (job, rounds_fleet) (rounds_fleet_last_list_timestamp_seconds{job!=""}) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The gauges of {{ $labels.rounds_fleet }} are out of date."
          description: The objects cannot be listed, so the last count stands. Run rounds doctor.

      - alert: RoundsGatewayFailing
        expr: |
          sum by (job) (rate(rounds_gateway_requests_total{job!="",outcome=~"limited|unavailable|failed"}[5m]))
            / sum by (job) (rate(rounds_gateway_requests_total{job!="",outcome=~"served|blocked|limited|unavailable|failed"}[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The gateway finds no working proxy for {{ $value | humanizePercentage }} of its requests."
          description: The pool is empty for what clients ask for, or its proxies fail or are at a site's limit. See the gateway's log.
