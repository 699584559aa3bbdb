from contextlib import asynccontextmanager

from driver import drive
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.mcp import MCPToolset


@asynccontextmanager
async def connect(url, timeout, on_progress):
    options = {"read_timeout": timeout, "progress_handler": on_progress, "tool_error_behavior": "failed"}
    async with MCPToolset(url, init_timeout=60, **options) as toolset:

        async def call(tool, arguments):
            try:
                return await toolset.direct_call_tool(tool, arguments)
            except ToolFailed as failure:
                return failure.message  # What an agent hands to its model.

        yield call


drive(connect)
