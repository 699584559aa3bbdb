"""What tests share: a real gateway process, servers to put behind it, and a plain MCP client."""
