# yaml-language-server: $schema=../../config/evalsieve.schema.json
records:
  match: {generation: true}     # only requests in which a model wrote an answer

sampling:
  sample_rate: 0.1              # judge a tenth of them,
  rules:                        # and half of those about refunds
    - {name: refunds, match: {attributes: {topic: refund}}, sample_rate: 0.5}
  cost_budget: 1                # USD a day
  cost_estimate: 0.0002         # USD a record, until MLflow has said what its judge costs

exporters:
  otlp_http/mlflow:             # the chosen records go here,
    endpoint: http://localhost:5000
    headers: {x-mlflow-experiment-id: "0"}
    redact: {values: [email, card, phone]}

sources:
  mlflow:                       # and their scores and costs come back from here
    endpoint: http://localhost:5000
    interval: 5s

storage:
  directory: evalsieve-data
