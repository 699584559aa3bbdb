# The tool server that examples/research.yaml calls: kubectl apply -k examples/tools
resources: [research.yaml]
configMapGenerator:
  - name: research-tools
    files: [research.py, cancellation.py]
