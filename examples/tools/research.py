"""Four tools that go wrong in the four usual ways: `python research.py HOST:PORT`."""

import itertools
import json
import logging
import sys

import anyio
import uvicorn
from cancellation import logged, note_reasons
from mcp.server.mcpserver import Context, MCPServer

logging.basicConfig(level=logging.WARNING, format="%(message)s")
logging.getLogger("tools").setLevel(logging.INFO)
server = MCPServer("research", middleware=[note_reasons])
deaf = set()


@server.tool()
async def search(ctx: Context) -> str:
    """Hangs."""
    async with logged(ctx, "search"):
        await anyio.sleep_forever()


@server.tool()
async def export_pages(ctx: Context) -> str:
    """Reports progress, and never finishes."""
    async with logged(ctx, "export_pages"):
        for page in itertools.count(1):
            await ctx.report_progress(page, message=f"page {page}")
            await anyio.sleep(0.3)


@server.tool()
async def send_invoice(ctx: Context) -> str:
    """Ignores cancellation, and answers late."""
    deaf.add((ctx.headers.get("mcp-session-id"), ctx.request_id))
    async with logged(ctx, "send_invoice"):
        await anyio.sleep(3)
        return "invoice 4711 was sent"


@server.tool()
async def crawl(ctx: Context) -> str:
    """Takes so long that someone says stop."""
    async with logged(ctx, "crawl"):
        for site in range(3600):
            await ctx.report_progress(site, 3600)
            await anyio.sleep(0.3)
        return "done"


def ignoring_cancellation(app):
    """The SDK obeys every cancellation, so those for `send_invoice` are hidden from it."""

    async def deaf_app(scope, receive, send):
        async def receive_less():
            event = await receive()
            if b'"notifications/cancelled"' in event.get("body", b""):
                session = dict(scope["headers"]).get(b"mcp-session-id", b"").decode()
                if (session, str(json.loads(event["body"])["params"]["requestId"])) in deaf:
                    return event | {"body": event["body"].replace(b"/cancelled", b"/unnoticed", 1)}
            return event

        await app(scope, receive_less, send)

    return deaf_app


if __name__ == "__main__":
    host, _, port = sys.argv[1].rpartition(":")
    app = ignoring_cancellation(server.streamable_http_app(host=host))
    uvicorn.run(app, host=host, port=int(port), log_level="warning", timeout_graceful_shutdown=1)
