"""One call: its clocks, and its one ending."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from decimal import Decimal
from typing import TYPE_CHECKING, TypeVar

from curfew.api.codes import Clock, Outcome, Reason, Work
from curfew.api.text import clip
from curfew.api.wire.ledger import CallEnded, CallStarted, CallWaiting
from curfew.gateway.call.deadline import Deadline
from curfew.gateway.faults import Fault, Rejected, Unreachable
from curfew.gateway.recorder import Recorder
from curfew.rules.call import lifecycle
from curfew.rules.call.admission import CallRequest, wrap_up_sentence
from curfew.rules.call.clocks import Clocks
from curfew.rules.call.endings import ended_line, settle, settlement
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.explanation import explain, timeout_sentence
from curfew.rules.call.lifecycle import COMPLETED, OPEN, Ending, Event
from curfew.rules.run.entries import Charges, Ended, Opened, Rehandled
from curfew.rules.run.meter import Bill
from curfew.rules.run.run_state import was_cut

if TYPE_CHECKING:
    from curfew.gateway.tracing import CallSpan, Tracer

SERVER_START_TIMEOUT = 120.0
MAX_MESSAGE_BYTES = 600

_Start = TypeVar("_Start", bound=CallStarted)


class Call:
    """An adapter reports events. One that comes after a cut is a settlement, and one after that is ignored.

    `on_cut` is called once, at once, if the call ends with nothing from the server to pass on. The adapter then
    gives the agent `explanation`, and cancels what it sent.
    """

    def __init__(
        self,
        request: CallRequest,
        recorder: Recorder,
        deadline: Deadline,
        tracer: "Tracer | None",
        on_cut: Callable[[], None],
        on_end: Callable[["Call"], None],
    ) -> None:
        self.request, self.evidence = request, Evidence()
        # Its first line is written before another call can arrive: it waits, is admitted or is refused.
        self.number = recorder.run_state.last_call + 1
        self.ending: CallEnded | None = None
        self.explanation = ""
        self.span: CallSpan | None = None
        self._recorder, self._deadline, self._tracer, self._now = recorder, deadline, tracer, deadline.now
        self._on_cut: Callable[[], None] | None = on_cut
        self._on_end = on_end
        self._arrived = self._now()
        self._clocks = Clocks.start(self._arrived, request.timeout, request.idle_timeout, self.cutoff)
        self._timer: asyncio.TimerHandle | None = None
        self._opened: Opened | None = None
        self._admission: asyncio.Event | None = None
        # While the run is held: since when, and what was left of the total clock.
        self._held: tuple[float, float] | None = None

    @property
    def reservation(self) -> Bill | None:
        return self._opened.charges.reservation if self._opened else None

    @property
    def work(self) -> Work:
        return self.evidence.work

    @property
    def is_cut(self) -> bool:
        """Whether anything more from the server is late."""
        return self.ending is not None and was_cut(self.ending)

    @property
    def is_waiting(self) -> bool:
        """Whether it is neither admitted nor ended."""
        return self._opened is None

    @property
    def time_left_ms(self) -> int:
        return max(1, int(self._clocks.time_left(self._now()) * 1000))

    # Admission

    def wait_for_room(self) -> None:
        line = self._line(CallWaiting, admitted=False)
        line.needs_approval = self.request.lacks_approval
        self._recorder.write(line)
        self._admission = asyncio.Event()
        self.pause()
        self._wind()

    def set_held(self, is_held: bool) -> None:
        """A hold is no part of the call's time, on its clocks or in the ledger."""
        now = self._now()
        if is_held and not self._held:
            self._held = now, self._clocks.freeze(now)
        elif self._held and not is_held:
            (since, left), self._held = self._held, None
            self._arrived += now - since
            self._clocks.thaw(now, left)
            self._wind()

    def admit(self, charges: Charges) -> None:
        self._open(charges)
        if self._admission:
            self._clocks.resume(self._now())
            self._admission.set()
        self._wind()

    async def admitted(self) -> bool:
        """Wait until the call may be sent. False if it ended first."""
        if self._admission:
            await self._admission.wait()
        return self.ending is None

    # Events

    def sending(self) -> bool:
        """Ask just before the first byte leaves. After a no, nothing may be sent."""
        return self._step(Event.SENT)

    def progress(self, text: str | None = None, phase: str | None = None, claim: str | None = None) -> None:
        now = self._now()
        # The timer is left as it is: when it fires early, it is wound again.
        self._clocks.progress(now)
        self._recorder.note_progress(now)
        self.evidence.note(round((now - self._arrived) * 1000), text, phase, claim)
        if not self._step(Event.PROGRESS) and claim:
            self._settle()

    def traffic(self) -> None:
        """Bytes have moved. That is progress for the idle clock, and shows nothing of the server's work."""
        self._clocks.progress(now := self._now())
        self._recorder.note_progress(now)

    def accepted(self, task_id: str, handle: dict[str, object]) -> None:
        """The work goes on under an id, with no request open."""
        self.evidence.task_id = task_id
        if self._step(Event.PROGRESS):
            self.rehandle(handle)
        else:
            self._settle()

    def answered(self, ending: Ending = COMPLETED) -> None:
        self.report(Event.SUCCEEDED if ending.outcome is Outcome.COMPLETED else Event.FAILED, ending)

    def stopped(self, ending: Ending) -> None:
        self.report(Event.STOPPED, ending)

    def rejected(self, status: int, label: str, quote: str = "") -> None:
        """An HTTP error that the adapter can pass on, unless it leaves the work in doubt: then the call is cut."""
        fault = Rejected(status, f"{label} answered HTTP {status}", quote)
        self.evidence.is_credential_refused |= fault.is_credential_refused
        event = lifecycle.rejection(self.request.kind, status)
        if lifecycle.after(self.evidence.state, event) in lifecycle.LISTENING:
            self.lost(fault)
        else:
            self.report(event, Ending(Outcome.PROTOCOL_ERROR, fault.reason, str(fault)))

    def lost(self, fault: Fault) -> None:
        self.evidence.is_credential_refused |= fault.is_credential_refused
        event = Event.TURNED_AWAY if isinstance(fault, Unreachable) else Event.CUT
        if isinstance(fault, Rejected):
            event = lifecycle.rejection(self.request.kind, fault.status)
        self.cut(fault.ending, event, fault.quote)

    def cut(self, ending: Ending, event: Event = Event.CUT, quote: str = "") -> None:
        """End the call with nothing to pass on, unless it has ended."""
        if on_cut := self._on_cut:
            self.report(event, ending)
            self.explanation += f" The server said: {quote}" if quote else ""
            on_cut()

    def report(self, event: Event, ending: Ending) -> None:
        """Any event after which the agent waits no longer."""
        self._step(event)
        if self.ending is None:
            self._end(ending)
        else:
            # An agent's hook reports a result even of a command that was kept from starting.
            has_begun = self.evidence.state is not lifecycle.State.NOT_STARTED
            self._settle(late_result=has_begun and ending.outcome in (Outcome.COMPLETED, Outcome.TOOL_ERROR))

    def rehandle(self, handle: dict[str, object]) -> None:
        """Journal how a restarted gateway must now cancel this call."""
        self._recorder.write(Rehandled(call=self.number, handle=handle, task_id=self.evidence.task_id))

    # Clocks

    def pause(self) -> None:
        """The server waits for the agent or a person: the idle clock stops, the total does not."""
        self._clocks.pause(self._now())

    def resume(self) -> None:
        self._clocks.resume(self._now())
        self._wind()

    async def uncharged(self, server_start: Awaitable[None]) -> None:
        """Wait for a server to start, on no clock but the run's and a limit for that. Raises TimeoutError."""
        left = self._clocks.freeze(self._now())
        try:
            async with asyncio.timeout(SERVER_START_TIMEOUT):
                await server_start
        finally:
            self._clocks.thaw(self._now(), left)
            self._wind()

    def follow_deadline(self) -> None:
        self._clocks.run_deadline = self.cutoff
        self._wind()

    @property
    def cutoff(self) -> float:
        """When the run has no more time for this call."""
        return self._deadline.instant - (self._deadline.wrap_up if self.request.ends_at_wrap_up else 0)

    def _wind(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if self.ending else self._deadline.at(self._clocks.next()[0], self._ring)

    def _ring(self) -> None:
        instant, clock = self._clocks.next()
        if self._now() < instant:
            self._wind()
        elif clock is not Clock.RUN:
            self.cut(Ending(Outcome.TIMED_OUT, *timeout_sentence(self.request, clock), clock))
        elif not self._deadline.check():
            self.cut(Ending(Outcome.TIMED_OUT, Reason.WRAP_UP, wrap_up_sentence(self._deadline.wrap_up), clock))

    # The record

    def _step(self, event: Event) -> bool:
        """Whether the call is still open."""
        self.evidence.state = lifecycle.after(self.evidence.state, event)
        return self.evidence.state in OPEN

    def _line(self, kind: type[_Start], *, admitted: bool, fee: Decimal | None = None) -> _Start:
        request, recorder = self.request, self._recorder
        return kind(
            **recorder.stamp(),
            call=self.number,
            kind=request.kind,
            server=request.server,
            method=request.method,
            tool=request.tool,
            model=request.model,
            url=request.url,
            request_id=request.request_id,
            retry_of=recorder.run_state.guard.retry_of(request.fingerprint),
            recorded=request.recorded,
            admitted=admitted,
            fee_usd=fee,
            timeout_ms=round(request.timeout * 1000) if request.timeout < math.inf else None,
            idle_timeout_ms=round(request.idle_timeout * 1000) if request.idle_timeout else None,
        )

    def _open(self, charges: Charges, *, admitted: bool = True) -> Opened:
        line = self._line(CallStarted, admitted=admitted, fee=charges.fee)
        self._opened = Opened(line=line, charges=charges, handle=self.request.handle)
        self._recorder.write(self._opened)
        if self._tracer:
            self.span = self._tracer.start(self.request, line)
        return self._opened

    def _end(self, ending: Ending) -> None:
        if self._held:
            self.set_held(False)
        opened, recorder, now = self._opened or self._open(Charges(), admitted=False), self._recorder, self._now()
        self._clocks.progress(now)
        line = ended_line(
            recorder.stamp(), opened, ending, self.evidence, now - self._arrived, self._clocks.longest_gap
        )
        if ending.message:
            line.message = clip(ending.message, MAX_MESSAGE_BYTES)
            is_over = not recorder.run_state.condition.is_running
            self.explanation = explain(
                line, self.evidence, opened.charges.verify_with, run_is_over=is_over, advice=self.request.advice
            )
        # What points at the adapter is let go, so that a call's memory is freed without a collection.
        self.ending, self._on_cut, self.evidence.bill = line, None, None
        recorder.write(Ended(line=line, explanation=self.explanation or None))
        self._wind()
        if self._admission:
            self._admission.set()
        if self.span:
            self.span.end(line)
        self._on_end(self)
        self.evidence.result = None

    def _settle(self, *, late_result: bool = False) -> None:
        """Record what the evidence has gained since the call was cut."""
        self.evidence.result = None
        if self.ending and self._opened and self.is_cut and not self._recorder.run_state.condition.has_ended:
            writes, stamp = self._opened.charges.writes, self._recorder.stamp()
            if line := settlement(stamp, self.ending, self.evidence, writes=writes, late_result=late_result):
                self.ending = settle(self.ending, line)
                self._recorder.write(line)
