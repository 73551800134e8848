# yaml-language-server: $schema=evalsieve.schema.json
#
# MLflow gets only the chosen records. Have it evaluate all that it receives.
#
# MLflow's SDK names no app: set OTEL_SERVICE_NAME in each.

records:
  match:  # a model wrote an answer, or failed to; an embedding alone has nothing to judge
    any: [{generation: true}, {llm: true, error: true}]
  # MLflow judges a trace five minutes after it began, or never. The defaults could wait longer.
  idle: 2m
  max_age: 3m

sampling:
  sample_rate: 0.1
  rules:
    - {name: errors, match: {error: true}, sample_rate: 1.0, paced: false}
  cost_budget: 20       # USD a day
  cost_estimate: 0.004  # USD a record, until MLflow has said what its judges cost
  pacing: true

storage:
  directory: ${env:EVALSIEVE_DATA:-evalsieve-data}

exporters:
  otlp_http/mlflow:
    endpoint: ${env:MLFLOW_TRACKING_URI:-http://localhost:5000}
    headers:
      x-mlflow-experiment-id: ${env:MLFLOW_EXPERIMENT_ID:-0}
    max_request_size: 20971520  # it takes 100 MB, so one long prompt need not be lost
    records: chosen
    attach_logs: true  # prompts that an app sends as log events go on their spans
    # redact: {values: [email, card, phone]}

sources:
  mlflow:  # brings back its judges' scores, and what they cost
    endpoint: ${env:MLFLOW_TRACKING_URI:-http://localhost:5000}
