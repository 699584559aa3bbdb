// The TypeScript SDK's client under Curfew. A script stands in for a model, and prints what a model would read.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const calls = [
  { name: "create_order", arguments: { order_ref: "A-1", billing_seconds: 600 } },
  { name: "get_order", arguments: { order_ref: "A-1" } },
];

// The default is 60 s, and there is no way to say "none". No call outlasts the run.
const timeout = Math.min(Date.parse(process.env.CURFEW_DEADLINE!) - Date.now(), 2 ** 31 - 1);
const shop = new Client({ name: "buyer", version: "1.0.0" });
await shop.connect(new StreamableHTTPClientTransport(new URL(process.env.CURFEW_MCP_SHOP_URL!)), { timeout });

for (const call of calls) {
  const result = await shop.callTool(call, { timeout });
  for (const part of result.content) {
    if (part.type === "text") console.log(`The model read: ${part.text}`);
  }
}
await shop.close();
