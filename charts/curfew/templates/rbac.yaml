{{- $name := include "curfew.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "curfew.labels" . | nindent 4 }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.namespaces) }}
{{- range $namespace := .Values.namespaces | default (list "") }}
---
# All that the operator may do. It cannot read Secrets or logs, or exec into a pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}-operator
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "curfew.labels" $ | nindent 4 }}
rules:
  # Follow runs, create sub-agents and successors, and delete a run when its ttlAfterFinished is over.
  - apiGroups: [curfew.dev]
    resources: [agentruns]
    verbs: [get, list, watch, create, delete]
  # Record what became of a run.
  - apiGroups: [curfew.dev]
    resources: [agentruns/status]
    verbs: [patch]
  # Resolve a run's limits.
  - apiGroups: [curfew.dev]
    resources: [agentrunpolicies]
    verbs: [list]
  - apiGroups: [curfew.dev]
    resources: [agentruntemplates{{ if not $namespace }}, clusteragentruntemplates{{ end }}]
    verbs: [get]
  # Keep the quotas' counts.
  - apiGroups: [curfew.dev]
    resources: [agentrunquotas{{ if not $namespace }}, clusteragentrunquotas{{ end }}]
    verbs: [get, list, watch]
  - apiGroups: [curfew.dev]
    resources: [agentrunquotas/status{{ if not $namespace }}, clusteragentrunquotas/status{{ end }}]
    verbs: [patch]
  # Read a namespace's labels, for quotas and cluster templates.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # Create and follow a run's pod. Patch lifts its scheduling gate, gives its gateway orders and
  # lowers its deadline. Delete is for a pod that is stopped before it has a node.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # Make a workspace, and note on it which runs own it and which has it. Some clusters let only those who may delete
  # a claim add an owner. The operator itself deletes none.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, create, patch, delete]
  {{- if ($.Values.relay).enabled }}
  # Keep the one policy that fences a namespace's runs. RBAC cannot limit `create` to a name.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [curfew-fence]
    verbs: [get, patch]
  {{- end }}
  # Tell `kubectl describe` what happened.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}-operator
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "curfew.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}-operator
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
