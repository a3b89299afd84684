apiVersion: v1
kind: Secret
metadata:
  {{- include "alula.metadata" . | nindent 2 }}
data:
  alula.toml: {{ .Values.config | b64enc | quote }}
  {{- $installed := dig "data" "cluster-secret" "" (lookup "v1" "Secret" .Release.Namespace (include "alula.name" .)) }}
  cluster-secret: {{ .Values.clusterSecret | toString | b64enc | default $installed | default (randAlphaNum 48 | b64enc) | quote }}
  {{- if not .Values.admin.existingSecret }}
  password: {{ required "set admin.password or admin.existingSecret" .Values.admin.password | toString | b64enc | quote }}
  {{- end }}
