# yaml-language-server: $schema=evalsieve.schema.json
#
# Between an OpenTelemetry Collector and your store, which keeps every trace. docs/platforms.md has the
# Collector's side. Have the store's evaluator judge the traces whose root has
#
#   ai.observability.eval_decision.eval_decision_reason = evaluated

# The Collector has the usual ports.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:EVALSIEVE_HOST:-localhost}:14317
      http:
        endpoint: ${env:EVALSIEVE_HOST:-localhost}:14318
admin:
  endpoint: ${env:EVALSIEVE_HOST:-localhost}:18888

records:
  match:  # a model wrote an answer, or failed to; an embedding alone has nothing to judge
    any: [{generation: true}, {llm: true, error: true}]

sampling:
  sample_rate: 0.1
  rules:
    - {name: errors, match: {error: true}, sample_rate: 1.0, paced: false}
  cost_budget: 20       # USD a day
  cost_estimate: 0.004  # USD a record; with no cost reported, this is the price: 5,000 records a day
  pacing: true

storage:
  directory: ${env:EVALSIEVE_DATA:-evalsieve-data}

exporters:
  otlp_http/store:
    endpoint: ${env:TRACE_STORE_ENDPOINT:-http://localhost:24318}
    records: all
