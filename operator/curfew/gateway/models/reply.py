"""The HTTP response to the agent. Its last word is only handed over, so an ending never waits for a reader."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import ClientResponse, web

from curfew.api.codes import Clock, Outcome, Reason
from curfew.api.wire.amounts import DIMENSIONS
from curfew.api.wire.ledger import CallEnded
from curfew.gateway.network import forwardable
from curfew.rules.dialects.base import Dialect

PROVIDER_FAILED = 502


def status_of(line: CallEnded) -> int:
    if any(line.reason is budget.exhausted for budget in DIMENSIONS):
        return 402
    if line.reason is Reason.OVERLOADED:
        return 503
    if line.outcome is Outcome.TIMED_OUT and line.clock is not Clock.RUN:
        return 504
    return PROVIDER_FAILED if line.outcome in (Outcome.UPSTREAM_LOST, Outcome.PROTOCOL_ERROR) else 403


def error_response(dialect: Dialect, status: int, message: str, code: str | None = None) -> web.Response:
    error = dialect.error(status, message, code)
    # Where the provider failed, a retry may well work, and is a new call with its own reservation.
    headers = {**error.headers} if status == PROVIDER_FAILED else {**error.headers, "x-should-retry": "false"}
    return web.Response(status=error.status, headers=headers, body=error.body, content_type="application/json")


class ModelReply:
    def __init__(self, request: web.BaseRequest, dialect: Dialect) -> None:
        self._request, self._dialect = request, dialect
        self._response: web.StreamResponse | None = None
        self._has_frames = False
        # None where the connection must break, since the body has no way to say that it is cut.
        self._tail: bytes | None = b""
        self._is_decided = asyncio.Event()

    @property
    def is_decided(self) -> bool:
        return self._is_decided.is_set()

    async def open(self, answer: ClientResponse, *, has_frames: bool) -> None:
        if not self.is_decided:
            self._response = web.StreamResponse(status=answer.status, headers=_headers(answer))
            self._has_frames = has_frames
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
            # Not a Response with a body, which an open connection would keep until its next request.
            self._response = web.StreamResponse(status=answer.status, headers=_headers(answer))
            self._response.content_length, self._tail = len(body), body
            self._is_decided.set()

    def fail(self, status: int, message: str, code: str | None = None) -> None:
        if self.is_decided:
            return
        if self._response is None:
            self._response = error_response(self._dialect, status, message, code)
        else:
            self._tail = self._dialect.error(status, message, code).frame if self._has_frames else None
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
            self._tail = b""
        elif transport := self._request.transport:
            transport.close()
        return self._response


def _headers(answer: ClientResponse) -> Mapping[str, str]:
    headers = forwardable(answer.headers)
    headers.popall("Set-Cookie", None)
    return headers
