{{- if .Values.userRoles.create -}}
# None of these may write a policy or a quota: as with a ResourceQuota, that is for the platform's team.
# Nor a template, whose author decides what pod its users get.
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
  # See runs, their templates, and the policies and quotas that limit them.
  - apiGroups: [curfew.dev]
    resources:
      [agentruns, agentruntemplates, clusteragentruntemplates, agentrunpolicies, agentrunquotas, clusteragentrunquotas]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "curfew.name" . }}-stopper
  labels: {{- include "curfew.labels" . | nindent 4 }}
rules:
  # A stop or a hold is an annotation, so it takes patch. The admission policy keeps that from editing a budget.
  - apiGroups: [curfew.dev]
    resources: [agentruns]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "curfew.name" . }}-approver
  labels: {{- include "curfew.labels" . | nindent 4 }}
rules:
  # Approve, deny and resolve calls. An answer is an annotation, and the admission policy asks for the verb.
  - apiGroups: [curfew.dev]
    resources: [agentruns]
    verbs: [get, list, watch, patch, approve]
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
  # Start, extend, stop and delete runs, and answer their calls. Their status stays the operator's alone.
  - apiGroups: [curfew.dev]
    resources: [agentruns]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection, approve]
{{- end }}
