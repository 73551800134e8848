# yaml-language-server: $schema=evalsieve.schema.json
#
# Langfuse gets only the chosen records. Have it evaluate all that it receives.
#
# export LANGFUSE_AUTH="$(printf %s "$LANGFUSE_PUBLIC_KEY:$LANGFUSE_SECRET_KEY" | base64 | tr -d '\n')"
#
# Langfuse's SDK names no app: set OTEL_SERVICE_NAME in each.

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
  otlp_http/langfuse:
    endpoint: ${env:LANGFUSE_BASE_URL:-https://cloud.langfuse.com}/api/public/otel
    headers:
      authorization: Basic ${env:LANGFUSE_AUTH}
      x-langfuse-ingestion-version: "4"
    max_request_size: 5000000  # its cloud takes 5 MB
    records: chosen
    attach_logs: true  # prompts that an app sends as log events go on their spans
    stamp_prefix: langfuse.trace.metadata.
    stamp_spans: all  # Langfuse filters single observations, so each needs the stamp
    # redact: {values: [email, card, phone]}

sources:
  langfuse:  # brings back its evaluators' scores
    endpoint: ${env:LANGFUSE_BASE_URL:-https://cloud.langfuse.com}
    headers:
      authorization: Basic ${env:LANGFUSE_AUTH}
    interval: 1m  # its smallest plan allows 30 calls a minute
