"""The HTTP response to one of the agent's requests. Writing to it never waits: an ending must not."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping

from aiohttp import web
from multidict import CIMultiDict

from curfew.gateway import sse
from curfew.gateway.buffers import MIB, Lease
from curfew.gateway.mcp.jsonrpc import one_line
from curfew.gateway.mcp.upstreams.base import HttpRefusal

# Comments keep clients' own read timeouts from ending a call that is silent for minutes.
KEEP_ALIVE_INTERVAL = 15.0
# An agent that has this much still to read misses further notifications, but no request or answer.
MAX_BACKLOG_BYTES = MIB
# An answer that comes this soon after its stream opens goes out with the headers, in one write.
_OPENING_DELAY = 0.02
_WRITE_SIZE = 256 * 1024
_EVENT_START, _EVENT_END = b"event: message\ndata: ", b"\n\n"


class Reply:
    def __init__(self, lease: Lease, *, answers: int, may_stream: bool, is_batch: bool = False) -> None:
        """`answers` is how many end it; a stream that only `close` ends has one that never comes."""
        self.on_disconnect: list[Callable[[], None]] = []
        self._lease = lease
        self._answers_due, self._may_stream, self._is_batch = answers, may_stream, is_batch
        self._headers: CIMultiDict[str] = CIMultiDict()
        self._queue: deque[bytes] = deque()
        self._backlog = 0
        self._as_events = False
        self._must_open = False
        self._is_open = False
        self._refusal: HttpRefusal | None = None
        self._loop = asyncio.get_running_loop()
        self._wakeup: asyncio.Future[None] | None = None

    def begin(self, headers: Mapping[str, str], *, streaming: bool) -> None:
        """Answer in the form that the server does."""
        self._headers.update(headers)
        if streaming and self._may_stream:
            self._as_events = True
            self._loop.call_later(_OPENING_DELAY, self._open)

    def send(self, message: bytes, *, may_drop: bool = True) -> None:
        """Something that comes before the answer."""
        if self._may_stream and self._answers_due and not (may_drop and self._backlog > MAX_BACKLOG_BYTES):
            self._enqueue(message)
            self._open()

    def answer(self, message: bytes) -> None:
        if self._answers_due:
            self._enqueue(message)
            self._answers_due -= 1
            self._wake()

    def refuse(self, refusal: HttpRefusal) -> bool:
        """Pass an HTTP error on as it is. False if that can no longer be done."""
        if self._is_open or self._is_batch:
            return False
        self._refusal = refusal
        self.close()
        return True

    def close(self) -> None:
        self._answers_due = 0
        self._wake()

    async def serve(self, request: web.BaseRequest, *, keep_alive: bool = True) -> web.StreamResponse:
        response = None
        try:
            while self._answers_due and not self._must_open:
                if not await self._wait() and keep_alive:
                    self._open()
            if refusal := self._refusal:
                return web.Response(status=refusal.status, headers=refusal.headers, body=refusal.body)
            if not self._answers_due and self._backlog < _WRITE_SIZE:
                return self._whole()
            response = web.StreamResponse(headers=self._headers)
            await self._stream(request, response)
        except ConnectionError:
            pass
        finally:
            if self._answers_due:
                self._answers_due = 0
                for callback in self.on_disconnect:
                    callback()
            self.on_disconnect = []
        return response or web.Response()

    def _whole(self) -> web.Response:
        if self._as_events or not self._queue:
            body = b"".join(_EVENT_START + one_line(message) + _EVENT_END for message in self._queue)
            return web.Response(body=body, headers=self._headers, content_type=sse.CONTENT_TYPE)
        body = b"[%b]" % b",".join(self._queue) if self._is_batch else b"".join(self._queue)
        return web.Response(body=body, headers=self._headers, content_type="application/json")

    async def _stream(self, request: web.BaseRequest, response: web.StreamResponse) -> None:
        self._is_open = True
        response.content_type = sse.CONTENT_TYPE if self._as_events else "application/json"
        response.headers["Cache-Control"] = "no-cache"
        await response.prepare(request)
        if not self._as_events:
            await _write(response, b"[%b]" % b",".join(self._queue) if self._is_batch else self._queue.pop())
        while self._as_events and (self._queue or self._answers_due):
            if self._queue:
                message = self._queue.popleft()
                await _write(response, one_line(message), _EVENT_START, _EVENT_END)
                self._backlog -= len(message)
                self._lease.set(self._lease.size - len(message))
            elif not await self._wait():
                await response.write(b": keep-alive\n\n")
        await response.write_eof()

    def _enqueue(self, message: bytes) -> None:
        self._queue.append(message)
        self._backlog += len(message)
        self._lease.set(self._lease.size + len(message))

    def _open(self) -> None:
        if self._may_stream and self._answers_due:
            self._as_events = self._must_open = True
            self._wake()

    def _wake(self) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)

    async def _wait(self) -> bool:
        """False if nothing happened for a keep-alive interval."""
        self._wakeup = self._loop.create_future()
        before = (len(self._queue), self._answers_due, self._must_open)
        timer = self._loop.call_later(KEEP_ALIVE_INTERVAL, self._wake)
        try:
            await self._wakeup
        finally:
            timer.cancel()
        return before != (len(self._queue), self._answers_due, self._must_open)


async def _write(response: web.StreamResponse, data: bytes, before: bytes = b"", after: bytes = b"") -> None:
    """Large messages go in slices, so that no buffer on the way holds a second copy."""
    if len(data) <= _WRITE_SIZE:
        await response.write(before + data + after)
        return
    view = memoryview(data)
    await response.write(before)
    for start in range(0, len(data), _WRITE_SIZE):
        await response.write(view[start : start + _WRITE_SIZE])
    await response.write(after)
