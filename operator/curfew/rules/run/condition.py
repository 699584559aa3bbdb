"""A run's own condition in its gateway, as one table. Nothing else decides whether a run still takes calls.

1. A run is *running*. Only then can it be held, resumed, told to finish or given another budget.
2. Its first cause, such as a stop or a spent budget, makes it *drain*: no new call is paid for, and those that were
   admitted go on until `drained_at`. Only a spent run gets any time for that.
3. It is *closing* while all calls in flight are cancelled. A run whose agent exits gets here with no cause.
4. It is *closed* once the cancellations have left. From then on the agent may be terminated.
5. It has *ended* with the ledger's last line.

Each move is an entry of the journal, so a restarted gateway finds the run where it was.
"""

from datetime import datetime, timedelta
from enum import StrEnum, auto

from curfew.api.codes import Reason
from curfew.api.wire.amounts import DIMENSIONS
from curfew.api.wire.base import Wire
from curfew.api.wire.ledger import BudgetChanged, RunEnded, RunHeld, RunResumed
from curfew.api.wire.state import Cause
from curfew.rules.run.entries import Caused, Closed, Closing, Finishing, Move

EXHAUSTED = tuple(dimension.exhausted for dimension in DIMENSIONS)


class Stage(StrEnum):
    RUNNING = auto()
    DRAINING = auto()
    CLOSING = auto()
    CLOSED = auto()
    ENDED = auto()


_STILL_RUNNING: dict[type[Move], Stage] = dict.fromkeys((RunHeld, RunResumed, Finishing, BudgetChanged), Stage.RUNNING)

# A move that a row lacks changes nothing.
STAGES: dict[Stage, dict[type[Move], Stage]] = {
    Stage.RUNNING: _STILL_RUNNING | {Caused: Stage.DRAINING, Closing: Stage.CLOSING},
    Stage.DRAINING: {Closing: Stage.CLOSING},
    # A run that closed with no cause may still be told it.
    Stage.CLOSING: {Caused: Stage.CLOSING, Closed: Stage.CLOSED},
    Stage.CLOSED: {Caused: Stage.CLOSED, RunEnded: Stage.ENDED},
    Stage.ENDED: {},
}


class RunCondition(Wire, kw_only=True):
    stage: Stage = Stage.RUNNING
    cause: Cause | None = None
    closed_at: datetime | None = None
    # Why new calls wait. They stay when the run ends.
    holds: dict[Reason, Cause] = {}
    # With `onExhausted: Finish`: why tools are refused, and how often they were.
    finishing: Finishing | None = None
    refusals_to_finish: int = 0

    def allows(self, move: type[Move]) -> bool:
        """The first cause wins."""
        return move in STAGES[self.stage] and not (move is Caused and self.cause)

    def apply(self, move: Move) -> None:
        if not self.allows(type(move)):
            return
        self.stage = STAGES[self.stage][type(move)]
        match move:
            case RunHeld():
                self.holds[move.reason] = Cause(reason=move.reason, message=move.message, time=move.time)
            case RunResumed():
                del self.holds[move.reason]
            case Finishing():
                self.finishing, self.refusals_to_finish = self.finishing or move, self.refusals_to_finish + 1
            case BudgetChanged():
                self.finishing, self.refusals_to_finish = None, 0
            case Caused():
                self.cause = move.cause
            case Closed():
                self.closed_at = move.time

    @property
    def is_running(self) -> bool:
        return self.stage is Stage.RUNNING

    @property
    def is_open(self) -> bool:
        """Whether anything is still forwarded. While a run drains, that is only what costs nothing."""
        return self.stage is Stage.RUNNING or self.stage is Stage.DRAINING

    @property
    def has_ended(self) -> bool:
        return self.stage is Stage.ENDED

    @property
    def hold(self) -> Cause | None:
        """Of two, the one for a limit: it is what the run's owner does not know of."""
        return min(self.holds.values(), key=lambda hold: hold.reason is Reason.HOLD_REQUESTED, default=None)


def drained_at(cause: Cause, *, wrap_up: float, grace_period: float) -> datetime:
    """When the gateway closes for this cause. A controller that cannot reach the gateway goes by the same rule."""
    return cause.time + timedelta(seconds=max(wrap_up, grace_period) if cause.reason in EXHAUSTED else 0)
