{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "evalsieve.metadata" (list . "sampler") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "evalsieve.selector" (list . "sampler") | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egressRules }}, Egress{{ end }}]
  ingress:
    - ports:
        {{- range include "evalsieve.receivers" . | fromYamlArray }}
        - port: {{ .port }}
        {{- end }}
      {{- with .Values.networkPolicy.allowIngressFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports:
        - port: {{ include "evalsieve.adminPort" . }}
      {{- with .Values.networkPolicy.allowAdminFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if include "evalsieve.hasLedger" . }}
    - ports: [{port: otlp-http}]
      from:
        - podSelector:
            matchLabels:
              {{- include "evalsieve.selector" (list . "sampler") | nindent 14 }}
    {{- end }}
  {{- with .Values.networkPolicy.egressRules }}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- if $.Values.valkey.enabled }}
    - ports:
        - port: 6379
      to:
        - podSelector:
            matchLabels:
              {{- include "evalsieve.selector" (list $ "valkey") | nindent 14 }}
    {{- end }}
    {{- if include "evalsieve.hasLedger" $ }}
    - ports: [{port: otlp-http}]
      to:
        - podSelector:
            matchLabels:
              {{- include "evalsieve.selector" (list $ "sampler") | nindent 14 }}
    {{- end }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if .Values.valkey.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "evalsieve.metadata" (list . "valkey") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "evalsieve.selector" (list . "valkey") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 6379
      from:
        - podSelector:
            matchLabels:
              {{- include "evalsieve.selector" (list . "sampler") | nindent 14 }}
{{- end }}
{{- end }}
