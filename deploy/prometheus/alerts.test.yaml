# promtool test rules deploy/prometheus/alerts.test.yaml
# Samples are a minute apart. Most cases ask which alerts are firing, so they also show that no other is.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a loss that is scraped once alerts, and ends by itself
    interval: 1m
    input_series:
      - {series: 'evalsieve_problems{job="j", kind="spans_lost", subject="otlp_http"}', values: _x20 1 stale}
    alert_rule_test:
      - eval_time: 25m
        alertname: EvalsieveSpansLost
        exp_alerts:
          - exp_labels: {job: j, subject: otlp_http, exporter: otlp_http, severity: critical}
            exp_annotations:
              summary: Accepted spans will never reach otlp_http.
              description: The log has the cause, and the status page has the exporter's state.
      - {eval_time: 35m, alertname: EvalsieveSpansLost, exp_alerts: []}

  - name: a kind at zero raises nothing
    interval: 1m
    input_series:
      - {series: 'evalsieve_problems{job="j", kind="spans_lost"}', values: 0x20}
      - {series: 'evalsieve_problems{job="j", kind="budget_used_up"}', values: 0x20}
    promql_expr_test:
      - expr: &firing count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []

  - name: refusals alert when they last, since senders retry through a short spell
    interval: 1m
    input_series:
      - {series: 'evalsieve_problems{job="lasting", kind="senders_refused", subject="token"}', values: 1x30}
      - {series: 'evalsieve_problems{job="invalid", kind="spans_invalid", subject="span"}', values: 1x30}
      - {series: 'evalsieve_problems{job="short", kind="senders_refused", subject="full"}', values: _x12 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="EvalsieveSpansRefused", job="lasting"}', value: 1}
          - {labels: '{alertname="EvalsieveSpansRefused", job="invalid"}', value: 1}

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

  - name: invalid reports raise one alert each
    interval: 1m
    input_series:
      - {series: 'evalsieve_problems{job="euros", kind="reports_invalid", subject="cost"}', values: 1x45}
      - {series: 'evalsieve_problems{job="once", kind="reports_invalid", subject="cost"}', values: _x20 1 stale}
      - {series: 'evalsieve_problems{job="words", kind="reports_invalid", subject="score"}', values: 1x45}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="EvalsieveCostReportsInvalid", job="euros"}', value: 1}
          - {labels: '{alertname="EvalsieveCostReportsInvalid", job="once"}', value: 1}
          - {labels: '{alertname="EvalsieveProblem", job="words"}', value: 1}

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
      - {series: 'evalsieve_problems{job="down", instance="b", kind="exporter_silent", subject="otlp_grpc"}', values: 1 stale _ 1 stale _ 1 stale _ 1}
      - {series: 'evalsieve_problems{job="down", instance="b", kind="exporter_failing", subject="otlp_grpc"}', values: _ 1 1 stale 1 1 stale 1 1 stale}
      - {series: 'evalsieve_problems{job="down", instance="a", kind="ledger_failing"}', values: 0x10}
      - {series: 'evalsieve_problems{job="down", instance="b", kind="ledger_failing"}', values: 1x10}
      - {series: 'evalsieve_problems{job="down", instance="a", kind="storage_failing"}', values: 0x10}
      - {series: 'evalsieve_problems{job="down", instance="b", kind="storage_failing"}', values: 1x10}
      - {series: 'evalsieve_problems{job="blip", kind="exporter_failing", subject="otlp_grpc"}', values: _x7 1 1 stale}
      - {series: 'evalsieve_problems{job="blip", kind="ledger_failing"}', values: 0x6 1 1 0}
      - {series: 'evalsieve_problems{job="blip", kind="storage_failing"}', values: 0x6 1 1 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="EvalsieveExporterFailing", job="down"}', value: 1}
          - {labels: '{alertname="EvalsieveLedgerAway", job="down"}', value: 1}
          - {labels: '{alertname="EvalsieveStorageFailing", job="down"}', value: 1}

  - name: a failed reload alerts, unless it is mended or that replica is replaced
    interval: 1m
    input_series:
      - {series: 'evalsieve_problems{job="typo", kind="reload_failed"}', values: 0x40 1x20}
      - {series: 'evalsieve_problems{job="port", kind="restart_needed"}', values: 0x40 1x20}
      - {series: 'evalsieve_problems{job="rollout", kind="reload_failed"}', values: 0x40 1 1 stale}
      - {series: 'evalsieve_problems{job="mended", kind="reload_failed"}', values: 0x40 1x11 0x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="EvalsieveReloadFailed", job="typo"}', value: 1}
          - {labels: '{alertname="EvalsieveReloadFailed", job="port"}', value: 1}

  - name: every other problem alerts once it has lasted
    interval: 1m
    input_series:
      - {series: 'evalsieve_problems{job="budget", kind="budget_used_up", subject="shop"}', values: 1x10}
      - {series: 'evalsieve_problems{job="source", kind="source_failing", subject="mlflow"}', values: 1x10}
      - {series: 'evalsieve_problems{job="stray", kind="unknown_records", subject="score"}', values: _x7 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="EvalsieveProblem", job="budget"}', value: 1}
          - {labels: '{alertname="EvalsieveProblem", job="source"}', value: 1}
