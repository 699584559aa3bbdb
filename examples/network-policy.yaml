# For a namespace that denies all traffic by default. Apply it where the runs are.
# The agent and the gateway share the pod's network, so what you allow here, you allow both.
# It passes over fenced runs, which have a policy of their own that this one would add to.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: curfew-runs
spec:
  podSelector:
    matchExpressions:
      - {key: curfew.dev/run, operator: Exists}
      - {key: curfew.dev/fenced, operator: DoesNotExist}
  policyTypes: [Ingress, Egress]
  ingress:
    # The operator reads live usage from the gateway. Stops and budgets work without this rule.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: curfew-system}
          podSelector:
            matchLabels: {app.kubernetes.io/name: curfew}
      ports:
        - {port: 7472, protocol: TCP}
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # Your tool servers. Add a rule like it for your egress proxy or model provider.
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: tools}
