{{/*
Names in the release's namespace are fixed. So are those of the controller's key, Lease and
records, and Helm thus refuses a second release that would share them.
*/}}

{{/* The prefix of RBAC objects outside the release's namespace. */}}
{{- define "sluice.qualified" -}}
sluice:{{ .Release.Namespace }}
{{- end }}

{{- define "sluice.labels" -}}
app.kubernetes.io/name: sluice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the component. */}}
{{- define "sluice.selector" -}}
app.kubernetes.io/name: sluice
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root and a name. */}}
{{- define "sluice.metadata" -}}
{{- $root := first . -}}
name: {{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "sluice.labels" $root | nindent 2 }}
{{- end }}

{{- define "sluice.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | replace "+" "_" }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "sluice.gitSecret" -}}
{{ if .Values.git.token }}sluice-git{{ else }}{{ .Values.git.secretName }}{{ end }}
{{- end }}

{{- define "sluice.caConfigMap" -}}
{{ if .Values.ca.certificates }}sluice-ca{{ else }}{{ .Values.ca.configMapName }}{{ end }}
{{- end }}

{{/* Takes a flag's name and value, and gives nothing for an empty one. The kubelet would expand "$(NAME)". */}}
{{- define "sluice.flag" -}}
{{- if last . }}
- {{ printf "--%s=%v" (first .) (last .) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
