"""2025-11-25 tasks, on the experimental API of the Python SDK's first version."""

import anyio
from handlers import TRANSPORT, listen, work
from mcp import types
from mcp.server import Server
from mcp.server.fastmcp.server import StreamableHTTPASGIApp
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.routing import Route

server = Server("python-tasks")
server.experimental.enable_tasks()


@server.list_tools()
async def list_tools():
    schema = {"type": "object", "properties": {"tag": {"type": "string"}, "fail": {"type": "boolean"}}}
    return [types.Tool(name="work", inputSchema=schema, execution=types.ToolExecution(taskSupport="optional"))]


@server.call_tool()
async def call_tool(name, arguments):
    async def run(task=None):
        content = [types.TextContent(type="text", text=await work(arguments["tag"]))]
        return types.CallToolResult(content=content, isError=arguments.get("fail", False))

    experimental = server.request_context.experimental
    return await (experimental.run_task(run) if experimental.is_task else run())


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if TRANSPORT == "stdio":
    anyio.run(serve_stdio)
else:
    sessions = StreamableHTTPSessionManager(server)
    listen(Starlette(routes=[Route("/mcp", StreamableHTTPASGIApp(sessions))], lifespan=lambda _: sessions.run()))
