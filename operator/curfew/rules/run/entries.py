"""The journal's entries: the ledger's lines, and what else a restarted gateway must know."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from curfew.api.codes import Reason
from curfew.api.wire.amounts import Amount
from curfew.api.wire.answers import WaitingCall
from curfew.api.wire.base import Wire
from curfew.api.wire.handover import Conversation, Handover
from curfew.api.wire.ledger import (
    BudgetChanged,
    CallAnswered,
    CallEnded,
    CallResolved,
    CallSettled,
    CallStarted,
    CallWaiting,
    RunEnded,
    RunHeld,
    RunResumed,
    RunStarted,
)
from curfew.api.wire.state import AgentReport, Cause, Grant, RunWarning
from curfew.rules.call.loops import Waiting
from curfew.rules.run.meter import Bill, CutBill


class Charges(Wire, kw_only=True):
    """What an admitted call pays, holds and risks."""

    # Paid on admission.
    is_tool_call: bool = False
    fee: Decimal | None = None
    # The names under which it counts toward a `maxCalls`: its tool's, and those of entries for its commands.
    counts_for: tuple[str, ...] = ()
    # Whether a run that is wrapping up would have refused it.
    ends_at_wrap_up: bool = False
    # Held until the call ends.
    reservation: Bill | None = None
    # For the retry guard.
    writes: bool = False
    fingerprint: str | None = None
    exclusive: bool = False
    verify_with: str | None = None


class _Entry(Wire, kw_only=True, tag_field="event", tag=True):
    pass


class Opened(_Entry, kw_only=True):
    line: CallStarted
    charges: Charges
    # What the call's adapter needs to cancel it after a restart.
    handle: dict[str, Any] = {}
    if_cut: CutBill | None = None


class Asked(_Entry, kw_only=True):
    """A call waits for a person. Its arguments are for the status, and never for the ledger."""

    waiting: WaitingCall


class Streaming(_Entry, kw_only=True):
    """An open model call need no longer pay its whole reservation after a restart."""

    call: int
    if_cut: CutBill


class Rehandled(_Entry, kw_only=True):
    """An open call must now be cancelled in another way."""

    call: int
    handle: dict[str, Any]
    task_id: str | None = None


class Ended(_Entry, kw_only=True):
    line: CallEnded
    # What the agent is told, where Curfew ended the call.
    explanation: str | None = None


class Caused(_Entry, kw_only=True):
    """The run is bound to stop. `condition.py` says what this and the next two entries do."""

    cause: Cause


class Closing(_Entry, kw_only=True):
    """Nothing new is forwarded, and all in flight is being cancelled."""


class Closed(_Entry, kw_only=True):
    time: datetime


class OutputGiven(_Entry, kw_only=True):
    output: str
    # Else the agent gave it to `report_result`, and no later message replaces it.
    is_last_message: bool = False


class ToolAskedFor(_Entry, kw_only=True):
    """An answer that passed the gateway has this tool call."""

    id: str
    name: str


class TookOver(_Entry, kw_only=True):
    handover: Handover


class Conversing(_Entry, kw_only=True):
    """The conversation that a later run would go on with."""

    conversation: Conversation


class ToldOfEarlierRuns(_Entry, kw_only=True):
    pass


class Bypassed(_Entry, kw_only=True):
    """Model calls have gone around the gateway."""


class Reported(_Entry, kw_only=True):
    report: AgentReport


class Warned(_Entry, kw_only=True):
    warning: RunWarning


class Returned(_Entry, kw_only=True):
    """What a tool call came to, for `budget.maxRepeats`."""

    fingerprint: str
    result: str
    waiting: Waiting | None = None


class Looped(_Entry, kw_only=True):
    """A call was made that had already repeated too often."""


class Listed(_Entry, kw_only=True):
    """A server has named more tools. In the model traffic they must not be taken for the agent's own."""

    server: str
    tools: set[str]


class LimitsNear(_Entry, kw_only=True):
    """By label, all the limits that are past `warnAt`."""

    limits: dict[str, str]


class Noticed(_Entry, kw_only=True):
    """The model was told of those."""


class Turned(_Entry, kw_only=True):
    """What a last turn of the model's would now need."""

    turn: Amount


class Finishing(_Entry, kw_only=True):
    """A tool call was refused, so that the agent finishes."""

    reason: Reason
    message: str


class ChildRequestsChanged(_Entry, kw_only=True):
    """The requests for sub-agents have changed, so the state needs a new version."""


class Progressed(_Entry, kw_only=True):
    """A call has made progress. The new version tells a parent that this run is not idle."""


class Shares(_Entry, kw_only=True):
    """What the run's children have reserved and spent, and the answer to each claim."""

    reserved: dict[str, Amount] = {}
    spent: Amount | None = None
    grants: dict[str, Grant] = {}


# What `condition.py` decides on.
Move = RunHeld | RunResumed | Finishing | BudgetChanged | Caused | Closing | Closed | RunEnded
_OfCalls = CallWaiting | Opened | Streaming | Rehandled | Ended | CallSettled | Returned | Looped | Progressed
OfPeople = Asked | CallAnswered | CallResolved
_OfBudgets = LimitsNear | Noticed | Turned | Shares
_OfTheAgent = Reported | OutputGiven | ToolAskedFor | Bypassed | ChildRequestsChanged
_OfTheChain = TookOver | Conversing | ToldOfEarlierRuns
Entry = RunStarted | Move | _OfTheChain | _OfCalls | OfPeople | _OfBudgets | _OfTheAgent | Listed | Warned
