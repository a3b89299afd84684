apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "alula.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
