{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "evalsieve.metadata" (list . "sampler") | nindent 2 }}
spec:
  {{- omit .Values.podDisruptionBudget "enabled" | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
  selector:
    matchLabels:
      {{- include "evalsieve.selector" (list . "sampler") | nindent 6 }}
{{- end }}
