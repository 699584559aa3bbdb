# A planner that starts three sub-agents out of its own budget. See docs/trees.md.
# Put your Curfew image in place of registry.example.com/curfew: the planner needs `curfew submit`.
#
#   kubectl create namespace agents
#   kubectl apply -f examples/trees/admission.yaml
#   kubectl apply -n agents -f examples/trees/planner.yaml
#   kubectl get agentruns -n agents -o wide --watch
apiVersion: v1
kind: ServiceAccount
metadata:
  name: planner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: planner
rules:
  # Start sub-agents, and follow them. It takes no right to stop them: they end when the planner does.
  - apiGroups: [curfew.dev]
    resources: [agentruns]
    verbs: [create, get, watch]
  # The chart lets only those who may create pods create runs. admission.yaml keeps this right from being used.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: planner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: planner}
subjects:
  - {kind: ServiceAccount, name: planner}
---
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata:
  name: planner
spec:
  # Two shares of 20 calls fit at a time, so the third sub-agent waits for what the others give back.
  budget: {timeout: 10m, toolCalls: 50}
  template:
    spec:
      serviceAccountName: planner
      containers:
        - name: planner
          image: registry.example.com/curfew:0.1.0
          command:
            - python
            - -c
            - |
              import json, os, subprocess, sys
              from concurrent.futures import ThreadPoolExecutor

              WORKER = "import os, time; time.sleep(2); print('looked into', os.environ['TOPIC'])"

              def delegate(topic):
                  worker = {
                      "name": "worker",
                      "image": "python:3.12-slim",
                      "command": ["python", "-c", WORKER],
                      "env": [{"name": "TOPIC", "value": topic}],
                  }
                  run = {
                      "apiVersion": "curfew.dev/v1alpha1",
                      "kind": "AgentRun",
                      "metadata": {"generateName": f"{topic}-"},
                      "spec": {
                          "parentRef": {"name": os.environ["CURFEW_RUN"]},
                          "budget": {"timeout": "5m", "toolCalls": 20},
                          "template": {"spec": {"containers": [worker]}},
                      },
                  }
                  return subprocess.run(["curfew", "submit", "--wait", "-"], input=json.dumps(run), text=True).returncode

              with ThreadPoolExecutor() as pool:
                  sys.exit(max(pool.map(delegate, ["pricing", "reviews", "patents"])))
