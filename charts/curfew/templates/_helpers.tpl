{{- define "curfew.name" -}}
{{- ternary .Release.Name (printf "%s-curfew" .Release.Name) (contains "curfew" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "curfew.selector" -}}
app.kubernetes.io/name: curfew
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "curfew.labels" -}}
{{ include "curfew.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "curfew.image" -}}
{{- with .Values.image -}}
{{- required "No image is set, and none is published. Build the Dockerfile, push it, and pass --set image.repository=REGISTRY/curfew (see docs/install.md)." .repository -}}
{{- if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* The operator's --config file. */}}
{{- define "curfew.config" -}}
{{- $gateway := dict "image" (include "curfew.image" .) "imagePullPolicy" .Values.image.pullPolicy -}}
{{- range $key, $value := .Values.gateway }}{{ if $value }}{{ $_ := set $gateway $key $value }}{{ end }}{{ end -}}
{{- toYaml (dict "gateway" $gateway "policy" .Values.policy) -}}
{{- end -}}
