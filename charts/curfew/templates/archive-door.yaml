{{- if and (.Values.archive).enabled ((.Values.archive).members).enabled -}}
{{- $members := .Values.archive.members -}}
{{- $archive := printf "%s-archive" (include "curfew.name" .) -}}
{{- $selector := dict "app.kubernetes.io/name" "curfew-archive-door" "app.kubernetes.io/instance" .Release.Name -}}
{{- $labels := merge (deepCopy $selector) (include "curfew.labels" . | fromYaml) -}}
{{- $global := dict "name" (printf "%s-door" $archive) "labels" $labels -}}
{{- $metadata := merge (dict "namespace" .Release.Namespace) $global -}}
{{- $door := list (dict "kind" "ServiceAccount" "name" $global.name "namespace" .Release.Namespace) -}}
{{- $member := dict "name" (printf "%s-member" $archive) "labels" $labels -}}
# A StatefulSet's pod has a fixed name, so RBAC can open this one pod, and commands need no list to find it.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- merge (dict "name" "curfew-archive-door") $metadata | toYaml | nindent 2 }}
spec:
  serviceName: curfew-archive-door
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
      annotations: {{- toYaml $members.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ $global.name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: door
          image: {{ include "curfew.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - door
            - --archive-namespace={{ .Release.Namespace }}
            - --listen=127.0.0.1:8080
            - --log-format={{ .Values.logFormat }}
          ports:
            - {name: loopback, containerPort: 8080}
          startupProbe:
            exec:
              command: [python3, -Sc, "import http.client; http.client.HTTPConnection('127.0.0.1:8080').connect()"]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          resources: {{- toYaml $members.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
---
# The door reads the archive as an admin does.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $archive }}-reader}
subjects: {{- toYaml $door | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- toYaml $global | nindent 2 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- toYaml $global | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global.name }}}
subjects: {{- toYaml $door | nindent 2 }}
---
# Reaching the door gives nothing without a namespace's token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- merge (dict "name" (printf "%s-visitor" $archive)) $metadata | toYaml | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods/portforward]
    resourceNames: [curfew-archive-door-0]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- merge (dict "name" (printf "%s-visitor" $archive)) $metadata | toYaml | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $archive }}-visitor}
subjects:
  {{- range $members.groups }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
---
# Whoever is bound to this in a namespace reads that namespace's usage and ledgers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- toYaml $member | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [curfew-archive-member]
    verbs: [create]
{{- if .Values.admissionPolicy.enabled }}
---
# RBAC cannot narrow a token's audience, and a cloud may trust every account of a namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- toYaml $member | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [serviceaccounts/token]
        resourceNames: [curfew-archive-member]
        operations: [CREATE]
  validations:
    - expression: object.spec.audiences == ['curfew-archive'] && object.spec.expirationSeconds <= 600
      reason: Forbidden
      message: a token of curfew-archive-member is only for the audience curfew-archive, and for 10 minutes
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- toYaml $member | nindent 2 }}
spec:
  policyName: {{ $member.name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
