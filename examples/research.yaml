# An agent whose tools hang, chatter and answer late. Its tool server: kubectl apply -k examples/tools
apiVersion: curfew.dev/v1alpha1
kind: AgentRun
metadata:
  name: research
spec:
  budget:
    timeout: 15m
    gracePeriod: 10s
    toolCalls: 200
  toolServers:
    - name: tools
      http:
        url: http://research-tools:8080/mcp
      timeout: 30s
      idleTimeout: 2s
      tools:
        - {name: search, semantics: ReadOnly}
        - {name: "export_*", semantics: ReadOnly, timeout: 3s}
        - {name: send_invoice, timeout: 1s}
        - {name: crawl, timeout: 10m}
  ttlAfterFinished: 24h
  template:
    spec:
      containers:
        - name: agent
          image: python:3.12-slim
          command: [python, -u, -c]
          # Any MCP client will do. This one needs nothing installed.
          args:
            - |
              import json, os, signal, sys, time, urllib.request

              signal.signal(signal.SIGTERM, lambda *_: sys.exit("SIGTERM: leaving"))
              headers = {"Content-Type": "application/json", "Accept": "application/json"}

              def send(**message):
                  body = json.dumps({"jsonrpc": "2.0", **message}).encode()
                  request = urllib.request.Request(os.environ["CURFEW_MCP_TOOLS_URL"], body, headers)
                  with urllib.request.urlopen(request) as response:
                      if session := response.headers["Mcp-Session-Id"]:
                          headers["Mcp-Session-Id"] = session
                      answer = json.loads(response.read() or "{}")
                  return answer.get("result") if "error" not in answer else sys.exit(answer["error"]["message"])

              me = {"name": "research", "version": "1"}
              send(id=0, method="initialize", params={"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": me})
              send(method="notifications/initialized")
              for number, tool in enumerate(["search", "export_pages", "send_invoice", "crawl"], 1):
                  print(send(id=number, method="tools/call", params={"name": tool})["content"][0]["text"])
              time.sleep(60)
