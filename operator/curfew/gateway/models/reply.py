"""The HTTP response to the agent. Its last word is only handed over, so an ending never waits for a reader."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import ClientResponse, web

from curfew.gateway.models.errors import Error
from curfew.gateway.network import forwardable
from curfew.gateway.sse import Event


def framed(event: Event) -> bytes:
    name = b"" if event.name == b"message" else b"event: %b\n" % event.name
    return b"%bdata: %b\n\n" % (name, event.data.replace(b"\n", b"\ndata: "))


class Reply:
    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self._response: web.StreamResponse | None = None
        self._has_events = False
        # None where the connection must break, since the body has no way to say that it is cut.
        self._tail: bytes | None = b""
        self._is_decided = asyncio.Event()

    @property
    def is_decided(self) -> bool:
        return self._is_decided.is_set()

    async def open(self, answer: ClientResponse, *, has_events: bool) -> None:
        if not self.is_decided:
            self._response = web.StreamResponse(status=answer.status, headers=_headers(answer))
            self._has_events = has_events
            with suppress(ConnectionError):
                await self._response.prepare(self._request)

    async def write(self, data: bytes) -> None:
        """Waits while the agent is behind. Even if that is cancelled, all of `data` goes out."""
        if self._response is not None and not self.is_decided:
            with suppress(ConnectionError):
                await self._response.write(data)

    def finish(self, tail: bytes = b"") -> None:
        if not self.is_decided:
            self._tail = tail
            self._is_decided.set()

    def finish_whole(self, answer: ClientResponse, body: bytes) -> None:
        if not self.is_decided:
            self._response = web.Response(status=answer.status, headers=_headers(answer), body=body)
            self._is_decided.set()

    def fail(self, error: Error) -> None:
        if self.is_decided:
            return
        if self._response is None:
            self._response = error.response()
        else:
            self._tail = error.event() if self._has_events else None
        self._is_decided.set()

    async def serve(self) -> web.StreamResponse:
        try:
            await self._is_decided.wait()
        finally:
            self._is_decided.set()
        assert self._response is not None
        if self._tail is not None:
            with suppress(ConnectionError):
                await self._response.prepare(self._request)
                await self._response.write_eof(self._tail)
        elif transport := self._request.transport:
            transport.close()
        return self._response


def _headers(answer: ClientResponse) -> Mapping[str, str]:
    headers = forwardable(answer.headers)
    headers.popall("Set-Cookie", None)
    return headers
