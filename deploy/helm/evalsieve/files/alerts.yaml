# Prometheus alerts for evalsieve. The chart's PrometheusRule is made from this file.
#
# A fleet is one (namespace, job). Counters are each replica's own and are summed. With a ledger every
# replica reports the whole fleet's budget, so those gauges take the maximum.
#
# evalsieve_problems is the list that the status page shows. The kinds that have no alert of their own
# fall to EvalsieveProblem. A run of events is listed for a minute after the last, so those rules look back.
#
# increase() cannot see a counter's first value, so where one event matters and its series may be new,
# `x > 0 unless x offset ...` catches it.
groups:
  - name: evalsieve
    rules:
      - alert: EvalsieveSpansLost
        expr: max by (namespace, job, subject) (max_over_time(evalsieve_problems{kind="spans_lost"}[10m])) == 1
        labels: {severity: critical, exporter: "{{ $labels.subject }}"}
        annotations:
          summary: "Accepted spans will never reach {{ $labels.subject }}."
          description: The log has the cause, and the status page has the exporter's state.

      - alert: EvalsieveSpansRefused
        expr: |
          max by (namespace, job, kind, subject) (
            max_over_time(evalsieve_problems{kind=~"senders_refused|spans_invalid"}[5m])
          ) == 1
        for: 10m
        labels: {severity: warning, reason: "{{ $labels.subject }}"}
        annotations:
          summary: "What senders send is being refused ({{ $labels.kind }}: {{ $labels.subject }})."
          description: Senders retry only for a while, if at all. The status page says what they were told.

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
        expr: max by (namespace, job) (max_over_time(evalsieve_problems{kind="reports_invalid", subject="cost"}[30m])) == 1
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
        expr: max by (namespace, job, subject) (evalsieve_problems{kind=~"exporter_failing|exporter_silent"}) == 1
        for: 5m
        labels: {severity: warning, exporter: "{{ $labels.subject }}"}
        annotations:
          summary: "{{ $labels.subject }} is failing, or does not answer."
          description: Its queue grows until it recovers or the service is full. The log has its errors.

      - alert: EvalsieveLedgerAway
        expr: max by (namespace, job) (evalsieve_problems{kind="ledger_failing"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot use the ledger.
          description: Records that need it wait for ledger.patience, and are then skipped as throttled.

      - alert: EvalsieveStorageFailing
        expr: max by (namespace, job, instance) (evalsieve_problems{kind="storage_failing"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its storage."
          description: Check the volume's free space and permissions. The log has the error.

      # During a rollout an old pod may be offered a file that it cannot apply, so the alert waits for that pod to go.
      - alert: EvalsieveReloadFailed
        expr: max by (namespace, job) (evalsieve_problems{kind=~"reload_failed|restart_needed"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A changed configuration was not applied.
          description: The old one is still in force. The log names the keys at fault.

      - alert: EvalsieveProblem
        expr: |
          max by (namespace, job, kind, subject) (
            evalsieve_problems{kind!~"spans_(lost|invalid)|senders_refused|exporter_(failing|silent)|(ledger|storage)_failing|reload_failed|restart_needed"}
            unless evalsieve_problems{kind="reports_invalid", subject="cost"}
          ) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "evalsieve needs a person: {{ $labels.kind }} {{ $labels.subject }}"
          description: The status page and `evalsieve status` say what is wrong, and what to do.
