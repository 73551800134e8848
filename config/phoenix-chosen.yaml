# yaml-language-server: $schema=evalsieve.schema.json
#
# Phoenix gets only the chosen records. Have it evaluate all that it receives.
#
# Phoenix listens on 4317 too: on one machine, start it with PHOENIX_GRPC_PORT=14317.

records:
  match:  # a model wrote an answer, or failed to; an embedding alone has nothing to judge
    any: [{generation: true}, {llm: true, error: true}]
  app_attributes: [ai.observability.app_name, openinference.project.name, service.name]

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
  otlp_http/phoenix:
    endpoint: ${env:PHOENIX_COLLECTOR_ENDPOINT:-http://localhost:6006}
    # headers: {authorization: "Bearer ${env:PHOENIX_API_KEY}"}
    max_request_size: 20971520  # so that one long prompt is not lost
    records: chosen
    attach_logs: true  # prompts that an app sends as log events go on their spans
    # redact: {values: [email, card, phone]}

sources:
  phoenix:  # brings back the annotations of your evaluation job, as scores
    endpoint: ${env:PHOENIX_COLLECTOR_ENDPOINT:-http://localhost:6006}
    # headers: {authorization: "Bearer ${env:PHOENIX_API_KEY}"}
