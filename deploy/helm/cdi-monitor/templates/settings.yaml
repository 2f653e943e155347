apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cdi.name" . }}
  labels: {{- include "cdi.labels" . | nindent 4 }}
data:
  settings.toml: {{ required "give the settings, with a horizon: --set-file settings=settings.toml" .Values.settings | toJson }}
{{- if not .Values.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "cdi.name" . }}
  labels: {{- include "cdi.labels" . | nindent 4 }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace (include "cdi.name" .) | dig "data" "token" (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
