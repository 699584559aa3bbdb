"""The ways by which a request reaches an MCP server."""
