"""An MCP server over HTTP that does only what its test tells it to, so that a test decides the order of events."""

import asyncio
import json
from uuid import uuid4

from aiohttp import web

from curfew.timeouts import within
from tests.support.waiting import PATIENCE, until


class Stream:
    """The response to one HTTP request."""

    def __init__(self, request, message=None):
        self.message = message or {}
        self.id, self.method = self.message.get("id"), self.message.get("method")
        self.params = self.message.get("params") or {}
        self.meta = self.params.get("_meta", {})
        self.headers = request.headers
        self.content_type = "text/event-stream"
        self.disconnected = asyncio.Event()
        self._request = request
        self._steps = asyncio.Queue()

    def write(self, data):
        self._steps.put_nowait(data)

    def send(self, **message):
        self.write(b"data: %b\n\n" % json.dumps({"jsonrpc": "2.0", **message}).encode())

    def progress(self, progress=1, *, on=None, phase=None, effect=None, **more):
        meta = {"dev.curfew/phase": phase, "dev.curfew/sideEffect": effect}
        params = {"progressToken": self.meta["progressToken"], "progress": progress, "_meta": meta, **more}
        (on or self).send(method="notifications/progress", params=params)

    def answer(self, text="done", **result):
        self.result({"content": [{"type": "text", "text": text}], **result})

    def result(self, result):
        self.send(id=self.id, result=result)
        self.end()

    def fail(self, code, message="no"):
        self.send(id=self.id, error={"code": code, "message": message})
        self.end()

    def respond(self, **response):
        """A whole HTTP response, in place of a stream."""
        self._steps.put_nowait(web.Response(**response))

    def end(self):
        self._steps.put_nowait(None)

    def reset(self):
        self._request.transport.abort()

    async def serve(self):
        response = web.StreamResponse()
        try:
            while isinstance(step := await self._steps.get(), bytes):
                if not response.prepared:
                    response.content_type = self.content_type
                await response.prepare(self._request)
                await response.write(step)
        except (asyncio.CancelledError, ConnectionError):
            self.disconnected.set()
            raise
        return response if step is None else step


class Puppet:
    def __init__(self, *, sessions=True, tools=(), tls=None):
        self.sessions, self.tools, self._tls = sessions, list(tools), tls
        # Every message, in the order of arrival; a GET or DELETE is there under that method.
        self.heard = []
        # By method: a function that answers at once, for requests that the test need not pace.
        self.habits = {"tools/list": lambda request: request.result({"tools": self.tools})}
        self.welcome_headers = dict
        self._waiting = {}

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls, backlog=4096).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/mcp"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    def entry(self, name="tools", http=None, **fields):
        return {"name": name, "http": {"url": self.url, **(http or {})}, **fields}

    def answer_at_once(self):
        self.habits["tools/call"] = lambda request: request.answer()

    async def next(self, method="tools/call"):
        return await within(PATIENCE, self._queue(method).get())

    def all(self, method):
        return [stream for stream in self.heard if stream.method == method]

    async def cancellation(self):
        return (await until(lambda: self.all("notifications/cancelled"), "a cancellation"))[0].params

    def _queue(self, method):
        return self._waiting.setdefault(method, asyncio.Queue())

    async def _handle(self, request):
        body = await request.content.read()
        stream = Stream(request, json.loads(body) if request.method == "POST" else {"method": request.method})
        stream.body = body
        self.heard.append(stream)
        if stream.method == "initialize" and "initialize" not in self.habits:
            result = {
                "protocolVersion": "2025-11-25",
                "capabilities": {},
                "serverInfo": {"name": "p", "version": "4.2"},
            }
            headers = {"Mcp-Session-Id": uuid4().hex} if self.sessions else {}
            headers |= self.welcome_headers()
            return web.json_response({"jsonrpc": "2.0", "id": stream.id, "result": result}, headers=headers)
        if stream.method in self.habits:
            self.habits[stream.method](stream)
        else:
            self._queue(stream.method).put_nowait(stream)
            if request.method != "GET" and (stream.id is None or stream.method is None):
                return web.Response(status=202)
        return await stream.serve()
