"""An MCP server so quick that what is measured is the proxy: `mock.py PORT` for HTTP, `mock.py` for stdio."""

import asyncio
import json
import re
import sys
import time

import uvloop

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("echo", "hang", "big", "tally")]
tally = {"hanging": 0, "cancelled": 0, "lastCancellation": 0.0}
HANG = object()


def text(words):
    return {"content": [{"type": "text", "text": words}]}


# Many small values cost a parser far more than one long string does.
BIG = {
    "text": lambda size: text("x" * size),
    "rows": lambda size: text("rows") | {"structuredContent": {"rows": [{"id": 1234, "ok": True}] * (size // 26)}},
}


def respond(message):
    params = message.get("params") or {}
    match message.get("method"), params.get("name"):
        case "tools/call", "echo":
            result = text("hello")
        case "tools/call", "hang":
            tally["hanging"] += 1
            return HANG
        case "tools/call", "big":
            result = BIG[params["arguments"]["shape"]](params["arguments"]["size"])
        case "tools/call", "tally":
            result = text(json.dumps(tally))
        case "initialize", _:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "mock", "version": "1"}}
            result = {"protocolVersion": params["protocolVersion"], **about}
        case "tools/list", _:
            result = {"tools": TOOLS}
        case "notifications/cancelled", _:
            tally.update(cancelled=tally["cancelled"] + 1, lastCancellation=time.time())
            return None
        case _ if "id" in message:
            return json.dumps(
                {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "no"}}
            ).encode()
        case _:
            return None
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode()


class Http(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.buffer = transport, b""

    def data_received(self, data):
        self.buffer += data
        head, found, rest = self.buffer.partition(b"\r\n\r\n")
        size = int(length[1]) if (length := re.search(rb"(?i)content-length: *(\d+)", head)) else 0
        if not found or len(rest) < size:
            return
        self.buffer = rest[size:]
        if not head.startswith(b"POST"):
            self.transport.write(b"HTTP/1.1 405 No\r\nContent-Length: 0\r\n\r\n")
        elif (body := respond(json.loads(rest[:size]))) is None:
            self.transport.write(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
        elif body is not HANG:
            headers = b"Content-Type: application/json\r\nMcp-Session-Id: one\r\nContent-Length: %d" % len(body)
            self.transport.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (headers, body))


async def serve(port):
    server = await asyncio.get_running_loop().create_server(Http, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if len(sys.argv) > 1:
    uvloop.run(serve(int(sys.argv[1])))
for line in sys.stdin.buffer:
    if (answer := respond(json.loads(line))) not in (None, HANG):
        sys.stdout.buffer.write(answer + b"\n")
        sys.stdout.buffer.flush()
