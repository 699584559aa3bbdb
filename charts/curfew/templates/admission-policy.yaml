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
  matchConditions:
    # Nothing else that matters can be changed. An edit of the budget takes the rights that creating the run took.
    - name: created-or-edited
      expression: >-
        oldObject == null || object.spec.?budget != oldObject.spec.?budget
        || object.spec.?templateRef != oldObject.spec.?templateRef
  variables:
    - name: mayCreatePods
      expression: authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
    # Such a run gets the template's pod. The operator holds it to the template's budget, and lets it resume only
    # another such run of that template.
    - name: onlyUsesTemplate
      expression: >-
        has(object.spec.templateRef) && object.spec.templateRef.all(field, field == 'name')
        && object.spec.all(field, field in ['templateRef', 'input', 'ttlAfterFinished', 'budget', 'resumeFrom'])
        && !object.spec.?resumeFrom.?command.hasValue()
  validations:
    - expression: >-
        oldObject == null
        || authorizer.group('curfew.dev').resource('agentruns').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' may not edit a budget: that takes the right to create AgentRuns'
    - expression: >-
        oldObject == null || !has(oldObject.status) || !has(oldObject.status.podUID)
        || !(oldObject.status.podUID in request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([]))
      reason: Forbidden
      message: A run may not edit its own budget
    - expression: variables.mayCreatePods || variables.onlyUsesTemplate
      reason: Forbidden
      messageExpression: >-
        'An AgentRun makes a pod, and ' + request.userInfo.username +
        ' may not create pods in the namespace ' + request.namespace +
        '. Without that right, a run needs templateRef.name, and may set only input, ttlAfterFinished, budget' +
        ' and a resumeFrom with no command'
    - expression: >-
        variables.mayCreatePods || !variables.onlyUsesTemplate
        || authorizer.group('curfew.dev').resource('agentruntemplates').namespace(request.namespace)
        .name(object.spec.templateRef.name).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' may not use the AgentRunTemplate ' + object.spec.templateRef.name +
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
  {{- with .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
{{- end }}
