apiVersion: v1
kind: Service
metadata:
  {{- include "alula.metadata" . | nindent 2 }}
  annotations: {{ include "alula.texts" .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  # A session's options and tables are on one replica.
  sessionAffinity: ClientIP
  selector:
    {{- include "alula.selector" . | nindent 4 }}
    app.kubernetes.io/component: serve
  ports:
    - { name: flight, port: 50051, targetPort: flight }
    - { name: http, port: 8080, targetPort: http }
{{- if .Values.workers.replicas }}
---
# Its name resolves to every ready worker.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "alula.name" . }}-workers
  {{- include "alula.labels" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "alula.selector" . | nindent 4 }}
    app.kubernetes.io/component: worker
  ports:
    - { name: flight, port: 50051, targetPort: flight }
{{- end }}
