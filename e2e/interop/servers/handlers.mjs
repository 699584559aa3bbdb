// What the TypeScript SDK's servers share. They are started, and `work` behaves, as handlers.py describes.
import { randomUUID } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { localhostHostValidation } from "@modelcontextprotocol/node";
import { z } from "zod";

export const [folder, transport] = process.argv.slice(2);

// `signalOf` finds the abort signal in a handler's second argument, where the two major versions differ.
export function withTools(server, signalOf) {
  const config = { inputSchema: z.object({ tag: z.string() }) };
  server.registerTool("work", config, ({ tag }, context) => work(tag, signalOf(context)));
  server.registerTool("work_regardless", config, ({ tag }) => work(tag));
  return server;
}

async function work(tag, signal) {
  const mark = (event) => join(folder, `${tag}.${event}`);
  writeFileSync(mark("started"), "");
  while (!existsSync(mark("released")) && !signal?.aborted) await sleep(50);
  writeFileSync(mark(signal?.aborted ? "stopped" : "finished"), "");
  return { content: [{ type: "text", text: `the result of ${tag}` }] };
}

export function withSessions(build, Transport, options = {}) {
  const sessions = new Map();
  return async (request, response) => {
    let session = sessions.get(request.headers["mcp-session-id"]);
    if (!session) {
      const onsessioninitialized = (id) => sessions.set(id, session);
      session = new Transport({ sessionIdGenerator: randomUUID, onsessioninitialized, ...options });
      await build().connect(session);
    }
    await session.handleRequest(request, response);
  };
}

export function listen(handlersByPath) {
  const isLocal = localhostHostValidation();
  const listener = createServer((request, response) => {
    const handle = handlersByPath[request.url.split("?")[0]];
    if (!handle) response.writeHead(404).end();
    else if (isLocal(request, response)) handle(request, response);
  });
  listener.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${listener.address().port}`));
}
