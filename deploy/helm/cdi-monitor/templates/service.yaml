apiVersion: v1
kind: Service
metadata:
  name: {{ include "cdi.name" . }}
  labels: {{- include "cdi.labels" . | nindent 4 }}
spec:
  selector: {{- include "cdi.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
