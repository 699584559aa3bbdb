# Claude Code in a pod that passes Pod Security `restricted`. Put in your image and repository.
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata: {generateName: review-}
spec:
  budget: {timeout: 1h, wrapUp: 2m, toolCalls: 500, costUSD: 10, idleTimeout: 10m, maxRepeats: 5}
  agent:
    preset: ClaudeCode
    timeout: 10m
    idleTimeout: 2m
    tools:      # so that it can still commit its work in the wrap-up
      - {name: "Bash(cd *)", allowDuringWrapUp: true}
      - {name: "Bash(git status *)", allowDuringWrapUp: true}
      - {name: "Bash(git diff *)", allowDuringWrapUp: true}
      - {name: "Bash(git log *)", allowDuringWrapUp: true}
      - {name: "Bash(git add *)", allowDuringWrapUp: true}
      - {name: "Bash(git commit *)", allowDuringWrapUp: true}
  modelProviders:
    - name: anthropic
      api: Anthropic
      apiKey: {secretKeyRef: {name: anthropic, key: ANTHROPIC_API_KEY}}
      unpriced: Estimate
  input: Run the tests, and say which commit broke any that fail
  workspace: {path: /workspace, size: 10Gi}     # its files and its conversation outlive the pod
  resumeAfterDisruption: 3                      # a drained node costs no work
  ttlAfterFinished: 168h                        # the workspace goes with the last run that had it
  template:
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: agent
          image: registry.example.com/claude-code:2.1.358
          command:
            - bash
            - -c
            - |     # a run that resumes this one runs it again
              test -e cloned || { rm -rf shop && git clone --depth 50 https://git.example.com/shop.git shop && touch cloned; } &&
              cd shop && exec claude --dangerously-skip-permissions -p "$CURFEW_INPUT"
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: home, mountPath: /home/node}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
