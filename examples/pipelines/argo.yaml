# A run as one step of an Argo workflow, with the template and the account in ../teams/. See docs/pipelines.md.
# Put your Curfew image in place of registry.example.com/curfew, and your agent in place of the bot.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: ask-the-agent}
spec:
  entrypoint: agent
  serviceAccountName: submitter
  arguments:
    parameters: [{name: task, value: "Is all in order?"}]
  templates:
    # No retryStrategy: a retry would be a second run, with a second budget.
    - name: agent
      inputs:
        parameters: [{name: task}]
      container:
        image: registry.example.com/curfew:0.1.0
        command: [curfew, submit, --template=standard, --image=registry.example.com/search/bot:4, --wait]
        args: ["--input={{inputs.parameters.task}}"]
---
# Argo reports each step's result with the step's own account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: argo-step}
rules: [{apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [create, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: argo-step}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: argo-step}
subjects: [{kind: ServiceAccount, name: submitter}]
