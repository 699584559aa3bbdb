"""Everything between the agent and one MCP server: finds the call that each message belongs to."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

from curfew.api.wire.plan import ServerPlan
from curfew.gateway.call import Calls
from curfew.gateway.mcp import jsonrpc, rounds
from curfew.gateway.mcp.answers import ending_answer
from curfew.gateway.mcp.catalog import Catalog
from curfew.gateway.mcp.exchange import Exchange
from curfew.gateway.mcp.jsonrpc import Malformed, Message, members, read, read_id
from curfew.gateway.mcp.leg import Leg, cancelled_by_agent
from curfew.gateway.mcp.reply import Reply
from curfew.gateway.mcp.revisions import RELATED_TASK_KEY
from curfew.gateway.mcp.server import Server
from curfew.gateway.mcp.upstreams.base import Addressing, Stray, Upstream, ask_about_task, notify_cancelled
from curfew.rules.run.entries import Opened

_TASK_METHODS = ("tasks/get", "tasks/result", "tasks/update", "tasks/cancel")
_TASK_NOTIFICATIONS = ("notifications/tasks/status", "notifications/tasks")
# Requests of the server's that a tool makes as part of its work.
_TOOL_QUESTIONS = ("sampling/createMessage", "elicitation/create")
_SESSION_END_TIMEOUT = 1.0


class Relay:
    def __init__(self, plan: ServerPlan, calls: Calls, connect: Callable[[ServerPlan, str, Stray], Upstream]) -> None:
        self.plan, self.calls, self.label = plan, calls, f"the server {plan.name}"
        self.upstream = connect(plan, self.label, self.hear)
        self.server = Server(plan.name, self.label, calls, self.upstream, Catalog(plan))
        # By progress token. A cut call stays while its server is still listened to.
        self._exchanges: dict[str, Exchange] = {}
        # A server may ask for roots before the agent has opened any stream to hear it on.
        self._undelivered: deque[tuple[str | None, bytes]] = deque(maxlen=16)

    # From the agent

    def request(self, request: Message, route: Addressing, reply: Reply) -> None:
        try:
            if route.session and request.id is not None and (route.session, request.id) in self.server.requests:
                raise Malformed("a request with this id is still in flight in this session")
            self.offer_undelivered(reply, route.session)
            self._start_or_continue(request, route, reply)
        except Malformed as error:
            reply.answer(jsonrpc.error(request.id, error.code, str(error)))

    async def tell(self, message: Message, route: Addressing) -> None:
        """A notification, or an answer to one of the server's requests. Raises Fault or HttpRefusal."""
        if message.method == "notifications/cancelled":
            self._cancel(message, route)
        elif not self.calls.closing.is_set():
            if message.is_answer and message.id is not None:
                for exchange in self._in_session(route.session):
                    exchange.note_question_settled(message.id)
            await self.upstream.tell(message.method, message.raw, route)

    async def end_session(self, route: Addressing) -> None:
        """Cancel first: once the session is gone, the server can no longer say how its work ended."""
        ending = [exchange for exchange in self._exchanges.values() if exchange.route.session == route.session]
        for exchange in ending:
            exchange.call.cut(cancelled_by_agent("the agent ended its MCP session"))
        pending = [task for exchange in ending for task in exchange.cancellations]
        pending += [leg.pump for exchange in ending for leg in exchange.legs if leg.pump]
        if pending and not self.upstream.is_process:
            await asyncio.wait(pending, timeout=_SESSION_END_TIMEOUT)
        for stream in [stream for stream, session in self.server.streams.items() if session == route.session]:
            stream.close()
        await self.upstream.end_session(route)

    def _start_or_continue(self, request: Message, route: Addressing, reply: Reply) -> None:
        if request.method in _TASK_METHODS and (task_id := read(request.params, "taskId", str)):
            exchange = self._owner_of(task_id)
            if exchange and request.method == "tasks/cancel":
                exchange.call.cut(cancelled_by_agent("the agent cancelled the task"))
            if exchange and not exchange.call.ending:
                return exchange.add_leg(request, route, reply)
            if cut := self.server.cut_task(task_id):
                return reply.answer(ending_answer(request, route.era, cut.line, cut.explanation))
        wanted = self.server.catalog.call_request(request, route)
        if number := rounds.call_continued_by(request):
            for exchange in self._exchanges.values():
                call = exchange.call
                is_same = (call.request.method, call.request.fingerprint) == (wanted.method, wanted.fingerprint)
                is_same = is_same and call.request.question == wanted.question
                if exchange.awaits_input and not call.ending and call.number == number and is_same:
                    return exchange.add_leg(request, route, reply)
            if cut := self.calls.run_state.cut.get(number):
                return reply.answer(ending_answer(request, route.era, cut.line, cut.explanation))
        exchange = Exchange(self.server, wanted, route, self.hear, lambda token: self._exchanges.pop(token, None))
        self._exchanges[exchange.token] = exchange
        return exchange.add_leg(request, route, reply)

    def _cancel(self, notification: Message, route: Addressing) -> None:
        """It is never passed on as it is: an id that is not in flight may be used later."""
        request_id = read_id(notification.params, "requestId")
        cancels = [] if request_id is None else self.server.requests.get((route.session, request_id), [])
        # Clients without sessions may use the same id, and then nothing says whose call is meant.
        if len(cancels) == 1:
            reason = read(notification.params, "reason", str)
            cancels[0]("the agent cancelled the call" + (f": {reason}" if reason else ""))

    # From the server

    def hear(self, message: Message, session: str | None, source: Leg | Reply | None = None) -> None:
        """Anything but the answer that a leg waits for. `source` is the leg or stream that it came for."""
        if message.is_answer:
            return  # A replay on a resumed stream. Only a call's own leg may answer it.
        if message.method == "notifications/progress":
            if exchange := self._exchanges.get(read(message.params, "progressToken", str) or ""):
                exchange.hear_progress(message)
            return
        task_id = _task_named_in(message)
        owner = self._exchanges.get(source.token) if isinstance(source, Leg) else self._owner_of(task_id)
        if message.method in _TASK_NOTIFICATIONS and (followed := self._owner_of(task_id)) and followed.task:
            followed.task.observe(message.params)
        is_late = (owner and owner.call.is_cut) or (task_id and self.server.cut_task(task_id))
        if is_late or self.calls.closing.is_set():
            self._decline(message, session)
        elif message.is_request or message.method == "notifications/cancelled":
            self._pass_question(message, session, source, [owner] if owner else list(self._in_session(session)))
        else:
            for reply in self._audience(message, session, source):
                reply.send(message.raw)

    def _pass_question(
        self, message: Message, session: str | None, source: Leg | Reply | None, askers: list[Exchange]
    ) -> None:
        """Off a call's own stream nothing says which call asks, so all that might have their idle clocks paused."""
        live = [exchange for exchange in askers if not exchange.call.ending]
        if message.method in _TOOL_QUESTIONS and not live and any(exchange.call.is_cut for exchange in askers):
            self._decline(message, session)
            return
        for exchange in live:
            if message.id is not None and message.method != "ping":
                exchange.note_question(message.id)
            elif (withdrawn := read_id(message.params, "requestId")) is not None:
                exchange.note_question_settled(withdrawn)
        if reply := _reply_of(source) or _newest_reply(live) or self.server.stream_of(session):
            reply.send(message.raw, may_drop=False)
        else:
            self._undelivered.append((session, message.raw))

    def _audience(self, message: Message, session: str | None, source: Leg | Reply | None) -> list[Reply]:
        if source:
            return [reply] if (reply := _reply_of(source)) else []
        if message.method == "notifications/message":
            exchanges = list(self._in_session(session))
            if reply := _newest_reply(exchanges):
                return [reply]
            if any(exchange.call.is_cut for exchange in exchanges):
                return []
        return [stream for stream, owner in self.server.streams.items() if session in (None, owner)]

    def _decline(self, message: Message, session: str | None) -> None:
        """Answer a request that the agent will not get, so that the tool does not wait for ever."""
        if message.is_request:
            body = jsonrpc.error(message.id, jsonrpc.ENDED_BY_CURFEW, "the call that this belongs to has ended")
            self.server.send_cancellation(self.upstream.tell(None, body, Addressing(session).for_own("")))

    # Bookkeeping

    def offer_undelivered(self, reply: Reply, session: str | None) -> None:
        for entry in [entry for entry in self._undelivered if session and entry[0] in (None, session)]:
            self._undelivered.remove(entry)
            reply.send(entry[1], may_drop=False)

    async def cancel_orphan(self, opened: Opened, reason: str) -> None:
        """A process or an SSE stream has died with the gateway before this one, and its calls with it."""
        handle = opened.handle
        route = Addressing(handle.get("session"), handle.get("revision"))
        if self.upstream.outlives_gateway and opened.line.method != "initialize":
            if task_id := handle.get("task"):
                await ask_about_task(self.upstream, route, "tasks/cancel", task_id)
            else:
                await notify_cancelled(self.upstream, route, handle["request"], reason)

    def _in_session(self, session: str | None) -> Iterable[Exchange]:
        is_shared = self.upstream.is_process
        return (exchange for exchange in self._exchanges.values() if is_shared or exchange.route.session == session)

    def _owner_of(self, task_id: str | None) -> Exchange | None:
        followed = (exchange for exchange in self._exchanges.values() if exchange.task and exchange.task.id == task_id)
        return next(followed, None) if task_id else None


def _task_named_in(message: Message) -> str | None:
    if message.method in _TASK_NOTIFICATIONS:
        return read(message.params, "taskId", str)
    return read(members(message.meta.get(RELATED_TASK_KEY)), "taskId", str)


def _reply_of(source: Leg | Reply | None) -> Reply | None:
    if isinstance(source, Leg):
        return None if source.is_answered else source.reply
    return source


def _newest_reply(exchanges: list[Exchange]) -> Reply | None:
    """Never that of `initialize`: writing to it would send its headers before they hold the session's id."""
    in_session = [exchange for exchange in exchanges if exchange.call.request.method != "initialize"]
    tool_calls_last = sorted(in_session, key=lambda exchange: exchange.call.request.tool is not None)
    return next(filter(None, (exchange.open_reply for exchange in reversed(tool_calls_last))), None)
