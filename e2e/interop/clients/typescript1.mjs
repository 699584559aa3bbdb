import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { takeResult } from "@modelcontextprotocol/sdk/shared/responseMessage.js";
import { drive } from "./driver.mjs";

await drive(async (url, timeout, onprogress) => {
  const client = new Client({ name: "typescript", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(url));
  // Given no TTL, the Python SDK leaves that field out of its task, and this client rejects the task.
  const options = { timeout, onprogress, task: client.getServerCapabilities().tasks && { ttl: 60_000 } };
  return (name, args) =>
    takeResult(client.experimental.tasks.callToolStream({ name, arguments: args }, undefined, options));
});
