# Keeps agents that may start runs inside their own tree. See docs/trees.md.
# List their service accounts in matchConditions.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: agents-start-only-children
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [curfew.dev], apiVersions: ["*"], resources: [agentruns], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username in ['system:serviceaccount:agents:planner']
  variables:
    - name: isRun
      expression: request.resource.resource == 'agentruns'
    - name: parent
      expression: object.spec.?parentRef.?name.orValue('')
    # A pod's token names the pod, and a run's pod is named after the run, with 9 more characters.
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([''])[0]
    - name: account
      expression: >-
        object.spec.?template.?spec.?serviceAccountName.orValue(
          object.spec.?template.?spec.?serviceAccount.orValue('default'))
  validations:
    - expression: variables.isRun
      reason: Forbidden
      message: an agent may not create pods; create an AgentRun with spec.parentRef
    - expression: >-
        !variables.isRun ||
        variables.pod.startsWith(variables.parent + '-') && size(variables.pod) == size(variables.parent) + 9
      reason: Forbidden
      message: spec.parentRef.name must be the run that asks, which is in $CURFEW_RUN
    - expression: >-
        !variables.isRun || variables.account == 'default' ||
        request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + variables.account
      reason: Forbidden
      message: a child may use only its parent's service account, or the default one
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: agents-start-only-children
spec:
  policyName: agents-start-only-children
  validationActions: [Deny]
