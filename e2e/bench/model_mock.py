"""A provider of chat completions that costs little beside what it measures. It takes its port as an argument.

A request's `max_tokens` is the number of chunks in a stream. The body is searched, not parsed. Its `user` may ask
for a large answer, or for chunks that are all the arguments of one tool call.
"""

import asyncio
import json
import re
import sys

import uvloop

USAGE = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11}
HEAD = {"id": "one", "created": 1, "model": "gpt-4o"}
CHOICE = {"index": 0, "message": {"role": "assistant", "content": "hello"}, "finish_reason": "stop"}
WHOLE = json.dumps(HEAD | {"object": "chat.completion", "choices": [CHOICE], "usage": USAGE}).encode()
MODELS = json.dumps({"object": "list", "data": [{"id": "gpt-4o", "object": "model", "owned_by": "mock"}]}).encode()


def chunk(data):
    event = b"data: %b\n\n" % data
    return b"%x\r\n%b\r\n" % (len(event), event)


def event(choices, **more):
    return chunk(json.dumps(HEAD | {"object": "chat.completion.chunk", "choices": choices, **more}).encode())


# LiteLLM ends a stream that repeats itself.
WORDS = [event([{"index": 0, "delta": {"content": f"hello {number}"}, "finish_reason": None}]) for number in range(10)]
END = event([{"index": 0, "delta": {}, "finish_reason": "stop"}]) + event([], usage=USAGE) + chunk(b"[DONE]")
LARGE = WHOLE.replace(b"hello", b"hello" * 2_000_000)
ARGUMENTS = event([{"index": 0, "delta": {"tool_calls": [{"index": 0, "function": {"arguments": "hello" * 20_000}}]}}])


async def converse(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            body = await reader.readexactly(int(length[1]) if length else 0)
            ends = body[:200] + body[-200:]
            if not re.search(rb'"stream": ?true', ends):
                answer = LARGE if b'"large"' in ends else WHOLE if head.startswith(b"POST") else MODELS
                headers = b"Content-Type: application/json\r\nContent-Length: %d" % len(answer)
                writer.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (headers, answer))
                continue
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
            for number in range(int(re.search(rb'"max_(?:completion_)?tokens": ?(\d+)', ends)[1])):
                writer.write(ARGUMENTS if b'"arguments"' in ends else WORDS[number % 10])
                await writer.drain()
                await asyncio.sleep(0)
            writer.write(END + b"0\r\n\r\n")
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def serve(port):
    server = await asyncio.start_server(converse, "127.0.0.1", port, limit=2**24)
    await server.serve_forever()


uvloop.run(serve(int(sys.argv[1])))
