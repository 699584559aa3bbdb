// A server with every tool, resource and prompt that the conformance suite's scenarios ask for by name.
import { setTimeout as sleep } from "node:timers/promises";
import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as mcp from "@modelcontextprotocol/sdk/types.js";
import { listen, transport, withSessions } from "./handlers.mjs";

const BYTES = btoa("some bytes");
const text = (words) => ({ type: "text", text: words });
const image = { type: "image", mimeType: "image/png", data: BYTES };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "embedded" } });
const result = (...content) => ({ content });

async function notifyThrice(extra, method, paramsOf) {
  for (const step of [0, 50, 100]) {
    await extra.sendNotification({ method, params: paramsOf(step) });
    await sleep(50);
  }
  return result(text("done"));
}

async function ask(extra, method, params, schema) {
  return result(text(JSON.stringify(await extra.sendRequest({ method, params }, schema))));
}

function elicit(extra, properties) {
  const params = { message: "Fill this in.", requestedSchema: { type: "object", properties } };
  return ask(extra, "elicitation/create", params, mcp.ElicitResultSchema);
}

const options = ["option1", "option2", "option3"];
const titled = [1, 2, 3].map((number) => ({ const: `value${number}`, title: `Number ${number}` }));

const tools = {
  test_simple_text: () => result(text("some text")),
  test_image_content: () => result(image),
  test_audio_content: () => result({ type: "audio", mimeType: "audio/wav", data: BYTES }),
  test_embedded_resource: () => result(embedded("test://embedded")),
  test_multiple_content_types: () => result(text("some text"), image, embedded("test://embedded")),
  test_error_handling: () => ({ ...result(text("it failed")), isError: true }),
  json_schema_2020_12_tool: () => result(text("done")),
  test_tool_with_logging: (extra) =>
    notifyThrice(extra, "notifications/message", (step) => ({ level: "info", data: `at ${step}` })),
  test_tool_with_progress: (extra) =>
    notifyThrice(extra, "notifications/progress", (progress) => ({
      progressToken: extra._meta.progressToken,
      progress,
      total: 100,
    })),
  test_sampling(extra, { prompt }) {
    const params = { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 };
    return ask(extra, "sampling/createMessage", params, mcp.CreateMessageResultSchema);
  },
  test_elicitation: (extra) => elicit(extra, { username: { type: "string" }, email: { type: "string" } }),
  test_elicitation_sep1034_defaults: (extra) =>
    elicit(extra, {
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  test_elicitation_sep1330_enums: (extra) =>
    elicit(extra, {
      untitledSingle: { type: "string", enum: options },
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { type: "string", enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: { type: "string", enum: options } },
      titledMulti: { type: "array", items: { anyOf: titled } },
    }),
  async test_reconnection(extra) {
    extra.closeSSEStream?.();
    await sleep(100);
    return result(text("answered on a resumed stream"));
  },
};

const inputSchema = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { type: "object" } },
  properties: { address: { $ref: "#/$defs/address" }, prompt: { type: "string" }, message: { type: "string" } },
  additionalProperties: false,
};

const prompts = {
  test_simple_prompt: () => text("a prompt"),
  test_prompt_with_arguments: ({ arg1, arg2 }) => text(`${arg1} and ${arg2}`),
  test_prompt_with_embedded_resource: ({ resourceUri }) => embedded(resourceUri),
  test_prompt_with_image: () => image,
};

const listed = (things, fields) => Object.keys(things).map((name) => ({ name, description: name, ...fields }));
const contentOf = (uri) => (uri.endsWith("binary") ? { mimeType: "image/png", blob: BYTES } : { text: `${uri}'s text` });

function build() {
  const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} };
  const server = new Server({ name: "conformance", version: "1" }, { capabilities });
  const on = (schema, handle) => server.setRequestHandler(schema, ({ params }, extra) => handle(params, extra));
  on(mcp.ListToolsRequestSchema, () => ({ tools: listed(tools, { inputSchema }) }));
  on(mcp.CallToolRequestSchema, (params, extra) => tools[params.name](extra, params.arguments));
  on(mcp.ListPromptsRequestSchema, () => ({ prompts: listed(prompts) }));
  on(mcp.GetPromptRequestSchema, (params) => ({
    messages: [{ role: "user", content: prompts[params.name](params.arguments) }],
  }));
  on(mcp.ListResourcesRequestSchema, () => ({ resources: [{ uri: "test://static-text", name: "text" }] }));
  on(mcp.ReadResourceRequestSchema, ({ uri }) => ({ contents: [{ uri, mimeType: "text/plain", ...contentOf(uri) }] }));
  on(mcp.SubscribeRequestSchema, () => ({}));
  on(mcp.UnsubscribeRequestSchema, () => ({}));
  on(mcp.CompleteRequestSchema, () => ({ completion: { values: ["one"] } }));
  return server;
}

if (transport === "stdio") {
  await build().connect(new StdioServerTransport());
} else {
  const resumable = { eventStore: new InMemoryEventStore(), retryInterval: 500 };
  listen({ "/mcp": withSessions(build, StreamableHTTPServerTransport, resumable) });
}
