{{- /* What a request does that a name can be put to. curfew/api/people.py explains the annotations. */ -}}
{{- define "curfew.acts" -}}
matchConstraints:
  resourceRules:
    - apiGroups: [curfew.dev]
      apiVersions: ["*"]
      resources: [agentruns]
      operations: [CREATE, UPDATE]
variables:
  - name: now
    expression: object.metadata.?annotations.orValue({})
  - name: before
    expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
  - name: written
    expression: variables.now.filter(key, variables.before[?key] != variables.now[?key])
  - name: answered
    expression: variables.written.filter(key, key.startsWith('call.curfew.dev/')).map(key, key.split('/')[1])
  - name: acts
    expression: >-
      (oldObject == null ? ['created']
      : object.spec.?budget != oldObject.spec.?budget ? ['budget-' + string(oldObject.metadata.generation + 1)] : [])
      + ['stop', 'hold'].filter(act, 'curfew.dev/' + act in variables.now && !('curfew.dev/' + act in variables.before))
      + ('curfew.dev/hold' in variables.before && !('curfew.dev/hold' in variables.now) ? ['release'] : [])
      + variables.answered
  # A name goes with its stop or hold, so that none is ever in the way of the next one.
  - name: leftOver
    expression: >-
      ['stop', 'hold'].filter(act, 'by.curfew.dev/' + act in variables.now && !('curfew.dev/' + act in variables.now))
{{- end }}
{{- if .Values.admissionPolicy.enabled -}}
{{- $name := printf "%s-people" (include "curfew.name" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "curfew.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- include "curfew.acts" . | nindent 2 }}
    - name: waiting
      expression: "oldObject == null ? [] : oldObject.?status.?pendingApprovals.orValue([]).map(call, call.id)"
    - name: unresolved
      expression: >-
        oldObject == null ? [] : oldObject.?status.?unresolvedCalls.orValue([]).map(call, string(call.call))
    - name: falseNames
      expression: >-
        variables.now.filter(key, key.startsWith('by.curfew.dev/') && (key.split('/')[1] in variables.acts
        ? variables.now[key] != request.userInfo.username : key in variables.written))
        + variables.leftOver.map(act, 'by.curfew.dev/' + act)
  validations:
    - expression: size(variables.falseNames) == 0
      reason: Forbidden
      messageExpression: >-
        'The annotation ' + variables.falseNames[0] + ' may only name ' + request.userInfo.username +
        ', in the request that does what it stands for. Remove it'
    - expression: >-
        size(variables.answered) == 0 || authorizer.group('curfew.dev').resource('agentruns')
        .namespace(request.namespace).name(request.name).check('approve').allowed()
      reason: Forbidden
      messageExpression: >-
        request.userInfo.username + ' may not answer a call: that takes the verb approve on the AgentRun'
    - expression: >-
        size(variables.answered) == 0 || oldObject == null || !(oldObject.?status.?podUID.orValue('')
        in request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([]))
      reason: Forbidden
      message: A run may not answer its own calls
    - expression: variables.answered.all(key, !(('call.curfew.dev/' + key) in variables.before))
      reason: Forbidden
      message: That call has its answer already
    - expression: variables.answered.all(key, key in variables.waiting || key in variables.unresolved)
      reason: Forbidden
      messageExpression: >-
        'That call needs no answer. The ids of those that wait are [' + variables.waiting.join(', ') +
        '], and the numbers of those that are unresolved are [' + variables.unresolved.join(', ') + ']'
    - expression: >-
        variables.answered.all(key, variables.now['call.curfew.dev/' + key].matches(
        key in variables.waiting ? '^(approved$|denied($|:))' : '^(not-)?applied$'))
      reason: Forbidden
      message: "A call that waits is approved, denied, or denied: REASON. An unresolved call is applied or not-applied"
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
{{- $group := "admissionregistration.k8s.io" }}
{{- $served := "" }}
{{- range $version := list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "%s/%s/MutatingAdmissionPolicy" $group $version) }}
{{- $served = printf "%s/%s" $group $version }}
{{- end }}
{{- end }}
{{- with $served }}
---
# Plain kubectl writes no name. Where the cluster can, it is stamped here.
apiVersion: {{ . }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "curfew.labels" $ | nindent 4 }}
spec:
  # A stop with no name is better than no stop.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  {{- include "curfew.acts" $ | nindent 2 }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}])
          + variables.acts.map(act, JSONPatch{
          op: 'add', path: '/metadata/annotations/by.curfew.dev~1' + act, value: request.userInfo.username})
          + variables.leftOver.map(act, JSONPatch{op: 'remove', path: '/metadata/annotations/by.curfew.dev~1' + act})
---
apiVersion: {{ . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "curfew.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  {{- include "curfew.ownNamespaces" $ }}
{{- end }}
{{- end }}
