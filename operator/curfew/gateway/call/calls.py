"""The one owner of a run's calls: it admits them, and ends them all when the run ends."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from curfew.api.codes import Clock, OnExhausted, Outcome, Reason
from curfew.api.text import clip, printable
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.answers import Answers
from curfew.api.wire.ledger import CallStarted, RunEnded, RunStarted
from curfew.api.wire.orders import Children, EditedLimits
from curfew.api.wire.plan import Plan, RunsPlan
from curfew.api.wire.state import MAX_OUTPUT_BYTES, MAX_WARNINGS, AgentReport, Cause, RunWarning
from curfew.gateway.call.approvals import Approvals
from curfew.gateway.call.budget import LiveBudget
from curfew.gateway.call.call import Call
from curfew.gateway.call.cancellations import Cancellations
from curfew.gateway.call.deadline import Deadline
from curfew.gateway.call.idleness import Idleness
from curfew.gateway.recorder import Recorder
from curfew.gateway.tasks import Tasks
from curfew.rules.bills.allowances import after_restart
from curfew.rules.call import loops
from curfew.rules.call.admission import Ask, CallRequest, Refusal, Wait, admit, is_looping
from curfew.rules.call.credentials import refusal_warning
from curfew.rules.call.endings import ended_line
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.explanation import explain
from curfew.rules.call.lifecycle import Ending, Event, State
from curfew.rules.call.results import gist
from curfew.rules.run import entries
from curfew.rules.run.causes import (
    deadline_message,
    hold_message,
    idle_message,
    stop_sentence,
    true_ending,
    wrapped_up_message,
)
from curfew.rules.run.condition import drained_at
from curfew.rules.run.grants import share_out

if TYPE_CHECKING:
    from curfew.gateway.tracing import Tracer

logger = logging.getLogger(__name__)

# How long a cut call's server is listened to.
LISTEN_TIMEOUT = 30.0
# At the run's end, cancelling and listening must fit in the 2 s that the controller, and then the kubelet, will wait.
_CLOSING_TIMEOUT = 1.0
_LAST_LISTEN_TIMEOUT = 0.5

# A call that has waited is not sent with less time than this, or than a tenth of its timeout: it would pay for nothing.
_LEAST_TIME_MS = 5000


# Cancels, after a restart, a call that the gateway before this one had sent.
CancelOrphan = Callable[[entries.Opened, str], Coroutine[Any, Any, None]]


def _has_time(call: Call) -> bool:
    return call.time_left_ms >= min(_LEAST_TIME_MS, call.request.timeout * 100)


class Calls:
    def __init__(
        self,
        plan: Plan,
        recorder: Recorder,
        tasks: Tasks,
        tracer: "Tracer | None" = None,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self.recorder, self.run_state = recorder, recorder.run_state
        self.condition, self.tasks, self._tracer = self.run_state.condition, tasks, tracer
        self.deadline = Deadline(plan, now, self._expire)
        self.budget = LiveBudget(plan, recorder, self.deadline, self.warn)
        self._idleness = Idleness(
            plan.idle_timeout, self.deadline, lambda: self.stop(Reason.IDLE, idle_message(plan.idle_timeout or 0))
        )
        # Wakes whatever waits for the run to be open no longer.
        self.closing = asyncio.Event()
        self._live: dict[Call, None] = {}
        self._waiting: dict[Call, None] = {}
        self._approvals = Approvals(recorder, self.deadline)
        self._cancellations = Cancellations(tasks.group())
        self._listeners = tasks.group()
        self._children: Children | None = None
        self._review_is_due = False
        recorder.on_journal_failure = lambda error: self.stop(
            Reason.GATEWAY_FAILED, f"the gateway cannot write its journal: {error.strerror}"
        )

    def start(self, cancel_orphan: CancelOrphan) -> None:
        """Begin the run, or take it up where a crashed gateway left it."""
        plan, run_state = self.plan, self.run_state
        if not run_state.seq:
            first_line = RunStarted(
                **self.recorder.stamp(),
                image=plan.image,
                deadline=plan.deadline,
                budget=plan.ceilings,
                parent=plan.parent,
                chain=plan.resume.first if plan.resume else None,
            )
            self.recorder.write(first_line)
        for owed in run_state.owed.values():
            self.send_cancellation(cancel_orphan(owed.opened, owed.reason))
        for waiting in list(run_state.waiting.values()):
            fields = {name: getattr(waiting, name) for name in CallStarted.__struct_fields__}
            line = CallStarted(**{**fields, **self.recorder.stamp()})
            self.recorder.write(entries.Opened(line=line, charges=entries.Charges()))
        for opened in list(run_state.open.values()):
            message = self._end_orphan(opened)
            if opened.line.admitted:
                self.send_cancellation(cancel_orphan(opened, message))
        cause = self.condition.cause
        if not self.condition.is_open or (cause and self._drain_time(cause) <= 0):
            self.close()
        elif cause:
            self._drain(cause)

    def watch_clocks(self) -> None:
        """Once the orders are read, which may have moved the deadline while no gateway was there."""
        self.deadline.watch()
        self._idleness.watch()
        self.budget.watch()

    # One call

    def open(self, request: CallRequest, on_cut: Callable[[], None]) -> Call:
        """A call that is admitted, waiting, or, with no `on_cut`, already refused: see `Call.admitted`."""
        self.deadline.check()
        call = Call(request, self.recorder, self.deadline, self._tracer, on_cut, self._release)
        verdict = self._decide(request, in_flight=len(self._live))
        was_looping = is_looping(request, self.plan, self.run_state)
        self._live[call] = None
        self._idleness.note(change_in_flight=0 if request.is_observed else 1)
        if isinstance(verdict, Ask):
            self._approvals.ask(call)
        elif isinstance(verdict, Wait):
            self._waiting[call] = None
            call.wait_for_room()
            call.set_held(verdict.is_held)
        elif isinstance(verdict, Refusal):
            call.report(Event.CUT, self._refuse(verdict))
        else:
            call.admit(verdict)
        if was_looping:
            self._strike(request)
        if request.is_observed:
            self._exhaust_if_overrun(self.run_state.spent)
        self.budget.check_nearness()
        return call

    def _decide(self, request: CallRequest, *, in_flight: int) -> entries.Charges | Wait | Ask | Refusal:
        is_late = self.deadline.is_wrapping_up
        verdict = admit(request, self.plan, self.run_state, in_flight=in_flight, wrapping_up=is_late)
        if isinstance(verdict, Refusal) and verdict.exhausts:
            # Should a hold begin, it stops the clocks of those that wait already.
            self._review_soon()
            verdict = self.budget.exhausted(request, verdict)
        return Ask() if isinstance(verdict, Wait) and request.lacks_approval else verdict

    def _release(self, call: Call) -> None:
        del self._live[call]
        self._waiting.pop(call, None)
        self._approvals.forget(call)
        self._idleness.note(change_in_flight=0 if call.request.is_observed else -1)
        self._note_result(call)
        if call.evidence.is_credential_refused and (warning := refusal_warning(self.plan, call.request)):
            self.warn("CredentialRefused", warning)
        if call.reservation and call.ending:
            self.budget.note_turn(call.request, call.ending)
            self.budget.check_nearness()
            self._exhaust_if_overrun(self.run_state.spent)
        self._review_soon()

    def _review_soon(self) -> None:
        if (self._waiting or self._children) and not self._review_is_due:
            self._review_is_due = True
            asyncio.get_running_loop().call_soon(self._review)

    def send_cancellation(self, delivery: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Deliver a cancellation beside all else. The run's close waits a moment for it; no ending does."""
        return self._cancellations.send(delivery)

    def keep_listening(self, task: asyncio.Task[None]) -> None:
        """Let a task that reads from an ended call's server go on for a while, to learn how the work ended."""
        self._listeners.bound(task, LISTEN_TIMEOUT)

    # Budgets

    @property
    def plan(self) -> Plan:
        """With the last edit of the budget."""
        return self.budget.plan

    @property
    def ceilings(self) -> Ceilings:
        return self.plan.ceilings

    def share_with(self, children: Children) -> None:
        self._children = children
        self._review()

    def hold(self, annotation: str | None) -> None:
        if annotation is None:
            self.budget.resume(Reason.HOLD_REQUESTED)
        else:
            self.budget.hold(Reason.HOLD_REQUESTED, hold_message(annotation))
        is_held = Reason.HOLD_REQUESTED in self.condition.holds
        self._idleness.set_held(is_held)
        # A suspended quota holds the sub-agents too, and their work would be lost with the calls that wait for it.
        teams = {server.name for server in self.plan.servers if isinstance(server.link, RunsPlan)}
        for call in self._live:
            if call.request.server in teams and call.request.entry and call not in self._waiting:
                call.set_held(is_held)
        self._review()

    def answer(self, answers: Answers) -> None:
        self._approvals.resolve(answers.resolutions)
        self._waiting |= dict.fromkeys(self._approvals.hear(answers.approvals))
        self._review()

    def change_budget(self, limits: EditedLimits) -> None:
        if self.budget.change(limits):
            self.deadline.watch()
            self.budget.watch()
            for call in self._live:
                call.follow_deadline()
            self._approvals.follow_deadline()
            # What running children have reserved is as good as spent.
            self._exhaust_if_overrun(self.run_state.committed - self.run_state.reserved)
            self._review()

    def _review(self) -> None:
        """Something was settled, so what waited may fit now, or never."""
        self._review_is_due = False
        if self._children and not self.condition.has_ended:
            self._share_out(self._children)
        for call in list(self._waiting):
            if call not in self._waiting:
                continue
            verdict = self._decide(call.request, in_flight=0)
            call.set_held(isinstance(verdict, Wait) and verdict.is_held)
            if isinstance(verdict, Refusal):
                call.cut(self._refuse(verdict))
            elif isinstance(verdict, entries.Charges) and _has_time(call):
                del self._waiting[call]
                call.admit(verdict)

    def _share_out(self, children: Children) -> None:
        shares = share_out(children, self.plan.ceilings, self.run_state)
        if shares != self.run_state.shares:
            self.recorder.write(shares)
            self.budget.check_nearness()

    def _refuse(self, refusal: Refusal) -> Ending:
        if refusal.exhausts:
            self._exhaust(refusal.reason, refusal.message)
        return Ending(Outcome.REFUSED, refusal.reason, refusal.message)

    def _exhaust_if_overrun(self, spent: Amount) -> None:
        """A ceiling is passed only by being lowered, or by a call that could not be refused or priced beforehand."""
        if budget := self.ceilings.overrun(spent):
            exhaust = self.budget.hold if self.plan.on_exhausted is OnExhausted.HOLD else self._exhaust
            exhaust(budget.exhausted, budget.usage_text(self.ceilings, spent))

    def _exhaust(self, reason: Reason, message: str) -> None:
        if cause := self._set_cause(reason, message):
            self._drain(cause)

    def _drain(self, cause: Cause) -> None:
        self._approvals.end_all(Ending(Outcome.REFUSED, *stop_sentence(cause)))
        # By a timer even with no time left, since the call that spent the budget is yet to be refused.
        self.deadline.at(self.deadline.now() + self._drain_time(cause), self.close)

    def _drain_time(self, cause: Cause) -> float:
        end = drained_at(cause, wrap_up=self.plan.wrap_up, grace_period=self.plan.grace_period)
        return (end - datetime.now(UTC)).total_seconds()

    # Loops

    def _note_result(self, call: Call) -> None:
        fingerprint, line, result = call.request.fingerprint, call.ending, call.evidence.result
        if not (self.plan.max_repeats and fingerprint and line) or line.reason is Reason.LOOPING:
            return
        # To time out again, or to be refused again, is to repeat too.
        if parts := [line.reason.encode()] if line.reason else result:
            # A command that says nothing has only its outcome.
            same = gist([line.outcome.encode(), *parts])
            self.recorder.write(entries.Returned(fingerprint=fingerprint, result=same, waiting=call.request.waiting))

    def _strike(self, request: CallRequest) -> None:
        self.recorder.write(entries.Looped())
        if (most := self.plan.max_repeats) and self.run_state.loops.strikes >= most:
            self.stop(Reason.LOOPING, loops.stop_message(request.tool, most))

    # The run's end

    def give_output(self, text: str, *, is_last_message: bool = False) -> None:
        """A turn may be followed by another, but what the agent gave to `report_result` stands."""
        if not (is_last_message and self.run_state.is_output_reported):
            self.recorder.write(
                entries.OutputGiven(output=clip(text, MAX_OUTPUT_BYTES), is_last_message=is_last_message)
            )

    def report(self, report: AgentReport) -> None:
        self.recorder.write(entries.Reported(report=report))

    def warn(self, reason: str, message: str, *, most: int = MAX_WARNINGS) -> None:
        """Tell the run's owner, once: on standard error, and through the state as an Event.

        A run has room for only a few warnings, so `most` bounds those of one reason whose words differ.
        """
        warning, warnings = RunWarning(reason=reason, message=clip(printable(message), 600)), self.run_state.warnings
        has_room = len(warnings) < MAX_WARNINGS and sum(one.reason == reason for one in warnings) < most
        if has_room and warning not in warnings:
            logger.warning("%s", warning.message)
            self.recorder.write(entries.Warned(warning=warning))

    def _expire(self) -> None:
        self.stop(Reason.DEADLINE_EXCEEDED, deadline_message(self.plan.timeout, self.condition.hold))

    def stop(self, reason: Reason, message: str) -> None:
        self._set_cause(reason, message)
        self.close()

    def close(self) -> None:
        """Forward nothing new, and cancel all in flight."""
        if self.closing.is_set():
            return
        self.closing.set()
        if self.condition.allows(entries.Closing):
            self.recorder.write(entries.Closing())
        reason, sentence = stop_sentence(self.condition.cause)
        if reason is Reason.DEADLINE_EXCEEDED:
            ending = Ending(Outcome.TIMED_OUT, reason, sentence, Clock.RUN)
        else:
            ending = Ending(Outcome.CANCELLED, reason, sentence)
        for call in list(self._live):
            if not (call.is_waiting and call.request.lacks_approval):
                call.cut(ending)
        self._closed = self.tasks.spawn(self._confirm_closed(ending))

    async def finish(self) -> None:
        """Close, hear what the servers have to say to that, and write the last line."""
        self.close()
        await self._closed
        await self._listeners.wait(_LAST_LISTEN_TIMEOUT)
        run_state, cause = self.run_state, self.condition.cause
        if self.condition.allows(RunEnded):
            reason, message = true_ending(
                *((cause.reason, cause.message) if cause else stop_sentence(None)),
                wrapped_up_message(run_state.wrapped_up_calls),
                is_achieved=bool(run_state.report and run_state.report.achieved),
            )
            last_line = RunEnded(
                **self.recorder.stamp(),
                reason=reason,
                message=message,
                usage=run_state.usage,
                children_usage=run_state.shares.spent,
                unresolved_calls=run_state.unresolved_calls(),
                unresolved_call_count=run_state.unresolved_count,
                report=run_state.report,
            )
            self.recorder.write(last_line)
        for tasks in (self._cancellations.tasks, self._listeners):
            await tasks.cancel()

    def _set_cause(self, reason: Reason, message: str) -> Cause | None:
        """None if the run has its cause already."""
        if not self.condition.allows(entries.Caused):
            return None
        self.recorder.write(entries.Caused(cause=Cause(reason=reason, message=message, time=datetime.now(UTC))))
        return self.condition.cause

    async def _confirm_closed(self, ending: Ending) -> None:
        await self._cancellations.tasks.wait(_CLOSING_TIMEOUT)
        # Last, since no answer counts any more, and hundreds of endings would delay the cancellations.
        self._approvals.end_all(ending)
        if self.condition.allows(entries.Closed):
            self.recorder.write(entries.Closed(time=datetime.now(UTC)))

    def _end_orphan(self, opened: entries.Opened) -> str:
        """Nothing is known of one that was admitted, so it may have written. All but a stream pay in full."""
        message = "the gateway restarted while the call was in flight"
        stamp = self.recorder.stamp()
        state = State.CUT_SENT if opened.line.admitted else State.NOT_STARTED
        evidence = Evidence(state, task_id=self.run_state.task_ids.get(opened.line.call))
        ending = Ending(Outcome.UPSTREAM_LOST, Reason.GATEWAY_RESTARTED, message)
        seconds = max(0.0, (stamp["time"] - opened.line.time).total_seconds())
        if opened.if_cut and opened.charges.reservation:
            evidence.bill = partial(after_restart, opened.if_cut, opened.charges.reservation, seconds)
        line = ended_line(stamp, opened, ending, evidence, seconds, 0)
        explanation = explain(line, evidence, opened.charges.verify_with, run_is_over=False)
        self.recorder.write(entries.Ended(line=line, explanation=explanation))
        return message
