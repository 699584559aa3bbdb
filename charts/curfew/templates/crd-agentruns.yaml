{{- if .Values.crds.install }}
# Written by `make generate` from operator/curfew/api. Edit the models, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentruns.curfew.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: curfew.dev
  scope: Namespaced
  names:
    kind: AgentRun
    singular: agentrun
    plural: agentruns
    categories:
    - curfew
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .status.reason
    - jsonPath: .spec.templateRef.name
    - jsonPath: .spec.parentRef.name
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Calls
      type: integer
      jsonPath: .status.usage.toolCalls
    - name: In-flight
      type: integer
      jsonPath: .status.usage.inFlight
    - name: Approvals
      type: integer
      jsonPath: .status.pendingApprovalCount
      priority: 1
    - name: Tokens
      type: integer
      jsonPath: .status.usage.tokens
    - name: USD
      type: number
      jsonPath: .status.usage.costUSD
    - name: Deadline
      type: string
      jsonPath: .status.deadline
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Template
      type: string
      jsonPath: .spec.templateRef.name
      priority: 1
    - name: Parent
      type: string
      jsonPath: .spec.parentRef.name
      priority: 1
    - name: Pod
      type: string
      jsonPath: .status.podName
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A pod with a budget. When the budget ends or someone says stop, all that the agent started ends too.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to run, and its limits. Immutable, but for `ttlAfterFinished`, `exceedBudget` and four limits.
            type: object
            properties:
              budget:
                description: The run's ceilings. What is absent comes from policy. Its four limits may be edited while it
                  lives.
                type: object
                properties:
                  timeout:
                    description: The run's time, from its creation, queueing included. Required, here or by policy.
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  maxTimeout:
                    description: 'How far `timeout` may be raised while the run lives. Default: the timeout.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  queueTimeout:
                    description: The most that the run may wait for its quotas. With it, that wait no longer counts toward
                      `timeout`.
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  wrapUp:
                    description: 'The last part of the timeout, kept for finishing: tool calls end, model calls go on. Default:
                      0s.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 0s to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('0s') && duration(self) <= duration('720h')
                  gracePeriod:
                    description: 'From SIGTERM to SIGKILL, after the deadline or a stop. Default: 10s.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1s to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1s') && duration(self) <= duration('720h')
                  toolCalls:
                    description: The most tool calls.
                    type: integer
                    maximum: 1000000000000000
                    minimum: 0
                  tokens:
                    description: 'The most model tokens: input, cached included, plus output.'
                    type: integer
                    maximum: 1000000000000000
                    minimum: 0
                  costUSD:
                    description: The most dollars, for models and paid tools together.
                    type: number
                    maximum: 1000000000
                    minimum: 0
                  idleTimeout:
                    description: 'Stops the run when no call is in flight, and none has begun for this long. Default: none.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  maxRepeats:
                    description: How often a tool call may repeat with the same result before it is refused. As many refusals
                      stop the run.
                    type: integer
                    maximum: 1000000000000000
                    minimum: 1
                  warnAt:
                    description: 'The percent of any limit, time included, at which the model and the run''s owner are warned.
                      Default: none.'
                    type: integer
                    maximum: 100
                    minimum: 1
                  onExhausted:
                    description: 'When calls, tokens or dollars run out: `Stop` (the default), `Finish` while a turn still
                      fits, or `Hold`.'
                    type: string
                    enum:
                    - Stop
                    - Finish
                    - Hold
              agent:
                description: Makes calls of the agent's built-in tools. `{}` records and counts them; a preset also times
                  and refuses them.
                type: object
                properties:
                  preset:
                    description: Sets this agent up, so that its tools can be timed and refused. Without one, they are read
                      from model traffic.
                    type: string
                    enum:
                    - ClaudeCode
                    - Codex
                    - GeminiCLI
                  timeout:
                    description: 'The most that one call may take. Default: a policy''s `max.toolTimeout`, else none but the
                      agent''s own.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  idleTimeout:
                    description: 'The longest a shell command may neither print nor use the CPU. Default: a policy''s `max.toolIdleTimeout`.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  tools:
                    description: 'Limits for particular tools, by the agent''s own names for them, or for shell commands:
                      `Bash(git push *)`.'
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: 'A tool''s name, or a glob. One entry applies to a call: an exact name, else the first
                            glob that matches.'
                          type: string
                          maxLength: 128
                          minLength: 1
                        timeout:
                          description: 'The most that one call may take. Default: the server''s.'
                          type: string
                          maxLength: 24
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                            rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                              >= duration('1ms') && duration(self) <= duration('720h')
                        idleTimeout:
                          description: 'The most that a call may go without progress. Default: the server''s.'
                          type: string
                          maxLength: 24
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                            rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                              >= duration('1ms') && duration(self) <= duration('720h')
                        semantics:
                          description: 'Whether a call writes, and whether it is safe to repeat. Default: by the server''s
                            hints.'
                          type: string
                          enum:
                          - ReadOnly
                          - Idempotent
                          - NonIdempotent
                        verifyWith:
                          description: After a cut call, this tool is refused until the named tool of the same server has
                            answered.
                          type: string
                          maxLength: 128
                          minLength: 1
                        record:
                          description: Paths into the arguments or the result whose values are copied to the ledger, from
                            late results too.
                          type: array
                          items:
                            type: string
                            maxLength: 128
                            pattern: ^(arguments|result)([.][^.]+)+$
                          maxItems: 8
                        maxCalls:
                          description: How often the tool may be called in the run; for a glob, each tool that it matches.
                            0 also hides it.
                          type: integer
                          maximum: 1000000000000000
                          minimum: 0
                        costPerCallUSD:
                          description: What each call adds to the run's cost.
                          type: number
                          maximum: 1000000000
                          minimum: 0
                        allowDuringWrapUp:
                          description: Lets the tool run in the `wrapUp` time before the deadline.
                          type: boolean
                        approval:
                          description: With `Required`, each call waits until a person has approved it.
                          type: string
                          enum:
                          - Required
                        approvalTimeout:
                          description: 'How long a call waits for that, before it is refused. Default: until the run''s deadline.'
                          type: string
                          maxLength: 24
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                            rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                              >= duration('1ms') && duration(self) <= duration('720h')
                      required:
                      - name
                      x-kubernetes-validations:
                      - fieldPath: .verifyWith
                        message: must name another tool
                        rule: '!has(self.verifyWith) || self.verifyWith != self.name'
                    maxItems: 128
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                x-kubernetes-validations:
                - fieldPath: .timeout
                  message: 'needs a preset: without one, built-in tools are only recorded and counted'
                  rule: has(self.preset) || !has(self.timeout)
                - fieldPath: .idleTimeout
                  message: 'needs a preset: without one, built-in tools are only recorded and counted'
                  rule: has(self.preset) || !has(self.idleTimeout)
                - fieldPath: .tools
                  message: 'needs a preset: without one, built-in tools are only recorded and counted'
                  rule: has(self.preset) || !has(self.tools) || size(self.tools) == 0
              toolServers:
                description: The MCP servers that the agent reaches through the gateway.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: Names the server in `CURFEW_MCP_<NAME>_URL` and in the ledger.
                      type: string
                      maxLength: 63
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and '-', start and end with a letter or digit, and be
                          63 characters at most
                        rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$''')
                    http:
                      description: A server that is reached over HTTP.
                      type: object
                      properties:
                        url:
                          description: The server's MCP endpoint. Redirects are not followed.
                          type: string
                          maxLength: 2048
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL, with no user or password
                            rule: self.matches(r'''^(https?://([-.\w]+|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?([/?]\S*)?)$''')
                        transport:
                          description: StreamableHTTP (the default), or SSE for servers of the 2024-11-05 revision.
                          type: string
                          enum:
                          - StreamableHTTP
                          - SSE
                        headers:
                          description: Headers for every request. The agent never sees them.
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                description: The header's name.
                                type: string
                                maxLength: 128
                                x-kubernetes-validations:
                                - message: must be an HTTP header's name
                                  rule: self.matches(r'''^([-_.a-zA-Z0-9]+)$''')
                              value:
                                description: The value, as written.
                                type: string
                                maxLength: 4096
                                x-kubernetes-validations:
                                - message: must be one line of text
                                  rule: self.matches(r'''^([^\x00-\x08\x0a-\x1f\x7f]*)$''')
                              valueFrom:
                                description: Where the value comes from.
                                type: object
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret. `curfew run` reads the environment variable of the key's
                                      name.
                                    type: object
                                    properties:
                                      name:
                                        description: The object's name, in the run's namespace.
                                        type: string
                                        maxLength: 253
                                        x-kubernetes-validations:
                                        - message: must be lower-case letters, digits and '-', start and end with a letter
                                            or digit
                                          rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                      key:
                                        description: The key in its data.
                                        type: string
                                        maxLength: 253
                                        x-kubernetes-validations:
                                        - message: must be letters, digits, '-', '_' and '.'
                                          rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                                    required:
                                    - name
                                    - key
                                required:
                                - secretKeyRef
                            required:
                            - name
                            x-kubernetes-validations:
                            - message: needs either value or valueFrom
                              rule: has(self.value) != has(self.valueFrom)
                          maxItems: 16
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        oauth:
                          description: Gets and renews a bearer token with the client-credentials grant.
                          type: object
                          properties:
                            tokenURL:
                              description: The token endpoint.
                              type: string
                              maxLength: 2048
                              x-kubernetes-validations:
                              - message: must be an http:// or https:// URL, with no user or password
                                rule: self.matches(r'''^(https?://([-.\w]+|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?([/?]\S*)?)$''')
                            clientID:
                              description: The client's id.
                              type: string
                              maxLength: 512
                              minLength: 1
                            clientSecret:
                              description: The client's secret.
                              type: object
                              properties:
                                secretKeyRef:
                                  description: A key of a Secret. `curfew run` reads the environment variable of the key's
                                    name.
                                  type: object
                                  properties:
                                    name:
                                      description: The object's name, in the run's namespace.
                                      type: string
                                      maxLength: 253
                                      x-kubernetes-validations:
                                      - message: must be lower-case letters, digits and '-', start and end with a letter or
                                          digit
                                        rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                    key:
                                      description: The key in its data.
                                      type: string
                                      maxLength: 253
                                      x-kubernetes-validations:
                                      - message: must be letters, digits, '-', '_' and '.'
                                        rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                                  required:
                                  - name
                                  - key
                              required:
                              - secretKeyRef
                            scopes:
                              description: The scopes to ask for.
                              type: array
                              items:
                                type: string
                                maxLength: 256
                              maxItems: 32
                            resource:
                              description: 'The `resource` to ask for (RFC 8707): usually the server''s URL.'
                              type: string
                              maxLength: 2048
                            audience:
                              description: The `audience` to ask for, which some issuers want in its place.
                              type: string
                              maxLength: 2048
                          required:
                          - tokenURL
                          - clientID
                          - clientSecret
                      required:
                      - url
                    stdio:
                      description: A server that is started as one process for the run.
                      type: object
                      properties:
                        command:
                          description: The program and its arguments.
                          type: array
                          items:
                            type: string
                          maxItems: 128
                          minItems: 1
                        image:
                          description: Runs it in a container of its own, not the gateway's. `curfew run` ignores this.
                          type: string
                          maxLength: 512
                          minLength: 1
                        env:
                          description: Its environment.
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                description: The variable's name.
                                type: string
                                maxLength: 253
                                x-kubernetes-validations:
                                - message: must be a variable's name
                                  rule: self.matches(r'''^([-._a-zA-Z][-._a-zA-Z0-9]*)$''')
                              value:
                                description: The value, as written.
                                type: string
                                maxLength: 8192
                              valueFrom:
                                description: Where the value comes from.
                                type: object
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret. `curfew run` reads the environment variable of the key's
                                      name.
                                    type: object
                                    properties:
                                      name:
                                        description: The object's name, in the run's namespace.
                                        type: string
                                        maxLength: 253
                                        x-kubernetes-validations:
                                        - message: must be lower-case letters, digits and '-', start and end with a letter
                                            or digit
                                          rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                      key:
                                        description: The key in its data.
                                        type: string
                                        maxLength: 253
                                        x-kubernetes-validations:
                                        - message: must be letters, digits, '-', '_' and '.'
                                          rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                                    required:
                                    - name
                                    - key
                                required:
                                - secretKeyRef
                            required:
                            - name
                            x-kubernetes-validations:
                            - message: needs either value or valueFrom
                              rule: has(self.value) != has(self.valueFrom)
                          maxItems: 64
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        volumeMounts:
                          description: Volumes of the pod template to mount. Needs `image`.
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                description: A volume of the pod template.
                                type: string
                                maxLength: 63
                                x-kubernetes-validations:
                                - message: must be lower-case letters, digits and '-', start and end with a letter or digit,
                                    and be 63 characters at most
                                  rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$''')
                              mountPath:
                                description: Where the container sees it.
                                type: string
                            required:
                            - name
                            - mountPath
                            x-kubernetes-validations:
                            - fieldPath: .name
                              message: names that start with curfew- are Curfew's own
                              rule: '!self.name.startsWith(''curfew-'')'
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 16
                        resources:
                          description: Its container's requests and limits. Needs `image`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - command
                      x-kubernetes-validations:
                      - fieldPath: .image
                        message: is needed for volumeMounts and resources
                        rule: has(self.image) || !(has(self.resources) || has(self.volumeMounts) && size(self.volumeMounts)
                          > 0)
                    runs:
                      description: 'Sub-agents: each call becomes a child run, which the controller makes.'
                      type: object
                      properties:
                        templates:
                          description: Their names. Each is a tool that takes `input` and returns a child's `output`.
                          type: array
                          items:
                            type: string
                            maxLength: 63
                            x-kubernetes-validations:
                            - message: must be lower-case letters, digits and '-', start and end with a letter or digit, and
                                be 63 characters at most
                              rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$''')
                          maxItems: 32
                          minItems: 1
                        kind:
                          description: AgentRunTemplate (the default), for those of the run's namespace, or ClusterAgentRunTemplate.
                          type: string
                          enum:
                          - AgentRunTemplate
                          - ClusterAgentRunTemplate
                      required:
                      - templates
                    timeout:
                      description: 'The most that one request may take. Default: by policy, else 60s.'
                      type: string
                      maxLength: 24
                      x-kubernetes-validations:
                      - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                        rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                          duration('1ms') && duration(self) <= duration('720h')
                    idleTimeout:
                      description: 'The most that a request may go without progress. Default: by policy, else none.'
                      type: string
                      maxLength: 24
                      x-kubernetes-validations:
                      - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                        rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                          duration('1ms') && duration(self) <= duration('720h')
                    tools:
                      description: 'Limits for particular tools. This is no allowlist: other tools get the server''s limits.'
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            description: 'A tool''s name, or a glob. One entry applies to a call: an exact name, else the
                              first glob that matches.'
                            type: string
                            maxLength: 128
                            minLength: 1
                          timeout:
                            description: 'The most that one call may take. Default: the server''s.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          idleTimeout:
                            description: 'The most that a call may go without progress. Default: the server''s.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          semantics:
                            description: 'Whether a call writes, and whether it is safe to repeat. Default: by the server''s
                              hints.'
                            type: string
                            enum:
                            - ReadOnly
                            - Idempotent
                            - NonIdempotent
                          verifyWith:
                            description: After a cut call, this tool is refused until the named tool of the same server has
                              answered.
                            type: string
                            maxLength: 128
                            minLength: 1
                          record:
                            description: Paths into the arguments or the result whose values are copied to the ledger, from
                              late results too.
                            type: array
                            items:
                              type: string
                              maxLength: 128
                              pattern: ^(arguments|result)([.][^.]+)+$
                            maxItems: 8
                          maxCalls:
                            description: How often the tool may be called in the run; for a glob, each tool that it matches.
                              0 also hides it.
                            type: integer
                            maximum: 1000000000000000
                            minimum: 0
                          costPerCallUSD:
                            description: What each call adds to the run's cost.
                            type: number
                            maximum: 1000000000
                            minimum: 0
                          allowDuringWrapUp:
                            description: Lets the tool run in the `wrapUp` time before the deadline.
                            type: boolean
                          approval:
                            description: With `Required`, each call waits until a person has approved it.
                            type: string
                            enum:
                            - Required
                          approvalTimeout:
                            description: 'How long a call waits for that, before it is refused. Default: until the run''s
                              deadline.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                        required:
                        - name
                        x-kubernetes-validations:
                        - fieldPath: .verifyWith
                          message: must name another tool
                          rule: '!has(self.verifyWith) || self.verifyWith != self.name'
                      maxItems: 128
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                  required:
                  - name
                  x-kubernetes-validations:
                  - message: needs one of http, stdio and runs
                    rule: '[has(self.http), has(self.stdio), has(self.runs)].exists_one(is_set, is_set)'
                  - fieldPath: .name
                    message: curfew is reserved for the built-in server
                    rule: self.name != 'curfew'
                maxItems: 32
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              modelProviders:
                description: The model APIs that the agent reaches through the gateway.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: Names the provider in `CURFEW_MODEL_<NAME>_URL` and in the ledger.
                      type: string
                      maxLength: 63
                      x-kubernetes-validations:
                      - message: must be lower-case letters, digits and '-', start and end with a letter or digit, and be
                          63 characters at most
                        rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$''')
                    api:
                      description: The API that it speaks. Azure's is OpenAI, Vertex's is Gemini, and Claude's on either is
                        Anthropic.
                      type: string
                      enum:
                      - OpenAI
                      - Anthropic
                      - Gemini
                      - Bedrock
                    url:
                      description: 'The base URL, as the API''s own SDK takes it. Default: the provider''s.'
                      type: string
                      maxLength: 2048
                      x-kubernetes-validations:
                      - message: must be an http:// or https:// URL, with no user or password
                        rule: self.matches(r'''^(https?://([-.\w]+|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?([/?]\S*)?)$''')
                    apiKey:
                      description: The key. It stays in the gateway; the agent gets a placeholder.
                      type: object
                      properties:
                        secretKeyRef:
                          description: A key of a Secret. `curfew run` reads the environment variable of the key's name.
                          type: object
                          properties:
                            name:
                              description: The object's name, in the run's namespace.
                              type: string
                              maxLength: 253
                              x-kubernetes-validations:
                              - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                                rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                            key:
                              description: The key in its data.
                              type: string
                              maxLength: 253
                              x-kubernetes-validations:
                              - message: must be letters, digits, '-', '_' and '.'
                                rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                          required:
                          - name
                          - key
                      required:
                      - secretKeyRef
                    oauth:
                      description: 'In place of a key: gets and renews a bearer token with the client-credentials grant.'
                      type: object
                      properties:
                        tokenURL:
                          description: The token endpoint.
                          type: string
                          maxLength: 2048
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL, with no user or password
                            rule: self.matches(r'''^(https?://([-.\w]+|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?([/?]\S*)?)$''')
                        clientID:
                          description: The client's id.
                          type: string
                          maxLength: 512
                          minLength: 1
                        clientSecret:
                          description: The client's secret.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret. `curfew run` reads the environment variable of the key's name.
                              type: object
                              properties:
                                name:
                                  description: The object's name, in the run's namespace.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                                    rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                key:
                                  description: The key in its data.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be letters, digits, '-', '_' and '.'
                                    rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                              required:
                              - name
                              - key
                          required:
                          - secretKeyRef
                        scopes:
                          description: The scopes to ask for.
                          type: array
                          items:
                            type: string
                            maxLength: 256
                          maxItems: 32
                        resource:
                          description: 'The `resource` to ask for (RFC 8707): usually the server''s URL.'
                          type: string
                          maxLength: 2048
                        audience:
                          description: The `audience` to ask for, which some issuers want in its place.
                          type: string
                          maxLength: 2048
                      required:
                      - tokenURL
                      - clientID
                      - clientSecret
                    aws:
                      description: 'In place of a key: signs each request to Bedrock.'
                      type: object
                      properties:
                        region:
                          description: The region.
                          type: string
                          maxLength: 32
                          x-kubernetes-validations:
                          - message: must be a region, such as us-east-1
                            rule: self.matches(r'''^([a-z]+(-[a-z]+)+-[0-9]+)$''')
                        roleARN:
                          description: 'A role to assume with the pod''s token. With no role and no key: EKS Pod Identity,
                            or on a laptop your profile.'
                          type: string
                          maxLength: 640
                          x-kubernetes-validations:
                          - message: must be a role, as in arn:aws:iam::111122223333:role/a
                            rule: self.matches(r'''^(arn:aws[-a-z]*:iam::[0-9]{12}:role/[!-~]+)$''')
                        tokenURL:
                          description: 'Where the pod''s token is exchanged. Default: the region''s STS, or with no role the
                            node''s Pod Identity agent.'
                          type: string
                          maxLength: 2048
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL, with no user or password
                            rule: self.matches(r'''^(https?://([-.\w]+|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?([/?]\S*)?)$''')
                        accessKeyID:
                          description: A stored access key's id.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret. `curfew run` reads the environment variable of the key's name.
                              type: object
                              properties:
                                name:
                                  description: The object's name, in the run's namespace.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                                    rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                key:
                                  description: The key in its data.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be letters, digits, '-', '_' and '.'
                                    rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                              required:
                              - name
                              - key
                          required:
                          - secretKeyRef
                        secretAccessKey:
                          description: That key's secret.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret. `curfew run` reads the environment variable of the key's name.
                              type: object
                              properties:
                                name:
                                  description: The object's name, in the run's namespace.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                                    rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                key:
                                  description: The key in its data.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be letters, digits, '-', '_' and '.'
                                    rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                              required:
                              - name
                              - key
                          required:
                          - secretKeyRef
                        sessionToken:
                          description: For temporary credentials. Like every Secret, it is read anew for each request.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret. `curfew run` reads the environment variable of the key's name.
                              type: object
                              properties:
                                name:
                                  description: The object's name, in the run's namespace.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                                    rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                key:
                                  description: The key in its data.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be letters, digits, '-', '_' and '.'
                                    rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                              required:
                              - name
                              - key
                          required:
                          - secretKeyRef
                      required:
                      - region
                      x-kubernetes-validations:
                      - message: needs both accessKeyID and secretAccessKey, or neither of them and no sessionToken
                        rule: 'has(self.accessKeyID) ? has(self.secretAccessKey) : !has(self.secretAccessKey) && !has(self.sessionToken)'
                      - message: takes either a stored key, or roleARN and tokenURL
                        rule: '!has(self.accessKeyID) || !has(self.roleARN) && !has(self.tokenURL)'
                    google:
                      description: 'In place of a key: exchanges the pod''s token for one of Google''s, for Vertex.'
                      type: object
                      properties:
                        audience:
                          description: The full name of a workload identity pool's provider. The pod's token has it as its
                            audience.
                          type: string
                          maxLength: 256
                          x-kubernetes-validations:
                          - message: must be as in //iam.googleapis.com/projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID
                            rule: self.matches(r'''^(//iam[.][-a-zA-Z0-9./]+)$''')
                        serviceAccount:
                          description: 'A Google service account to act as. Default: none, so the pool''s principal needs
                            the role itself.'
                          type: string
                          maxLength: 254
                          x-kubernetes-validations:
                          - message: must be an email address
                            rule: self.matches(r'''^([-_.a-z0-9]+@[-.a-z0-9]+)$''')
                        tokenURL:
                          description: 'Where the pod''s token is exchanged. Default: `https://sts.googleapis.com/v1/token`.'
                          type: string
                          maxLength: 2048
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL, with no user or password
                            rule: self.matches(r'''^(https?://([-.\w]+|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?([/?]\S*)?)$''')
                        iamURL:
                          description: 'Where the service account''s token comes from. Default: `https://iamcredentials.googleapis.com`.'
                          type: string
                          maxLength: 2048
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL, with no user or password
                            rule: self.matches(r'''^(https?://([-.\w]+|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?([/?]\S*)?)$''')
                      required:
                      - audience
                    azure:
                      description: 'In place of a key: exchanges the pod''s token for one of Microsoft Entra''s.'
                      type: object
                      properties:
                        tenantID:
                          description: The Entra tenant.
                          type: string
                          maxLength: 128
                          x-kubernetes-validations:
                          - message: must be an id, of letters, digits, '-', '_' and '.'
                            rule: self.matches(r'''^([a-zA-Z0-9][-_.a-zA-Z0-9]*)$''')
                        clientID:
                          description: The managed identity or application that has a federated credential for the pod's service
                            account.
                          type: string
                          maxLength: 128
                          x-kubernetes-validations:
                          - message: must be an id, of letters, digits, '-', '_' and '.'
                            rule: self.matches(r'''^([a-zA-Z0-9][-_.a-zA-Z0-9]*)$''')
                        scope:
                          description: 'The scope to ask for. Default: `https://cognitiveservices.azure.com/.default`.'
                          type: string
                          maxLength: 256
                          minLength: 1
                        tokenURL:
                          description: 'Where the pod''s token is exchanged. Default: the tenant''s endpoint at `login.microsoftonline.com`.'
                          type: string
                          maxLength: 2048
                          x-kubernetes-validations:
                          - message: must be an http:// or https:// URL, with no user or password
                            rule: self.matches(r'''^(https?://([-.\w]+|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?([/?]\S*)?)$''')
                      required:
                      - tenantID
                      - clientID
                    anthropic:
                      description: 'In place of a key: exchanges the pod''s token for one of Anthropic''s own.'
                      type: object
                      properties:
                        organizationID:
                          description: The organization's UUID.
                          type: string
                          maxLength: 128
                          x-kubernetes-validations:
                          - message: must be an id, of letters, digits, '-', '_' and '.'
                            rule: self.matches(r'''^([a-zA-Z0-9][-_.a-zA-Z0-9]*)$''')
                        federationRuleID:
                          description: The federation rule that matches the pod's token.
                          type: string
                          maxLength: 128
                          x-kubernetes-validations:
                          - message: must be an id, of letters, digits, '-', '_' and '.'
                            rule: self.matches(r'''^([a-zA-Z0-9][-_.a-zA-Z0-9]*)$''')
                        serviceAccountID:
                          description: The service account at Anthropic to act as.
                          type: string
                          maxLength: 128
                          x-kubernetes-validations:
                          - message: must be an id, of letters, digits, '-', '_' and '.'
                            rule: self.matches(r'''^([a-zA-Z0-9][-_.a-zA-Z0-9]*)$''')
                        workspaceID:
                          description: The workspace, where the rule has several.
                          type: string
                          maxLength: 128
                          x-kubernetes-validations:
                          - message: must be an id, of letters, digits, '-', '_' and '.'
                            rule: self.matches(r'''^([a-zA-Z0-9][-_.a-zA-Z0-9]*)$''')
                      required:
                      - organizationID
                      - federationRuleID
                    headers:
                      description: Headers for every request. The agent never sees them.
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            description: The header's name.
                            type: string
                            maxLength: 128
                            x-kubernetes-validations:
                            - message: must be an HTTP header's name
                              rule: self.matches(r'''^([-_.a-zA-Z0-9]+)$''')
                          value:
                            description: The value, as written.
                            type: string
                            maxLength: 4096
                            x-kubernetes-validations:
                            - message: must be one line of text
                              rule: self.matches(r'''^([^\x00-\x08\x0a-\x1f\x7f]*)$''')
                          valueFrom:
                            description: Where the value comes from.
                            type: object
                            properties:
                              secretKeyRef:
                                description: A key of a Secret. `curfew run` reads the environment variable of the key's name.
                                type: object
                                properties:
                                  name:
                                    description: The object's name, in the run's namespace.
                                    type: string
                                    maxLength: 253
                                    x-kubernetes-validations:
                                    - message: must be lower-case letters, digits and '-', start and end with a letter or
                                        digit
                                      rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                  key:
                                    description: The key in its data.
                                    type: string
                                    maxLength: 253
                                    x-kubernetes-validations:
                                    - message: must be letters, digits, '-', '_' and '.'
                                      rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                                required:
                                - name
                                - key
                            required:
                            - secretKeyRef
                        required:
                        - name
                        x-kubernetes-validations:
                        - message: needs either value or valueFrom
                          rule: has(self.value) != has(self.valueFrom)
                      maxItems: 16
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    timeout:
                      description: 'The most that one call may take. Default: 10m.'
                      type: string
                      maxLength: 24
                      x-kubernetes-validations:
                      - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                        rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                          duration('1ms') && duration(self) <= duration('720h')
                    idleTimeout:
                      description: 'The most that a call may go without any part of its answer. Default: none.'
                      type: string
                      maxLength: 24
                      x-kubernetes-validations:
                      - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                        rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                          duration('1ms') && duration(self) <= duration('720h')
                    models:
                      description: 'The models that may be called, as names or globs. Default: all.'
                      type: array
                      items:
                        type: string
                        maxLength: 256
                        minLength: 1
                      maxItems: 64
                      minItems: 1
                    deployments:
                      description: The model behind each Azure deployment or Bedrock profile. Prices and `models` go by it.
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        maxLength: 256
                        minLength: 1
                    maxOutputTokens:
                      description: Lowers each call's output cap, and so its reservation.
                      type: integer
                      maximum: 1000000000000000
                      minimum: 1
                    unpriced:
                      description: 'For a model with no known price: Refuse it under `costUSD`, or Estimate it as the newest
                        of its family.'
                      type: string
                      enum:
                      - Refuse
                      - Estimate
                    otherEndpoints:
                      description: Refuse, the default, allows only metered calls, counting, model lists and this run's own
                        responses.
                      type: string
                      enum:
                      - Pass
                      - Refuse
                    billsAfterHangUp:
                      description: 'Whether it goes on writing, and billing, after a stream is closed. Default: by its URL.'
                      type: boolean
                    prices:
                      description: Prices that override the built-in list, or add to it.
                      type: array
                      items:
                        type: object
                        properties:
                          model:
                            description: A model's name, or a glob. An exact name applies, else the first glob that matches.
                            type: string
                            maxLength: 256
                            minLength: 1
                          inputUSDPerMillionTokens:
                            description: The price of input.
                            type: number
                            maximum: 1000000000
                            minimum: 0
                          outputUSDPerMillionTokens:
                            description: The price of output.
                            type: number
                            maximum: 1000000000
                            minimum: 0
                          cacheReadUSDPerMillionTokens:
                            description: 'The price of input that is read from the cache. Default: in the list''s ratio to
                              input.'
                            type: number
                            maximum: 1000000000
                            minimum: 0
                          cacheWriteUSDPerMillionTokens:
                            description: 'The price of input that is written to the cache. Default: in the list''s ratio to
                              input.'
                            type: number
                            maximum: 1000000000
                            minimum: 0
                        required:
                        - model
                        - inputUSDPerMillionTokens
                        - outputUSDPerMillionTokens
                      maxItems: 64
                  required:
                  - name
                  - api
                  x-kubernetes-validations:
                  - message: takes only one of apiKey, oauth, aws, google, azure and anthropic
                    rule: '(has(self.apiKey) ? 1 : 0) + (has(self.oauth) ? 1 : 0) + (has(self.aws) ? 1 : 0) + (has(self.google)
                      ? 1 : 0) + (has(self.azure) ? 1 : 0) + (has(self.anthropic) ? 1 : 0) <= 1'
                  - fieldPath: .aws
                    message: 'is only for api: Bedrock'
                    rule: '!has(self.aws) || self.api == ''Bedrock'''
                  - fieldPath: .anthropic
                    message: 'is only for api: Anthropic'
                    rule: '!has(self.anthropic) || self.api == ''Anthropic'''
                  - fieldPath: .url
                    message: is needed with google or azure, whose token is for that cloud's own endpoint
                    rule: has(self.url) || !has(self.google) && !has(self.azure)
                  - fieldPath: .url
                    message: is needed for Bedrock without aws, as in https://bedrock-runtime.us-east-1.amazonaws.com
                    rule: self.api != 'Bedrock' || has(self.aws) || has(self.url)
                maxItems: 16
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              network:
                description: Makes the gateway the agent's only way out. `{}` allows nothing but its tool servers and providers.
                type: object
                properties:
                  allow:
                    description: What the agent may reach over HTTP and HTTPS. The first entry that matches applies.
                    type: array
                    items:
                      type: object
                      properties:
                        url:
                          description: What may be reached, as in a policy's lists. With no path it is the whole host.
                          type: string
                          maxLength: 512
                          x-kubernetes-validations:
                          - message: must be a URL such as https://*.example.com/v1/*; a * may stand for a host, its start,
                              the port, or in the path
                            rule: self.matches(r'''^(https?://(\*|(\*\.)?[-_a-zA-Z0-9]+(\.[-_a-zA-Z0-9]+)*|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]|\*))?(/[^\s?#]*)?)$''')
                        methods:
                          description: 'The HTTP methods that match. Default: all.'
                          type: array
                          items:
                            type: string
                            maxLength: 7
                            x-kubernetes-validations:
                            - message: must be one of GET, HEAD, OPTIONS, POST, PUT, PATCH, DELETE
                              rule: self.matches(r'''^(GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE)$''')
                          maxItems: 7
                          minItems: 1
                        basicAuth:
                          description: Sent as the `Authorization` header. The agent never has it.
                          type: object
                          properties:
                            username:
                              description: The user's name.
                              type: string
                              maxLength: 256
                              x-kubernetes-validations:
                              - message: must be printable ASCII, with no space or ':'
                                rule: self.matches(r'''^([!-9;-~]*)$''')
                            password:
                              description: The password or token.
                              type: object
                              properties:
                                secretKeyRef:
                                  description: A key of a Secret. `curfew run` reads the environment variable of the key's
                                    name.
                                  type: object
                                  properties:
                                    name:
                                      description: The object's name, in the run's namespace.
                                      type: string
                                      maxLength: 253
                                      x-kubernetes-validations:
                                      - message: must be lower-case letters, digits and '-', start and end with a letter or
                                          digit
                                        rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                    key:
                                      description: The key in its data.
                                      type: string
                                      maxLength: 253
                                      x-kubernetes-validations:
                                      - message: must be letters, digits, '-', '_' and '.'
                                        rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                                  required:
                                  - name
                                  - key
                              required:
                              - secretKeyRef
                          required:
                          - username
                          - password
                        headers:
                          description: Headers to set, such as a token. The agent never has them.
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                description: The header's name.
                                type: string
                                maxLength: 128
                                x-kubernetes-validations:
                                - message: must be an HTTP header's name
                                  rule: self.matches(r'''^([-_.a-zA-Z0-9]+)$''')
                              value:
                                description: The value, as written.
                                type: string
                                maxLength: 4096
                                x-kubernetes-validations:
                                - message: must be one line of text
                                  rule: self.matches(r'''^([^\x00-\x08\x0a-\x1f\x7f]*)$''')
                              valueFrom:
                                description: Where the value comes from.
                                type: object
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret. `curfew run` reads the environment variable of the key's
                                      name.
                                    type: object
                                    properties:
                                      name:
                                        description: The object's name, in the run's namespace.
                                        type: string
                                        maxLength: 253
                                        x-kubernetes-validations:
                                        - message: must be lower-case letters, digits and '-', start and end with a letter
                                            or digit
                                          rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                      key:
                                        description: The key in its data.
                                        type: string
                                        maxLength: 253
                                        x-kubernetes-validations:
                                        - message: must be letters, digits, '-', '_' and '.'
                                          rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                                    required:
                                    - name
                                    - key
                                required:
                                - secretKeyRef
                            required:
                            - name
                            x-kubernetes-validations:
                            - message: needs either value or valueFrom
                              rule: has(self.value) != has(self.valueFrom)
                          maxItems: 8
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        timeout:
                          description: 'The most that one request or tunnel may take. Default: 10m, or a policy''s `max.toolTimeout`
                            if that is less.'
                          type: string
                          maxLength: 24
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                            rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                              >= duration('1ms') && duration(self) <= duration('720h')
                        idleTimeout:
                          description: 'The most that it may go without a byte in either direction. Default: a policy''s `max.toolIdleTimeout`.'
                          type: string
                          maxLength: 24
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                            rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                              >= duration('1ms') && duration(self) <= duration('720h')
                        semantics:
                          description: 'Whether a request writes, and whether it is safe to repeat. Default: by its method.'
                          type: string
                          enum:
                          - ReadOnly
                          - Idempotent
                          - NonIdempotent
                        maxCalls:
                          description: How many requests or tunnels may match this entry in the run. 0 forbids what it matches.
                          type: integer
                          maximum: 1000000000000000
                          minimum: 0
                        allowDuringWrapUp:
                          description: Lets it work in the `wrapUp` time before the deadline.
                          type: boolean
                        approval:
                          description: With `Required`, each request that matches waits for a person's approval, even if an
                            earlier entry applies.
                          type: string
                          enum:
                          - Required
                        approvalTimeout:
                          description: 'How long a request waits for that, before it is refused. Default: until the run''s
                            deadline.'
                          type: string
                          maxLength: 24
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                            rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                              >= duration('1ms') && duration(self) <= duration('720h')
                      required:
                      - url
                      x-kubernetes-validations:
                      - fieldPath: .url
                        message: must name a host, since the entry has credentials
                        rule: '!self.url.matches(''^https?://[*]([:/].*)?$'') || !(has(self.basicAuth) || has(self.headers)
                          && size(self.headers) > 0)'
                    maxItems: 64
              gateway:
                description: Settings of the gateway's container. Defaults come from the chart.
                type: object
                properties:
                  resources:
                    description: The gateway container's requests and limits.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  env:
                    description: Variables for the gateway alone, such as `HTTPS_PROXY` or `OTEL_EXPORTER_OTLP_ENDPOINT`.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The variable's name.
                          type: string
                          maxLength: 253
                          x-kubernetes-validations:
                          - message: must be a variable's name
                            rule: self.matches(r'''^([-._a-zA-Z][-._a-zA-Z0-9]*)$''')
                        value:
                          description: The value, as written.
                          type: string
                          maxLength: 8192
                        valueFrom:
                          description: Where the value comes from.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret. `curfew run` reads the environment variable of the key's name.
                              type: object
                              properties:
                                name:
                                  description: The object's name, in the run's namespace.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                                    rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                key:
                                  description: The key in its data.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be letters, digits, '-', '_' and '.'
                                    rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                              required:
                              - name
                              - key
                          required:
                          - secretKeyRef
                      required:
                      - name
                      x-kubernetes-validations:
                      - message: needs either value or valueFrom
                        rule: has(self.value) != has(self.valueFrom)
                    maxItems: 64
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  caBundle:
                    description: Certificate authorities to trust beside the public ones.
                    type: object
                    properties:
                      configMapKeyRef:
                        description: A key of a ConfigMap that holds PEM certificates.
                        type: object
                        properties:
                          name:
                            description: The object's name, in the run's namespace.
                            type: string
                            maxLength: 253
                            x-kubernetes-validations:
                            - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                              rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                          key:
                            description: The key in its data.
                            type: string
                            maxLength: 253
                            x-kubernetes-validations:
                            - message: must be letters, digits, '-', '_' and '.'
                              rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                        required:
                        - name
                        - key
                    required:
                    - configMapKeyRef
              ttlAfterFinished:
                description: 'Deletes the run and its pod so long after it finished. Default: keep. It may be changed.'
                type: string
                maxLength: 24
                x-kubernetes-validations:
                - message: must be a duration such as 500ms, 30s or 1h30m, from 0s to 720h; a day is 24h
                  rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')
                    && duration(self) <= duration('720h')
              input:
                description: The agent's task, which it gets unchanged as `CURFEW_INPUT`. 32 KiB at most.
                type: string
                maxLength: 32768
                x-kubernetes-validations:
                - message: must be 32 KiB of text at most, with no NUL
                  rule: size(bytes(self)) <= 32768 && !self.contains('\x00')
              workspace:
                description: A volume that outlives the pod, so that the run can be resumed.
                type: object
                properties:
                  path:
                    description: 'Where the template''s containers have it, and the agent''s default working folder. Default:
                      `/workspace`.'
                    type: string
                    maxLength: 256
                    x-kubernetes-validations:
                    - message: must be a path such as /workspace
                      rule: self.matches(r'''^((/[.]?[-_a-zA-Z0-9][-_.a-zA-Z0-9]*)+/?)$''')
                  size:
                    description: 'The size of the claim that Curfew makes. Default: 10Gi.'
                    type: string
                    maxLength: 16
                    x-kubernetes-validations:
                    - message: must be a size such as 10Gi
                      rule: self.matches(r'''^([1-9][0-9]*([.][0-9]+)?[MGT]i?)$''')
                  storageClassName:
                    description: 'That claim''s class. Default: the cluster''s.'
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                      rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                  claimName:
                    description: A PersistentVolumeClaim of your own, which Curfew never deletes. One run has it at a time.
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                      rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                x-kubernetes-validations:
                - fieldPath: .claimName
                  message: names a claim that exists, so leave out size and storageClassName
                  rule: '!has(self.claimName) || !(has(self.size) || has(self.storageClassName))'
              resumeAfterDisruption:
                description: 'How often a drain, eviction or preemption is followed by a new run, within the same budget.
                  Default: 0.'
                type: integer
                maximum: 100
                minimum: 0
              template:
                description: The pod to run. Its first container is the agent. A run needs it, or a `templateRef` that has
                  it.
                type: object
                properties:
                  metadata:
                    description: The pod's labels and annotations.
                    type: object
                    properties:
                      labels:
                        description: Labels for the pod.
                        type: object
                        maxProperties: 128
                        additionalProperties:
                          type: string
                      annotations:
                        description: Annotations for the pod.
                        type: object
                        maxProperties: 128
                        additionalProperties:
                          type: string
                      finalizers:
                        description: Refused.
                        type: array
                        items:
                          type: string
                    x-kubernetes-validations:
                    - fieldPath: .labels
                      message: keys under curfew.dev/ are Curfew's own
                      rule: '!has(self.labels) || self.labels.all(key, !key.startsWith(''curfew.dev/''))'
                    - fieldPath: .annotations
                      message: keys under curfew.dev/ are Curfew's own
                      rule: '!has(self.annotations) || self.annotations.all(key, !key.startsWith(''curfew.dev/''))'
                    - fieldPath: .finalizers
                      message: 'must not be set: a run''s pod must stay deletable'
                      rule: '!has(self.finalizers)'
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: The pod's spec.
                    type: object
                    properties:
                      containers:
                        description: The first is the agent. The run ends when it does, whatever the others do.
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              description: The container's name.
                              type: string
                              maxLength: 63
                              x-kubernetes-validations:
                              - message: must be lower-case letters, digits and '-', start and end with a letter or digit,
                                  and be 63 characters at most
                                rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$''')
                            image:
                              description: Its image. `curfew run` ignores it.
                              type: string
                            command:
                              description: Its program.
                              type: array
                              items:
                                type: string
                            args:
                              description: The program's arguments.
                              type: array
                              items:
                                type: string
                            env:
                              description: Its environment, to which Curfew adds the gateway's URLs.
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    description: The variable's name.
                                    type: string
                                    maxLength: 253
                                  value:
                                    description: Its value.
                                    type: string
                                required:
                                - name
                                x-kubernetes-validations:
                                - fieldPath: .name
                                  message: variables that start with CURFEW_ are Curfew's own
                                  rule: '!self.name.startsWith(''CURFEW_'')'
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 512
                            volumeMounts:
                              description: Its volumes. Those of the gateway cannot be mounted.
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    description: A volume of the pod template.
                                    type: string
                                    maxLength: 63
                                    x-kubernetes-validations:
                                    - message: must be lower-case letters, digits and '-', start and end with a letter or
                                        digit, and be 63 characters at most
                                      rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$''')
                                  mountPath:
                                    description: Where the container sees it.
                                    type: string
                                required:
                                - name
                                - mountPath
                                x-kubernetes-validations:
                                - fieldPath: .name
                                  message: names that start with curfew- are Curfew's own
                                  rule: '!self.name.startsWith(''curfew-'')'
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 128
                            restartPolicy:
                              description: '`Always` makes an init container a sidecar.'
                              type: string
                            securityContext:
                              description: Stdio servers in containers of their own run as the agent's user.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          x-kubernetes-validations:
                          - fieldPath: .name
                            message: names that start with curfew- are Curfew's own
                            rule: '!self.name.startsWith(''curfew-'')'
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 32
                        minItems: 1
                      initContainers:
                        description: They start after the gateway.
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              description: The container's name.
                              type: string
                              maxLength: 63
                              x-kubernetes-validations:
                              - message: must be lower-case letters, digits and '-', start and end with a letter or digit,
                                  and be 63 characters at most
                                rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$''')
                            image:
                              description: Its image. `curfew run` ignores it.
                              type: string
                            command:
                              description: Its program.
                              type: array
                              items:
                                type: string
                            args:
                              description: The program's arguments.
                              type: array
                              items:
                                type: string
                            env:
                              description: Its environment, to which Curfew adds the gateway's URLs.
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    description: The variable's name.
                                    type: string
                                    maxLength: 253
                                  value:
                                    description: Its value.
                                    type: string
                                required:
                                - name
                                x-kubernetes-validations:
                                - fieldPath: .name
                                  message: variables that start with CURFEW_ are Curfew's own
                                  rule: '!self.name.startsWith(''CURFEW_'')'
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 512
                            volumeMounts:
                              description: Its volumes. Those of the gateway cannot be mounted.
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    description: A volume of the pod template.
                                    type: string
                                    maxLength: 63
                                    x-kubernetes-validations:
                                    - message: must be lower-case letters, digits and '-', start and end with a letter or
                                        digit, and be 63 characters at most
                                      rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$''')
                                  mountPath:
                                    description: Where the container sees it.
                                    type: string
                                required:
                                - name
                                - mountPath
                                x-kubernetes-validations:
                                - fieldPath: .name
                                  message: names that start with curfew- are Curfew's own
                                  rule: '!self.name.startsWith(''curfew-'')'
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 128
                            restartPolicy:
                              description: '`Always` makes an init container a sidecar.'
                              type: string
                            securityContext:
                              description: Stdio servers in containers of their own run as the agent's user.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          x-kubernetes-validations:
                          - fieldPath: .name
                            message: names that start with curfew- are Curfew's own
                            rule: '!self.name.startsWith(''curfew-'')'
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 32
                      volumes:
                        description: The pod's volumes.
                        type: array
                        items:
                          type: object
                          properties:
                            name:
                              description: The volume's name.
                              type: string
                              maxLength: 63
                              x-kubernetes-validations:
                              - message: must be lower-case letters, digits and '-', start and end with a letter or digit,
                                  and be 63 characters at most
                                rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$''')
                          required:
                          - name
                          x-kubernetes-validations:
                          - fieldPath: .name
                            message: names that start with curfew- are Curfew's own
                            rule: '!self.name.startsWith(''curfew-'')'
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 128
                      imagePullSecrets:
                        description: Curfew adds the gateway's.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      schedulingGates:
                        description: Curfew adds one of its own.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      securityContext:
                        description: It holds for the gateway too, which never runs as root.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      restartPolicy:
                        description: Always `Never`.
                        type: string
                      activeDeadlineSeconds:
                        description: 'Refused: use `budget.timeout`.'
                        type: integer
                      terminationGracePeriodSeconds:
                        description: 'Refused: use `budget.gracePeriod`.'
                        type: integer
                      nodeName:
                        description: 'Refused: use `nodeSelector`.'
                        type: string
                      hostNetwork:
                        description: Refused where true.
                        type: boolean
                      hostPID:
                        description: Refused where true.
                        type: boolean
                      shareProcessNamespace:
                        description: Refused where true.
                        type: boolean
                    required:
                    - containers
                    x-kubernetes-validations:
                    - fieldPath: .restartPolicy
                      message: 'must be Never: a run starts its agent at most once'
                      rule: '!has(self.restartPolicy) || self.restartPolicy == ''Never'''
                    - fieldPath: .containers
                      message: 'restartPolicy must be Never: a run starts its agent at most once'
                      rule: self.containers.all(c, !has(c.restartPolicy) || c.restartPolicy == 'Never')
                    - fieldPath: .activeDeadlineSeconds
                      message: 'must not be set: use spec.budget.timeout'
                      rule: '!has(self.activeDeadlineSeconds)'
                    - fieldPath: .terminationGracePeriodSeconds
                      message: 'must not be set: use spec.budget.gracePeriod'
                      rule: '!has(self.terminationGracePeriodSeconds)'
                    - fieldPath: .nodeName
                      message: 'must not be set: the pod must pass the scheduler, so use nodeSelector'
                      rule: '!has(self.nodeName)'
                    - fieldPath: .hostNetwork
                      message: 'must not be true: the gateway would serve the whole node'
                      rule: '!has(self.hostNetwork) || !self.hostNetwork'
                    - fieldPath: .hostPID
                      message: 'must not be true: the agent could read the gateway''s credentials'
                      rule: '!has(self.hostPID) || !self.hostPID'
                    - fieldPath: .shareProcessNamespace
                      message: 'must not be true: the agent could read the gateway''s credentials'
                      rule: '!has(self.shareProcessNamespace) || !self.shareProcessNamespace'
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - spec
                x-kubernetes-preserve-unknown-fields: true
              templateRef:
                description: Takes all that this run does not write from a template, as that is when the pod is made.
                type: object
                properties:
                  name:
                    description: The template's name.
                    type: string
                    maxLength: 253
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                      rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                  kind:
                    description: AgentRunTemplate (the default), for one in the same namespace, or ClusterAgentRunTemplate.
                    type: string
                    enum:
                    - AgentRunTemplate
                    - ClusterAgentRunTemplate
                  exceedBudget:
                    description: Lets `budget` be larger than the template's. Setting it takes the right to create pods.
                    type: boolean
                required:
                - name
              container:
                description: Changes the agent's container in a template that is `open`. It needs only the verb `use`.
                type: object
                properties:
                  image:
                    description: One of the template's `open.images`.
                    type: string
                    maxLength: 512
                    minLength: 1
                  command:
                    description: Replaces the template's command, and its arguments too.
                    type: array
                    items:
                      type: string
                    maxItems: 256
                    minItems: 1
                  args:
                    description: The program's arguments.
                    type: array
                    items:
                      type: string
                    maxItems: 256
                  env:
                    description: Variables beside the template's. A Secret must be one of its `open.secrets`.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The variable's name.
                          type: string
                          maxLength: 253
                          x-kubernetes-validations:
                          - message: must be a variable's name
                            rule: self.matches(r'''^([-._a-zA-Z][-._a-zA-Z0-9]*)$''')
                        value:
                          description: The value, as written.
                          type: string
                          maxLength: 8192
                        valueFrom:
                          description: Where the value comes from.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret. `curfew run` reads the environment variable of the key's name.
                              type: object
                              properties:
                                name:
                                  description: The object's name, in the run's namespace.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be lower-case letters, digits and '-', start and end with a letter or digit
                                    rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                                key:
                                  description: The key in its data.
                                  type: string
                                  maxLength: 253
                                  x-kubernetes-validations:
                                  - message: must be letters, digits, '-', '_' and '.'
                                    rule: self.matches(r'''^([.]?[-_a-zA-Z0-9][-._a-zA-Z0-9]*)$''')
                              required:
                              - name
                              - key
                          required:
                          - secretKeyRef
                      required:
                      - name
                      x-kubernetes-validations:
                      - message: needs either value or valueFrom
                        rule: has(self.value) != has(self.valueFrom)
                    maxItems: 128
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  resources:
                    description: Requests and limits, as in a pod.
                    type: object
                    properties:
                      requests:
                        description: What the container is sure to get.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      limits:
                        description: The most that it may use.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
              parentRef:
                description: 'Makes this a child: it spends out of its parent''s budget, and stops when its parent ends.'
                type: object
                properties:
                  name:
                    description: An AgentRun in the same namespace.
                    type: string
                    maxLength: 63
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and '-', start and end with a letter or digit, and be 63
                        characters at most
                      rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                required:
                - name
              resumeFrom:
                description: Goes on from an earlier run, with its spec, workspace and conversation. An absent limit is what
                  it left.
                type: object
                properties:
                  name:
                    description: A finished AgentRun in the same namespace, with a workspace.
                    type: string
                    maxLength: 63
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and '-', start and end with a letter or digit, and be 63
                        characters at most
                      rule: self.matches(r'''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$''')
                  force:
                    description: Goes on although that run's teardown is not confirmed. Make sure first that its node is off.
                    type: boolean
                  command:
                    description: Runs in place of the agent's command, in this run alone. Setting it takes the right to create
                      pods.
                    type: array
                    items:
                      type: string
                    minItems: 1
                  afterDisruption:
                    description: The operator sets it for `resumeAfterDisruption`. The run then keeps the earlier one's deadline.
                    type: boolean
                required:
                - name
            x-kubernetes-validations:
            - fieldPath: .budget.wrapUp
              message: must be shorter than the timeout, of which it is the last part
              rule: '!has(self.budget) || !has(self.budget.wrapUp) || !has(self.budget.timeout) || duration(self.budget.wrapUp)
                < duration(self.budget.timeout)'
            - fieldPath: .template
              message: is required, unless there is a templateRef or a resumeFrom
              rule: has(self.template) || has(self.templateRef) || has(self.resumeFrom)
            - fieldPath: .container
              message: needs a templateRef; with no template, write the container in spec.template
              rule: '!has(self.container) || has(self.templateRef) || has(self.resumeFrom)'
            - fieldPath: .parentRef
              message: 'cannot be set with resumeFrom: a child run is not resumed'
              rule: '!has(self.resumeFrom) || !has(self.parentRef)'
            - rule: '(has(self.budget) && has(self.budget.maxTimeout)) ? has(oldSelf.budget) && has(oldSelf.budget.maxTimeout)
                && self.budget.maxTimeout == oldSelf.budget.maxTimeout : !(has(oldSelf.budget) && has(oldSelf.budget.maxTimeout))'
              message: cannot be changed; create a new run
              fieldPath: .budget.maxTimeout
            - rule: '(has(self.budget) && has(self.budget.queueTimeout)) ? has(oldSelf.budget) && has(oldSelf.budget.queueTimeout)
                && self.budget.queueTimeout == oldSelf.budget.queueTimeout : !(has(oldSelf.budget) && has(oldSelf.budget.queueTimeout))'
              message: cannot be changed; create a new run
              fieldPath: .budget.queueTimeout
            - rule: '(has(self.budget) && has(self.budget.wrapUp)) ? has(oldSelf.budget) && has(oldSelf.budget.wrapUp) &&
                self.budget.wrapUp == oldSelf.budget.wrapUp : !(has(oldSelf.budget) && has(oldSelf.budget.wrapUp))'
              message: cannot be changed; create a new run
              fieldPath: .budget.wrapUp
            - rule: '(has(self.budget) && has(self.budget.gracePeriod)) ? has(oldSelf.budget) && has(oldSelf.budget.gracePeriod)
                && self.budget.gracePeriod == oldSelf.budget.gracePeriod : !(has(oldSelf.budget) && has(oldSelf.budget.gracePeriod))'
              message: cannot be changed; create a new run
              fieldPath: .budget.gracePeriod
            - rule: '(has(self.budget) && has(self.budget.idleTimeout)) ? has(oldSelf.budget) && has(oldSelf.budget.idleTimeout)
                && self.budget.idleTimeout == oldSelf.budget.idleTimeout : !(has(oldSelf.budget) && has(oldSelf.budget.idleTimeout))'
              message: cannot be changed; create a new run
              fieldPath: .budget.idleTimeout
            - rule: '(has(self.budget) && has(self.budget.maxRepeats)) ? has(oldSelf.budget) && has(oldSelf.budget.maxRepeats)
                && self.budget.maxRepeats == oldSelf.budget.maxRepeats : !(has(oldSelf.budget) && has(oldSelf.budget.maxRepeats))'
              message: cannot be changed; create a new run
              fieldPath: .budget.maxRepeats
            - rule: '(has(self.budget) && has(self.budget.warnAt)) ? has(oldSelf.budget) && has(oldSelf.budget.warnAt) &&
                self.budget.warnAt == oldSelf.budget.warnAt : !(has(oldSelf.budget) && has(oldSelf.budget.warnAt))'
              message: cannot be changed; create a new run
              fieldPath: .budget.warnAt
            - rule: '(has(self.budget) && has(self.budget.onExhausted)) ? has(oldSelf.budget) && has(oldSelf.budget.onExhausted)
                && self.budget.onExhausted == oldSelf.budget.onExhausted : !(has(oldSelf.budget) && has(oldSelf.budget.onExhausted))'
              message: cannot be changed; create a new run
              fieldPath: .budget.onExhausted
            - rule: '(has(self.agent)) ? has(oldSelf.agent) && self.agent == oldSelf.agent : !(has(oldSelf.agent))'
              message: cannot be changed; create a new run
              fieldPath: .agent
            - rule: '(has(self.toolServers)) ? has(oldSelf.toolServers) && self.toolServers == oldSelf.toolServers : !(has(oldSelf.toolServers))'
              message: cannot be changed; create a new run
              fieldPath: .toolServers
            - rule: '(has(self.modelProviders)) ? has(oldSelf.modelProviders) && self.modelProviders == oldSelf.modelProviders
                : !(has(oldSelf.modelProviders))'
              message: cannot be changed; create a new run
              fieldPath: .modelProviders
            - rule: '(has(self.network)) ? has(oldSelf.network) && self.network == oldSelf.network : !(has(oldSelf.network))'
              message: cannot be changed; create a new run
              fieldPath: .network
            - rule: '(has(self.gateway)) ? has(oldSelf.gateway) && self.gateway == oldSelf.gateway : !(has(oldSelf.gateway))'
              message: cannot be changed; create a new run
              fieldPath: .gateway
            - rule: '(has(self.input)) ? has(oldSelf.input) && self.input == oldSelf.input : !(has(oldSelf.input))'
              message: cannot be changed; create a new run
              fieldPath: .input
            - rule: '(has(self.workspace)) ? has(oldSelf.workspace) && self.workspace == oldSelf.workspace : !(has(oldSelf.workspace))'
              message: cannot be changed; create a new run
              fieldPath: .workspace
            - rule: '(has(self.resumeAfterDisruption)) ? has(oldSelf.resumeAfterDisruption) && self.resumeAfterDisruption
                == oldSelf.resumeAfterDisruption : !(has(oldSelf.resumeAfterDisruption))'
              message: cannot be changed; create a new run
              fieldPath: .resumeAfterDisruption
            - rule: '(has(self.template)) ? has(oldSelf.template) && self.template == oldSelf.template : !(has(oldSelf.template))'
              message: cannot be changed; create a new run
              fieldPath: .template
            - rule: '(has(self.templateRef) && has(self.templateRef.name)) ? has(oldSelf.templateRef) && has(oldSelf.templateRef.name)
                && self.templateRef.name == oldSelf.templateRef.name : !(has(oldSelf.templateRef) && has(oldSelf.templateRef.name))'
              message: cannot be changed; create a new run
              fieldPath: .templateRef.name
            - rule: '(has(self.templateRef) && has(self.templateRef.kind)) ? has(oldSelf.templateRef) && has(oldSelf.templateRef.kind)
                && self.templateRef.kind == oldSelf.templateRef.kind : !(has(oldSelf.templateRef) && has(oldSelf.templateRef.kind))'
              message: cannot be changed; create a new run
              fieldPath: .templateRef.kind
            - rule: '(has(self.container)) ? has(oldSelf.container) && self.container == oldSelf.container : !(has(oldSelf.container))'
              message: cannot be changed; create a new run
              fieldPath: .container
            - rule: '(has(self.parentRef)) ? has(oldSelf.parentRef) && self.parentRef == oldSelf.parentRef : !(has(oldSelf.parentRef))'
              message: cannot be changed; create a new run
              fieldPath: .parentRef
            - rule: '(has(self.resumeFrom)) ? has(oldSelf.resumeFrom) && self.resumeFrom == oldSelf.resumeFrom : !(has(oldSelf.resumeFrom))'
              message: cannot be changed; create a new run
              fieldPath: .resumeFrom
          status:
            description: What was seen of the run.
            type: object
            properties:
              phase:
                description: '`Pending`, `Running`, `Stopping`, then one of `Succeeded`, `Failed` and `Stopped`.'
                type: string
                enum:
                - Pending
                - Running
                - Stopping
                - Succeeded
                - Failed
                - Stopped
              reason:
                description: 'Why the run ended or is ending; the first cause wins. While Pending: why it waits. Else `Held`
                  or `Suspended`.'
                type: string
              message:
                description: The same, as a sentence.
                type: string
              conditions:
                description: '`Finished`, `Succeeded`, and `TeardownConfirmed`: the pod''s end and the gateway''s final report
                  were seen.'
                type: array
                items:
                  type: object
                  properties:
                    type:
                      description: '`Finished`, `Succeeded`, `TeardownConfirmed`, `NearLimit`, `WrappingUp`, `Held` or `BudgetInForce`.'
                      type: string
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: Why, as a code.
                      type: string
                    message:
                      description: Why, as a sentence.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The generation that it describes.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
              deadline:
                description: When the run's time is up.
                type: string
                format: date-time
              startTime:
                description: When the agent started.
                type: string
                format: date-time
              completionTime:
                description: When the run finished.
                type: string
                format: date-time
              podName:
                description: The run's one pod.
                type: string
              containerName:
                description: The agent's container in it.
                type: string
              podUID:
                description: That pod's UID. No other pod is ever let start.
                type: string
              parentUID:
                description: The UID of the parent run. Another run of the same name is not the parent.
                type: string
              exitCode:
                description: The agent's exit code.
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                type: integer
              budget:
                description: The budget in force, after policy, parent and edits.
                type: object
                properties:
                  timeout:
                    description: The run's time, from its creation, queueing included. Required, here or by policy.
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  maxTimeout:
                    description: 'How far `timeout` may be raised while the run lives. Default: the timeout.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  queueTimeout:
                    description: The most that the run may wait for its quotas. With it, that wait no longer counts toward
                      `timeout`.
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  wrapUp:
                    description: 'The last part of the timeout, kept for finishing: tool calls end, model calls go on. Default:
                      0s.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 0s to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('0s') && duration(self) <= duration('720h')
                  gracePeriod:
                    description: 'From SIGTERM to SIGKILL, after the deadline or a stop. Default: 10s.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1s to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1s') && duration(self) <= duration('720h')
                  toolCalls:
                    description: The most tool calls.
                    type: integer
                    maximum: 1000000000000000
                    minimum: 0
                  tokens:
                    description: 'The most model tokens: input, cached included, plus output.'
                    type: integer
                    maximum: 1000000000000000
                    minimum: 0
                  costUSD:
                    description: The most dollars, for models and paid tools together.
                    type: number
                    maximum: 1000000000
                    minimum: 0
                  idleTimeout:
                    description: 'Stops the run when no call is in flight, and none has begun for this long. Default: none.'
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  maxRepeats:
                    description: How often a tool call may repeat with the same result before it is refused. As many refusals
                      stop the run.
                    type: integer
                    maximum: 1000000000000000
                    minimum: 1
                  warnAt:
                    description: 'The percent of any limit, time included, at which the model and the run''s owner are warned.
                      Default: none.'
                    type: integer
                    maximum: 100
                    minimum: 1
                  onExhausted:
                    description: 'When calls, tokens or dollars run out: `Stop` (the default), `Finish` while a turn still
                      fits, or `Hold`.'
                    type: string
                    enum:
                    - Stop
                    - Finish
                    - Hold
              labels:
                description: 'What quotas and reports go by: its labels when it was admitted, with those of its template and
                  namespace.'
                type: object
                additionalProperties:
                  type: string
              quotas:
                description: 'The quotas that count the run. A new quota may join them, and none leaves: changing labels frees
                  nothing.'
                type: array
                items:
                  type: object
                  properties:
                    kind:
                      description: '`AgentRunQuota` or `ClusterAgentRunQuota`.'
                      type: string
                    name:
                      description: Its name.
                      type: string
                    uid:
                      description: Its UID.
                      type: string
                  required:
                  - kind
                  - name
                  - uid
              ttlAfterFinished:
                description: Its template's, which holds while the run has none of its own.
                type: string
                maxLength: 24
                x-kubernetes-validations:
                - message: must be a duration such as 500ms, 30s or 1h30m, from 0s to 720h; a day is 24h
                  rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >= duration('0s')
                    && duration(self) <= duration('720h')
              usage:
                description: What has been spent, and how calls have ended.
                type: object
                properties:
                  toolCalls:
                    description: Tool calls sent, by the run and its descendants.
                    type: integer
                    maximum: 1000000000000000
                    minimum: 0
                  tokens:
                    description: Model tokens, of the run and its descendants.
                    type: integer
                    maximum: 1000000000000000
                    minimum: 0
                  costUSD:
                    description: Dollars, of the run and its descendants.
                    type: number
                    maximum: 1000000000
                    minimum: 0
                  estimatedCostUSD:
                    description: 'The part of `costUSD` that is an estimate: no usage was reported, or the model''s price
                      is a guess.'
                    type: number
                    maximum: 1000000000
                    minimum: 0
                  unpricedCalls:
                    description: Calls to models with no known price, of the run and its descendants. `costUSD` leaves them
                      out.
                    type: integer
                  incomplete:
                    description: True if the run or a descendant called a model around the gateway. The totals leave those
                      calls out.
                    type: boolean
                  inFlight:
                    description: The run's calls that have not ended.
                    type: integer
                  timeouts:
                    description: Calls that a clock ended.
                    type: integer
                  lateResults:
                    description: Results that came after their call's ending.
                    type: integer
                  unknownSideEffects:
                    description: Cut calls that may or may not have written.
                    type: integer
              unresolvedCalls:
                description: 'Calls cut by the run''s end, and cut calls that wrote or may have: 20 at most, unknown side
                  effects first.'
                type: array
                items:
                  type: object
                  properties:
                    call:
                      description: The call's number in the ledger.
                      type: integer
                    server:
                      description: The server or provider, or the host of a request's entry.
                      type: string
                    method:
                      description: The MCP method, the model API's endpoint, or the HTTP method.
                      type: string
                    tool:
                      description: The tool.
                      type: string
                    url:
                      description: A request's URL, without its query.
                      type: string
                    outcome:
                      description: Why the agent stopped waiting.
                      type: string
                    clock:
                      description: The clock that fired.
                      type: string
                    reason:
                      description: A code for why it was cut.
                      type: string
                    work:
                      description: What the server was seen to do.
                      type: string
                    sideEffect:
                      description: '`None`, `Applied` or `Unknown`.'
                      type: string
                  required:
                  - call
                  - server
                  - method
                  - outcome
                  - work
                  - sideEffect
              unresolvedCallCount:
                description: How many such calls there are in all.
                type: integer
              pendingApprovals:
                description: 'Calls that wait for a person: 20 at most, the oldest first.'
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: What an answer names. It fits this call alone.
                      type: string
                    call:
                      description: The call's number in the ledger.
                      type: integer
                    server:
                      description: The server, or the host of a request's entry.
                      type: string
                    method:
                      description: The MCP method, or the HTTP method.
                      type: string
                    tool:
                      description: The tool.
                      type: string
                    url:
                      description: A request's URL.
                      type: string
                    arguments:
                      description: What the call is sent with, if it is approved.
                      type: string
                    since:
                      description: When it began to wait.
                      type: string
                      format: date-time
                    deadline:
                      description: When it is denied, if nobody has answered.
                      type: string
                      format: date-time
                  required:
                  - id
                  - call
                  - server
                  - method
                  - since
                  - deadline
              pendingApprovalCount:
                description: How many wait in all.
                type: integer
              actions:
                description: What people did to the run. Of holds, extensions, approvals and denials it has the last 100.
                type: array
                items:
                  type: object
                  properties:
                    action:
                      description: What was done. `Applied` and `NotApplied` are a person's word on a cut write.
                      type: string
                      enum:
                      - Created
                      - Stopped
                      - Held
                      - Released
                      - Extended
                      - Lowered
                      - Approved
                      - Denied
                      - Applied
                      - NotApplied
                    time:
                      description: When Curfew saw it.
                      type: string
                      format: date-time
                    by:
                      description: Who did it, if the API server vouched for that name.
                      type: string
                    id:
                      description: What the annotations `by.curfew.dev/` and `call.curfew.dev/` know it by.
                      type: string
                    call:
                      description: The call that was answered.
                      type: integer
                    text:
                      description: The reason that was given, or the new limits.
                      type: string
                  required:
                  - action
                  - time
              warnings:
                description: What the agent may have kept to itself, such as a model that was refused; 20 at most. Each is
                  an Event too.
                type: array
                items:
                  type: object
                  properties:
                    reason:
                      description: What it is about, as a code.
                      type: string
                    message:
                      description: What happened, and what to write to change that.
                      type: string
                  required:
                  - reason
                  - message
              output:
                description: 'The agent''s answer, 16 KiB at most: the `output` of `report_result`, else with a preset its
                  last message.'
                type: string
              report:
                description: What the agent said through `report_result`. A run that was told to finish succeeds only by this.
                type: object
                properties:
                  achieved:
                    description: Whether the agent says that it did its job.
                    type: boolean
                  summary:
                    description: Its own words, 1 KiB at most.
                    type: string
                required:
                - achieved
                - summary
              workspace:
                description: Where its files are kept.
                type: object
                properties:
                  path:
                    description: Where the agent has it.
                    type: string
                  claimName:
                    description: Its PersistentVolumeClaim.
                    type: string
                  managed:
                    description: True if Curfew makes that claim. It is then deleted with the last run of the chain.
                    type: boolean
                required:
                - path
              chain:
                description: 'For a run with a workspace: the runs that have gone on from one another, up to this one.'
                type: object
                properties:
                  first:
                    description: The name of the first run.
                    type: string
                  firstUID:
                    description: Its UID.
                    type: string
                  runs:
                    description: How many runs there are, up to this one.
                    type: integer
                  usage:
                    description: What they have spent together.
                    type: object
                    properties:
                      toolCalls:
                        description: Tool calls sent, by the run and its descendants.
                        type: integer
                        maximum: 1000000000000000
                        minimum: 0
                      tokens:
                        description: Model tokens, of the run and its descendants.
                        type: integer
                        maximum: 1000000000000000
                        minimum: 0
                      costUSD:
                        description: Dollars, of the run and its descendants.
                        type: number
                        maximum: 1000000000
                        minimum: 0
                      estimatedCostUSD:
                        description: 'The part of `costUSD` that is an estimate: no usage was reported, or the model''s price
                          is a guess.'
                        type: number
                        maximum: 1000000000
                        minimum: 0
                      unpricedCalls:
                        description: Calls to models with no known price, of the run and its descendants. `costUSD` leaves
                          them out.
                        type: integer
                      incomplete:
                        description: True if the run or a descendant called a model around the gateway. The totals leave those
                          calls out.
                        type: boolean
                  unresolvedCalls:
                    description: 'Cut calls of the earlier runs that wrote or may have: 20 at most, the latest run''s first.'
                    type: array
                    items:
                      type: object
                      properties:
                        call:
                          description: The call's number in the ledger.
                          type: integer
                        server:
                          description: The server or provider, or the host of a request's entry.
                          type: string
                        method:
                          description: The MCP method, the model API's endpoint, or the HTTP method.
                          type: string
                        tool:
                          description: The tool.
                          type: string
                        url:
                          description: A request's URL, without its query.
                          type: string
                        outcome:
                          description: Why the agent stopped waiting.
                          type: string
                        clock:
                          description: The clock that fired.
                          type: string
                        reason:
                          description: A code for why it was cut.
                          type: string
                        work:
                          description: What the server was seen to do.
                          type: string
                        sideEffect:
                          description: '`None`, `Applied` or `Unknown`.'
                          type: string
                        run:
                          description: The run that made it.
                          type: string
                      required:
                      - call
                      - server
                      - method
                      - outcome
                      - work
                      - sideEffect
                      - run
                  resumesLeft:
                    description: How many of `resumeAfterDisruption` are not used yet.
                    type: integer
                  previous:
                    description: The run that this one resumes.
                    type: object
                    properties:
                      name:
                        description: Its name.
                        type: string
                      uid:
                        description: Its UID.
                        type: string
                      ending:
                        description: Why the agent's work ended, as the model is told.
                        type: string
                      usage:
                        description: What the chain had spent by its end.
                        type: object
                        properties:
                          toolCalls:
                            description: Tool calls sent, by the run and its descendants.
                            type: integer
                            maximum: 1000000000000000
                            minimum: 0
                          tokens:
                            description: Model tokens, of the run and its descendants.
                            type: integer
                            maximum: 1000000000000000
                            minimum: 0
                          costUSD:
                            description: Dollars, of the run and its descendants.
                            type: number
                            maximum: 1000000000
                            minimum: 0
                          estimatedCostUSD:
                            description: 'The part of `costUSD` that is an estimate: no usage was reported, or the model''s
                              price is a guess.'
                            type: number
                            maximum: 1000000000
                            minimum: 0
                          unpricedCalls:
                            description: Calls to models with no known price, of the run and its descendants. `costUSD` leaves
                              them out.
                            type: integer
                          incomplete:
                            description: True if the run or a descendant called a model around the gateway. The totals leave
                              those calls out.
                            type: boolean
                      budget:
                        description: What this run gets, where it writes no limit of its own.
                        type: object
                        properties:
                          timeout:
                            description: The run's time, from its creation, queueing included. Required, here or by policy.
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          maxTimeout:
                            description: 'How far `timeout` may be raised while the run lives. Default: the timeout.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          queueTimeout:
                            description: The most that the run may wait for its quotas. With it, that wait no longer counts
                              toward `timeout`.
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          wrapUp:
                            description: 'The last part of the timeout, kept for finishing: tool calls end, model calls go
                              on. Default: 0s.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 0s to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('0s') && duration(self) <= duration('720h')
                          gracePeriod:
                            description: 'From SIGTERM to SIGKILL, after the deadline or a stop. Default: 10s.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1s to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1s') && duration(self) <= duration('720h')
                          toolCalls:
                            description: The most tool calls.
                            type: integer
                            maximum: 1000000000000000
                            minimum: 0
                          tokens:
                            description: 'The most model tokens: input, cached included, plus output.'
                            type: integer
                            maximum: 1000000000000000
                            minimum: 0
                          costUSD:
                            description: The most dollars, for models and paid tools together.
                            type: number
                            maximum: 1000000000
                            minimum: 0
                          idleTimeout:
                            description: 'Stops the run when no call is in flight, and none has begun for this long. Default:
                              none.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          maxRepeats:
                            description: How often a tool call may repeat with the same result before it is refused. As many
                              refusals stop the run.
                            type: integer
                            maximum: 1000000000000000
                            minimum: 1
                          warnAt:
                            description: 'The percent of any limit, time included, at which the model and the run''s owner
                              are warned. Default: none.'
                            type: integer
                            maximum: 100
                            minimum: 1
                          onExhausted:
                            description: 'When calls, tokens or dollars run out: `Stop` (the default), `Finish` while a turn
                              still fits, or `Hold`.'
                            type: string
                            enum:
                            - Stop
                            - Finish
                            - Hold
                      deadline:
                        description: 'After a disruption: its deadline, which this run keeps.'
                        type: string
                        format: date-time
                      resolved:
                        description: What people had said of its cut writes.
                        type: array
                        items:
                          type: object
                          properties:
                            action:
                              description: What was done. `Applied` and `NotApplied` are a person's word on a cut write.
                              type: string
                              enum:
                              - Created
                              - Stopped
                              - Held
                              - Released
                              - Extended
                              - Lowered
                              - Approved
                              - Denied
                              - Applied
                              - NotApplied
                            time:
                              description: When Curfew saw it.
                              type: string
                              format: date-time
                            by:
                              description: Who did it, if the API server vouched for that name.
                              type: string
                            id:
                              description: What the annotations `by.curfew.dev/` and `call.curfew.dev/` know it by.
                              type: string
                            call:
                              description: The call that was answered.
                              type: integer
                            text:
                              description: The reason that was given, or the new limits.
                              type: string
                          required:
                          - action
                          - time
                      unrenewed:
                        description: 'Only if this run has a command of its own: the limits that the agent has spent, and
                          will need anew.'
                        type: object
                        properties:
                          timeout:
                            description: The run's time, from its creation, queueing included. Required, here or by policy.
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          maxTimeout:
                            description: 'How far `timeout` may be raised while the run lives. Default: the timeout.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          queueTimeout:
                            description: The most that the run may wait for its quotas. With it, that wait no longer counts
                              toward `timeout`.
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          wrapUp:
                            description: 'The last part of the timeout, kept for finishing: tool calls end, model calls go
                              on. Default: 0s.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 0s to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('0s') && duration(self) <= duration('720h')
                          gracePeriod:
                            description: 'From SIGTERM to SIGKILL, after the deadline or a stop. Default: 10s.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1s to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1s') && duration(self) <= duration('720h')
                          toolCalls:
                            description: The most tool calls.
                            type: integer
                            maximum: 1000000000000000
                            minimum: 0
                          tokens:
                            description: 'The most model tokens: input, cached included, plus output.'
                            type: integer
                            maximum: 1000000000000000
                            minimum: 0
                          costUSD:
                            description: The most dollars, for models and paid tools together.
                            type: number
                            maximum: 1000000000
                            minimum: 0
                          idleTimeout:
                            description: 'Stops the run when no call is in flight, and none has begun for this long. Default:
                              none.'
                            type: string
                            maxLength: 24
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                              rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                                >= duration('1ms') && duration(self) <= duration('720h')
                          maxRepeats:
                            description: How often a tool call may repeat with the same result before it is refused. As many
                              refusals stop the run.
                            type: integer
                            maximum: 1000000000000000
                            minimum: 1
                          warnAt:
                            description: 'The percent of any limit, time included, at which the model and the run''s owner
                              are warned. Default: none.'
                            type: integer
                            maximum: 100
                            minimum: 1
                          onExhausted:
                            description: 'When calls, tokens or dollars run out: `Stop` (the default), `Finish` while a turn
                              still fits, or `Hold`.'
                            type: string
                            enum:
                            - Stop
                            - Finish
                            - Hold
                    required:
                    - name
                    - uid
                    - ending
                    - usage
                    - budget
                  left:
                    description: 'Once the run has finished: what it left of its budget.'
                    type: object
                    properties:
                      timeout:
                        description: Time.
                        type: string
                        maxLength: 24
                        x-kubernetes-validations:
                        - message: must be a duration such as 500ms, 30s or 1h30m, from 0s to 720h; a day is 24h
                          rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                            >= duration('0s') && duration(self) <= duration('720h')
                      toolCalls:
                        description: Tool calls.
                        type: integer
                        maximum: 1000000000000000
                        minimum: 0
                      tokens:
                        description: Model tokens.
                        type: integer
                        maximum: 1000000000000000
                        minimum: 0
                      costUSD:
                        description: Dollars.
                        type: number
                        maximum: 1000000000
                        minimum: 0
                    required:
                    - timeout
                required:
                - first
                - firstUID
              resumedBy:
                description: The one run that goes on from this one.
                type: object
                properties:
                  name:
                    description: Its name.
                    type: string
                  uid:
                    description: Its UID. It is absent while the operator is making that run.
                    type: string
                required:
                - name
              inherited:
                description: What it took from the earlier runs of its chain, which may be deleted before it is resumed.
                type: object
                properties:
                  labels:
                    description: Their labels, by which quotas select this run too.
                    type: object
                    additionalProperties:
                      type: string
                  spec:
                    description: Their spec.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'metadata.name: must be 63 characters at most'
{{- end }}
