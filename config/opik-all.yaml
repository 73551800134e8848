# yaml-language-server: $schema=evalsieve.schema.json
#
# Opik keeps every trace. Have it evaluate all that pass this filter:
#
#   metadata key opik.metadata.eval_decision_reason equals evaluated
#
# For Opik Cloud, set OPIK_URL_OVERRIDE=https://www.comet.com/opik/api, OPIK_API_KEY and OPIK_WORKSPACE.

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
  otlp_http/opik:
    endpoint: ${env:OPIK_URL_OVERRIDE:-http://localhost:5173/api}/v1/private/otel
    headers:  # one whose variable is unset is left out
      authorization: ${env:OPIK_API_KEY:-}
      comet-workspace: ${env:OPIK_WORKSPACE:-}
      projectname: ${env:OPIK_PROJECT_NAME:-}
    records: all
    attach_logs: true  # prompts that an app sends as log events go on their spans
    stamp_prefix: opik.metadata.
    # redact: {values: [email, card, phone]}
