"""A stdio MCP server with no imports to speak of, so that it starts quickly under emulation."""

import json
import os
import sys
from pathlib import Path


def answer(request, **result):
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


def say(request, text):
    answer(request, content=[{"type": "text", "text": text}])


for line in sys.stdin:
    match request := json.loads(line):
        case {"method": "initialize", "params": {"protocolVersion": revision}}:
            about = {"name": "stdio", "version": "1"}
            answer(request, protocolVersion=revision, capabilities={"tools": {}}, serverInfo=about)
        case {"method": "notifications/cancelled", "params": params}:
            print("cancelled:", params.get("reason"), file=sys.stderr, flush=True)
        case {"params": {"name": "look"}}:
            say(request, json.dumps({"env": list(os.environ), "notes": Path(os.environ["NOTES"]).read_text()}))
        case {"params": {"name": "echo", "arguments": {"text": text}}}:
            say(request, text)
        case {"params": {"name": "crash"}}:
            sys.exit(1)
        case {"params": {"name": "hang"}}:
            pass
        case {"id": _}:
            answer(request, tools=[])
