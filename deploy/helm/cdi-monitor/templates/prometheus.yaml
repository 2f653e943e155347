{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "cdi.name" . }}
  labels: {{ include "cdi.labels" . | fromYaml | merge dict .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "cdi.labels" . | nindent 6 }}
  endpoints:
    - port: http
      interval: 30s
      authorization:
        credentials: {name: {{ include "cdi.secret" . | quote }}, key: token}
      # The rules need this job. A pod's address changes at a restart, which would restart every alert.
      relabelings:
        - {action: replace, targetLabel: job, replacement: cdi-monitor}
        - {action: replace, targetLabel: instance, replacement: "{{ .Release.Namespace }}/{{ include "cdi.name" . }}"}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "cdi.name" . }}
  labels: {{ include "cdi.labels" . | fromYaml | merge dict .Values.prometheusRule.labels | toJson }}
spec: {{- .Files.Get "files/rules.yml" | nindent 2 }}
{{- end }}
