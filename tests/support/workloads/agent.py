"""The suite's agent. It runs the Python in its first argument, with these names in scope."""

import itertools
import json
import os
import signal
import sys
import threading
import time
from http.client import HTTPConnection

REVISION = "2025-11-25"
sleep = time.sleep
ids = itertools.count(1)
sessions = {}


def log(event, **more):
    os.write(1, json.dumps({"event": event, "time": time.time(), **more}).encode() + b"\n")


def post(server, message):
    url = os.environ["CURFEW_MCP_" + server.upper().replace("-", "_") + "_URL"]
    _, _, host, path = url.split("/", 3)
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection = HTTPConnection(host)
    connection.request("POST", "/" + path, json.dumps({"jsonrpc": "2.0", **message}), headers | sessions[server])
    response = connection.getresponse()
    if session := response.getheader("Mcp-Session-Id"):
        sessions[server] |= {"Mcp-Session-Id": session}
    for line in response:
        line = line.removeprefix(b"data:").strip()
        if line.startswith(b"{") and "method" not in (answer := json.loads(line)):
            return answer
    return None


def connect(server):
    if server not in sessions:
        sessions[server] = {}
        hello = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": "e2e", "version": "1"}}
        post(server, {"id": next(ids), "method": "initialize", "params": hello})
        sessions[server] |= {"MCP-Protocol-Version": REVISION}
        post(server, {"method": "notifications/initialized"})


def call(tool, server="tools", **arguments):
    """Calls a tool, and logs and returns the JSON-RPC answer: None if the gateway went away."""
    if server not in ("curfew", "team"):
        arguments.setdefault("tag", os.environ["E2E_TAG"])
    try:
        connect(server)
        params = {"name": tool, "arguments": arguments}
        answer = post(server, {"id": next(ids), "method": "tools/call", "params": params})
    except OSError:
        answer = None
    log("answer", tool=tool, answer=answer)
    return answer


def background(tool, server="tools", **arguments):
    connect(server)
    threading.Thread(target=call, args=(tool, server), kwargs=arguments, daemon=True).start()


def on_sigterm(exit_code):
    """The agent logs SIGTERM, and exits with this code. With None it carries on."""

    def handle(*_):
        log("SIGTERM")
        if exit_code is not None:
            os._exit(exit_code)

    signal.signal(signal.SIGTERM, handle)


on_sigterm(143)
log("started")
exec(sys.argv[1])
