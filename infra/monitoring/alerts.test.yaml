# promtool test rules infra/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a working installation fires nothing
    interval: 1m
    input_series:
      - { series: 'rounds_job_last_success_timestamp_seconds{job="r",job_name="probe-proxies"}', values: 0+60x60 }
      - { series: 'rounds_job_last_success_timestamp_seconds{job="r",job_name="write-status"}', values: 0x60 }
      - { series: 'rounds_proxies{job="r",fleet="a",verdict="healthy",reason="ProbeSucceeded"}', values: 8x60 }
      - { series: 'rounds_proxies{job="r",fleet="a",verdict="unhealthy",reason="Timeout"}', values: 2x60 }
      - { series: 'rounds_proxies{job="r",fleet="a",verdict="unknown",reason="NoVerdictYet"}', values: 50x60 }
      - { series: 'rounds_proxies{job="r",fleet="a",verdict="unknown",reason="NoHost"}', values: 0x60 }
      - { series: 'rounds_proxies{job="r",fleet="empty",verdict="healthy",reason="ProbeSucceeded"}', values: 0x60 }
      - { series: 'rounds_proxies{job="r",fleet="empty",verdict="unhealthy",reason="Timeout"}', values: 0x60 }
      - { series: 'rounds_probe_overdue_seconds{job="r",fleet="a"}', values: 600x60 }
      - { series: 'rounds_fleet_last_list_timestamp_seconds{job="r",rounds_fleet="Pod"}', values: 0+60x60 }
      - { series: 'rounds_proxies_held{job="r",fleet="a",target="t.example"}', values: 0x60 }
      - { series: 'rounds_monitors_not_synced{job="r"}', values: 0x60 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 50m, exp_samples: [] }

  - name: a restart is no outage, but five minutes without metrics are
    interval: 1m
    input_series:
      - series: 'rounds_job_last_success_timestamp_seconds{job="r",job_name="probe-proxies"}'
        values: 0 60 stale _ _ 300+60x4 stale
    promql_expr_test:
      - { expr: &firing 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: [] }
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: 'ALERTS{alertname="RoundsDown",alertstate="firing",severity="critical"}', value: 1 }

  - name: a job fires once it has failed for 20 minutes
    interval: 1m
    input_series:
      - { series: 'rounds_job_last_success_timestamp_seconds{job="r",job_name="sync-monitors"}', values: 60x30 }
    alert_rule_test:
      - { alertname: RoundsJobFailing, eval_time: 20m, exp_alerts: [] }
      - alertname: RoundsJobFailing
        eval_time: 23m
        exp_alerts:
          - exp_labels: { severity: warning, job: r, job_name: sync-monitors }
            exp_annotations:
              summary: sync-monitors keeps failing, or does not run.
              description: The dashboard shows its last error. Run rounds doctor.

  - name: alerts that stay undelivered are an alarm, and one failed run of the slowest job is not
    interval: 1m
    input_series:
      - { series: 'rounds_alerts_undelivered{job="r",job_name="probe-proxies"}', values: 1x10 }
      - { series: 'rounds_alerts_undelivered{job="r",job_name="sync-monitors"}', values: 1x5 0x5 }
    alert_rule_test:
      - { alertname: RoundsAlertsUndelivered, eval_time: 5m, exp_alerts: [] }
      - alertname: RoundsAlertsUndelivered
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: r, job_name: probe-proxies }
            exp_annotations:
              summary: probe-proxies cannot deliver its alerts.
              description: Nobody hears what the webhook should. Run rounds doctor --send-alert.

  - name: a dead fleet is down and not also degraded, and two replicas give one alert with the true share
    interval: 1m
    input_series:
      - &working {
          series: 'rounds_job_last_success_timestamp_seconds{job="r",job_name="await-ready"}',
          values: 0+60x60,
        }
      - { series: 'rounds_proxies{job="r",fleet="dead",verdict="healthy",reason="ProbeSucceeded"}', values: 0x20 }
      - { series: 'rounds_proxies{job="r",fleet="dead",verdict="unhealthy",reason="AuthFailed"}', values: 9x20 }
      - { series: 'rounds_proxies{job="r",pod="1",fleet="a",verdict="healthy",reason="ProbeSucceeded"}', values: 7x20 }
      - { series: 'rounds_proxies{job="r",pod="2",fleet="a",verdict="healthy",reason="ProbeSucceeded"}', values: 7x20 }
      - { series: 'rounds_proxies{job="r",pod="1",fleet="a",verdict="unhealthy",reason="Timeout"}', values: 2x20 }
      - { series: 'rounds_proxies{job="r",pod="2",fleet="a",verdict="unhealthy",reason="Timeout"}', values: 2x20 }
      - { series: 'rounds_proxies{job="r",pod="1",fleet="a",verdict="unhealthy",reason="Unreachable"}', values: 1x20 }
    alert_rule_test:
      - { alertname: RoundsFleetDown, eval_time: 4m, exp_alerts: [] }
      - alertname: RoundsFleetDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, job: r, fleet: dead }
            exp_annotations:
              summary: dead has no healthy proxy.
              description: Run rounds proxies --unhealthy for the reasons.
      - alertname: RoundsFleetDegraded
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: r, fleet: a }
            exp_annotations:
              summary: Only 70% of a is healthy.
              description: Run rounds proxies --unhealthy for the reasons.

  - name: what lasts fires, and what passes does not
    interval: 1m
    input_series:
      - *working
      - { series: 'rounds_proxies{job="r",fleet="a",verdict="unknown",reason="SecretUnavailable"}', values: 1x40 }
      - { series: 'rounds_proxies{job="r",fleet="a",verdict="unknown",reason="NoHost"}', values: 0x29 1x10 }
      - { series: 'rounds_probe_overdue_seconds{job="r",fleet="a"}', values: 3000+60x40 }
      - { series: 'rounds_fleet_last_list_timestamp_seconds{job="r",rounds_fleet="Pod"}', values: 60x40 }
      - { series: 'rounds_proxies_held{job="r",fleet="a",target="t.example"}', values: 12x40 }
      - { series: 'rounds_proxies_held{job="r",fleet="b",target="t.example"}', values: 0x32 12x7 }
      - { series: 'rounds_monitors_not_synced{job="r"}', values: 1x40 }
    promql_expr_test:
      - expr: sum without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="RoundsProxiesSkipped",fleet="a",reason="SecretUnavailable"}', value: 1 }
          - { labels: '{alertname="RoundsProbesLate",fleet="a"}', value: 1 }
          - { labels: '{alertname="RoundsObjectCountStale",rounds_fleet="Pod"}', value: 1 }
          - { labels: '{alertname="RoundsVerdictsHeld",fleet="a",target="t.example"}', value: 1 }
          - { labels: '{alertname="RoundsMonitorsNotSynced"}', value: 1 }

  - name: a budget has one alert at a time, and its proxies none of their own
    interval: 1m
    input_series:
      - *working
      - { series: 'rounds_budget_used_ratio{job="r",fleet="a"}', values: 0.79x40 }
      - { series: 'rounds_budget_used_ratio{job="r",fleet="b"}', values: 0.8x40 }
      - { series: 'rounds_budget_used_ratio{job="r",fleet="c"}', values: 1x40 }
      - { series: 'rounds_proxies{job="r",fleet="c",verdict="unknown",reason="OverBudget"}', values: 9x40 }
    promql_expr_test:
      - expr: sum without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="RoundsBudgetNearlySpent",fleet="b"}', value: 1 }
          - { labels: '{alertname="RoundsBudgetSpent",fleet="c"}', value: 1 }

  - name: a gateway answers for the requests that it cannot serve, and not for those that it refuses
    interval: 1m
    input_series:
      - { series: 'rounds_gateway_requests_total{job="r",outcome="served"}', values: 0+90x20 }
      - { series: 'rounds_gateway_requests_total{job="r",outcome="failed"}', values: 0+6x20 }
      - { series: 'rounds_gateway_requests_total{job="r",outcome="limited"}', values: 0+4x20 }
      - { series: 'rounds_gateway_requests_total{job="s",outcome="served"}', values: 0+99x20 }
      - { series: 'rounds_gateway_requests_total{job="s",outcome="failed"}', values: 0+1x20 }
      - { series: 'rounds_gateway_requests_total{job="s",outcome="refused"}', values: 0+500x20 }
    alert_rule_test:
      - alertname: RoundsGatewayFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: r }
            exp_annotations:
              summary: The gateway finds no working proxy for 10% of its requests.
              description: The pool is empty for what clients ask for, or its proxies fail or are at a site's limit. See the gateway's log.
