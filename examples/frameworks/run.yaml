# One run for the agents in this folder, which docs/frameworks.md shows how to install. From the checkout:
#   curfew run examples/frameworks/run.yaml -- PYTHON examples/frameworks/langgraph_agent.py
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata:
  name: frameworks
spec:
  budget:
    timeout: 5m
  toolServers:
    - name: shop
      stdio:
        command: [python, examples/tools/orders.py]
      timeout: 1m
      tools:
        - name: create_order
          # Longer than the 5 s after which openai-agents gives up by default.
          idleTimeout: 8s
          verifyWith: get_order
  template:
    spec:
      containers:
        - name: agent
          image: python:3.12-slim
          command: [python, examples/frameworks/langgraph_agent.py]
          env:
            - {name: LANGSMITH_TRACING, value: "false"}
            - {name: OPENAI_AGENTS_DISABLE_TRACING, value: "1"}
