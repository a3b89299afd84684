{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "alula.serviceAccount" . | quote }}
  {{- include "alula.labels" . | nindent 2 }}
  annotations: {{ include "alula.texts" .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
{{- end }}
