# Prometheus alerts for evalsieve. The chart's PrometheusRule is made from this file.
#
# A fleet is one (namespace, job). Counters are each replica's own and are summed. With a ledger every
# replica reports the whole fleet's budget, so those gauges take the maximum.
#
# increase() cannot see a counter's first value, so where one event matters and its series may be new,
# `x > 0 unless x offset ...` catches it.
groups:
  - name: evalsieve
    rules:
      - alert: EvalsieveSpansLost
        expr: |
          sum by (namespace, job, exporter, reason) (
            (evalsieve_spans_lost_total > 0 unless evalsieve_spans_lost_total offset 10m)
            or increase(evalsieve_spans_lost_total[10m])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "Accepted spans will never reach {{ $labels.exporter }} ({{ $labels.reason }})."
          description: The log has the cause, and the status page has the exporter's state.

      - alert: EvalsieveSpansRefused
        expr: sum by (namespace, job, reason) (rate(evalsieve_spans_refused_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Spans are being refused ({{ $labels.reason }})."
          description: >-
            Senders retry only for a while. If the service is full, mend the exporter that is behind, or add
            memory, storage or replicas.

      # Pacing spends nearly the whole budget by design, so the share spent is not enough to alert on.
      - alert: EvalsieveBudgetRunningOut
        expr: |
          max by (namespace, job) (
            (evalsieve_budget_spent_usd + evalsieve_budget_reserved_usd) / evalsieve_budget_limit_usd >= 0.8
            and evalsieve_budget_forecast_usd > 1.05 * evalsieve_budget_limit_usd
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of today's budget is used, and it will not last until midnight."
          description: >-
            Once it is spent, records are skipped as over_budget. Turn on sampling.pacing, lower the rate or
            raise sampling.cost_budget.

      - alert: EvalsieveCostNotReported
        expr: |
          sum by (namespace, job) (increase(evalsieve_unpriced_records_total[30m])) > 0
          and on (namespace, job) evalsieve_budget_limit_usd
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: Chosen records keep settling with no cost reported.
          description: >-
            The budget is counting estimates instead of real spend. Check that the judge's model has a price,
            and that its evaluation spans or cost reports come here.

      - alert: EvalsieveCostReportsInvalid
        expr: |
          sum by (namespace, job) (
            (evalsieve_cost_reports_total{outcome="invalid"} > 0 unless evalsieve_cost_reports_total offset 30m)
            or increase(evalsieve_cost_reports_total{outcome="invalid"}[30m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Cost reports are being left out of the budget.
          description: A cost must be a finite amount of USD, and not negative. The log says what came.

      - alert: EvalsieveAppOutsideLimits
        expr: |
          sum by (namespace, job, app) (
            (evalsieve_decisions_total{reason="not_configured"} > 0 unless evalsieve_decisions_total offset 30m)
            or increase(evalsieve_decisions_total{reason="not_configured"}[30m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Every record of {{ $labels.app }} is evaluated, past the throttle and the budget."
          description: Add the app to the sampling.sample_rate map, or set sampling.default_rate.

      # The service has already ruled out chance, so there is nothing to wait for.
      - alert: EvalsieveQualityFell
        expr: max by (namespace, job, app, metric) (evalsieve_score_alarm) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} scores worse on {{ $labels.metric }} than in its previous seven days."
          description: The status page and `evalsieve scores` say since when, by how much, and which version is suspected.

      - alert: EvalsieveExporterFailing
        expr: min by (namespace, job, exporter) (evalsieve_exporter_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.exporter }} is failing."
          description: Its queue grows until it recovers or the service is full. The log has its errors.

      - alert: EvalsieveLedgerAway
        expr: min by (namespace, job) (evalsieve_ledger_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot use the ledger.
          description: Records that need it wait for ledger.patience, and are then skipped as throttled.

      - alert: EvalsieveStorageFailing
        expr: min by (namespace, job, instance) (evalsieve_storage_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its storage."
          description: Check the volume's free space and permissions. The log has the error.

      # During a rollout an old pod may be offered a file that needs a restart, so only those still running count.
      - alert: EvalsieveReloadFailed
        expr: |
          sum by (namespace, job) (
            (evalsieve_config_reloads_total{outcome="failed"} > 0 unless evalsieve_config_reloads_total offset 30m)
            or (increase(evalsieve_config_reloads_total{outcome="failed"}[30m]) and evalsieve_config_reloads_total)
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A changed configuration was not applied.
          description: The old one is still in force. The log names the keys at fault.
