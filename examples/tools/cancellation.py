"""Logs why a handler was cancelled. The SDK cancels it without saying why, but middleware sees the reason."""

import logging
from contextlib import asynccontextmanager

import anyio

log = logging.getLogger("tools")
_reasons = {}


def _key(request, request_id):
    session = request.headers.get("mcp-session-id") if request else None
    return session, str(request_id)


async def note_reasons(ctx, call_next):
    """Middleware: pass it to `MCPServer(middleware=[note_reasons])`."""
    if ctx.method != "notifications/cancelled":
        return await call_next(ctx)
    key = _key(ctx.request, ctx.params["requestId"])
    _reasons[key] = ctx.params.get("reason")
    try:
        await call_next(ctx)
        await anyio.sleep(5)
    finally:
        _reasons.pop(key, None)


@asynccontextmanager
async def logged(ctx, tool):
    log.info("%s started", tool)
    try:
        yield
    except anyio.get_cancelled_exc_class():
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0.05)  # Middleware runs just after the handler is cancelled.
        # A server without sessions is cancelled by a disconnect, which carries no reason.
        reason = _reasons.get(_key(ctx.request_context.request, ctx.request_id), "the client disconnected")
        log.info("%s was cancelled: %s", tool, reason)
        raise
    log.info("%s finished", tool)
