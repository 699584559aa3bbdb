"""Many requests over one two-way link: a stdio server's pipes, or a 2024-11-05 server's event stream."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import msgspec

from curfew.files import replace_file
from curfew.gateway.faults import Fault, Unreachable
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.jsonrpc import Message, RequestId, read_id
from curfew.gateway.mcp.revisions import SUBSCRIPTION_KEY
from curfew.gateway.mcp.upstreams.base import Addressing, HttpRefusal, Listener, own_id
from curfew.gateway.network import Gate
from curfew.gateway.tasks import Tasks

logger = logging.getLogger(__name__)

INITIALIZED = "notifications/initialized"

MAX_STARTS_A_MINUTE = 10
# How long `server/discover` may go unanswered before a ping, and then after that ping's answer.
_DISCOVERY_PATIENCE = 1.0
# After a cancellation, a server that answers nothing for this long no longer reads its input.
DEAF_AFTER = 30.0
# A second's allowance of messages that answer nothing. Each 4 KiB counts as one more.
_CHATTER_PER_SECOND = 5000
_FLOODED_AFTER = 3

Hear = Callable[[Message], None]


class Link(Protocol):
    async def send(self, body: bytes, gate: Gate | None = None) -> None:
        """Raises Fault."""

    async def receive(self) -> Message | int:
        """A message, or the size of something that was none. Raises Fault once the link is dead."""

    async def close(self) -> None: ...


class Channel:
    """Opens its link again after it has died, and shakes hands on each link once, for all its users."""

    def __init__(
        self, label: str, tasks: Tasks, greeting: Path, connect: Callable[[], Awaitable[Link]], hear: Hear
    ) -> None:
        self._label, self._connect, self._hear = label, connect, hear
        # The last `initialize` params. In a file, so that sessions outlive a gateway restart too.
        self._greeting = greeting
        self._link: Link | None = None
        self._connecting = asyncio.Lock()
        self._waiting: dict[RequestId, tuple[asyncio.Future[Message], Listener]] = {}
        self._has_spoken = False
        self._welcome: Message | None = None
        # By whether the era has a handshake: an agent may give up one and try the other.
        self._openings: dict[bool, asyncio.Task[None]] = {}
        self._opening_faults: dict[bool, Exception] = {}
        self._starts: deque[float] = deque(maxlen=MAX_STARTS_A_MINUTE)
        self._answers = 0
        self._watchdog: asyncio.Task[None] | None = None
        self._tasks = tasks.group()

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)

    def is_open_for(self, route: Addressing) -> bool:
        if route.era.has_handshake:
            return self._welcome is not None and self._welcome.error is None
        return self._has_spoken

    async def connect(self) -> None:
        async with self._connecting:
            if not self._link:
                now = asyncio.get_running_loop().time()
                if len(self._starts) == MAX_STARTS_A_MINUTE and now - self._starts[0] < 60:
                    raise Unreachable(f"{self._label} was started {MAX_STARTS_A_MINUTE} times in a minute, the limit")
                self._link = await self._connect()
                self._starts.append(now)
                self._tasks.spawn(self._read(self._link))

    async def prepare(self, request: Message, route: Addressing) -> None:
        """A server settles on the era of the first request that it gets, so it is opened in the agent's."""
        if not self._link:
            await self.connect()
        if self.is_open_for(route):
            return
        if not route.era.has_handshake:
            await self._open_once(False, lambda: self._discover(route))
        elif request.method == "initialize":
            await self._open_once(True, lambda: self._shake_hands(request.params))
        elif self._greeting.exists():
            await self._open_once(True, lambda: self._shake_hands(msgspec.json.decode(self._greeting.read_bytes())))

    async def ask(self, request_id: RequestId, body: bytes, listener: Listener) -> Message:
        answer = asyncio.get_running_loop().create_future()
        self._waiting[request_id] = (answer, listener)
        try:
            await self._live_link().send(body, listener.sending)
            listener.opened({}, streaming=False)
            message: Message = await answer
            return message
        finally:
            del self._waiting[request_id]
            if answer.done() and not answer.cancelled():
                answer.exception()  # The link died while sending, which has raised already.

    async def discover(self, request_id: RequestId, body: bytes, listener: Listener) -> Message:
        """An old server may ignore `server/discover`. If it answers a later ping, it is not merely slow to start."""

        async def answer_if_ignored() -> None:
            await asyncio.sleep(_DISCOVERY_PATIENCE)
            await self._ping()
            await asyncio.sleep(_DISCOVERY_PATIENCE)
            error = jsonrpc.error(request_id, jsonrpc.METHOD_NOT_FOUND, f"{self._label} ignores server/discover")
            self._dispatch(jsonrpc.parse_all(error)[0])

        stand_in = self._tasks.spawn(answer_if_ignored())
        try:
            return await self.ask(request_id, body, listener)
        finally:
            stand_in.cancel()

    def check_on_server(self) -> None:
        if self._link and (not self._watchdog or self._watchdog.done()):
            self._watchdog = self._tasks.spawn(self._end_if_deaf(self._link))

    def welcome(self) -> Message:
        """The server's answer to `initialize`."""
        if not self._welcome:
            raise Unreachable(f"{self._label} has not answered initialize")
        return self._welcome

    async def tell(self, method: str | None, body: bytes) -> None:
        # With the link gone, so is whatever this was about.
        if self._link and method != INITIALIZED:
            await self._link.send(body)

    async def close(self) -> None:
        await self._tasks.cancel()
        if self._link:
            await self._end(self._link, Fault(f"the session with {self._label} was closed"), is_unexpected=False)

    def _live_link(self) -> Link:
        if not self._link:
            raise Unreachable(f"{self._label} is not running")
        return self._link

    async def _open_once(self, era: bool, opening: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Callers share one opening, which goes on if they give up: `initialize` may not be cancelled."""
        if era not in self._openings or self._openings[era].done():
            self._openings[era] = self._tasks.spawn(self._note_fault(era, opening))
        await asyncio.wait([self._openings[era]])
        if fault := self._opening_faults.get(era):
            raise Unreachable(str(fault))

    async def _note_fault(self, era: bool, opening: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._opening_faults.pop(era, None)
        try:
            await opening()
        except Fault as fault:
            self._opening_faults[era] = fault
        except HttpRefusal as refusal:
            self._opening_faults[era] = Fault(f"{self._label} answered HTTP {refusal.status}")

    async def _discover(self, route: Addressing) -> None:
        request_id = own_id()
        await self.discover(request_id, jsonrpc.request(request_id, "server/discover", route.own_params()), Listener())

    async def _ping(self) -> None:
        request_id = own_id()
        with suppress(Fault, HttpRefusal):
            await self.ask(request_id, jsonrpc.request(request_id, "ping", {}), Listener())

    async def _end_if_deaf(self, link: Link) -> None:
        """A server that takes one request at a time is left alone while a call from before still waits for it."""
        answers, earlier = self._answers, [listener for _, listener in self._waiting.values()]
        ping = self._tasks.spawn(self._ping())
        while not (await asyncio.wait([ping], timeout=DEAF_AFTER))[0] and self._answers == answers:
            if not any(listener.is_awaited for listener in earlier):
                await self._end(link, Fault(f"{self._label} no longer reads its input"))
        ping.cancel()

    async def _shake_hands(self, params: dict[str, Any]) -> None:
        request_id = own_id()
        welcome = await self.ask(request_id, jsonrpc.request(request_id, "initialize", params), Listener())
        if welcome.error is None:
            replace_file(self._greeting, params)
            await self._live_link().send(jsonrpc.notification(INITIALIZED, {}))
        self._welcome = welcome

    async def _read(self, link: Link) -> None:
        """A flood is slowed, and then ended once no call waits for an answer from behind it."""
        now = asyncio.get_running_loop().time
        second_ends, chatter, flooded = now() + 1, 0, 0
        try:
            while self._link is link:
                message = await link.receive()
                if isinstance(message, Message) and self._link is link and self._dispatch(message):
                    continue
                if now() > second_ends:
                    second_ends, chatter, flooded = now() + 1, 0, 0
                chatter += 1 + (message if isinstance(message, int) else len(message.raw)) // 4096
                if chatter > _CHATTER_PER_SECOND:
                    await asyncio.sleep(second_ends - now())
                    second_ends, chatter, flooded = now() + 1, 0, flooded + 1
                    if flooded >= _FLOODED_AFTER and not any(one.is_awaited for _, one in self._waiting.values()):
                        raise Fault(f"{self._label} floods its output")
        except Fault as fault:
            await self._end(link, fault)

    def _dispatch(self, message: Message) -> bool:
        """Whether it answered a request."""
        if message.is_answer:
            self._has_spoken = True
            if message.id in self._waiting and not (answer := self._waiting[message.id][0]).done():
                answer.set_result(message)
                self._answers += 1
                return True
        elif (subscription := read_id(message.meta, SUBSCRIPTION_KEY)) in self._waiting:
            self._waiting[subscription][1].hear(message)
        else:
            self._hear(message)
        return False

    async def _end(self, link: Link, fault: Fault, *, is_unexpected: bool = True) -> None:
        if self._link is not link:
            return
        if is_unexpected:
            logger.warning("%s; the next call starts it again", fault)
        self._link, self._welcome, self._has_spoken = None, None, False
        for answer, _ in self._waiting.values():
            if not answer.done():
                answer.set_exception(fault)
        async with self._connecting:
            await link.close()
