# yaml-language-server: $schema=evalsieve.schema.json
#
# LangSmith keeps every trace. Have it evaluate all that pass this filter:
#
#   and(eq(metadata_key, "eval_decision_reason"), eq(metadata_value, "evaluated"))
#
# Needs LANGSMITH_API_KEY.

records:
  match:  # a model wrote an answer, or failed to; an embedding alone has nothing to judge
    any: [{generation: true}, {llm: true, error: true}]
  app_attributes: [ai.observability.app_name, langsmith.trace.session_name, service.name]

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
  otlp_http/langsmith:
    endpoint: ${env:LANGSMITH_ENDPOINT:-https://api.smith.langchain.com}/otel
    headers:
      x-api-key: ${env:LANGSMITH_API_KEY}
      langsmith-project: ${env:LANGSMITH_PROJECT:-default}
    max_request_size: 20000000  # as its own SDK sends
    records: all
    attach_logs: true  # prompts that an app sends as log events go on their spans
    stamp_prefix: langsmith.metadata.
    # redact: {values: [email, card, phone]}
