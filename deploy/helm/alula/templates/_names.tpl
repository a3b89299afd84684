{{- define "alula.name" -}}
{{- $usual := ternary .Release.Name (printf "%s-alula" .Release.Name) (contains "alula" .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "alula.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "alula.name" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{- /* Labels and annotations must be text, and --set makes `true` a boolean. */ -}}
{{- define "alula.texts" -}}
{{- $texts := dict -}}
{{- range $name, $value := . }}{{ $_ := set $texts $name (toString $value) }}{{ end -}}
{{- toJson $texts -}}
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
