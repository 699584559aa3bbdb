// A server on the first major version of the TypeScript SDK. Over HTTP each mode has a path.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { listen, transport, withSessions, withTools } from "./handlers.mjs";

const build = () => withTools(new McpServer({ name: "typescript", version: "1" }), (extra) => extra.signal);

const stateless = (options) => async (request, response) => {
  const server = build();
  const exchange = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined, ...options });
  // Without this line, which the SDK leaves to its user, a disconnect would stop nothing.
  response.on("close", () => server.close());
  await server.connect(exchange);
  await exchange.handleRequest(request, response);
};

const streams = new Map();

async function openStream(_, response) {
  const stream = new SSEServerTransport("/legacy/messages", response);
  streams.set(stream.sessionId, stream);
  await build().connect(stream);
}

function postToStream(request, response) {
  return streams.get(request.url.split("sessionId=")[1]).handlePostMessage(request, response);
}

if (transport === "stdio") {
  await build().connect(new StdioServerTransport());
} else {
  listen({
    "/sessions/mcp": withSessions(build, StreamableHTTPServerTransport),
    "/json/mcp": withSessions(build, StreamableHTTPServerTransport, { enableJsonResponse: true }),
    "/stateless/mcp": stateless({}),
    "/stateless-json/mcp": stateless({ enableJsonResponse: true }),
    "/legacy/sse": openStream,
    "/legacy/messages": postToStream,
  });
}
