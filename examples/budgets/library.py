"""A tool server on stdio that always has one more page."""

import anyio
from mcp.server.mcpserver import MCPServer

server = MCPServer("library", log_level="WARNING")


@server.tool(annotations={"readOnlyHint": True})
async def search(page: int) -> str:
    """Finds one thing a second."""
    await anyio.sleep(1)
    return f"Finding {page}."


server.run()
