# GEMINI_API_KEY=... curfew run gemini-cli.yaml, in your project's folder. See docs/coding-agents.md.
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata: {generateName: fix-}
spec:
  budget: {timeout: 30m, wrapUp: 2m, toolCalls: 200, costUSD: 5, maxRepeats: 5}
  agent:
    preset: GeminiCLI
    timeout: 5m
    idleTimeout: 2m
    tools:      # so that it can still commit its work in the wrap-up
      - {name: "Bash(cd *)", allowDuringWrapUp: true}
      - {name: "Bash(git status *)", allowDuringWrapUp: true}
      - {name: "Bash(git diff *)", allowDuringWrapUp: true}
      - {name: "Bash(git log *)", allowDuringWrapUp: true}
      - {name: "Bash(git add *)", allowDuringWrapUp: true}
      - {name: "Bash(git commit *)", allowDuringWrapUp: true}
  modelProviders:
    - name: gemini
      api: Gemini
      apiKey: {secretKeyRef: {name: gemini, key: GEMINI_API_KEY}}
      unpriced: Estimate
  template:
    spec:
      containers:
        - name: agent
          image: registry.example.com/gemini-cli:0.72.0
          command: [gemini, --skip-trust, --yolo, --model, gemini-2.5-pro, --prompt, "Fix the failing tests"]
