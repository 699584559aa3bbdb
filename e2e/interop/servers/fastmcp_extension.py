"""The 2026 tasks extension, on FastMCP with its in-memory queue."""

from datetime import timedelta

import handlers
from fastmcp import FastMCP
from fastmcp.tools import ToolResult
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension

server = FastMCP("fastmcp-tasks")
server.add_extension(TasksExtension(url="memory://"))


@server.tool(task=TaskConfig(mode="optional", poll_interval=timedelta(seconds=0.5)))
async def work(tag: str, fail: bool = False) -> ToolResult:
    return ToolResult(await handlers.work(tag), is_error=fail)


if handlers.TRANSPORT == "stdio":
    server.run(show_banner=False)
else:
    handlers.listen(server.http_app())
