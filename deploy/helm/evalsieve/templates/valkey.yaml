{{- if .Values.valkey.enabled }}
{{- if not .Values.valkey.existingSecret }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (printf "%s-valkey" (include "evalsieve.fullname" .)) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "evalsieve.metadata" (list . "valkey") | nindent 2 }}
data:
  password: {{ ($installed.data).password | default (randAlpha 32 | b64enc) | quote }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "evalsieve.metadata" (list . "valkey") | nindent 2 }}
spec:
  selector:
    {{- include "evalsieve.selector" (list . "valkey") | nindent 4 }}
  ports:
    - name: valkey
      port: 6379
      targetPort: valkey
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "evalsieve.metadata" (list . "valkey") | nindent 2 }}
spec:
  replicas: 1
  {{- /* Two at once would be two ledgers, each with the whole budget. */}}
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "evalsieve.selector" (list . "valkey") | nindent 6 }}
  template:
    metadata:
      {{- /* No version labels, so that a new chart does not restart the ledger along with the replicas. */}}
      labels:
        {{- include "evalsieve.selector" (list . "valkey") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- $shared := dict "imagePullSecrets" .Values.imagePullSecrets "priorityClassName" .Values.priorityClassName "securityContext" .Values.podSecurityContext }}
      {{- range $key, $value := merge $shared (pick .Values.valkey "nodeSelector" "tolerations") }}
      {{- with $value }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: valkey
          image: {{ quote .Values.valkey.image }}
          command: [valkey-server]
          {{- /* The replicas restore today's spend to an empty ledger, so it saves nothing. It must never evict. */}}
          args:
            - --requirepass
            - $(VALKEY_PASSWORD)
            - --save
            - ""
            - --maxmemory-policy
            - noeviction
            {{- with include "evalsieve.memoryMib" .Values.valkey.resources }}
            - --maxmemory
            - {{ div (mul . 3) 4 }}mb
            {{- end }}
          env:
            - {{ include "evalsieve.valkeyPassword" . | indent 14 | trim }}
          ports:
            - name: valkey
              containerPort: 6379
          readinessProbe:
            tcpSocket: {port: valkey}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: valkey}
          {{- with .Values.valkey.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.securityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}
