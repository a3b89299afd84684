{{- define "alula.name" -}}
{{- ternary .Release.Name (printf "%s-alula" .Release.Name) (contains "alula" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "alula.selector" -}}
app.kubernetes.io/name: alula
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "alula.labels" -}}
labels:
  {{- include "alula.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "alula.metadata" -}}
name: {{ include "alula.name" . }}
{{ include "alula.labels" . }}
{{- end -}}
