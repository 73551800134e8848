# yaml-language-server: $schema=evalsieve.schema.json
#
# A trace store keeps every trace, and a TruLens evaluator gets the chosen records.
# examples/with_trulens/evaluator.py is such an evaluator. In the store, the judged records are those with
#
#   ai.observability.eval_decision.eval_decision_reason = evaluated

records:
  match:  # a model wrote an answer, or failed to; an embedding alone has nothing to judge
    any: [{generation: true}, {llm: true, error: true}]

sampling:
  sample_rate: 0.1
  rules:
    - {name: errors, match: {error: true}, sample_rate: 1.0, paced: false}
  cost_budget: 20       # USD a day
  cost_estimate: 0.004  # USD a record, until reported costs teach better
  pacing: true

storage:
  directory: ${env:EVALSIEVE_DATA:-evalsieve-data}

exporters:
  otlp_http/store:
    endpoint: ${env:TRACE_STORE_ENDPOINT:-http://localhost:24318}
    records: all
  otlp_http/evaluator:
    endpoint: ${env:EVALUATOR_ENDPOINT:-http://localhost:4319}
    records: chosen
    decisions: all  # TruLens counts skipped records from decision spans
    when_full: throttle  # a dead evaluator must not stop the store
