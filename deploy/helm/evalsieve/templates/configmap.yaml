apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "evalsieve.metadata" (list . "sampler") | nindent 2 }}
data:
  evalsieve.yaml: |
    {{- include "evalsieve.config" . | nindent 4 }}
