{{/* A Kubernetes quantity (512Mi, 1.5G, 1e9) in whole MiB. The schema has checked its form. */}}
{{- define "evalsieve.mib" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- divf (mulf (trimSuffix $unit (toString .)) (get $units $unit)) 1048576 | floor | int64 -}}
{{- end -}}

{{/* The memory limit of a `resources` value in MiB, or nothing. */}}
{{- define "evalsieve.memoryMib" -}}
{{- with ((.).limits).memory }}{{ include "evalsieve.mib" . }}{{ end -}}
{{- end -}}

{{/* The configuration file: `config`, and what follows from the other values. */}}
{{- define "evalsieve.config" -}}
{{- $config := deepCopy .Values.config -}}

{{- /* evalsieve reads a null protocol as "on, at localhost", and Helm does not always remove a null. */ -}}
{{- $protocols := (($config.receivers).otlp).protocols | default dict -}}
{{- range $name, $listener := $protocols -}}
  {{- if not $listener }}{{ $_ := unset $protocols $name }}{{ end -}}
{{- end -}}

{{- /* The process peaks within 1.25 times its limit, so three quarters leaves the container 6% spare. */ -}}
{{- $memory := include "evalsieve.memoryMib" .Values.resources -}}
{{- if and $memory (not $config.memory_limit_mib) -}}
  {{- $_ := set $config "memory_limit_mib" (div (mul $memory 3) 4) -}}
{{- end -}}

{{- if eq .Values.mode "statefulset" -}}
  {{- $size := div (mul (include "evalsieve.mib" .Values.persistence.size) 4) 5 -}}
  {{- $storage := dict "directory" "/var/lib/evalsieve" "max_size_mib" $size -}}
  {{- $_ := set $config "storage" (merge ($config.storage | default dict) $storage) -}}
{{- end -}}

{{- if .Values.valkey.enabled -}}
  {{- $url := printf "redis://%s-valkey:6379" (include "evalsieve.fullname" .) -}}
  {{- $ledger := dict "url" $url "password" "${env:VALKEY_PASSWORD}" -}}
  {{- $_ := set $config "ledger" (merge $ledger ($config.ledger | default dict)) -}}
{{- end -}}

{{- with include "evalsieve.handoverPort" . -}}
  {{- $_ := set $config.ledger "handover" (printf "http://%s-handover:%s" (include "evalsieve.fullname" $) .) -}}
{{- end -}}

{{- toYaml $config -}}
{{- end -}}

{{/* The port at which replicas hand over to each other, if the chart sets that up. It cannot know a certificate's names. */}}
{{- define "evalsieve.handoverPort" -}}
{{- if and (include "evalsieve.hasLedger" .) (not (hasKey (.Values.config.ledger | default dict) "handover")) -}}
  {{- range include "evalsieve.receivers" . | fromYamlArray -}}
    {{- if and (eq .protocol "http") (not .tls) }}{{ .port }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The port of a listener. Takes (list KEY LISTENER). */}}
{{- define "evalsieve.port" -}}
{{- $endpoint := (last .).endpoint | default "" | toString -}}
{{- if or (not (regexMatch ":[1-9][0-9]*$" $endpoint)) (regexMatch "^(localhost:|127\\.|\\[::1\\])" $endpoint) -}}
  {{- fail (printf "config.%s.endpoint is %q, but Services and probes need a fixed port that is open beyond localhost: write 0.0.0.0:PORT, or [::]:PORT for IPv6" (first .) $endpoint) -}}
{{- end -}}
{{- regexFind "[0-9]+$" $endpoint -}}
{{- end -}}

{{- define "evalsieve.adminPort" -}}
{{- include "evalsieve.port" (list "admin" .Values.config.admin) -}}
{{- end -}}

{{/* The receivers that are on, as a YAML list. The ports are named as in the Collector's chart. */}}
{{- define "evalsieve.receivers" -}}
{{- range $protocol, $name := dict "grpc" "otlp" "http" "otlp-http" }}
{{- with get ((($.Values.config.receivers).otlp).protocols | default dict) $protocol }}
- name: {{ $name }}
  protocol: {{ $protocol }}
  port: {{ include "evalsieve.port" (list (print "receivers.otlp.protocols." $protocol) .) }}
  tls: {{ not (empty .tls) }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Not empty if more than one replica can run. */}}
{{- define "evalsieve.severalReplicas" -}}
{{- $most := .Values.autoscaling.enabled | ternary .Values.autoscaling.maxReplicas .Values.replicaCount -}}
{{- if or (eq .Values.mode "daemonset") (gt (int $most) 1) }}true{{ end -}}
{{- end -}}

{{/* Not empty if there is a ledger. */}}
{{- define "evalsieve.hasLedger" -}}
{{- if or .Values.valkey.enabled (.Values.config.ledger).url }}true{{ end -}}
{{- end -}}

{{/* The keys of the budgets and throttles that are set, with commas between them. */}}
{{- define "evalsieve.limits" -}}
{{- $scopes := dict "config.sampling" .Values.config.sampling -}}
{{- range $app, $limits := (.Values.config.sampling).per_app -}}
  {{- $_ := set $scopes (print "config.sampling.per_app." $app) $limits -}}
{{- end -}}
{{- $keys := list -}}
{{- range $key, $scope := $scopes -}}
  {{- if ($scope).cost_budget }}{{ $keys = append $keys (print $key ".cost_budget") }}{{ end -}}
  {{- if ($scope).monthly_budget }}{{ $keys = append $keys (print $key ".monthly_budget") }}{{ end -}}
  {{- if ($scope).throttle }}{{ $keys = append $keys (print $key ".throttle") }}{{ end -}}
{{- end -}}
{{- join ", " $keys -}}
{{- end -}}
