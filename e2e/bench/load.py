"""An MCP client that costs little beside what it measures, and checks every answer."""

import asyncio
import itertools
import json
import re
import time
from urllib.parse import urlsplit

_ids = itertools.count(1)


class Connection:
    @classmethod
    async def open(cls, url, session=None):
        """With a session of its own, unless it is given one."""
        self, address = cls(), urlsplit(url)
        self._reader, self._writer = await asyncio.open_connection(address.hostname, address.port)
        self._head = (
            f"POST {address.path} HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Type: application/json\r\n"
            "Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2025-11-25\r\n"
        ).encode()
        self.session = session or b""
        if session is None:
            hello = {
                "protocolVersion": "2025-11-25",
                "capabilities": {},
                "clientInfo": {"name": "load", "version": "1"},
            }
            head, _ = await self._post(id=next(_ids), method="initialize", params=hello)
            self.session = found[0] if (found := re.search(rb"(?i)mcp-session-id:.*\n", head)) else b""
            await self._post(method="notifications/initialized")
        return self

    async def call(self, tool, **arguments):
        return (await self._post(id=next(_ids), method="tools/call", params={"name": tool, "arguments": arguments}))[1]

    async def echo(self):
        """The seconds that one call took."""
        began = time.perf_counter()
        body = await self.call("echo")
        assert b'"hello"' in body, body
        return time.perf_counter() - began

    def close(self):
        self._writer.close()

    async def _post(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._writer.write(b"%b%bContent-Length: %d\r\n\r\n%b" % (self._head, self.session, len(body), body))
        head = await self._reader.readuntil(b"\r\n\r\n")
        if length := re.search(rb"(?i)content-length: *(\d+)", head):
            return head, await self._reader.readexactly(int(length[1]))
        chunks = []
        while size := int(await self._reader.readline(), 16):
            chunks.append((await self._reader.readexactly(size + 2))[:-2])
        await self._reader.readline()
        return head, b"".join(chunks)


async def latencies(url, calls):
    """One call after another, after as many to warm up."""
    connection = await Connection.open(url)
    samples = [await connection.echo() for _ in range(2 * calls)]
    connection.close()
    return samples[calls:]


async def calls_a_second(url, *, connections=32, seconds=float("inf"), calls=10**9):
    opened = [await Connection.open(url) for _ in range(connections)]
    began, done = time.perf_counter(), 0

    async def keep_calling(connection):
        nonlocal done
        while done < calls and time.perf_counter() - began < seconds:
            await connection.echo()
            done += 1
        connection.close()

    await asyncio.gather(*map(keep_calling, opened))
    return done / (time.perf_counter() - began)
