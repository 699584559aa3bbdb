// A server on the second major version of the TypeScript SDK. Over HTTP each mode has a path.
import { NodeStreamableHTTPServerTransport, toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { listen, transport, withSessions, withTools } from "./handlers.mjs";

const build = () => withTools(new McpServer({ name: "typescript", version: "2" }), (ctx) => ctx.mcpReq.signal);

if (transport === "stdio") {
  serveStdio(build);
} else {
  listen({
    "/sessions/mcp": withSessions(build, NodeStreamableHTTPServerTransport),
    "/json/mcp": withSessions(build, NodeStreamableHTTPServerTransport, { enableJsonResponse: true }),
    "/stateless/mcp": toNodeHandler(createMcpHandler(build)),
    "/stateless-json/mcp": toNodeHandler(createMcpHandler(build, { responseMode: "json" })),
  });
}
