"""Sub-agents as tools: what a gateway asks for in its state, and the report that it gets in an annotation.

A request's number is the version of the gateway's state that first listed it. So numbers never repeat, and a state
of that version or later which lacks the request shows that it is over. Text goes as bytes, which JSON writes in
base64: its size then does not depend on what it says.
"""

from datetime import datetime

import msgspec

from curfew.api.codes import Code
from curfew.api.wire.amounts import Ceilings, check_amounts
from curfew.api.wire.base import Wire

# On a sub-agent's run: the number of the request that it was made for.
REQUEST_ANNOTATION = "curfew.dev/request"

# Of one run at a time. Further calls wait.
MAX_SUB_AGENTS = 64
MAX_INPUT_BYTES = 32 * 1024


class RequestedBudget(Ceilings, kw_only=True, forbid_unknown_fields=True):
    """What a call asks for in place of the template's budget."""

    timeout: str | None = None

    def __post_init__(self) -> None:
        check_amounts(self.tool_calls, self.tokens, self.cost_usd)


class Request(Wire, kw_only=True):
    template: str
    budget: RequestedBudget = msgspec.field(default_factory=RequestedBudget)
    # Only while the run is yet to be made, and for a few requests at a time.
    input: bytes | None = None
    # Why the call no longer waits for an answer.
    cancelled: str | None = None


class SubAgentOutcome(Code):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    STOPPED = "Stopped"
    NEVER_MADE = "NeverMade"
    # The run is over, but its teardown was not seen.
    UNCONFIRMED = "Unconfirmed"


class Answer(Wire, kw_only=True):
    outcome: SubAgentOutcome = msgspec.field(name="fate")
    # For the agent that called.
    text: bytes


class SubAgentStatus(Wire, kw_only=True):
    # The one run that may start for the request.
    name: str | None = None
    uid: str | None = None
    # Grows with all that the run and its descendants do.
    activity: int = 0
    progress: str = ""
    answer: Answer | None = None


class SubAgentReport(Wire, kw_only=True):
    # By request.
    statuses: dict[int, SubAgentStatus] = msgspec.field(default_factory=dict, name="news")
    # The gateway passes over these: the version of its state that this replies to, when, and all runs made so far.
    version: int = 0
    time: datetime | None = None
    made: int = 0
