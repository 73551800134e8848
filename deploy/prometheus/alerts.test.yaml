# promtool test rules deploy/prometheus/alerts.test.yaml
# Samples are a minute apart. Most cases ask which alerts are firing, so they also show that no other is.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one loss alerts, though its series is new, and ends by itself
    interval: 1m
    input_series:
      - series: evalsieve_spans_lost_total{job="j", instance="a", exporter="otlp_http", reason="rejected"}
        values: _x20 3x40
    alert_rule_test:
      - eval_time: 21m
        alertname: EvalsieveSpansLost
        exp_alerts:
          - exp_labels: {job: j, exporter: otlp_http, reason: rejected, severity: critical}
            exp_annotations:
              summary: Accepted spans will never reach otlp_http (rejected).
              description: The log has the cause, and the status page has the exporter's state.
      - {eval_time: 35m, alertname: EvalsieveSpansLost, exp_alerts: []}

  - name: a loss alerts when its series began at zero
    interval: 1m
    input_series:
      - series: evalsieve_spans_lost_total{job="j", instance="a", exporter="otlp_http", reason="rejected"}
        values: 0x20 1x20
    promql_expr_test:
      - expr: &firing count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 22m
        exp_samples: [{labels: '{alertname="EvalsieveSpansLost", job="j"}', value: 1}]

  - name: refusals alert when they last, since senders retry through a short spell
    interval: 1m
    input_series:
      - {series: 'evalsieve_spans_refused_total{job="lasting", reason="full"}', values: 0+100x30}
      - {series: 'evalsieve_spans_refused_total{job="short", reason="full"}', values: 0x12 500x18}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="EvalsieveSpansRefused", job="lasting"}', value: 1}]

  - name: a budget alerts once for the fleet, when it is nearly used and will not last
    interval: 1m
    input_series:
      - {series: 'evalsieve_budget_limit_usd{job="short", instance="a"}', values: 10x10}
      - {series: 'evalsieve_budget_spent_usd{job="short", instance="a"}', values: 7x10}
      - {series: 'evalsieve_budget_reserved_usd{job="short", instance="a"}', values: 1.5x10}
      - {series: 'evalsieve_budget_forecast_usd{job="short", instance="a"}', values: 14x10}
      - {series: 'evalsieve_budget_limit_usd{job="short", instance="b"}', values: 10x10}
      - {series: 'evalsieve_budget_spent_usd{job="short", instance="b"}', values: 7x10}
      - {series: 'evalsieve_budget_reserved_usd{job="short", instance="b"}', values: 1.5x10}
      - {series: 'evalsieve_budget_forecast_usd{job="short", instance="b"}', values: 14x10}
      - {series: 'evalsieve_budget_limit_usd{job="paced"}', values: 10x10}
      - {series: 'evalsieve_budget_spent_usd{job="paced"}', values: 9.5x10}
      - {series: 'evalsieve_budget_reserved_usd{job="paced"}', values: 0.1x10}
      - {series: 'evalsieve_budget_forecast_usd{job="paced"}', values: 10.1x10}
      - {series: 'evalsieve_budget_limit_usd{job="morning-burst"}', values: 10x10}
      - {series: 'evalsieve_budget_spent_usd{job="morning-burst"}', values: 1x10}
      - {series: 'evalsieve_budget_reserved_usd{job="morning-burst"}', values: 0x10}
      - {series: 'evalsieve_budget_forecast_usd{job="morning-burst"}', values: 40x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: EvalsieveBudgetRunningOut
        exp_alerts:
          - exp_labels: {job: short, severity: warning}
            exp_annotations:
              summary: 85% of today's budget is used, and it will not last until midnight.
              description: >-
                Once it is spent, records are skipped as over_budget. Turn on sampling.pacing, lower the rate or
                raise sampling.cost_budget.

  - name: unpriced records alert when they keep coming and there is a budget
    interval: 1m
    input_series:
      - {series: 'evalsieve_unpriced_records_total{job="unpriced"}', values: 0+2x60}
      - {series: 'evalsieve_budget_limit_usd{job="unpriced"}', values: 10x60}
      - {series: 'evalsieve_unpriced_records_total{job="once"}', values: 0x3 1x57}
      - {series: 'evalsieve_budget_limit_usd{job="once"}', values: 10x60}
      - {series: 'evalsieve_unpriced_records_total{job="no-budget"}', values: 0+2x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples: [{labels: '{alertname="EvalsieveCostNotReported", job="unpriced"}', value: 1}]

  - name: invalid cost reports alert, and repeated ones do not
    interval: 1m
    input_series:
      - {series: 'evalsieve_cost_reports_total{job="euros", outcome="invalid"}', values: 0+1x45}
      - {series: 'evalsieve_cost_reports_total{job="first", outcome="invalid"}', values: _x38 1x7}
      - {series: 'evalsieve_cost_reports_total{job="retries", outcome="repeated"}', values: 0+1x45}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="EvalsieveCostReportsInvalid", job="euros"}', value: 1}
          - {labels: '{alertname="EvalsieveCostReportsInvalid", job="first"}', value: 1}

  - name: an app outside the limits is named from its first decision
    interval: 1m
    input_series:
      - {series: 'evalsieve_decisions_total{job="j", app="shop", reason="evaluated"}', values: 0+5x90}
      - {series: 'evalsieve_decisions_total{job="j", app="new", reason="not_configured"}', values: _x5 1x45 2x40}
    alert_rule_test:
      - eval_time: 6m
        alertname: EvalsieveAppOutsideLimits
        exp_alerts: &outside
          - exp_labels: {job: j, app: new, severity: warning}
            exp_annotations:
              summary: Every record of new is evaluated, past the throttle and the budget.
              description: Add the app to the sampling.sample_rate map, or set sampling.default_rate.
      - {eval_time: 45m, alertname: EvalsieveAppOutsideLimits, exp_alerts: []}
      - {eval_time: 55m, alertname: EvalsieveAppOutsideLimits, exp_alerts: *outside}

  - name: a fall in quality alerts once for a fleet, and only while it lasts
    interval: 1m
    input_series:
      - {series: 'evalsieve_score_alarm{job="j", instance="a", app="shop", metric="tone"}', values: 0x4 1x9 0x9}
      - {series: 'evalsieve_score_alarm{job="j", instance="b", app="shop", metric="tone"}', values: 0x4 1x9 0x9}
      - {series: 'evalsieve_score_alarm{job="j", instance="a", app="shop", metric="facts"}', values: 0x25}
    alert_rule_test:
      - {eval_time: 3m, alertname: EvalsieveQualityFell, exp_alerts: []}
      - eval_time: 6m
        alertname: EvalsieveQualityFell
        exp_alerts:
          - exp_labels: {job: j, app: shop, metric: tone, severity: warning}
            exp_annotations:
              summary: shop scores worse on tone than in its previous seven days.
              description: The status page and `evalsieve scores` say since when, by how much, and which version is suspected.
      - {eval_time: 20m, alertname: EvalsieveQualityFell, exp_alerts: []}

  - name: one replica's failing exporter, ledger or storage alerts, and a blip does not
    interval: 1m
    input_series:
      - {series: 'evalsieve_exporter_up{job="down", instance="a", exporter="otlp_grpc"}', values: 1x10}
      - {series: 'evalsieve_exporter_up{job="down", instance="b", exporter="otlp_grpc"}', values: 0x10}
      - {series: 'evalsieve_ledger_up{job="down", instance="a"}', values: 1x10}
      - {series: 'evalsieve_ledger_up{job="down", instance="b"}', values: 0x10}
      - {series: 'evalsieve_storage_up{job="down", instance="a"}', values: 1x10}
      - {series: 'evalsieve_storage_up{job="down", instance="b"}', values: 0x10}
      - {series: 'evalsieve_exporter_up{job="blip", exporter="otlp_grpc"}', values: 1x6 0 0 1}
      - {series: 'evalsieve_ledger_up{job="blip"}', values: 1x6 0 0 1}
      - {series: 'evalsieve_storage_up{job="blip"}', values: 1x6 0 0 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="EvalsieveExporterFailing", job="down"}', value: 1}
          - {labels: '{alertname="EvalsieveLedgerAway", job="down"}', value: 1}
          - {labels: '{alertname="EvalsieveStorageFailing", job="down"}', value: 1}

  - name: a failed reload alerts, unless that replica has been replaced
    interval: 1m
    input_series:
      - {series: 'evalsieve_config_reloads_total{job="typo", outcome="failed"}', values: 0x40 1x20}
      - {series: 'evalsieve_config_reloads_total{job="first", outcome="failed"}', values: _x40 1x20}
      - {series: 'evalsieve_config_reloads_total{job="rollout", outcome="failed"}', values: 0x40 1 1 stale}
      - {series: 'evalsieve_config_reloads_total{job="edited", outcome="applied"}', values: 0x40 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="EvalsieveReloadFailed", job="typo"}', value: 1}
          - {labels: '{alertname="EvalsieveReloadFailed", job="first"}', value: 1}
