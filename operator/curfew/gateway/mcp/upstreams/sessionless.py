"""The two kinds of server that have no Streamable HTTP sessions, for which the gateway makes them up."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import count
from uuid import uuid4

from curfew.gateway.faults import Fault
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.jsonrpc import Message, RequestId
from curfew.gateway.mcp.revisions import SESSION_HEADER
from curfew.gateway.mcp.upstreams.base import Addressing, HttpRefusal, Listener, Stray
from curfew.gateway.mcp.upstreams.channel import Channel, Hear
from curfew.gateway.tasks import Tasks

logger = logging.getLogger(__name__)

# Past this, the stream of the session that has been idle longest is closed until it is next used.
MAX_SSE_SESSIONS = 256


class _ChannelUpstream(ABC):
    outlives_gateway = False

    def __init__(self, new_channel: Callable[[Hear], Channel], stray: Stray, tasks: Tasks) -> None:
        self._new_channel, self._stray, self._tasks = new_channel, stray, tasks
        self._ids = count(1)

    @abstractmethod
    def _channel(self, route: Addressing) -> Channel: ...

    def wire_id(self, agents_id: RequestId) -> RequestId:
        """Two sessions may use the same id, and one may use it again while a cut call still runs."""
        return next(self._ids)

    def hears_cancellation(self, route: Addressing) -> bool:
        return True

    def is_prepared(self, request: Message, route: Addressing) -> bool:
        return request.method != "initialize" and self._channel(route).is_open_for(route)

    async def prepare(self, request: Message, route: Addressing) -> None:
        if request.method == "initialize":
            route.session = uuid4().hex
        await self._channel(route).prepare(request, route)

    async def ask(
        self, request_id: RequestId, method: str, body: bytes, route: Addressing, listener: Listener
    ) -> Message:
        channel = self._channel(route)
        if method == "server/discover":
            return await channel.discover(request_id, body, listener)
        if method != "initialize":
            return await channel.ask(request_id, body, listener)
        welcome = channel.welcome()
        listener.opened({SESSION_HEADER: route.session or ""} if welcome.error is None else {}, streaming=False)
        return welcome

    async def tell(self, method: str | None, body: bytes, route: Addressing) -> None:
        await self._channel(route).tell(method, body)

    async def listen(self, route: Addressing, listener: Listener) -> None:
        """What the server says unasked comes as strays, so there is only a stream to hold open."""
        listener.opened({}, streaming=True)
        await asyncio.Future()


class StdioUpstream(_ChannelUpstream):
    """One process for the run."""

    is_process = True

    def __init__(self, new_channel: Callable[[Hear], Channel], stray: Stray, tasks: Tasks) -> None:
        super().__init__(new_channel, stray, tasks)
        self._shared = new_channel(lambda message: stray(message, None))

    def start(self) -> None:
        self._tasks.spawn(self._start())

    async def tell(self, method: str | None, body: bytes, route: Addressing) -> None:
        if method == "notifications/cancelled":
            self._shared.check_on_server()
        await super().tell(method, body, route)

    async def end_session(self, route: Addressing) -> None:
        pass

    async def close(self) -> None:
        await self._tasks.cancel()
        await self._shared.close()

    def _channel(self, route: Addressing) -> Channel:
        return self._shared

    async def _start(self) -> None:
        try:
            await self._shared.connect()
        except Fault as fault:
            logger.warning("%s", fault)


class SseUpstream(_ChannelUpstream):
    """One event stream for each of the agent's sessions."""

    is_process = False

    def __init__(self, new_channel: Callable[[Hear], Channel], stray: Stray, tasks: Tasks) -> None:
        super().__init__(new_channel, stray, tasks)
        self._sessions: dict[str, Channel] = {}

    def start(self) -> None:
        pass

    async def end_session(self, route: Addressing) -> None:
        if channel := self._sessions.pop(route.session or "", None):
            await channel.close()

    async def close(self) -> None:
        await asyncio.gather(*(channel.close() for channel in self._sessions.values()))

    def _channel(self, route: Addressing) -> Channel:
        if not (session := route.session):
            body = jsonrpc.error(None, jsonrpc.INVALID_REQUEST, "this server needs a session: send initialize")
            raise HttpRefusal(400, {"Content-Type": "application/json"}, body)
        channel = self._sessions.pop(session, None)
        if not channel:
            self._make_room()
            channel = self._new_channel(lambda message: self._stray(message, session))
        self._sessions[session] = channel
        return channel

    def _make_room(self) -> None:
        idle = (session for session, channel in self._sessions.items() if not channel.is_busy)
        if len(self._sessions) >= MAX_SSE_SESSIONS and (oldest := next(idle, None)):
            self._tasks.spawn(self._sessions.pop(oldest).close())
