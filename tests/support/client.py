"""A plain MCP client, which shows a test exactly what crossed the wire."""

import asyncio
import itertools
import json

import aiohttp

from curfew.timeouts import within
from tests.support.waiting import PATIENCE, until

MODERN = "2026-07-28"


class Pending:
    """One HTTP request. Awaiting it gives the last message that came."""

    def __init__(self, sending, request_id=None):
        self.id, self.messages, self.body = request_id, [], b""
        self.status = self.headers = None
        self._task = asyncio.create_task(self._read(sending))

    def __await__(self):
        return self._last().__await__()

    @property
    def is_done(self):
        return self._task.done()

    def of(self, method):
        return [message for message in self.messages if message.get("method") == method]

    async def first(self, method):
        return (await until(lambda: self.of(method), method))[0]

    def hang_up(self):
        self._task.cancel()

    async def _last(self):
        await within(PATIENCE, asyncio.shield(self._task))
        return self.messages[-1] if self.messages else None

    async def _read(self, sending):
        async with sending as response:
            self.status, self.headers = response.status, response.headers
            if response.content_type == "text/event-stream":
                while line := await response.content.readuntil():
                    self.body += line
                    if line.startswith(b"data:"):
                        self.messages.append(json.loads(line[5:]))
            else:
                self.body = await response.read()
                if response.content_type == "application/json":
                    self.messages.append(json.loads(self.body))


class Client:
    def __init__(self, url, revision="2025-11-25"):
        self.url, self.revision = url, revision
        self.headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        self._ids = itertools.count(100)
        self._pending = []
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        self._http = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(), read_bufsize=2**25)

    async def open(self):
        if self.revision != MODERN:
            hello = {"protocolVersion": self.revision, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
            welcome = self.request("initialize", hello)
            assert "result" in await welcome, welcome.body
            if session := welcome.headers.get("Mcp-Session-Id"):
                self.headers["Mcp-Session-Id"] = session
        self.headers["MCP-Protocol-Version"] = self.revision
        if self.revision != MODERN:
            await self.send(method="notifications/initialized")
        return self

    async def close(self):
        for pending in self._pending:
            pending.hang_up()
        await asyncio.gather(*(pending._task for pending in self._pending), return_exceptions=True)
        await self._http.close()

    def http(self, verb, body=None, headers=None, request_id=None):
        sending = self._http.request(verb, self.url, data=body, headers=self.headers | (headers or {}))
        self._pending.append(Pending(sending, request_id))
        return self._pending[-1]

    def send(self, headers=None, **message):
        return self.http("POST", json.dumps({"jsonrpc": "2.0", **message}), headers, message.get("id"))

    def request(self, method, params=None, *, id=None, meta=None, headers=None):
        params, headers = dict(params or {}), dict(headers or {})
        if self.revision == MODERN:
            prefix = "io.modelcontextprotocol/"
            meta = {f"{prefix}protocolVersion": MODERN, f"{prefix}clientCapabilities": {}, **(meta or {})}
            name = params.get("name") or params.get("taskId")
            headers |= {"Mcp-Method": method} | ({"Mcp-Name": name} if name else {})
        if meta:
            params["_meta"] = meta
        return self.send(headers, id=next(self._ids) if id is None else id, method=method, params=params)

    def call(self, tool="work", arguments=None, *, id=None, meta=None, headers=None, **params):
        params = {"name": tool, "arguments": arguments or {}, **params}
        return self.request("tools/call", params, id=id, meta=meta, headers=headers)

    def cancel(self, request_id, reason="changed my mind"):
        return self.send(method="notifications/cancelled", params={"requestId": request_id, "reason": reason})


def text_of(answer):
    return answer["result"]["content"][0]["text"]


def ending_of(answer):
    """The ledger's fields in an answer that Curfew gave."""
    if "error" in answer:
        return answer["error"]["data"]["dev.curfew/call"]
    assert answer["result"]["isError"]
    return answer["result"]["_meta"]["dev.curfew/call"]


def has(record, **fields):
    """For `assert has(line, outcome="TimedOut")`, with a failure that shows the difference."""
    assert {name: record.get(name) for name in fields} == fields, record
    return True
