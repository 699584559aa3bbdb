"""A tool that does its half: it stops when told, frees what it holds, and says how far it got.

`python orders.py` serves stdio; `python orders.py HOST:PORT` serves HTTP.
"""

import logging
import sys
from contextlib import asynccontextmanager

import anyio
from cancellation import log, logged, note_reasons
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ProgressNotification, ProgressNotificationParams, ToolAnnotations

# Kept back from the time left, so that the tool can clean up and answer before Curfew's clock fires.
CLEANUP_RESERVE = 0.5

logging.basicConfig(level=logging.WARNING, format="%(message)s")
log.setLevel(logging.INFO)
server = MCPServer("orders", middleware=[note_reasons])
orders = {}


@server.tool()
async def create_order(order_ref: str, ctx: Context, billing_seconds: float = 0, mail_seconds: float = 0) -> dict:
    """Places an order. The two durations stand in for slow services."""
    deadline = anyio.current_time() + time_left(ctx) - CLEANUP_RESERVE
    async with logged(ctx, "create_order"), reserved_stock(order_ref):
        await report(ctx, 1, phase="billing-db", side_effect="Pending")
        await call_service("billing-db", billing_seconds, timeout=deadline - anyio.current_time())

        # The last point at which a cancellation leaves nothing behind.
        await anyio.lowlevel.checkpoint()
        # Shielded, so that the write and the word of it happen together or not at all.
        with anyio.CancelScope(shield=True):
            orders[order_ref] = {"id": f"order-{len(orders) + 1}", "orderRef": order_ref}
            await report(ctx, 2, phase="mailer", side_effect="Applied")

        await call_service("mailer", mail_seconds, timeout=deadline - anyio.current_time())
        return orders[order_ref]


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def get_order(order_ref: str) -> str:
    """Says whether an order exists."""
    return f"{order_ref} is {orders[order_ref]['id']}" if order_ref in orders else f"there is no order {order_ref}"


def time_left(ctx):
    return (ctx.request_context.meta or {}).get("dev.curfew/timeoutMs", 60_000) / 1000


async def report(ctx, stage, *, phase, side_effect):
    """Progress, with what the tool waits on and whether it has written."""
    if (token := (ctx.request_context.meta or {}).get("progress_token")) is not None:
        meta = {"dev.curfew/phase": phase, "dev.curfew/sideEffect": side_effect}
        params = ProgressNotificationParams(progress_token=token, progress=stage, total=3, _meta=meta)
        await ctx.session.send_notification(ProgressNotification(params=params), related_request_id=ctx.request_id)


async def call_service(name, seconds, timeout):
    """A real one would be given `timeout` too: as a statement timeout, a gRPC deadline or a header."""
    with anyio.move_on_after(timeout):
        await anyio.sleep(seconds)
        return
    raise ToolError(f"{name} did not answer in the time left")


@asynccontextmanager
async def reserved_stock(order_ref):
    log.info("stock for %s is reserved", order_ref)
    try:
        yield
    finally:
        # Without the shield, the cancellation would end the cleanup too.
        with anyio.move_on_after(CLEANUP_RESERVE, shield=True):
            await anyio.sleep(0.01)
            log.info("stock for %s is released", order_ref)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        host, _, port = sys.argv[1].rpartition(":")
        server.run("streamable-http", host=host, port=int(port))
    else:
        server.run()
