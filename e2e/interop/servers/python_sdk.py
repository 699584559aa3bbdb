"""A server on the Python SDK, in whichever major version is installed. Over HTTP each mode has a path."""

from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version

from handlers import TRANSPORT, listen, work, work_synchronously
from starlette.applications import Starlette
from starlette.routing import Mount

IS_FIRST_VERSION = version("mcp").startswith("1.")
if IS_FIRST_VERSION:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as Server
else:
    from mcp.server.mcpserver import Context
    from mcp.server.mcpserver import MCPServer as Server

MODES = {
    "sessions": {},
    "json": {"json_response": True},
    "stateless": {"stateless_http": True},
    "stateless-json": {"stateless_http": True, "json_response": True},
}
if not IS_FIRST_VERSION:
    MODES["json-cancel"] = {"json_response": True, "json_cancel_on_disconnect": True}


async def revision(ctx: Context) -> str:
    """Reports progress, then names the revision that the client speaks."""
    await ctx.report_progress(1, 2)
    return ctx.protocol_version


def build(**settings):
    server = Server("python-sdk", log_level="ERROR", **settings)
    for tool in work, work_synchronously, revision:
        server.add_tool(tool)
    return server


def http_app(mode):
    return build(**mode).streamable_http_app() if IS_FIRST_VERSION else build().streamable_http_app(**mode)


if TRANSPORT == "stdio":
    build().run()
else:
    apps = {name: http_app(mode) for name, mode in MODES.items()}

    @asynccontextmanager
    async def lifespan(_):
        async with AsyncExitStack() as stack:
            for app in apps.values():
                await stack.enter_async_context(app.router.lifespan_context(app))
            yield

    routes = [Mount(f"/{name}", app) for name, app in (apps | {"legacy": build().sse_app()}).items()]
    listen(Starlette(routes=routes, lifespan=lifespan))
