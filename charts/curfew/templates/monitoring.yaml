{{- define "curfew.monitoringMetadata" -}}
name: {{ include "curfew.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- merge (include "curfew.labels" . | fromYaml) .Values.monitoring.labels | toYaml | nindent 2 }}
{{- end -}}

{{- if .Values.monitoring.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "curfew.monitoringMetadata" . | nindent 2 }}
spec:
  # Prometheus scrapes each pod, so the Service needs no address.
  clusterIP: None
  selector: {{- include "curfew.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "curfew.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "curfew.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.monitoring.serviceMonitor.interval }}
      # Keeps `namespace` as the run's, where Prometheus would put the operator's.
      honorLabels: true
{{- end }}

{{- if .Values.monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "curfew.monitoringMetadata" . | nindent 2 }}
spec:
  groups:
    - name: curfew
      {{- $rules := list }}
      {{- range .Files.Get "monitoring/alerts.yaml" | fromYamlArray }}
      {{- if not (has .alert $.Values.monitoring.alerts.except) }}{{ $rules = append $rules . }}{{ end }}
      {{- end }}
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}

{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "curfew.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "curfew.labels" . | fromYaml) .Values.monitoring.dashboard.labels | toYaml | nindent 4 }}
data:
  curfew.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
