# A write that is cut, checked and made again, with no cluster. From the checkout, with .venv active:
#   curfew run examples/orders.yaml --ledger orders.jsonl && curfew timeline --ledger orders.jsonl
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata:
  name: orders
spec:
  budget:
    timeout: 2m
    toolCalls: 20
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
