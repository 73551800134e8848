# yaml-language-server: $schema=evalsieve.schema.json
#
# A starting point: judge every failure and a tenth of the other LLM traces, for at most $20 a day.
# docs/configuration.md lists every key.

receivers:
  otlp:
    protocols:  # EVALSIEVE_HOST=0.0.0.0 takes spans from other machines
      grpc:
        endpoint: ${env:EVALSIEVE_HOST:-localhost}:4317
      http:
        endpoint: ${env:EVALSIEVE_HOST:-localhost}:4318

records:
  match:  # a model wrote an answer, or failed to; an embedding alone has nothing to judge
    any: [{generation: true}, {llm: true, error: true}]

sampling:
  sample_rate: 0.1      # one rate for every app, so that none is outside the budget
  rules:                # failures are always wanted, and give way last when money is short
    - {name: errors, match: {error: true}, sample_rate: 1.0, paced: false}
  cost_budget: 20       # USD a day
  cost_estimate: 0.004  # USD a record, until reported costs teach better
  pacing: true          # lower the rate so that the budget lasts until midnight

exporters:
  otlp_http/evaluator:  # gets the chosen records, whole
    endpoint: ${env:EVALUATOR_ENDPOINT:-http://localhost:4319}
    attach_logs: true   # with any prompts that came as log events

storage:                # open records and today's spend survive a restart
  directory: ${env:EVALSIEVE_DATA:-evalsieve-data}

admin:                  # the status page, probes and metrics
  endpoint: ${env:EVALSIEVE_HOST:-localhost}:8888
