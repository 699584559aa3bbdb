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

{{- define "curfew.relaySelector" -}}
app.kubernetes.io/name: curfew-relay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "curfew.relaySecret" -}}
{{- .Values.relay.existingSecret | default (printf "%s-relay" (include "curfew.name" .)) -}}
{{- end -}}

{{- define "curfew.image" -}}
{{- with .Values.image -}}
{{- required "No image is set, and none is published. Build the Dockerfile, push it, and pass --set image.repository=REGISTRY/curfew (see docs/install.md)." .repository -}}
{{- if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* For the spec of an admission policy's binding. */}}
{{- define "curfew.ownNamespaces" -}}
  {{- with .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
{{- end -}}

{{- define "curfew.notificationsEnv" -}}
{{- $given := .Values.notifications | default dict -}}
{{- range $value, $variable := dict "url" "URL" "signingKey" "KEY" "caBundle" "CA" -}}
{{- with get $given $value }}
{{- if not $given.url }}{{ fail (printf "notifications.%s is set, so set notifications.url too" $value) }}{{ end }}
- {name: CURFEW_NOTIFY_{{ $variable }}, valueFrom: {{ toJson . }}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The operator's --config file. */}}
{{- define "curfew.config" -}}
{{- $gateway := dict "image" (include "curfew.image" .) "imagePullPolicy" .Values.image.pullPolicy -}}
{{- range $key, $value := .Values.gateway }}{{ if $value }}{{ $_ := set $gateway $key $value }}{{ end }}{{ end -}}
{{- $policy := deepCopy .Values.policy -}}
{{- range $half, $limits := pick $policy "default" "max" -}}
{{- include "curfew.tidy" (list (printf "policy.%s" $half) $limits) -}}
{{- include "curfew.tidy" (list (printf "policy.%s.budget" $half) $limits.budget) -}}
{{- end -}}
{{- $prices := deepCopy .Values.prices -}}
{{- range $prices }}{{ include "curfew.tidy" (list "prices" .) }}{{ end -}}
{{- $config := dict "gateway" $gateway "policy" $policy "prices" $prices -}}
{{- $_ := set $config "namesAreVouched" .Values.admissionPolicy.enabled -}}
{{- if (.Values.archive).enabled -}}
{{- $_ := set $config "keepFinishedRuns" (.Values.archive.keepFinishedRuns | default "5m") -}}
{{- end -}}
{{- if (.Values.relay).enabled -}}
{{- $relay := dict "namespace" .Release.Namespace "service" (printf "%s-relay" (include "curfew.name" .)) -}}
{{- $_ := set $relay "labels" (include "curfew.relaySelector" . | fromYaml) -}}
{{- $_ := set $config "relay" $relay -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* Does for a mapping what the schema cannot: bounds its durations, and reads dollars, of which --set makes text. */}}
{{- define "curfew.tidy" -}}
{{- $path := first . }}{{ $fields := last . -}}
{{- range $key, $value := $fields -}}
{{- if contains "USD" $key -}}
{{- $_ := set $fields $key (float64 $value) -}}
{{- else if regexMatch "[tT]imeout$|^wrapUp$|^gracePeriod$" $key -}}
{{- $least := get (dict "wrapUp" "0s" "gracePeriod" "1s") $key | default "1ms" -}}
{{- $start := now }}{{ $end := mustDateModify $value $start -}}
{{- if or ($end.Before (mustDateModify $least $start)) ($end.After (mustDateModify "720h" $start)) -}}
{{- fail (printf "%s.%s: must be from %s to 720h" $path $key $least) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
