{{- if (.Values.relay).enabled -}}
{{- $relay := .Values.relay -}}
{{- $name := printf "%s-relay" (include "curfew.name" .) -}}
{{- $selector := include "curfew.relaySelector" . | fromYaml -}}
{{- $labels := merge (deepCopy $selector) (include "curfew.labels" . | fromYaml) -}}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: {{ $relay.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (deepCopy $labels) $relay.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml $relay.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # It exits sooner, once its tunnels have ended.
      terminationGracePeriodSeconds: {{ $relay.terminationGracePeriodSeconds }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
      containers:
        - name: relay
          image: {{ include "curfew.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - relay
            - {{ printf "--listen=%s:7474" .Values.listenHost | quote }}
            - {{ printf "--probe=%s:7475" .Values.listenHost | quote }}
            - --key=/etc/curfew-relay/key
          {{- with $relay.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: tunnels, containerPort: 7474}
            - {name: probe, containerPort: 7475}
          readinessProbe:
            tcpSocket: {port: probe}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml $relay.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: key, mountPath: /etc/curfew-relay, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: {{ include "curfew.relaySecret" . | quote }}}
---
apiVersion: v1
kind: Service
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - {name: tunnels, port: 7474, targetPort: tunnels}
    - {name: probe, port: 7475, targetPort: probe}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
---
# The probe's port is open to all, so that only a pod's own fence can be what keeps it from there.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7475}]
    - ports: [{port: 7474}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {curfew.dev/fenced: "true"}
---
# A fenced pod has no DNS, so the operator gives it the Service's address.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ $name | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "curfew.name" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- if not $relay.existingSecret }}
---
# It signs the tickets of live runs, so an upgrade keeps it.
apiVersion: v1
kind: Secret
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  key: {{ ((lookup "v1" "Secret" .Release.Namespace $name).data).key | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
{{- end }}
