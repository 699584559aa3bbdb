{{- if .Values.admissionPolicy.enabled -}}
{{- $name := printf "%s-may-create-pods" (include "curfew.name" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "curfew.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [curfew.dev]
        apiVersions: ["*"]
        resources: [agentruns]
        operations: [CREATE, UPDATE]
  variables:
    # An edit of the budget takes the rights that creating the run took. The rest of a spec is fixed, but for its TTL.
    - name: setsBudget
      expression: >-
        oldObject == null || object.spec.?budget != oldObject.spec.?budget
        || object.spec.?templateRef != oldObject.spec.?templateRef
    # Either of these gets a run deleted: by the operator, or by the garbage collector.
    - name: changesLifetime
      expression: >-
        oldObject != null && (object.spec.?ttlAfterFinished != oldObject.spec.?ttlAfterFinished
        || object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences)
    - name: runs
      expression: authorizer.group('curfew.dev').resource('agentruns').namespace(request.namespace)
    - name: mayCreatePods
      expression: authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
    # Such a run gets the template's pod. The operator holds it to the template's budget and its `open`, and lets it
    # resume only another such run of that template. A child that exists already may be extended like any run.
    - name: onlyUsesTemplate
      expression: >-
        has(object.spec.templateRef) && object.spec.templateRef.all(field, field in ['name', 'kind'])
        && object.spec.all(field,
        field in ['templateRef', 'input', 'ttlAfterFinished', 'budget', 'container', 'resumeFrom']
        || (field == 'parentRef' && oldObject != null))
        && (has(object.spec.container) || !object.spec.?resumeFrom.?command.hasValue())
    - name: templateKind
      expression: object.spec.templateRef.?kind.orValue('AgentRunTemplate')
  validations:
    - expression: "!variables.changesLifetime || variables.runs.name(request.name).check('delete').allowed()"
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username +
        ' may not change ttlAfterFinished or ownerReferences: that takes the right to delete the AgentRun'
    - expression: oldObject == null || !variables.setsBudget || variables.runs.check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' may not edit a budget: that takes the right to create AgentRuns'
    - expression: >-
        oldObject == null || !variables.setsBudget || !has(oldObject.status) || !has(oldObject.status.podUID)
        || !(oldObject.status.podUID in request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([]))
      reason: Forbidden
      message: A run may not edit its own budget
    - expression: "!variables.setsBudget || variables.mayCreatePods || variables.onlyUsesTemplate"
      reason: Forbidden
      messageExpression: >-
        'An AgentRun makes a pod, and ' + request.userInfo.username +
        ' may not create pods in the namespace ' + request.namespace +
        '. Without that right, a run needs templateRef.name, and may set only input, ttlAfterFinished, budget,' +
        ' container and resumeFrom, whose command needs a container'
    - expression: >-
        !variables.setsBudget || variables.mayCreatePods || !variables.onlyUsesTemplate
        || authorizer.group('curfew.dev').resource(variables.templateKind.lowerAscii() + 's').namespace(request.namespace)
        .name(object.spec.templateRef.name).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' may not use the ' + variables.templateKind + ' ' + object.spec.templateRef.name +
        ': that takes the verb use on it, or the right to create pods'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "curfew.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  {{- include "curfew.ownNamespaces" . }}
{{- end }}
