apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata: {name: orders}
spec:
  budget: {timeout: 2m, toolCalls: 20}
  toolServers:
  - name: shop
    stdio:
      command: [python, examples/tools/orders.py]
    timeout: 10s
    tools:
    - name: create_order
      idleTimeout: 1s
      semantics: NonIdempotent
      verifyWith: get_order
      record: [arguments.order_ref]
  template:
    spec:
      containers:
      - name: agent
        image: python:3.12-slim
        command: [python, examples/orders_agent.py]
status:
  phase: Succeeded
  reason: Completed
  message: the agent exited with code 0
  conditions:
  - {type: Finished, status: 'True', reason: Completed, message: the agent exited with code 0, lastTransitionTime: '2026-12-25T20:41:34Z'}
  - {type: Succeeded, status: 'True', reason: Completed, message: the agent exited with code 0, lastTransitionTime: '2026-12-25T20:41:34Z'}
  - {type: TeardownConfirmed, status: 'True', reason: Confirmed, message: '', lastTransitionTime: '2026-12-25T20:41:34Z'}
  deadline: '2026-12-25T20:43:27Z'
  startTime: '2026-12-25T20:41:28Z'
  completionTime: '2026-12-25T20:41:34Z'
  exitCode: 0
  budget: {timeout: 2m, wrapUp: 0s, gracePeriod: 10s, toolCalls: 20}
  usage: {toolCalls: 5, tokens: 0, costUSD: 0.0, inFlight: 0, timeouts: 2, lateResults: 0, unknownSideEffects: 1}
  unresolvedCalls:
  - {call: 6, server: shop, method: tools/call, tool: create_order, outcome: TimedOut, clock: Idle, reason: IdleTimeout, work: Unknown,
    sideEffect: Unknown}
  - {call: 3, server: shop, method: tools/call, tool: create_order, outcome: TimedOut, clock: Idle, reason: IdleTimeout, work: Unknown,
    sideEffect: Applied}
  unresolvedCallCount: 2
  report: {achieved: true, summary: 'Both orders exist, once each.'}
---
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata: {name: run}
spec:
  budget: {timeout: 1h30m, wrapUp: 30s, gracePeriod: 1.5s, toolCalls: 0, costUSD: 2.5}
  toolServers:
  - name: crm
    http:
      url: http://crm.tools/mcp
      headers:
      - name: Authorization
        valueFrom:
          secretKeyRef: {name: crm, key: TOKEN}
    tools:
    - name: create_*
      verifyWith: get
      record: [arguments.id]
      timeout: 500ms
  - name: files
    stdio:
      command: [serve]
      image: node:22
  modelProviders:
  - name: openai
    api: OpenAI
    apiKey:
      secretKeyRef: {name: crm, key: TOKEN}
  parentRef: {name: absent}
  template:
    metadata:
      labels: {team: a}
    spec:
      containers:
      - {name: agent, image: python, workingDir: /}
---
apiVersion: curfew.dev/v1alpha1
kind: AgentRunPolicy
metadata: {name: team}
spec:
  default:
    budget: {timeout: 15m, toolCalls: 200, costUSD: 2}
    toolTimeout: 30s
  max:
    budget: {timeout: 2h, gracePeriod: 1m, costUSD: 20}
    toolTimeout: 10m
