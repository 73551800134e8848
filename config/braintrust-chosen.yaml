# yaml-language-server: $schema=evalsieve.schema.json
#
# Braintrust gets only the chosen records. Have it evaluate all that it receives.
#
# Needs BRAINTRUST_API_KEY, and BRAINTRUST_PARENT such as project_name:shop.

records:
  match: {llm: true}

sampling:
  sample_rate: 0.1
  rules:
    - {name: errors, match: {error: true}, sample_rate: 1.0, paced: false}
  cost_budget: 20       # USD a UTC day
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
    records: chosen
    stamp_prefix: braintrust.metadata.
