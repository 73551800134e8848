# app.py -> evalsieve -> evaluator.py, whose evaluation spans come back to evalsieve.
records:
  settle: 1s
  match: {llm: true}        # a health check has nothing to judge
sampling:
  sample_rate: 0.5
  cost_budget: 0.005        # USD a day; tiny, so that a short run reaches it
  cost_estimate: 0.00063    # USD a record: three calls of the mock model
exporters:
  otlp_http/evaluator:
    endpoint: http://127.0.0.1:4319
  debug: {}
