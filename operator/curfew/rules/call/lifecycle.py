"""A call's life as one table. Nothing else decides what a server did, or whether a call changed anything.

Adapters report events, and clocks and orders give `CUT`. docs/architecture.md draws the table.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from curfew.api.codes import Clock, Kind, Outcome, Reason, SideEffect, Work


class _Key(Enum):
    # Enum's own hash is written in Python, and each call looks these up a dozen times.
    __hash__ = object.__hash__


class Event(_Key):
    SENT = auto()  # The request's first byte is about to leave.
    PROGRESS = auto()  # The server showed that it is at work.
    SUCCEEDED = auto()  # It answered with a result.
    FAILED = auto()  # It answered with an error.
    DECLINED = auto()  # It answered that the request is invalid.
    STOPPED = auto()  # It said that it stopped.
    TURNED_AWAY = auto()  # The request did not reach it, or got a status which proves that nobody acted on it.
    CUT = auto()  # A clock, an order or the agent ended the call, or its answer is lost.


class State(_Key):
    UNSENT = auto()
    SENT = auto()
    WORKING = auto()
    CUT_SENT = auto()
    CUT_WORKING = auto()
    NOT_STARTED = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    STOPPED = auto()


# The agent waits. Leaving these is the call's one ending, and nothing leads back.
OPEN = (State.UNSENT, State.SENT, State.WORKING)
# The agent has its ending, and the server may still say how the work went.
LISTENING = (State.CUT_SENT, State.CUT_WORKING)

_ANSWERS = {Event.SUCCEEDED: State.SUCCEEDED, Event.FAILED: State.FAILED, Event.STOPPED: State.STOPPED}
_BEFORE_WORK = _ANSWERS | {Event.DECLINED: State.NOT_STARTED, Event.TURNED_AWAY: State.NOT_STARTED}
# Once work was seen, nothing can show that it never began.
_AFTER_WORK = _ANSWERS | {Event.DECLINED: State.FAILED}

# An event that a row lacks changes nothing.
TRANSITIONS: dict[State, dict[Event, State]] = {
    State.UNSENT: _BEFORE_WORK | {Event.SENT: State.SENT, Event.CUT: State.NOT_STARTED},
    State.SENT: _BEFORE_WORK | {Event.PROGRESS: State.WORKING, Event.CUT: State.CUT_SENT},
    State.WORKING: _AFTER_WORK | {Event.TURNED_AWAY: State.CUT_WORKING, Event.CUT: State.CUT_WORKING},
    State.CUT_SENT: _BEFORE_WORK | {Event.PROGRESS: State.CUT_WORKING},
    State.CUT_WORKING: _AFTER_WORK,
    State.NOT_STARTED: {},
    State.SUCCEEDED: {},
    State.FAILED: {},
    State.STOPPED: {},
}

# What the ledger says in each state, of a call that may write.
RECORD: dict[State, tuple[Work, SideEffect]] = {
    State.UNSENT: (Work.NOT_STARTED, SideEffect.NONE),
    State.SENT: (Work.UNKNOWN, SideEffect.UNKNOWN),
    State.WORKING: (Work.UNKNOWN, SideEffect.UNKNOWN),
    State.CUT_SENT: (Work.UNKNOWN, SideEffect.UNKNOWN),
    State.CUT_WORKING: (Work.UNKNOWN, SideEffect.UNKNOWN),
    State.NOT_STARTED: (Work.NOT_STARTED, SideEffect.NONE),
    State.SUCCEEDED: (Work.COMPLETED, SideEffect.APPLIED),
    State.FAILED: (Work.COMPLETED, SideEffect.UNKNOWN),
    State.STOPPED: (Work.STOPPED, SideEffect.UNKNOWN),
}


@dataclass(frozen=True, slots=True)
class Ending:
    """Why the agent stops waiting. It comes with each event that can end a call."""

    outcome: Outcome
    reason: Reason | None = None
    message: str | None = None
    clock: Clock | None = None


COMPLETED = Ending(Outcome.COMPLETED)
TOOL_ERROR = Ending(Outcome.TOOL_ERROR)


class Claim(StrEnum):
    """What a tool says of its own change while it works."""

    PENDING = "Pending"
    APPLIED = "Applied"


def after(state: State, event: Event) -> State:
    return TRANSITIONS[state].get(event, state)


def side_effect(state: State, claim: Claim | None, *, writes: bool) -> SideEffect:
    """The state's own, unless the tool has said more, or is known to change nothing."""
    if claim is Claim.APPLIED:
        return SideEffect.APPLIED
    if not writes or (claim is Claim.PENDING and state is State.STOPPED):
        return SideEffect.NONE
    return RECORD[state][1]


# These say that the request itself was wrong or not allowed. Any other may come after the work began: 302 and 303
# follow a POST that was acted on, 408 and 499 are a proxy's timeouts, 409 is also said of a twin that is under way.
_NOT_ACTED_ON = frozenset({301, 307, 308, *range(400, 408), *range(410, 418), 421, 422, 423, 425, 426, 428, 429})
_NOT_ACTED_ON |= {431, 451, 501, 505, 511}
# A provider bills for no error of its own. But a proxy gives these when it has lost sight of the model.
_MAY_BE_BILLED = frozenset({408, 502, 504, 520, 524})


def rejection(kind: Kind, status: int) -> Event:
    """What an HTTP status of 300 or more shows."""
    is_proof = status not in _MAY_BE_BILLED if kind is Kind.MODEL else status in _NOT_ACTED_ON
    return Event.TURNED_AWAY if is_proof else Event.CUT
