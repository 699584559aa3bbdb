# A run every night. Its budget ends it, so nobody has to be awake to. See docs/pipelines.md.
# Put your Curfew image in place of registry.example.com/curfew.
#
#   kubectl apply -f examples/pipelines/nightly.yaml
#   kubectl create job tonight --from=cronjob/nightly
apiVersion: v1
kind: ConfigMap
metadata:
  name: nightly
data:
  run.yaml: |
    apiVersion: curfew.dev/v1alpha1
    kind: AgentRun
    metadata:
      generateName: nightly-
      labels: {app: nightly}
    spec:
      budget: {timeout: 1h, wrapUp: 2m, toolCalls: 500, costUSD: 10}
      ttlAfterFinished: 168h
      template:
        spec:
          containers:
            - name: agent
              image: python:3.12-slim
              command: [python, -c, "print('tonight, all is in order')"]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A retry would be a second run, with a second budget.
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: nightly
          restartPolicy: Never
          containers:
            - name: submit
              image: registry.example.com/curfew:0.1.0
              command: [curfew, submit, --wait, /etc/nightly/run.yaml]
              volumeMounts:
                - {name: run, mountPath: /etc/nightly}
          volumes:
            - {name: run, configMap: {name: nightly}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nightly
rules:
  # Create the run, follow it, and stop it if the Job is deleted.
  - apiGroups: [curfew.dev]
    resources: [agentruns]
    verbs: [create, get, watch, patch]
  # The chart lets only those who may create pods create runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nightly
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly}
subjects:
  - {kind: ServiceAccount, name: nightly}
