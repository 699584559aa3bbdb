apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "curfew.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "curfew.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "curfew.config" . | nindent 4 }}
