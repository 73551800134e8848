# The limits that every worker.py shares. Workers ask and report; they send no spans.
sampling:
  sample_rate: 0.5
  throttle: 60              # evaluations a minute
  cost_budget: 0.005        # USD a day; tiny, so that a short run reaches it
  cost_estimate: 0.00063    # USD a record: three calls of the mock model
