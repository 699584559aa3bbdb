"""A server on the official SDK: `sdk_server.py LOG [FD]`. With a socket it serves every HTTP mode, else stdio."""

import json
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.routing import Mount


class Confirmation(BaseModel):
    sure: bool


def log(event, tag):
    with open(sys.argv[1], "a") as file:
        file.write(json.dumps({"event": event, "tag": tag}) + "\n")


def build():
    server = MCPServer("sdk", version="7.1", log_level="CRITICAL")

    @server.tool()
    async def add(a: int, b: int, ctx: Context) -> int:
        await ctx.report_progress(1, 2, "halfway")
        return a + b

    @server.tool()
    async def hang(tag: str) -> str:
        log("started", tag)
        try:
            await anyio.sleep_forever()
        finally:
            log("cancelled", tag)

    @server.tool()
    async def confirm(ctx: Context) -> str | types.InputRequiredResult:
        if ctx.protocol_version < "2026":
            return f"sure: {(await ctx.elicit('Sure?', Confirmation)).data.sure}"
        if ctx.input_responses:
            return f"sure: {ctx.input_responses['q'].content['sure']}" + ctx.request_state
        form = types.ElicitRequestFormParams(message="Sure?", requested_schema=Confirmation.model_json_schema())
        return types.InputRequiredResult(input_requests={"q": types.ElicitRequest(params=form)}, request_state="!")

    return server


if len(sys.argv) < 3:
    build().run()
else:
    modes = {"sessions": {}, "stateless": {"stateless_http": True}, "json": {"json_response": True}}
    apps = {name: build().streamable_http_app(**options) for name, options in modes.items()}

    @asynccontextmanager
    async def lifespan(_):
        async with AsyncExitStack() as stack:
            for app in apps.values():
                await stack.enter_async_context(app.router.lifespan_context(app))
            yield

    routes = [Mount(f"/{name}", app) for name, app in (apps | {"legacy": build().sse_app()}).items()]
    uvicorn.run(Starlette(routes=routes, lifespan=lifespan), fd=int(sys.argv[2]), log_level="critical")
