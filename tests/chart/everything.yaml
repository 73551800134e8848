# Values that turn on all that every mode has.
image: {repository: team/evalsieve, digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
imagePullSecrets: [{name: registry}]
config:
  receivers:
    otlp:
      bearer_tokens: ["${env:SENDER_TOKEN}"]
      protocols:
        http: {max_request_body_size: 10485760}
  sampling:
    sample_rate: 0.1
    cost_budget: 50
    cost_estimate: 0.02
    throttle: 600
    pacing: true
    rules: [{name: errors, match: {error: true}, sample_rate: 1.0}]
  exporters:
    otlp_http/judge:
      endpoint: http://judge:4318
      headers: {authorization: "Bearer ${env:JUDGE_KEY}"}
      proxy_url: http://sieve:${env:PROXY_PASSWORD}@proxy:3128
      compression: zstd
      attach_logs: true
      retry_on_failure: {hold_refused: 10m}
      redact:
        values: [email, card, phone, {regex: "ACC-[0-9]{8}"}]
        attributes: [user.id, {regex: '^http\.request\.header\.'}]
  sources:
    mlflow/judge:
      endpoint: https://judge:5000
      headers: {authorization: "Bearer ${env:JUDGE_KEY}"}
      tls: {ca_file: /etc/tls/ca.crt}
      interval: 1m
  scores:
    keep_days: 30
    by: {prompt: ["metadata#prompt_version"]}
    metrics:
      toxicity: {range: [0, 1], better: lower, labels: {toxic: 1, safe: 0}}
  ledger: {patience: 30s}
  admin: {bearer_tokens: ["${env:ADMIN_TOKEN}"]}
valkey:
  enabled: true
  nodeSelector: {pool: steady}
  tolerations: [{key: steady, operator: Exists}]
extraArgs: [--log-format, json]
extraEnvs:
  - {name: SENDER_TOKEN, valueFrom: {secretKeyRef: {name: tokens, key: sender}}}
  - {name: ADMIN_TOKEN, valueFrom: {secretKeyRef: {name: tokens, key: admin}}}
  - {name: JUDGE_KEY, valueFrom: {secretKeyRef: {name: tokens, key: judge}}}
  - {name: PROXY_PASSWORD, valueFrom: {secretKeyRef: {name: tokens, key: proxy}}}
extraEnvsFrom: [{secretRef: {name: more}}]
extraVolumes: [{name: tls, secret: {secretName: tls}}]
extraVolumeMounts: [{name: tls, mountPath: /etc/tls, readOnly: true}]
hostPorts: false
service: {type: LoadBalancer, annotations: {internal: "true"}}
serviceMonitor:
  enabled: true
  extraLabels: {release: prometheus}
  bearerTokenSecret: {name: tokens, key: admin}
prometheusRule: {enabled: true, extraLabels: {release: prometheus}}
networkPolicy:
  enabled: true
  allowIngressFrom: [{podSelector: {}}]
  allowAdminFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  egressRules: [{to: [{podSelector: {matchLabels: {app: judge}}}]}]
serviceAccountName: sampler
podAnnotations: {owner: "evals: on call"}
podLabels: {team: evals}
priorityClassName: telemetry
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {matchLabels: {team: evals}}
