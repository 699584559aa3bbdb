from contextlib import asynccontextmanager
from datetime import timedelta

from driver import drive
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult


@asynccontextmanager
async def connect(url, timeout, on_progress):
    async with streamable_http_client(url) as (read, write, _), ClientSession(read, write) as session:
        has_tasks = (await session.initialize()).capabilities.tasks

        async def call(tool, arguments):
            return (await session.call_tool(tool, arguments, timedelta(seconds=timeout), on_progress)).content[0].text

        async def call_as_task(tool, arguments):
            task_id = (await session.experimental.call_tool_as_task(tool, arguments)).task.taskId
            async for _ in session.experimental.poll_task(task_id):
                pass
            return (await session.experimental.get_task_result(task_id, CallToolResult)).content[0].text

        yield call_as_task if has_tasks else call


drive(connect)
