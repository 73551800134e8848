{{- define "evalsieve.pod" -}}
{{- $config := include "evalsieve.config" . -}}
{{- $secondsToLeaveServices := 5 -}}
{{- $secondsToExit := 5 -}}
metadata:
  labels:
    {{- merge (include "evalsieve.labels" (list . "sampler") | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- /* Listeners, storage, the ledger and routing are read only at start, so a change rolls the pods. */}}
    {{- merge (dict "checksum/config" (sha256sum $config)) .Values.podAnnotations | toYaml | nindent 4 }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
  {{- range $key := list "serviceAccountName" "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
  {{- with get $.Values $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with .Values.podSecurityContext }}
  securityContext:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: evalsieve
      {{- with .Values.image }}
      {{- if .digest }}
      image: {{ printf "%s@%s" .repository .digest | quote }}
      {{- else }}
      image: {{ printf "%s:%s" .repository (.tag | default $.Chart.AppVersion) | quote }}
      {{- end }}
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      args:
        - run
        - --config=/etc/evalsieve/evalsieve.yaml
        - --drain-timeout={{ sub .Values.terminationGracePeriodSeconds (add $secondsToLeaveServices $secondsToExit) }}s
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      {{- $env := .Values.extraEnvs | default list }}
      {{- if .Values.valkey.enabled }}
      {{- $env = prepend $env (include "evalsieve.valkeyPassword" . | fromYaml) }}
      {{- end }}
      {{- with $env }}
      env:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.extraEnvsFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        {{- range include "evalsieve.receivers" . | fromYamlArray }}
        - name: {{ .name }}
          containerPort: {{ .port }}
          {{- if and (eq $.Values.mode "daemonset") $.Values.hostPorts }}
          hostPort: {{ .port }}
          {{- end }}
        {{- end }}
        - name: admin
          containerPort: {{ include "evalsieve.adminPort" . }}
      lifecycle:
        {{- /* SIGTERM closes the listeners at once, before every node has stopped sending here. */}}
        preStop:
          sleep:
            seconds: {{ $secondsToLeaveServices }}
      {{- range $key := list "startupProbe" "livenessProbe" "readinessProbe" "resources" "securityContext" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      volumeMounts:
        - name: config
          mountPath: /etc/evalsieve
          readOnly: true
        {{- if eq .Values.mode "statefulset" }}
        - name: storage
          mountPath: {{ (fromYaml $config).storage.directory | quote }}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "evalsieve.fullname" . }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{- define "evalsieve.kind" -}}
{{- get (dict "deployment" "Deployment" "statefulset" "StatefulSet" "daemonset" "DaemonSet") .Values.mode -}}
{{- end -}}
