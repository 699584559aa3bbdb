"""What happens as a budget runs out: the warning, finishing, holds, and edits."""

import asyncio
import logging
from collections.abc import Callable

from msgspec.structs import replace

from curfew.api.codes import OnExhausted, Reason
from curfew.api.text import duration_text
from curfew.api.wire.ledger import BudgetChanged, CallEnded, RunHeld, RunResumed
from curfew.api.wire.orders import EditedLimits
from curfew.api.wire.plan import Plan
from curfew.gateway.call.deadline import Deadline
from curfew.gateway.recorder import Recorder
from curfew.rules.call.admission import CallRequest, Refusal, Wait
from curfew.rules.run import exhaustion
from curfew.rules.run.entries import Finishing, LimitsNear, Noticed, ToldOfEarlierRuns, Turned

logger = logging.getLogger(__name__)


class LiveBudget:
    """Its `plan` has the `ceilings`, `timeout` and `deadline` that are in force."""

    def __init__(self, plan: Plan, recorder: Recorder, deadline: Deadline, warn: Callable[[str, str], None]) -> None:
        self.plan, self._recorder, self._run_state = plan, recorder, recorder.run_state
        self._condition, self._deadline, self._warn = recorder.run_state.condition, deadline, warn
        self._timer: asyncio.TimerHandle | None = None
        if change := self._run_state.change:
            self._enforce(change)

    # Near a limit

    def watch(self) -> None:
        """Looks now, and again when the time is near its limit."""
        self.check_nearness()
        if self._timer:
            self._timer.cancel()
        if self.plan.warn_at and self._condition.is_running and exhaustion.TIMEOUT not in self._run_state.near:
            self._timer = self._deadline.at(self._deadline.instant - self._warning_time, self.watch)

    def check_nearness(self) -> None:
        plan, before = self.plan, self._run_state.near
        if not plan.warn_at or not self._condition.is_running:
            return
        near = exhaustion.near_limits(plan.warn_at, plan.ceilings, self._run_state.spent)
        if (left := self._deadline.time_left) <= self._warning_time:
            timeout = duration_text(plan.timeout)
            near[exhaustion.TIMEOUT] = f"{exhaustion.TIMEOUT} is {timeout} and {duration_text(round(left))} is left"
        if near.keys() != before.keys():
            self._recorder.write(LimitsNear(limits={label: before.get(label, text) for label, text in near.items()}))
            for label in near.keys() - before.keys():
                self._warn("NearLimit", near[label])

    @property
    def has_notice(self) -> bool:
        return bool(self._run_state.untold or (self.plan.resume and not self._run_state.was_told_of_earlier_runs))

    def take_notice(self) -> str | None:
        """For the prompt or tool result that is about to reach the model. Each thing is told once."""
        notices = []
        if self.plan.resume and not self._run_state.was_told_of_earlier_runs:
            self._recorder.write(ToldOfEarlierRuns())
            notices.append(self.plan.resume.notice)
        if sentences := [self._run_state.near[label] for label in self._run_state.untold]:
            self._recorder.write(Noticed())
            notices.append(exhaustion.notice(sentences))
        return "\n".join(notices) or None

    @property
    def _warning_time(self) -> float:
        return self.plan.timeout * (1 - (self.plan.warn_at or 100) / 100)

    # At a limit

    def exhausted(self, request: CallRequest, refusal: Refusal) -> Refusal | Wait:
        """What `onExhausted` makes of a refusal that would end the run."""
        if self.plan.on_exhausted is OnExhausted.HOLD:
            self.hold(refusal.reason, refusal.message)
            return Wait(is_held=True)
        if self.plan.on_exhausted is OnExhausted.FINISH and request.entry:
            if not self._condition.finishing:
                self._warn("Finishing", f"the agent is told to finish, since {refusal.message}")
            self._recorder.write(Finishing(reason=refusal.reason, message=refusal.message))
            if self._condition.refusals_to_finish < exhaustion.MAX_REFUSALS_TO_FINISH:
                return Refusal(Reason.WRAP_UP, refusal.message)
        return refusal

    def note_turn(self, request: CallRequest, line: CallEnded) -> None:
        if (
            self.plan.on_exhausted is OnExhausted.FINISH
            and request.demand
            and line.output_tokens
            and not line.estimated
        ):
            turn = exhaustion.next_turn(request.demand, (line.input_tokens or 0) + line.output_tokens)
            self._recorder.write(Turned(turn=turn))

    def hold(self, reason: Reason, message: str) -> None:
        if reason not in self._condition.holds and self._condition.allows(RunHeld):
            logger.warning("the run is held: %s", message)
            self._recorder.write(RunHeld(**self._recorder.stamp(), reason=reason, message=message))

    def resume(self, reason: Reason) -> None:
        if reason in self._condition.holds and self._condition.allows(RunResumed):
            self._recorder.write(RunResumed(**self._recorder.stamp(), reason=reason))

    # Edits

    def change(self, limits: EditedLimits) -> bool:
        """Whether the order is new. None brings an ended run back."""
        plan, last = self.plan, self._run_state.change
        if not self._condition.allows(BudgetChanged) or (last and limits.generation <= last.generation):
            return False
        change = BudgetChanged(
            **self._recorder.stamp(),
            deadline=plan.edited(limits).deadline,
            budget=limits.ceilings,
            generation=limits.generation,
        )
        self._recorder.write(change)
        if change.budget != plan.ceilings:
            # A call that still does not fit holds the run again.
            for reason in self._condition.holds.keys() - {Reason.HOLD_REQUESTED}:
                self.resume(reason)
        self._enforce(change)
        return True

    def _enforce(self, change: BudgetChanged) -> None:
        plan, gain = self.plan, (change.deadline - self.plan.deadline).total_seconds()
        self.plan = replace(plan, ceilings=change.budget, deadline=change.deadline, timeout=plan.timeout + gain)
        self._deadline.instant += gain
