{{- /* Values that each pass the schema, but together would not do what their author expects. */ -}}
{{- $config := .Values.config -}}

{{- $limits := include "evalsieve.limits" . -}}
{{- if and $limits (include "evalsieve.severalReplicas" .) (not (include "evalsieve.hasLedger" .)) (not .Values.allowPerReplicaLimits) -}}
  {{- fail (printf "with no ledger, every replica would get the whole of %s. Set valkey.enabled=true or config.ledger.url to share one limit, or allowPerReplicaLimits=true if you mean it" $limits) -}}
{{- end -}}

{{- if and .Values.valkey.enabled (or ($config.ledger).url ($config.ledger).password ($config.ledger).tls) -}}
  {{- fail "valkey.enabled runs a ledger for you, but config.ledger has the url, password or tls of another: keep one of them" -}}
{{- end -}}
{{- if and $config.ledger (not (include "evalsieve.hasLedger" .)) -}}
  {{- fail "config.ledger names no server: set config.ledger.url or valkey.enabled=true" -}}
{{- end -}}

{{- if not (include "evalsieve.receivers" .) -}}
  {{- fail "config.receivers.otlp.protocols has neither grpc nor http: keep at least one" -}}
{{- end -}}

{{- /* float64 gives 0 for a ${env:NAME}, whose value is not known here. */ -}}
{{- with include "evalsieve.memoryMib" .Values.resources -}}
  {{- if gt (mulf (float64 $config.memory_limit_mib) 1.25) (float64 .) -}}
    {{- fail (printf "the process may use 1.25 times config.memory_limit_mib, which is more than resources.limits.memory (%s MiB): raise that, or leave memory_limit_mib out" .) -}}
  {{- end -}}
{{- end -}}

{{- if eq .Values.mode "statefulset" -}}
  {{- $volume := include "evalsieve.mib" .Values.persistence.size -}}
  {{- if ge (float64 ($config.storage).max_size_mib) (float64 $volume) -}}
    {{- fail (printf "config.storage.max_size_mib would fill the volume (%s MiB): raise persistence.size, or leave max_size_mib out" $volume) -}}
  {{- end -}}
{{- else if $config.storage -}}
  {{- $writable := false -}}
  {{- range .Values.extraVolumeMounts -}}
    {{- if and (not .readOnly) (hasPrefix (print (clean .mountPath) "/") (print $config.storage.directory "/")) }}{{ $writable = true }}{{ end -}}
  {{- end -}}
  {{- if not $writable -}}
    {{- fail "config.storage.directory is on no writable volume: set mode=statefulset, or mount one with extraVolumes and extraVolumeMounts" -}}
  {{- end -}}
{{- else if regexMatch "^[0.]*[1-9]" (toString (($config.records).keep_skipped | default "")) -}}
  {{- fail "config.records.keep_skipped keeps records on disk, and there is none: set mode=statefulset, or config.storage on a volume of your own" -}}
{{- end -}}

{{- range list "autoscaling" "podDisruptionBudget" -}}
  {{- if and (eq $.Values.mode "daemonset") (get $.Values .).enabled -}}
    {{- fail (printf "%s does not apply to a daemonset, which runs one pod on each node: turn it off, or choose another mode" .) -}}
  {{- end -}}
{{- end -}}

{{- with .Values.autoscaling -}}
  {{- if and .enabled (gt (int .minReplicas) (int .maxReplicas)) -}}
    {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
  {{- end -}}
  {{- if and .enabled (not (or (($.Values.resources).requests).cpu (($.Values.resources).limits).cpu)) -}}
    {{- fail "autoscaling measures CPU against the pod's request: set resources.requests.cpu" -}}
  {{- end -}}
{{- end -}}

{{- if and (hasKey .Values.podDisruptionBudget "minAvailable") (hasKey .Values.podDisruptionBudget "maxUnavailable") -}}
  {{- fail "podDisruptionBudget takes minAvailable or maxUnavailable, not both" -}}
{{- end -}}

{{- if and .Values.serviceMonitor.enabled ($config.admin).bearer_tokens (not .Values.serviceMonitor.bearerTokenSecret) -}}
  {{- fail "config.admin.bearer_tokens guards /metrics, so Prometheus needs one: set serviceMonitor.bearerTokenSecret to the name and key of a Secret" -}}
{{- end -}}
