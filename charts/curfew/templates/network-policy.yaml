{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "curfew.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "curfew.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "curfew.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
  egress:
    - {{ toJson .Values.networkPolicy.apiServer }}
    {{- if (.Values.notifications).url }}
    - {{ toJson .Values.notifications.egress }}
    {{- end }}
    # The gateways' state port.
    - ports: [{port: 7472}]
      to:
        - namespaceSelector: {}
          podSelector:
            matchExpressions: [{key: curfew.dev/run-uid, operator: Exists}]
    # Some clusters give the API server's address as a name.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
