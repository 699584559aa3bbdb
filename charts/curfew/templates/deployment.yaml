apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "curfew.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "curfew.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "curfew.selector" . | nindent 6 }}
  # Two operators at once are safe, so the old one goes only when the new one is ready.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (include "curfew.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # Each pod carries its settings, so a replica of an older version never reads newer ones.
        curfew.dev/config: |
          {{- include "curfew.config" . | nindent 10 }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "curfew.name" . }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- $ours := dict "labelSelector" (dict "matchLabels" (include "curfew.selector" $ | fromYaml)) }}
        {{- range . }}
        - {{ ternary . (merge (deepCopy .) $ours) (hasKey . "labelSelector") | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "curfew.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - --config=/etc/curfew/config.yaml
            - {{ printf "--listen=%s:8080" .Values.listenHost | quote }}
            - --log-format={{ .Values.logFormat }}
            {{- if (.Values.relay).enabled }}
            - --relay-key=/etc/curfew-relay/key
            {{- end }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
          {{- with concat (.Values.env | default list) (include "curfew.notificationsEnv" . | fromYamlArray) }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Fails when a watch has stalled, and a restart lists everything anew.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/curfew, readOnly: true}
            {{- if (.Values.relay).enabled }}
            - {name: relay-key, mountPath: /etc/curfew-relay, readOnly: true}
            {{- end }}
      volumes:
        {{- if (.Values.relay).enabled }}
        - name: relay-key
          secret: {secretName: {{ include "curfew.relaySecret" . | quote }}}
        {{- end }}
        - name: config
          downwardAPI:
            items:
              - {path: config.yaml, fieldRef: {fieldPath: "metadata.annotations['curfew.dev/config']"}}
