# The one image, for the operator and for every run's gateway. None is published: build the
# Dockerfile, and push it where your nodes can pull it.
image:
  # Required, as in registry.example.com/curfew.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # As in sha256:..., and wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent

# For the operator's pod, as in [{name: registry}]. Runs have gateway.imagePullSecrets.
imagePullSecrets: []

# The namespaces whose runs this release handles. Empty means all. With names, the operator gets a
# Role in each and no right outside them, so it ignores ClusterAgentRunQuotas. They must exist.
namespaces: []

# Defaults for the gateway, the sidecar in each run's pod. A run's spec.gateway overrides them.
gateway:
  # Both requests and limits, so that a namespace's ResourceQuota admits the pod.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {cpu: "1", memory: 512Mi}
  # As a container's env: HTTPS_PROXY and NO_PROXY for an egress proxy, OTEL_* for traces.
  env: []
  # A private CA to trust as well, as in {configMapKeyRef: {name: company-ca, key: ca.crt}}.
  # That ConfigMap must be in each run's namespace.
  caBundle: {}
  # Added to each run's pod. These Secrets must be in each run's namespace. Kubernetes gives a service
  # account's pull secrets only to a pod that has none, so list those here as well.
  imagePullSecrets: []

# The cluster-wide AgentRunPolicy. `default` and `max` take budget, toolTimeout and toolIdleTimeout.
policy:
  # For what neither a run nor its namespace's policies set, as in {budget: {timeout: 30m}}.
  default: {}
  # A run that asks for more is Rejected, as in {budget: {timeout: 4h, costUSD: 50}}.
  max: {}
  # What runs may reach, as in {models: ["claude-*"], providerURLs: ["https://api.anthropic.com"]}.
  # Also toolServerURLs, networkURLs, ownPrices and otherEndpoints.
  allow: {}
  # Rejects a run that has no `network`.
  requireNetworkFence: false

# Prices for all runs, which add to the built-in list or override it. As a provider's own, as in
# [{model: "in-house-*", inputUSDPerMillionTokens: 0.5, outputUSDPerMillionTokens: 2}].
prices: []

admissionPolicy:
  # The operator makes a pod for whoever creates an AgentRun. This keeps that to those who may
  # create pods in the namespace themselves, or may `use` the run's template. Turn it off only if
  # you check the same elsewhere.
  enabled: true

userRoles:
  # ClusterRoles for people and pipelines: <release>-viewer, -stopper and -editor.
  create: true
  # Add the viewer to the built-in `view` role, and the editor to `edit` and `admin`.
  aggregate: true

monitoring:
  # For the ServiceMonitor and the PrometheusRule, where your Prometheus selects them by label.
  labels: {}
  # This and the alerts need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
  alerts:
    enabled: false
    # Alerts to leave out, as in [CurfewRunLost]. They are in monitoring/alerts.yaml.
    except: []
  # A ConfigMap, with the label that Grafana's sidecar looks for.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# Posts to a webhook when a run needs a person or ends badly, or a quota is nearly spent.
notifications:
  # Turns them on, as in {secretKeyRef: {name: curfew-notices, key: url}}.
  url: {}
  # Signs them, with whsec_ and base64, as in {secretKeyRef: {name: curfew-notices, key: key}}.
  signingKey: {}
  # A private CA to trust as well, as in {configMapKeyRef: {name: company-ca, key: ca.crt}}.
  caBundle: {}
  # With networkPolicy: an egress rule for the receiver, or for the proxy that `env` names.
  egress:
    ports: [{port: 443}]

# Keeps runs and their ledgers after their pods are gone, for `curfew usage` and `curfew ui`.
archive:
  enabled: false
  # PostgreSQL in place of SQLite on a volume, as in {secretKeyRef: {name: curfew-database, key: url}}.
  databaseURL: {}
  # How long a finished run's calls are kept. Its totals stay. Empty means for ever.
  retention: 90d
  # A shorter ttlAfterFinished waits this long, so that the archive sees the run even if it was restarting.
  keepFinishedRuns: 5m
  # A second pod, the door, through which a team reads its own namespace and no other.
  members:
    enabled: false
    # Who may reach the door. What they read there is decided in each namespace.
    groups: [system:authenticated]
    resources:
      requests: {cpu: 10m, memory: 96Mi}
      limits: {cpu: "1", memory: 512Mi}
    podAnnotations: {}
  volume:
    size: 10Gi
    # Empty means the cluster's default class.
    storageClassName: ""
    # A claim of your own, such as one that was restored from a snapshot.
    existingClaim: ""
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {cpu: "1", memory: 512Mi}
  env: []
  podAnnotations: {}
  podLabels: {}
  # The group lets the image's user write to the volume. Set it to null where your platform picks one.
  podSecurityContext:
    runAsNonRoot: true
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}

# The one peer of fenced pods, which runs with `network` need. It reaches a private address only for
# a host that policy.allow names without a *.
relay:
  enabled: false
  replicas: 2
  # A Secret of your own with a random `key`. Set it where the chart is rendered without a cluster,
  # as by Argo CD: each sync would make a new key, and cut off the live runs.
  existingSecret: ""
  # HTTPS_PROXY, HTTP_PROXY and NO_PROXY, for an egress proxy.
  env: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {cpu: "1", memory: 512Mi}
  # How long a replica that is replaced lets its open tunnels go on.
  terminationGracePeriodSeconds: 600
  podAnnotations: {}
  podLabels: {}

crds:
  # Set to false for each release after the first, since only one can own the CRDs.
  install: true

# The rest is for the operator's own pod.

# One is enough: budgets hold while it is down. Two are safe, and both work.
replicas: 1
# The address for probes and metrics, on port 8080. On an IPv6-only cluster use "[::]".
listenHost: 0.0.0.0
resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {cpu: "2", memory: 512Mi}
env: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# One with no labelSelector gets the operator's, as in
# [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}].
topologySpreadConstraints: []
# With two replicas, a drain then takes one at a time.
podDisruptionBudget:
  enabled: false
# Lets the operator reach only the API server, DNS, the gateways' state port and notifications.egress.
networkPolicy:
  enabled: false
  # An egress rule. Add `to` with your API server's addresses to narrow it.
  apiServer:
    ports: [{port: 443}, {port: 6443}]
  # The peers that may scrape port 8080. Empty means all.
  metricsFrom: []
# Or json: one object a line.
logFormat: text
# These two pass Pod Security `restricted`. The user is the image's, unless your platform sets one.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
