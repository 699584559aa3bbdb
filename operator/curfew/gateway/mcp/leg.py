"""One of the agent's requests on its way. Most calls have one; tasks and `input_required` rounds add more."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from curfew.api.codes import Outcome, Reason, Work
from curfew.api.text import clip, printable
from curfew.gateway.call import Call
from curfew.gateway.mcp import jsonrpc, rounds
from curfew.gateway.mcp.catalog import TIMEOUT_HEADER, TIMEOUT_KEY
from curfew.gateway.mcp.jsonrpc import Message, RequestId
from curfew.gateway.mcp.reply import Reply
from curfew.gateway.mcp.server import Server
from curfew.gateway.mcp.upstreams.base import Addressing, HttpRefusal, Listener, notify_cancelled
from curfew.rules.call.lifecycle import Ending


def cancelled_by_agent(message: str) -> Ending:
    return Ending(Outcome.CANCELLED, Reason.AGENT_CANCELLED, printable(clip(message, 400)))


@dataclass(eq=False)
class Leg(Listener):
    server: Server
    call: Call
    request: Message
    route: Addressing
    reply: Reply
    wire_id: RequestId
    # The call's progress token.
    token: str
    # A request about a task starts no work, so giving it up does not end the call.
    is_about_task: bool
    cancellations: list[asyncio.Task[None]]
    on_message: Callable[[Message, str | None, "Leg"], None]
    is_answered: bool = False
    pump: asyncio.Task[None] | None = None
    _was_sent: bool = False
    _cancelled_with: str | None = None

    def __post_init__(self) -> None:
        assert self.request.id is not None
        self._key = (self.route.session, self.request.id)
        self.server.requests.setdefault(self._key, []).append(self._cancel_by_id)
        self.reply.on_disconnect.append(lambda: self._abandon("the agent closed its connection"))

    async def round_trip(self) -> Message:
        """Raises Fault or HttpRefusal."""
        upstream = self.server.upstream
        if not upstream.is_prepared(self.request, self.route):
            preparing = upstream.prepare(self.request, self.route)
            await (self.call.uncharged(preparing) if upstream.is_process else preparing)
        return await upstream.ask(self.wire_id, self.request.method or "", self._outbound(), self.route, self)

    def answer(self, message: bytes) -> None:
        if not self.is_answered:
            self.reply.answer(message)
            self._retire()

    def fail(self, text: str) -> None:
        self.answer(jsonrpc.error(self.request.id, jsonrpc.ENDED_BY_CURFEW, text))

    def refuse(self, refusal: HttpRefusal) -> None:
        if not self.is_answered and self.reply.refuse(refusal):
            self._retire()
        self.fail(f"{self.server.label} answered HTTP {refusal.status}")

    def cancel(self, reason: str) -> None:
        """Tell the server in the way that it obeys, and where it can still answer, go on listening."""
        if not self.pump or self._cancelled_with is not None:
            return
        self._cancelled_with = reason
        if self._was_sent and self.call.work is not Work.NOT_STARTED and self.request.method != "initialize":
            self._notify()
            if self.server.upstream.hears_cancellation(self.route) and not self.is_about_task:
                self.server.calls.keep_listening(self.pump)
                return
        self.pump.cancel()

    @property
    def is_awaited(self) -> bool:
        return not self.is_answered

    def sending(self) -> bool:
        self._was_sent = self._cancelled_with is None and (self.is_about_task or self.call.sending())
        return self._was_sent

    def opened(self, headers: Mapping[str, str], *, streaming: bool) -> None:
        if not self.is_answered:
            self.reply.begin(headers, streaming=streaming)
        elif streaming and self._cancelled_with is not None and self.call.work is Work.UNKNOWN:
            # The cancellation went on another connection, and may have come before the request did.
            self._notify()

    def hear(self, message: Message) -> None:
        self.on_message(message, self.route.session, self)

    def _cancel_by_id(self, message: str) -> None:
        if self.request.method != "initialize":
            self._abandon(message)

    def _abandon(self, message: str) -> None:
        """The agent no longer waits for this request."""
        if self.is_about_task and not self.is_answered:
            self.fail(message)
            self.cancel(message)
        elif not self.is_answered:
            self.call.cut(cancelled_by_agent(message))

    def _notify(self) -> None:
        delivery = notify_cancelled(self.server.upstream, self.route, self.wire_id, self._cancelled_with or "")
        self.cancellations.append(self.server.send_cancellation(delivery))

    def _retire(self) -> None:
        self.is_answered, requests = True, self.server.requests
        requests[self._key].remove(self._cancel_by_id)
        if not requests[self._key]:
            del requests[self._key]

    def _outbound(self) -> bytes:
        request, call = self.request, self.call
        time_left = call.time_left_ms
        self.route.headers[TIMEOUT_HEADER] = str(time_left)
        if request.method == "initialize":
            return request.with_id(self.wire_id)
        meta: dict[str, Any] = {**request.meta, TIMEOUT_KEY: time_left}
        if not self.is_about_task:
            # No SDK asks for progress unless told to, and the idle clock needs it.
            meta["progressToken"] = self.token
        if call.span:
            meta.update(call.span.context)
            self.route.headers.update(call.span.context)
        return request.rewritten(id=self.wire_id, params=rounds.unmarked(request.params) | {"_meta": meta})
