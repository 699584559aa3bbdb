# All that one team's namespace needs. See docs/teams.md.
apiVersion: curfew.dev/v1alpha1
kind: AgentRunQuota
metadata: {name: team}
spec:
  maxRunning: 10
  limits: [{period: Day, costUSD: 50}, {period: Month, costUSD: 600}]
  timeZone: Europe/Berlin
---
# The cloud's role trusts this account. Only gateways get its tokens.
apiVersion: v1
kind: ServiceAccount
metadata: {name: agents}
---
# By this account's tokens the archive knows the team.
apiVersion: v1
kind: ServiceAccount
metadata: {name: curfew-archive-member}
---
# For the team's pipelines and programs.
apiVersion: v1
kind: ServiceAccount
metadata: {name: submitter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: submitter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: agents-member}
subjects: [{kind: ServiceAccount, name: submitter}]
