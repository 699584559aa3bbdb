# An agent that searches until the wrap-up, 10 s in, and then writes its answer. From the checkout, with .venv active:
#   python examples/budgets/provider.py &
#   curfew run examples/budgets/wrap-up.yaml     # exits 124, as WrappedUp: its search was cut short
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata:
  name: wrap-up
spec:
  budget:
    timeout: 2m
    wrapUp: 1m50s
    tokens: 10000
  toolServers:
    - name: library
      stdio:
        command: [python, examples/budgets/library.py]
      timeout: 10s
  modelProviders:
    - name: openai
      api: OpenAI
      url: http://127.0.0.1:8471/v1
  template:
    spec:
      containers:
        - name: agent
          image: python:3.12-slim
          command: [python, examples/budgets/wrap_up_agent.py]
