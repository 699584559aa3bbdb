"""Takes the agent's connections, and tunnels each or reads the requests in it."""

import asyncio
import re
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from aiohttp import web
from yarl import URL

from curfew import tunnels
from curfew.gateway.call import Calls
from curfew.gateway.call.call import Call
from curfew.gateway.faults import NotAllowed
from curfew.gateway.fence.authority import Authority
from curfew.gateway.fence.greeting import read_greeting
from curfew.gateway.fence.passage import carry, explanation, unreachable
from curfew.gateway.fence.requests import Requests
from curfew.gateway.network import Network
from curfew.rules.call.admission import Refusal
from curfew.rules.call.lifecycle import COMPLETED, Event
from curfew.rules.fence.entries import TUNNEL, Fence, Match, request_for
from curfew.rules.fence.hosts import is_address
from curfew.rules.fence.urls import Place, place_of
from curfew.timeouts import within
from curfew.tunnels import HEAD_TIMEOUT, MAX_HEAD_BYTES, NoRoute

MAX_CONNECTIONS = 2048
# Those whose requests are read take more memory.
MAX_OPENED = 256

_CONNECT = re.compile(r"CONNECT ((?:[-\w.]{1,253}|\[[0-9a-fA-F:.]+\]):\d{1,5}) HTTP/1\.[01]", re.ASCII)
_TLS_RECORD = b"\x16"
_IDLE_TIMEOUT = 75.0
_TOO_MANY = f"Curfew: {MAX_OPENED} connections that are no tunnels are open, the limit"

_Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Proxy:
    def __init__(self, calls: Calls, network: Network, home: Path, bundle: Path) -> None:
        self._calls, self._network, self._fence = calls, network, Fence(calls.plan)
        self._authority = Authority(home, bundle, network.trust)
        self._requests = Requests(self._fence, calls, network)
        self._opened = 0

    async def serve(self, listener: socket.socket) -> None:
        try:
            await tunnels.serve(listener, MAX_CONNECTIONS, self._calls.tasks.spawn, self._handle, set())
        finally:
            await self._requests.close()

    async def _handle(self, near: socket.socket) -> None:
        if await within(HEAD_TIMEOUT, tunnels.peek(near, 1)) != TUNNEL[:1].encode():
            return await self._read_requests(near, partial(self._requests.handle, None))
        try:
            origin = _origin((await tunnels.read_head(near))[0])
        except ValueError:
            return await _send(near, HTTPStatus.BAD_REQUEST, "Curfew: CONNECT needs HOST:PORT")
        verdict = self._fence.for_connection(origin)
        # Some clients ask for a tunnel to an http:// URL too.
        if isinstance(verdict, Refusal) and self._fence.for_connection(origin._replace(scheme="http")) is None:
            verdict = None
        if verdict is None:
            return await self._open(near, origin, None)
        is_begun = asyncio.Event()
        call = await carry(
            self._calls, request_for(TUNNEL, origin, verdict), partial(self._tunnel, near, origin, verdict, is_begun)
        )
        # Few clients show why a CONNECT failed, so its first request is told.
        return None if is_begun.is_set() else await self._open(near, origin, call)

    async def _tunnel(
        self, near: socket.socket, origin: Place, match: Match | Refusal, is_begun: asyncio.Event, call: Call
    ) -> None:
        assert isinstance(match, Match)
        try:
            far = await self._network.dial(URL(origin.origin), must_be_public=match.must_be_public)
        except NoRoute as error:
            raise unreachable(origin.origin, match, error) from error
        with far, suppress(OSError):
            is_begun.set()
            await _send(near, HTTPStatus.OK)
            greeting, name = await read_greeting(near)
            if name != origin.host and not (name == "" and is_address(origin.host)):
                raise NotAllowed(f"a tunnel to {origin.authority} takes only TLS that asks for that name")
            if call.sending():
                await asyncio.get_running_loop().sock_sendall(far, greeting)
                await tunnels.splice(near, far, call.traffic)
                # It is over, and nothing shows what was done in it.
                call.report(Event.FAILED, COMPLETED)

    async def _open(self, near: socket.socket, origin: Place, refused: Call | None) -> None:
        async def explain(_: web.BaseRequest) -> web.StreamResponse:
            assert refused
            (response := explanation(refused)).force_close()
            return response

        if self._opened >= MAX_OPENED:
            return await _send(near, HTTPStatus.SERVICE_UNAVAILABLE, _TOO_MANY)
        await _send(near, HTTPStatus.OK)
        tls = None
        if await within(HEAD_TIMEOUT, tunnels.peek(near, 1)) != _TLS_RECORD:
            origin = origin._replace(scheme="http")
        else:
            origin = origin._replace(scheme="https")
            try:
                tls = self._authority.context_for(origin.host)
            except ValueError:
                return None
        return await self._read_requests(near, explain if refused else partial(self._requests.handle, origin), tls)

    async def _read_requests(self, near: socket.socket, handler: _Handler, tls: ssl.SSLContext | None = None) -> None:
        if self._opened >= MAX_OPENED:
            return await _send(near, HTTPStatus.SERVICE_UNAVAILABLE, _TOO_MANY)
        loop = asyncio.get_running_loop()
        connection = _Connection(
            web.Server(handler, handler_cancellation=True),
            loop=loop,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=_IDLE_TIMEOUT,
            max_line_size=MAX_HEAD_BYTES,
            max_field_size=MAX_HEAD_BYTES,
        )
        self._opened += 1
        try:
            await loop.connect_accepted_socket(lambda: connection, socket.socket(fileno=near.detach()), ssl=tls)
            await connection.is_lost.wait()
        finally:
            self._opened -= 1
        return None


class _Connection(web.RequestHandler):
    def __init__(self, server: web.Server, **options: Any) -> None:
        super().__init__(server, **options)
        self.is_lost = asyncio.Event()

    def connection_lost(self, exc: BaseException | None) -> None:
        self.is_lost.set()
        super().connection_lost(exc)

    def log_exception(self, *args: Any, **kw: Any) -> None:
        """What is no HTTP gets its 400, and a traceback would quote it."""


def _origin(line: str) -> Place:
    if not (found := _CONNECT.fullmatch(line)):
        raise ValueError
    URL(f"https://{found[1]}")
    return place_of(f"{'http' if found[1].endswith(':80') else 'https'}://{found[1]}")


async def _send(near: socket.socket, status: HTTPStatus, reason: str = "") -> None:
    await asyncio.get_running_loop().sock_sendall(near, tunnels.answer(status, reason))
