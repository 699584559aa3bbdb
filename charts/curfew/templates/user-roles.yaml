{{- if .Values.userRoles.create -}}
# None of these may write an AgentRunPolicy: as with a LimitRange, that is for the platform's team.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "curfew.name" . }}-viewer
  labels:
    {{- include "curfew.labels" . | nindent 4 }}
    {{- if .Values.userRoles.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  # See runs, and the policies that limit them.
  - apiGroups: [curfew.dev]
    resources: [agentruns, agentrunpolicies]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "curfew.name" . }}-stopper
  labels: {{- include "curfew.labels" . | nindent 4 }}
rules:
  # A stop is an annotation, so it takes patch. The spec is immutable, so no budget can be raised.
  - apiGroups: [curfew.dev]
    resources: [agentruns]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "curfew.name" . }}-editor
  labels:
    {{- include "curfew.labels" . | nindent 4 }}
    {{- if .Values.userRoles.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  # Start, stop and delete runs. Their status stays the operator's alone.
  - apiGroups: [curfew.dev]
    resources: [agentruns]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
