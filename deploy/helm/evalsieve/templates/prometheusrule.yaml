{{- if .Values.prometheusRule.enabled }}
{{- $metadata := include "evalsieve.metadata" (list . "sampler") | fromYaml }}
{{- $group := first (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $disabled := .Values.prometheusRule.disabledAlerts | default list }}

{{- $names := list }}
{{- range $group.rules }}{{ $names = append $names .alert }}{{ end }}
{{- range $disabled }}
  {{- if not (has . $names) }}
    {{- fail (printf "prometheusRule.disabledAlerts has %q, which is none of %s" . (join ", " $names)) }}
  {{- end }}
{{- end }}

{{- /* Two releases must not alert on each other. Only the chart's own ServiceMonitor makes the labels known. */}}
{{- $scope := printf "namespace=%q,job=\"%s-admin\"" .Release.Namespace (include "evalsieve.fullname" .) }}
{{- $rules := list }}
{{- range $group.rules }}
  {{- if $.Values.serviceMonitor.enabled }}
    {{- $scoped := regexReplaceAll `(evalsieve_\w+)(?:\{([^}]*)\})?` .expr (printf "${1}{%s,${2}}" $scope) }}
    {{- $_ := set . "expr" (replace ",}" "}" $scoped) }}
  {{- end }}
  {{- if not (has .alert $disabled) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge $metadata (dict "labels" .Values.prometheusRule.extraLabels) | toYaml | nindent 2 }}
spec:
  groups:
    {{- list (set $group "rules" $rules) | toYaml | nindent 4 }}
{{- end }}
