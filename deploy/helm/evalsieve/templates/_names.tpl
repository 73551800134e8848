{{- define "evalsieve.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* 52 characters, since a StatefulSet puts its name and an 11-character suffix in a label. */}}
{{- define "evalsieve.fullname" -}}
{{- $name := include "evalsieve.name" . -}}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $full | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "evalsieve.selector" -}}
{{- $root := first . -}}
app.kubernetes.io/name: {{ include "evalsieve.name" $root | quote }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "evalsieve.labels" -}}
{{- $root := first . -}}
{{ include "evalsieve.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end -}}

{{/* Takes (list $ COMPONENT). The sampler's objects have the full name, and the others add their component. */}}
{{- define "evalsieve.metadata" -}}
{{- $root := first . -}}
name: {{ include "evalsieve.fullname" $root }}{{ if ne (last .) "sampler" }}-{{ last . }}{{ end }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "evalsieve.labels" . | nindent 2 }}
{{- end -}}

{{- define "evalsieve.valkeyPassword" -}}
name: VALKEY_PASSWORD
valueFrom:
  secretKeyRef:
    name: {{ .Values.valkey.existingSecret | default (printf "%s-valkey" (include "evalsieve.fullname" .)) | quote }}
    key: password
{{- end -}}
