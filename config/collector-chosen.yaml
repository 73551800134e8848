# yaml-language-server: $schema=evalsieve.schema.json
#
# Behind an OpenTelemetry Collector that sends one copy of every trace to your store and another here.
# The evaluator gets only the chosen records. docs/platforms.md has the Collector's side.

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
  otlp_http/evaluator:
    endpoint: ${env:EVALUATOR_ENDPOINT:-http://localhost:4319}
    records: chosen
    when_full: throttle  # a dead evaluator must not stop the Collector, and with it the store
