# Read by both replicas of ../compose.yaml. They reload it when it changes.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}
admin: {endpoint: "0.0.0.0:8888"}

# The throttle and the budget are for the two replicas together.
sampling:
  sample_rate: 0.5
  throttle: 60          # evaluations a minute
  cost_budget: 5.00     # USD a day
  cost_estimate: 0.01   # USD a record, until real costs are reported
ledger: {url: "redis://valkey:6379"}

exporters:
  debug: {}             # a line a decision, in `docker compose logs`
  # otlp_http/evaluator: {endpoint: "http://my-evaluator:4318"}

storage: {directory: /var/lib/evalsieve, max_size_mib: 1024}
memory_limit_mib: 384   # three quarters of the containers' mem_limit
