import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { createTaskSessionFromClient, resultFromTaskOutcome } from "@modelcontextprotocol/ext-tasks/client";
import { drive } from "./driver.mjs";

const TASKS = "io.modelcontextprotocol/tasks";
const clientInfo = { name: "typescript", version: "2" };
const framing = { protocolVersion: "2026-07-28", clientInfo, clientCapabilities: { extensions: { [TASKS]: {} } } };
let lastId = 0;

// On 2026 the tasks package leaves sending to its user.
async function post(url, request, options) {
  const headers = {
    Accept: "application/json",
    "Content-Type": "application/json",
    "MCP-Protocol-Version": framing.protocolVersion,
    "Mcp-Method": request.method,
    "Mcp-Name": request.params.name ?? request.params.taskId,
  };
  const body = JSON.stringify({ jsonrpc: "2.0", id: ++lastId, ...request });
  const { result, error } = await (await fetch(url, { method: "POST", headers, body, signal: options?.signal })).json();
  return error ? { kind: "error", error } : { kind: "result", result };
}

await drive(async (url, timeout, onprogress) => {
  const client = new Client(clientInfo, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StreamableHTTPClientTransport(url));
  const { tasks, extensions } = client.getServerCapabilities();
  if (!tasks && !extensions?.[TASKS]) {
    return (name, args) => client.callTool({ name, arguments: args }, { timeout, onprogress });
  }
  const sending = tasks ? {} : { v2RequestFraming: framing, rawDispatch: (...request) => post(url, ...request) };
  const session = createTaskSessionFromClient(client, { endpointId: url.href, ...sending });
  return async (name, args) => {
    const execution = await session.callTool(name, args, { task: { preference: "prefer", retentionMs: 60_000 } });
    return resultFromTaskOutcome((await execution.settle()).outcome);
  };
});
