# deployment: replicas behind a Service.
# statefulset: the same, each with a volume that keeps open records, queues and spend across restarts.
# daemonset: an agent on every node, which takes that node's spans.
mode: deployment

# Not used by a daemonset, or with autoscaling.
replicaCount: 1

# Build deploy/Dockerfile and push it where your cluster can pull it.
image:
  repository: evalsieve
  tag: ""       # the chart's appVersion if empty
  digest: ""    # sha256:..., used in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# evalsieve's configuration file. Yours is merged over this one, and null removes a key, such as a protocol.
# The pod's and the Services' ports follow the endpoints. Unless you set them, the chart adds memory_limit_mib
# (from resources), storage (for a statefulset) and ledger (with valkey.enabled).
# This becomes a ConfigMap: write a secret as ${env:NAME}, and supply NAME by extraEnvs or extraEnvsFrom.
config:
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: 0.0.0.0:4317
        http:
          endpoint: 0.0.0.0:4318
  admin:
    endpoint: 0.0.0.0:8888
  # sampling:
  #   monthly_budget: 600
  #   cost_estimate: 0.004
  #   time_zone: America/Los_Angeles   # the pod's own zone plays no part
  #   pacing: true
  #   share: fair
  # records:
  #   keep_skipped: 2h   # for feedback and late errors; needs mode: statefulset, and room in persistence.size

# Without a ledger, each replica has the whole budget and throttle to itself, so the chart refuses
# such limits on several replicas. Set this if that is what you mean.
allowPerReplicaLimits: false

# A small Valkey as the ledger. To use your own, set config.ledger.url instead.
valkey:
  enabled: false
  image: valkey/valkey:9.1-alpine
  # A Secret with the key `password`. If empty, the chart makes one and keeps it across upgrades. Tools that
  # only run `helm template`, such as Argo CD, would make a new one each time, so name your own there.
  existingSecret: ""
  # maxmemory is three quarters of the memory limit.
  resources:
    requests:
      cpu: 100m
    limits:
      memory: 256Mi
  nodeSelector: {}
  tolerations: []

# memory_limit_mib is three quarters of the memory limit. Kubernetes requests as much memory as the limit.
resources:
  requests:
    cpu: 250m
  limits:
    memory: 1Gi

# A statefulset's volumes. storage.max_size_mib is four fifths of the size.
persistence:
  size: 5Gi
  storageClassName: ""   # the cluster's default if empty

# Whether a daemonset also takes spans on its node's address. The Pod Security Standards forbid this
# from the baseline level up; the Service reaches the node's own agent either way.
hostPorts: true

# A stopping pod serves for 5 s while Services drop it, then drains for all but the last 5 s of this.
terminationGracePeriodSeconds: 35

extraArgs: []          # for `evalsieve run`, such as [--log-format, json]
extraEnvs: []
extraEnvsFrom: []
extraVolumes: []
extraVolumeMounts: []

# For the receivers. The admin port is on a Service of its own, which never leaves the cluster.
service:
  type: ClusterIP
  annotations: {}

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 80
  behavior: {}

podDisruptionBudget:
  enabled: false
  # One of these two; maxUnavailable is 1 if neither is set.
  # maxUnavailable: 1
  # minAvailable: 50%

# This and prometheusRule need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  extraLabels: {}
  # {name, key} of a Secret that holds one of config.admin.bearer_tokens, if there are any.
  bearerTokenSecret: {}

prometheusRule:
  enabled: false
  extraLabels: {}
  # Names of alerts in files/alerts.yaml to leave out.
  disabledAlerts: []

networkPolicy:
  enabled: false
  # Who may send spans, and who may reach the admin port: NetworkPolicy peers. Empty means anyone.
  allowIngressFrom: []
  allowAdminFrom: []
  # If there are any, the pods reach only these, DNS and the chart's Valkey.
  egressRules: []

# Replaying a full volume can take a while, so a pod has five minutes to start.
startupProbe:
  httpGet: {path: /healthz, port: admin}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: admin}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 5
  timeoutSeconds: 3

# These two apply to the chart's Valkey too.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}

nameOverride: ""
fullnameOverride: ""
serviceAccountName: ""   # evalsieve never calls the Kubernetes API, and mounts no token
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
