{{- if (.Values.archive).enabled -}}
{{- $archive := .Values.archive -}}
{{- $name := printf "%s-archive" (include "curfew.name" .) -}}
{{- /* Commands find the pod by this name, and the operator's selectors pass it over. */ -}}
{{- $selector := dict "app.kubernetes.io/name" "curfew-archive" "app.kubernetes.io/instance" .Release.Name -}}
{{- $labels := merge (deepCopy $selector) (include "curfew.labels" . | fromYaml) -}}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  {{- if not $archive.databaseURL }}
  # The volume takes one pod at a time.
  strategy: {type: Recreate}
  {{- end }}
  template:
    metadata:
      labels: {{- merge (deepCopy $labels) $archive.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml $archive.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext: {{- toYaml $archive.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: archive
          image: {{ include "curfew.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - archive
            - --listen=127.0.0.1:8080
            - --log-format={{ .Values.logFormat }}
            {{- with $archive.retention }}
            - --retention={{ . }}
            {{- end }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
          env:
            {{- if $archive.databaseURL }}
            - name: CURFEW_DATABASE
              valueFrom: {{- toYaml $archive.databaseURL | nindent 16 }}
            {{- else }}
            - {name: CURFEW_DATABASE, value: /var/lib/curfew/archive.db}
            # SQLite sorts large results in files, and the root is read-only.
            - {name: SQLITE_TMPDIR, value: /var/lib/curfew}
            {{- end }}
            {{- with $archive.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: loopback, containerPort: 8080}
          # The kubelet cannot reach a pod's loopback. No other probe is needed: it exits if any part of it fails.
          startupProbe:
            exec:
              command: [python3, -Sc, "import http.client; http.client.HTTPConnection('127.0.0.1:8080').connect()"]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 900
          resources: {{- toYaml $archive.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if not $archive.databaseURL }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/curfew}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ $archive.volume.existingClaim | default $name | quote }}}
      {{- end }}
{{- if not (or $archive.databaseURL $archive.volume.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- toYaml $metadata | nindent 2 }}
  # The record outlives the release.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $archive.volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $archive.volume.size | quote }}}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.namespaces) }}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $scoped := ternary (omit $metadata "namespace") (merge (dict "namespace" $namespace) $metadata) (empty $namespace) }}
---
# All that the archive may do. It writes nothing to the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $scoped | nindent 2 }}
rules:
  # Record runs, under their templates' labels too.
  - apiGroups: [curfew.dev]
    resources: [agentruns, agentruntemplates]
    verbs: [list, watch]
  # Show quotas on the page, and hold reports against their counts.
  - apiGroups: [curfew.dev]
    resources: [agentrunquotas, clusteragentrunquotas]
    verbs: [list, watch]
  {{- if not $namespace }}
  # Learn which older runs a new ClusterAgentRunQuota counts.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- end }}
  # Learn when a gateway has a log, and read the ledger there. RBAC cannot narrow this to runs' pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $scoped | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- if or .Values.userRoles.create ($archive.members).enabled }}
---
# For `curfew usage` and `curfew ui`. Whoever is bound to it reads the runs of every team.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- merge (dict "name" (printf "%s-reader" $name)) $metadata | toYaml | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
{{- end }}
{{- end }}
