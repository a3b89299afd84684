apiVersion: v1
kind: Service
metadata:
  {{- include "alula.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  # A query, and a session's tables, are on one replica.
  sessionAffinity: ClientIP
  selector:
    {{- include "alula.selector" . | nindent 4 }}
  ports:
    - { name: flight, port: 50051, targetPort: flight }
    - { name: http, port: 8080, targetPort: http }
