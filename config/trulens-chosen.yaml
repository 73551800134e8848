# yaml-language-server: $schema=evalsieve.schema.json
#
# A TruLens evaluator gets the chosen records, and sends its evaluation spans back here with their cost.
# examples/with_trulens/evaluator.py is such an evaluator.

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
  otlp_http/evaluator:
    endpoint: ${env:EVALUATOR_ENDPOINT:-http://localhost:4319}
    records: chosen
    decisions: all  # TruLens counts skipped records from decision spans
