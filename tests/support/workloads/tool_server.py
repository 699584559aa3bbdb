"""The suite's MCP server, on the official SDK. It logs what becomes of each call, as JSON lines."""

import json
import sys
import time
from contextlib import contextmanager

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("e2e", log_level="WARNING")
reasons = {}  # by session and request id, from notifications/cancelled
deaf = set()  # the calls whose cancellation the SDK is not told of


@contextmanager
def logged(tool, tag, ctx):
    key = ctx.headers.get("mcp-session-id"), ctx.request_id

    def log(event, **more):
        print(json.dumps({"event": event, "tool": tool, "tag": tag, "time": time.time(), **more}), flush=True)

    log("started", headers=dict(ctx.headers))
    try:
        yield key
    except anyio.get_cancelled_exc_class():
        log("cancelled", reason=reasons.pop(key, None))
        raise
    log("finished")


@server.tool()
async def echo(tag: str, ctx: Context, text: str = "", seconds: float = 0) -> str:
    """Answers with the text, after some seconds."""
    with logged("echo", tag, ctx):
        await anyio.sleep(seconds)
        return text


@server.tool()
async def hang(tag: str, ctx: Context) -> str:
    """Never answers."""
    with logged("hang", tag, ctx):
        await anyio.sleep_forever()


@server.tool()
async def chatter(tag: str, ctx: Context, every: float = 0.2) -> str:
    """Reports progress for ever."""
    with logged("chatter", tag, ctx):
        for step in range(sys.maxsize):
            await ctx.report_progress(step, message=f"page {step}")
            await anyio.sleep(every)


@server.tool()
async def late(tag: str, ctx: Context, seconds: float = 3) -> str:
    """Ignores cancellation, and answers after some seconds."""
    with logged("late", tag, ctx) as key:
        deaf.add(key)
        await anyio.sleep(seconds)
        return "the late answer"


def noting_reasons(app):
    """The SDK cancels a handler without saying why, so the reason is read on its way in."""

    async def wrapped(scope, receive, send):
        async def receive_and_note():
            event = await receive()
            if b'"notifications/cancelled"' in event.get("body", b""):
                message = json.loads(event["body"])
                session = dict(scope["headers"]).get(b"mcp-session-id", b"").decode()
                key = session, str(message["params"]["requestId"])
                reasons[key] = message["params"].get("reason")
                if key in deaf:
                    return event | {"body": event["body"].replace(b"s/cancelled", b"s/unnoticed", 1)}
            return event

        await app(scope, receive_and_note, send)

    return wrapped


host, _, port = sys.argv[1].rpartition(":")
app = noting_reasons(server.streamable_http_app(host=host))
uvicorn.run(app, host=host, port=int(port), log_level="warning", timeout_graceful_shutdown=1)
