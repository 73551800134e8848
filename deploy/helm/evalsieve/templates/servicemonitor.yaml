{{- if .Values.serviceMonitor.enabled }}
{{- $metadata := include "evalsieve.metadata" (list . "sampler") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge $metadata (dict "labels" .Values.serviceMonitor.extraLabels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "evalsieve.selector" (list . "admin") | nindent 6 }}
  endpoints:
    - port: admin
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.serviceMonitor.bearerTokenSecret }}
      authorization:
        credentials:
          {{- toYaml . | nindent 10 }}
      {{- end }}
{{- end }}
