apiVersion: v1
kind: Service
metadata:
  {{- include "evalsieve.metadata" (list . "sampler") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  internalTrafficPolicy: {{ eq .Values.mode "daemonset" | ternary "Local" "Cluster" }}
  selector:
    {{- include "evalsieve.selector" (list . "sampler") | nindent 4 }}
  ports:
    {{- range include "evalsieve.receivers" . | fromYamlArray }}
    - name: {{ .name }}
      port: {{ .port }}
      targetPort: {{ .name }}
      {{- /* A mesh that is told the protocol expects it in the clear. */}}
      appProtocol: {{ .tls | ternary "tls" .protocol }}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "evalsieve.metadata" (list . "admin") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "evalsieve.selector" (list . "sampler") | nindent 4 }}
  ports:
    - name: admin
      port: {{ include "evalsieve.adminPort" . }}
      targetPort: admin
{{- with include "evalsieve.handoverPort" . }}
---
{{- /* Apart from the first, which in a DaemonSet leads only to the pod that is stopping. */}}
apiVersion: v1
kind: Service
metadata:
  {{- include "evalsieve.metadata" (list $ "handover") | nindent 2 }}
spec:
  selector:
    {{- include "evalsieve.selector" (list $ "sampler") | nindent 4 }}
  ports:
    - name: otlp-http
      port: {{ . }}
      targetPort: otlp-http
      appProtocol: http
{{- end }}
