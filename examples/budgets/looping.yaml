# An agent that never stops asking, and the ceiling that stops it. From the checkout, with .venv active:
#   python examples/budgets/provider.py &
#   curfew run examples/budgets/looping.yaml
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata:
  name: looping
spec:
  budget:
    timeout: 2m
    costUSD: 0.50
  modelProviders:
    - name: openai
      api: OpenAI
      # For OpenAI itself, leave out the url and add
      #   apiKey: {secretKeyRef: {name: openai, key: OPENAI_API_KEY}}
      url: http://127.0.0.1:8471/v1
  template:
    spec:
      containers:
        - name: agent
          image: python:3.12-slim
          command: [python, examples/budgets/looping_agent.py]
