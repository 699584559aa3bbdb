# OPENAI_API_KEY=... curfew run codex.yaml, in your project's folder. See docs/coding-agents.md.
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata: {generateName: fix-}
spec:
  budget: {timeout: 30m, wrapUp: 2m, toolCalls: 200, costUSD: 5, maxRepeats: 5}
  agent:
    preset: Codex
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
    - name: openai
      api: OpenAI
      apiKey: {secretKeyRef: {name: openai, key: OPENAI_API_KEY}}
      unpriced: Estimate
  template:
    spec:
      containers:
        - name: agent
          image: registry.example.com/codex:0.177.3
          # Its sandbox keeps .git read-only. --add-dir lets it commit, and also change the repository's hooks.
          command: [codex, exec, --sandbox, workspace-write, --add-dir, .git, "Fix the failing tests"]
