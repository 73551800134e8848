# yaml-language-server: $schema=evalsieve.schema.json
#
# Braintrust gets only the chosen records. Have it evaluate all that it receives.
#
# Needs BRAINTRUST_API_KEY, and BRAINTRUST_PARENT such as project_name:shop.

records:
  match:  # a model wrote an answer, or failed to; an embedding alone has nothing to judge
    any: [{generation: true}, {llm: true, error: true}]
  app_attributes: [ai.observability.app_name, braintrust.parent, service.name]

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
  otlp_http/braintrust:
    endpoint: ${env:BRAINTRUST_API_URL:-https://api.braintrust.dev}/otel
    headers:
      authorization: Bearer ${env:BRAINTRUST_API_KEY}
      x-bt-parent: ${env:BRAINTRUST_PARENT}
    max_request_size: 10000000  # it takes 10 MB
    records: chosen
    attach_logs: true  # prompts that an app sends as log events go on their spans
    stamp_prefix: braintrust.metadata.
    # redact: {values: [email, card, phone]}
