from contextlib import asynccontextmanager

from agents.mcp import MCPServerStreamableHttp
from driver import drive
from mcp.types import ProgressNotification


@asynccontextmanager
async def connect(url, timeout, on_progress):
    async def on_message(message):
        if isinstance(message, ProgressNotification):
            await on_progress(message)

    options = {"client_session_timeout_seconds": timeout, "message_handler": on_message}
    async with MCPServerStreamableHttp({"url": url, "timeout": 60}, **options) as server:

        async def call(tool, arguments):
            return (await server.call_tool(tool, arguments)).content[0].text

        yield call


drive(connect)
