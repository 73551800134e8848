# yaml-language-server: $schema=evalsieve.schema.json
#
# MLflow gets only the chosen records. Have it evaluate all that it receives.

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
  otlp_http/mlflow:
    endpoint: ${env:MLFLOW_TRACKING_URI:-http://localhost:5000}
    headers:
      x-mlflow-experiment-id: ${env:MLFLOW_EXPERIMENT_ID:-0}
    records: chosen
