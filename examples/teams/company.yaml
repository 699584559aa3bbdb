# What the platform team applies once. See docs/teams.md.
apiVersion: curfew.dev/v1alpha1
kind: ClusterAgentRunTemplate
metadata: {name: standard}
spec:
  description: Your own agent, with the company's models
  namespaceSelector: {matchLabels: {agents: "on"}}
  open: {images: ["registry.example.com/*", "python:3.12-slim"], secrets: ["team-*"]}
  budget: {timeout: 15m, queueTimeout: 2h, costUSD: 5}
  ttlAfterFinished: 168h
  modelProviders:
    - {name: bedrock, api: Bedrock, aws: {region: eu-west-1, roleARN: "arn:aws:iam::111122223333:role/agents"}}
  template:
    spec: {serviceAccountName: agents, containers: [{name: agent}]}
---
apiVersion: curfew.dev/v1alpha1
kind: ClusterAgentRunQuota
metadata: {name: company}
spec:
  namespaceSelector: {matchLabels: {agents: "on"}}
  limits: [{period: Month, costUSD: 5000}]
  timeZone: Europe/Berlin
---
# A member's daily work, when it is bound in a namespace. It cannot read pods or Secrets, or delete runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: agents-member}
rules:
  - {apiGroups: [curfew.dev], resources: [clusteragentruntemplates], resourceNames: [standard], verbs: [use]}
  - {apiGroups: [curfew.dev], resources: [agentruns], verbs: [create, get, list, watch, patch]}
  - {apiGroups: [curfew.dev], resources: [agentruntemplates, agentrunquotas, agentrunpolicies], verbs: [get, list]}
  - {apiGroups: [""], resources: [events, pods/log], verbs: [get, list, watch]}
---
# Everyone may see which templates there are. They hold no credential.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: agents-catalog}
rules: [{apiGroups: [curfew.dev], resources: [clusteragentruntemplates], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: agents-catalog}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: agents-catalog}
subjects: [{kind: Group, name: "system:authenticated"}]
