# Written by `make generate` from operator/curfew/api. Edit the models, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusteragentrunquotas.curfew.dev
spec:
  group: curfew.dev
  scope: Cluster
  names:
    kind: ClusterAgentRunQuota
    singular: clusteragentrunquota
    plural: clusteragentrunquotas
    categories:
    - curfew
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Period
      type: string
      jsonPath: .status.fullest.period
    - name: Spent
      type: string
      jsonPath: .status.fullest.spent
    - name: Held
      type: string
      jsonPath: .status.fullest.held
    - name: Limit
      type: string
      jsonPath: .status.fullest.limit
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: Max
      type: integer
      jsonPath: .spec.maxRunning
    - name: Queued
      type: integer
      jsonPath: .status.queued
    - name: Resets
      type: string
      jsonPath: .status.fullest.resetsAt
    - name: Assumed
      type: string
      jsonPath: .status.fullest.assumed
    - name: Suspended
      type: boolean
      jsonPath: .spec.suspend
    - name: Problem
      type: string
      jsonPath: .status.problem
    schema:
      openAPIV3Schema:
        description: An AgentRunQuota for the runs of many namespaces together.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The runs, and their caps.
            type: object
            properties:
              selector:
                description: 'The runs that it counts, by their `status.labels`. Default: all.'
                type: object
                properties:
                  matchLabels:
                    description: Labels that must all be there.
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    description: Tests that must all pass.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label.
                          type: string
                          maxLength: 317
                          minLength: 1
                        operator:
                          description: How it is tested.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: For `In` and `NotIn`.
                          type: array
                          items:
                            type: string
                            maxLength: 63
                          maxItems: 256
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: are needed for In and NotIn, and for no other operator
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 32
              maxRunning:
                description: 'The most runs at once, not counting children. 0 starts none. Default, and at most: 2000.'
                type: integer
                maximum: 2000
                minimum: 0
              suspend:
                description: True holds its live runs and their children, and admits no run, child or raise. Deadlines go
                  on.
                type: boolean
              limits:
                description: The most that the runs admitted in one period may spend together.
                type: array
                items:
                  type: object
                  properties:
                    period:
                      description: It begins at midnight in `timeZone`; a week on Monday, a month on its first day.
                      type: string
                      enum:
                      - Day
                      - Week
                      - Month
                    toolCalls:
                      description: The most tool calls.
                      type: integer
                      maximum: 1000000000000000
                      minimum: 0
                    tokens:
                      description: The most model tokens.
                      type: integer
                      maximum: 1000000000000000
                      minimum: 0
                    costUSD:
                      description: The most dollars.
                      type: number
                      maximum: 1000000000
                      minimum: 0
                  required:
                  - period
                  x-kubernetes-validations:
                  - message: needs costUSD, tokens or toolCalls
                    rule: has(self.costUSD) || has(self.tokens) || has(self.toolCalls)
                maxItems: 3
                x-kubernetes-list-map-keys:
                - period
                x-kubernetes-list-type: map
              timeZone:
                description: 'An IANA name, such as Europe/Berlin. Default: UTC.'
                type: string
                maxLength: 64
              whenFull:
                description: 'What becomes of a run that does not fit now. Default: Queue.'
                type: string
                enum:
                - Queue
                - Reject
              namespaceSelector:
                description: 'The namespaces whose runs it counts. Default: all.'
                type: object
                properties:
                  matchLabels:
                    description: Labels that must all be there.
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    description: Tests that must all pass.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label.
                          type: string
                          maxLength: 317
                          minLength: 1
                        operator:
                          description: How it is tested.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: For `In` and `NotIn`.
                          type: array
                          items:
                            type: string
                            maxLength: 63
                          maxItems: 256
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: are needed for In and NotIn, and for no other operator
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 32
          status:
            description: The count.
            type: object
            properties:
              running:
                description: Runs that are admitted and have not ended.
                type: integer
              queued:
                description: Runs that it selects and that wait, for this quota or another.
                type: integer
              problem:
                description: What is wrong with the spec. Until that is mended, the quota admits nothing.
                type: string
              fullest:
                description: The limit with the smallest share left, as `kubectl get` shows it.
                type: object
                properties:
                  period:
                    description: Its period.
                    type: string
                    enum:
                    - Day
                    - Week
                    - Month
                  spent:
                    description: What is spent, with its unit.
                    type: string
                  held:
                    description: What running runs have reserved.
                    type: string
                  limit:
                    description: The limit.
                    type: string
                  resetsAt:
                    description: When the period ends.
                    type: string
                    format: date-time
                  assumed:
                    description: The part of `spent` that is assumed, if any. `curfew correct` takes it back.
                    type: string
                required:
                - period
                - spent
                - held
                - limit
                - resetsAt
              limits:
                description: The count for each of `spec.limits`.
                type: array
                items:
                  type: object
                  properties:
                    period:
                      description: The kind of period.
                      type: string
                      enum:
                      - Day
                      - Week
                      - Month
                    since:
                      description: When the current one began.
                      type: string
                      format: date-time
                    resetsAt:
                      description: When it ends.
                      type: string
                      format: date-time
                    spent:
                      description: By its runs that have ended.
                      type: object
                      properties:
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
                    held:
                      description: The whole budgets of its runs that have not.
                      type: object
                      properties:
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
                    assumed:
                      description: 'The part of `spent` that no gateway reported: the rest of the budget of each run that
                        left no final count.'
                      type: object
                      properties:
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
                  - period
                  - since
                  - resetsAt
                  - spent
                  - held
              otherPeriods:
                description: The counts for periods with no limit, so that one which is added later starts from the truth.
                type: array
                items:
                  type: object
                  properties:
                    period:
                      description: The kind of period.
                      type: string
                      enum:
                      - Day
                      - Week
                      - Month
                    since:
                      description: When the current one began.
                      type: string
                      format: date-time
                    resetsAt:
                      description: When it ends.
                      type: string
                      format: date-time
                    spent:
                      description: By its runs that have ended.
                      type: object
                      properties:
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
                    held:
                      description: The whole budgets of its runs that have not.
                      type: object
                      properties:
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
                    assumed:
                      description: 'The part of `spent` that no gateway reported: the rest of the budget of each run that
                        left no final count.'
                      type: object
                      properties:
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
                  - period
                  - since
                  - resetsAt
                  - spent
                  - held
              holds:
                description: 'By run UID: the `namespace`, `name`, `time` of admission and budget of each running run.'
                type: object
                x-kubernetes-map-type: atomic
                additionalProperties:
                  type: object
                  properties:
                    namespace:
                      description: The run's namespace.
                      type: string
                    name:
                      description: The run's name.
                      type: string
                    time:
                      description: When it was admitted, or last raised.
                      type: string
                      format: date-time
                    toolCalls:
                      description: Its budget of tool calls.
                      type: integer
                      maximum: 1000000000000000
                      minimum: 0
                    tokens:
                      description: Its budget of tokens.
                      type: integer
                      maximum: 1000000000000000
                      minimum: 0
                    costUSD:
                      description: Its budget of dollars.
                      type: number
                      maximum: 1000000000
                      minimum: 0
                    spentBefore:
                      description: 'By kind of period, for a run that was raised in a later one: what it had spent, which
                        counts in the earlier.'
                      type: object
                      additionalProperties:
                        type: object
                        properties:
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
                  - namespace
                  - name
                  - time
              observedGeneration:
                description: The generation that this status describes.
                type: integer
        required:
        - spec
