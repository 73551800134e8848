apiVersion: apps/v1
kind: {{ include "evalsieve.kind" . }}
metadata:
  {{- include "evalsieve.metadata" (list . "sampler") | nindent 2 }}
spec:
  {{- if not (or (eq .Values.mode "daemonset") .Values.autoscaling.enabled) }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "evalsieve.selector" (list . "sampler") | nindent 6 }}
  template:
    {{- include "evalsieve.pod" . | nindent 4 }}
  {{- if eq .Values.mode "statefulset" }}
  serviceName: {{ include "evalsieve.fullname" . }}-admin
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: storage
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ toJson .Values.persistence.size }}
  {{- end }}
