{{- define "cdi.name" -}}
{{ ternary .Release.Name (printf "%s-cdi-monitor" .Release.Name) (contains "cdi-monitor" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "cdi.labels" -}}
app.kubernetes.io/name: cdi-monitor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cdi.secret" -}}
{{ .Values.existingSecret | default (include "cdi.name" .) }}
{{- end }}
