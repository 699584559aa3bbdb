"""One call to an MCP server, from the agent's first request until nothing more can be learned of it."""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec import Raw

from curfew.api.codes import Outcome
from curfew.api.text import duration_text
from curfew.gateway.call.call import SERVER_START_TIMEOUT
from curfew.gateway.faults import Fault, Unreachable
from curfew.gateway.mcp import progress, rounds
from curfew.gateway.mcp.answers import ending_answer, screened, with_notice
from curfew.gateway.mcp.jsonrpc import Fields, Message, RequestId, read
from curfew.gateway.mcp.leg import Leg
from curfew.gateway.mcp.reply import Reply
from curfew.gateway.mcp.server import Server
from curfew.gateway.mcp.tasks import Task, created_task
from curfew.gateway.mcp.upstreams.base import Addressing, HttpRefusal, own_id
from curfew.gateway.mcp.verdicts import judge
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.lifecycle import Ending, Event


class Exchange:
    def __init__(
        self,
        server: Server,
        wanted: CallRequest,
        route: Addressing,
        on_message: Callable[[Message, str | None, Leg], None],
        on_done: Callable[[str], object],
    ) -> None:
        """`on_done` gets the token once there is nothing left to hear."""
        self.route, self.token = route, own_id()
        self.task: Task | None = None
        self.awaits_input = False
        self.legs: list[Leg] = []
        self.cancellations: list[asyncio.Task[None]] = []
        self._server, self._on_message, self._on_done = server, on_message, on_done
        # The ids of the server's requests to the agent that this call may be waiting on.
        self._questions: set[RequestId] = set()
        self._agents_token: Raw | None = None
        self._pacer: progress.Pacer | None = None
        self._follower: asyncio.Task[None] | None = None
        assert wanted.request_id is not None
        self._first_id: RequestId | None = server.upstream.wire_id(wanted.request_id)
        wanted.handle = _handle(route, request=self._first_id)
        self.call = server.calls.open(wanted, self._on_cut)
        self.call.evidence.server_version = server.catalog.server_version

    def add_leg(self, request: Message, route: Addressing, reply: Reply) -> None:
        server, call = self._server, self.call
        if call.ending:
            reply.answer(ending_answer(request, route.era, call.ending, call.explanation))
            return self._tidy(None)
        assert request.id is not None
        wire_id = server.upstream.wire_id(request.id) if self._first_id is None else self._first_id
        self._first_id, about_task = None, self.task is not None
        leg = Leg(
            server, call, request, route, reply, wire_id, self.token, about_task, self.cancellations, self._on_message
        )
        if self.awaits_input:
            self.awaits_input = False
            call.resume()
            call.rehandle(_handle(route, request=wire_id))
        if not about_task:
            self._agents_token = request.meta.get("progressToken")
        self.legs.append(leg)
        leg.pump = server.calls.tasks.spawn(self._pump(leg))
        return leg.pump.add_done_callback(partial(self._tidy, leg))

    def hear_progress(self, notification: Message) -> None:
        self.call.progress(*progress.describe(notification))
        if self._agents_token is not None and not self.call.ending:
            self._pacer = self._pacer or progress.Pacer(self._send_progress)
            self._pacer.offer(notification)

    def note_question(self, question_id: RequestId) -> None:
        if question_id not in self._questions:
            self._questions.add(question_id)
            self.call.pause()

    def note_question_settled(self, question_id: RequestId) -> None:
        if question_id in self._questions:
            self._questions.remove(question_id)
            self.call.resume()

    @property
    def open_reply(self) -> Reply | None:
        return next((leg.reply for leg in reversed(self.legs) if not leg.is_answered), None)

    async def _pump(self, leg: Leg) -> None:
        try:
            if leg.is_about_task or await self.call.admitted():
                self._take_answer(leg, await leg.round_trip())
        except HttpRefusal as refusal:
            if not leg.is_about_task:
                self.call.rejected(refusal.status, self._server.label, refusal.quote)
            leg.refuse(refusal)
        except Fault as fault:
            self._take_fault(leg, fault)
        except TimeoutError:
            limit = duration_text(SERVER_START_TIMEOUT)
            self._take_fault(leg, Unreachable(f"{self._server.label} did not start within {limit}"))

    def _take_answer(self, leg: Leg, answer: Message) -> None:
        leg.pump, server, call, request = None, self._server, self.call, leg.request
        server.learn(request.method, answer)
        call.evidence.server_version = server.catalog.server_version
        if self._pacer:
            self._pacer.flush()
        if self.task:
            if request.method == "tasks/result":
                self.task.observe_result(answer)
            else:
                self.task.observe(answer.result)
            leg.answer(answer.with_id(request.id))
        elif task := created_task(request, answer):
            leg.answer(answer.with_id(request.id))
            self._follow(task, leg.route)
        elif rounds.asks_for_input(answer):
            call.progress()
            if not call.ending:
                self.awaits_input = True
                call.pause()
                leg.answer(answer.rewritten(id=request.id, result=rounds.marked(answer.result, call.number)))
        else:
            call.report(*judge(answer.result, answer.error, call.request, call.evidence))
            if not leg.is_answered:
                leg.answer(with_notice(server, request, answer) or screened(server, request, leg.route.era, answer))

    def _take_fault(self, leg: Leg, fault: Fault) -> None:
        if not leg.is_about_task:
            self.call.lost(fault)
        leg.fail(str(fault))

    def _follow(self, created: Fields, route: Addressing) -> None:
        task_id = read(created, "taskId", str) or ""
        self.call.accepted(task_id, _handle(route, task=task_id))
        self.task = Task(self.call, self._server.upstream, route, self._conclude_task)
        self._follower = self._server.calls.tasks.spawn(self.task.follow())
        self._follower.add_done_callback(partial(self._tidy, None))
        self.task.observe(created)
        if self.call.is_cut:
            self._cancel_task()

    def _conclude_task(self, event: Event, ending: Ending) -> None:
        if ending.outcome is Outcome.UPSTREAM_LOST and not self.call.ending:
            self.call.cut(ending, event)
        else:
            self.call.report(event, ending)
            # Requests for a finished task's result have lost the call's clocks.
            for pump in filter(None, (leg.pump for leg in self.legs)):
                self._server.calls.keep_listening(pump)

    def _on_cut(self) -> None:
        ending = self.call.ending
        assert ending
        if self._pacer:
            self._pacer.discard()
        for leg in self.legs:
            leg.answer(ending_answer(leg.request, leg.route.era, ending, self.call.explanation))
            leg.cancel(ending.message or "")
        self._cancel_task()
        self._tidy(None)

    def _cancel_task(self) -> None:
        if self.task and self._follower and not self.task.is_over:
            self.cancellations.append(self._server.send_cancellation(self.task.cancel()))
            self._server.calls.keep_listening(self._follower)

    def _send_progress(self, notification: Message) -> None:
        if not self.call.ending and (reply := self.open_reply or self._server.stream_of(self.route.session)):
            reply.send(notification.rewritten(params={**notification.params, "progressToken": self._agents_token}))

    def _tidy(self, leg: Leg | None, _: object = None) -> None:
        if leg:
            leg.pump = None
            if not leg.is_answered:
                self._take_fault(leg, Fault(f"no answer came from {self._server.label}"))
            self.legs.remove(leg)
        if self.call.ending and not self.legs and (not self._follower or self._follower.done()):
            self._on_done(self.token)


def _handle(route: Addressing, **names: RequestId | None) -> dict[str, object]:
    """What a restarted gateway needs to cancel the call."""
    return {"session": route.session, "revision": route.revision, **names}
