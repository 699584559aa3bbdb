# All that one team's namespace needs. See docs/teams.md.
#
#   kubectl apply --namespace search -f examples/teams/team.yaml
#   curfew submit --namespace search --template helper --input "What is new?" --wait
apiVersion: curfew.dev/v1alpha1
kind: AgentRunTemplate
metadata:
  name: helper
spec:
  description: Answers one question
  budget: {timeout: 15m, queueTimeout: 2h, costUSD: 5}
  ttlAfterFinished: 168h
  # Your agent's modelProviders and toolServers go here.
  template:
    spec:
      containers:
        - name: agent
          image: python:3.12-slim
          command: [python, -c]
          args:
            - |
              import json, os, urllib.request
              result = {"achieved": True, "summary": "answered", "output": "You asked: " + os.environ["CURFEW_INPUT"]}
              call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "report_result", "arguments": result}}
              request = urllib.request.Request(os.environ["CURFEW_MCP_CURFEW_URL"], json.dumps(call).encode(), {"Content-Type": "application/json"})
              urllib.request.urlopen(request)
---
apiVersion: curfew.dev/v1alpha1
kind: AgentRunQuota
metadata:
  name: team
spec:
  maxRunning: 10
  limits:
    - {period: Day, costUSD: 50}
    - {period: Month, costUSD: 600}
  timeZone: Europe/Berlin
---
apiVersion: curfew.dev/v1alpha1
kind: AgentRunPolicy
metadata:
  name: team
spec:
  allow:
    providerURLs: ["https://api.anthropic.com", "https://api.openai.com"]
    ownPrices: false
---
# Bind the team's people to this role too. It gives no right to pods or Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: submitter
rules:
  - apiGroups: [curfew.dev]
    resources: [agentruntemplates]
    resourceNames: [helper]
    verbs: [use]
  # Create runs, follow them and stop them.
  - apiGroups: [curfew.dev]
    resources: [agentruns]
    verbs: [create, get, list, watch, patch]
  - apiGroups: [curfew.dev]
    resources: [agentrunquotas]
    verbs: [get, list]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: submitter
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: submitter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: submitter}
subjects:
  - {kind: ServiceAccount, name: submitter}
