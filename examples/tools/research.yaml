apiVersion: v1
kind: Service
metadata: {name: research-tools}
spec:
  selector: {app: research-tools}
  ports: [{port: 8080}]
---
apiVersion: v1
kind: Pod
metadata:
  name: research-tools
  labels: {app: research-tools}
spec:
  containers:
    - name: tools
      image: python:3.12-slim
      command: [sh, -c]
      args:
        - python -c 'import mcp' 2>/dev/null || pip install --quiet 'mcp>=2.3,<3';
          exec python /opt/tools/research.py 0.0.0.0:8080
      ports: [{containerPort: 8080}]
      readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
      volumeMounts: [{name: code, mountPath: /opt/tools}]
  volumes: [{name: code, configMap: {name: research-tools}}]
