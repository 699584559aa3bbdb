{{- if .Values.crds.install }}
# Written by `make generate` from operator/curfew/api. Edit the models, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentrunpolicies.curfew.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: curfew.dev
  scope: Namespaced
  names:
    kind: AgentRunPolicy
    singular: agentrunpolicy
    plural: agentrunpolicies
    categories:
    - curfew
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Default-timeout
      type: string
      jsonPath: .spec.default.budget.timeout
    - name: Max-timeout
      type: string
      jsonPath: .spec.max.budget.timeout
    - name: Max-USD
      type: number
      jsonPath: .spec.max.budget.costUSD
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Defaults, maximums and allowlists for the AgentRuns that are created in its namespace from now on.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The defaults, maximums and allowlists.
            type: object
            properties:
              default:
                description: What a run gets where it writes nothing. Of several policies, the smallest value applies.
                type: object
                properties:
                  budget:
                    description: For each run's `spec.budget`.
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
                        description: The most that the run may wait for its quotas. With it, that wait no longer counts toward
                          `timeout`.
                        type: string
                        maxLength: 24
                        x-kubernetes-validations:
                        - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                          rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                            >= duration('1ms') && duration(self) <= duration('720h')
                      wrapUp:
                        description: 'The last part of the timeout, kept for finishing: tool calls end, model calls go on.
                          Default: 0s.'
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
                        description: How often a tool call may repeat with the same result before it is refused. As many refusals
                          stop the run.
                        type: integer
                        maximum: 1000000000000000
                        minimum: 1
                      warnAt:
                        description: 'The percent of any limit, time included, at which the model and the run''s owner are
                          warned. Default: none.'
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
                  toolTimeout:
                    description: For the `timeout` of each tool server and tool.
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  toolIdleTimeout:
                    description: For the `idleTimeout` of each tool server and tool.
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
              max:
                description: A run that writes more is Rejected; a value that is absent or defaulted is clamped.
                type: object
                properties:
                  budget:
                    description: For each run's `spec.budget`.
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
                        description: The most that the run may wait for its quotas. With it, that wait no longer counts toward
                          `timeout`.
                        type: string
                        maxLength: 24
                        x-kubernetes-validations:
                        - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                          rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self)
                            >= duration('1ms') && duration(self) <= duration('720h')
                      wrapUp:
                        description: 'The last part of the timeout, kept for finishing: tool calls end, model calls go on.
                          Default: 0s.'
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
                        description: How often a tool call may repeat with the same result before it is refused. As many refusals
                          stop the run.
                        type: integer
                        maximum: 1000000000000000
                        minimum: 1
                      warnAt:
                        description: 'The percent of any limit, time included, at which the model and the run''s owner are
                          warned. Default: none.'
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
                  toolTimeout:
                    description: For the `timeout` of each tool server and tool.
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
                  toolIdleTimeout:
                    description: For the `idleTimeout` of each tool server and tool.
                    type: string
                    maxLength: 24
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 30s or 1h30m, from 1ms to 720h; a day is 24h
                      rule: self.matches('^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$') && duration(self) >=
                        duration('1ms') && duration(self) <= duration('720h')
              allow:
                description: What runs may reach. Of several policies, each must allow it.
                type: object
                properties:
                  models:
                    description: 'The models that may be called, as globs. Default: all.'
                    type: array
                    items:
                      type: string
                      maxLength: 256
                      minLength: 1
                    maxItems: 64
                  providerURLs:
                    description: 'The URLs that model providers may have. Default: all.'
                    type: array
                    items:
                      type: string
                      maxLength: 512
                      x-kubernetes-validations:
                      - message: must be a URL such as https://*.example.com/v1/*; a * may stand for a host, its start, the
                          port, or in the path
                        rule: self.matches(r'''^(https?://(\*|(\*\.)?[-_a-zA-Z0-9]+(\.[-_a-zA-Z0-9]+)*|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]|\*))?(/[^\s?#]*)?)$''')
                    maxItems: 64
                  toolServerURLs:
                    description: 'The URLs that tool servers may have; `stdio` allows those with none. Default: all.'
                    type: array
                    items:
                      type: string
                      maxLength: 512
                      x-kubernetes-validations:
                      - message: must be a URL such as https://*.example.com/v1/*; a * may stand for a host, its start, the
                          port, or in the path
                        rule: self.matches(r'''^(stdio|https?://(\*|(\*\.)?[-_a-zA-Z0-9]+(\.[-_a-zA-Z0-9]+)*|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]|\*))?(/[^\s?#]*)?)$''')
                    maxItems: 64
                  networkURLs:
                    description: 'The URLs that the entries of `network.allow` must lie within. Default: all.'
                    type: array
                    items:
                      type: string
                      maxLength: 512
                      x-kubernetes-validations:
                      - message: must be a URL such as https://*.example.com/v1/*; a * may stand for a host, its start, the
                          port, or in the path
                        rule: self.matches(r'''^(https?://(\*|(\*\.)?[-_a-zA-Z0-9]+(\.[-_a-zA-Z0-9]+)*|\[[0-9a-fA-F:.]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]|\*))?(/[^\s?#]*)?)$''')
                    maxItems: 64
                  ownPrices:
                    description: With false, a run whose providers have `prices` is Rejected.
                    type: boolean
                  otherEndpoints:
                    description: 'With false, a run whose providers have `otherEndpoints: Pass` is Rejected.'
                    type: boolean
              requireNetworkFence:
                description: With true, a run that has no `network` is Rejected.
                type: boolean
            x-kubernetes-validations:
            - fieldPath: .max.budget.onExhausted
              message: has no maximum; write it under default
              rule: '!has(self.max) || !has(self.max.budget) || !has(self.max.budget.onExhausted)'
        required:
        - spec
{{- end }}
