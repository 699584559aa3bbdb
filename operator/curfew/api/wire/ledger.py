"""The ledger's lines. Fields are only ever added, with defaults, so every stored ledger stays readable."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta

from curfew.api.codes import Clock, Kind, Outcome, Reason, SideEffect, Work
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.base import Wire
from curfew.api.wire.plan import Parent
from curfew.api.wire.state import AgentReport, CutCall, Totals

LEDGER_VERSION = 1


def _doc(text: str) -> Meta:
    return Meta(description=text)


class Line(Wire, kw_only=True, tag_field="event"):
    v: Annotated[int, _doc("The ledger format's version.")]
    seq: Annotated[int, _doc("Counts a run's lines from 1, so that a gap shows a missing line.")]
    time: Annotated[datetime, _doc("When it happened, in UTC."), Meta(tz=True)]
    namespace: Annotated[str, _doc("The run's namespace.")]
    run: Annotated[str, _doc("The run's name.")]
    run_uid: Annotated[str, _doc("The run's UID.")]


class RunStarted(Line, kw_only=True, tag="run.started"):
    """The gateway's first start."""

    image: Annotated[str | None, _doc("The agent's image.")] = None
    deadline: Annotated[datetime | None, _doc("When the run's time is up.")] = None
    budget: Annotated[Ceilings | None, _doc("The limits on tool calls, tokens and cost.")] = None
    parent: Annotated[Parent | None, _doc("The name and UID of the parent run.")] = None
    chain: Annotated[Parent | None, _doc("If it resumes a run: the name and UID of its chain's first run.")] = None


class RunEnded(Line, kw_only=True, tag="run.ended"):
    """The gateway's final report."""

    reason: Annotated[Reason, _doc("Why. `RunEnded` where only the run's status knows more.")]
    message: Annotated[str, _doc("The same, as a sentence.")]
    usage: Annotated[
        Totals | None, _doc("The run's own totals, without its children's. `incomplete` if model calls went unseen.")
    ] = None
    children_usage: Annotated[Amount | None, _doc("What the children that had ended by then had spent.")] = None
    unresolved_calls: Annotated[
        list[CutCall], _doc("Calls cut by the run's end, and cut calls that wrote or may have; 20 at most.")
    ]
    unresolved_call_count: Annotated[int, _doc("How many such calls there are in all.")] = 0
    report: Annotated[AgentReport | None, _doc("What the agent said through `report_result`.")] = None


class BudgetChanged(Line, kw_only=True, tag="budget.changed"):
    """An edit of the run's budget came into force."""

    deadline: Annotated[datetime, _doc("When the run's time is up, from now on.")]
    budget: Annotated[Ceilings, _doc("The limits on tool calls, tokens and cost, from now on.")]
    generation: Annotated[int, _doc("The generation of the run that asked for it.")] = 0


class RunHeld(Line, kw_only=True, tag="run.held"):
    """New calls wait from now on."""

    reason: Annotated[Reason, _doc("`HoldRequested`, or the limit that is exhausted.")]
    message: Annotated[str, _doc("The same, as a sentence.")]


class RunResumed(Line, kw_only=True, tag="run.resumed"):
    """A hold is over. One that has no such line lasted to the run's end."""

    reason: Annotated[Reason, _doc("That of the hold.")]


class CallLine(Line, kw_only=True):
    call: Annotated[int, _doc("The call's number, unique in the run.")]
    kind: Annotated[Kind, _doc("Whether it goes to an MCP server or a model provider, or through the fence.")]
    server: Annotated[str, _doc("The server's or provider's name in the manifest, or the host of a request's entry.")]
    method: Annotated[str, _doc("The MCP method, the model API's endpoint, or the HTTP method.")]
    tool: Annotated[str | None, _doc("The tool, on `tools/call`.")] = None
    model: Annotated[str | None, _doc("The model that the agent asked for.")] = None
    url: Annotated[str | None, _doc("A request's URL, without its query.")] = None
    request_id: Annotated[int | str | None, _doc("The agent's JSON-RPC id.")] = None
    retry_of: Annotated[int | None, _doc("The cut call that had the same tool and arguments.")] = None
    admitted: Annotated[bool, _doc("False where it waits, was refused, or ended while it waited: it paid nothing.")] = (
        True
    )
    recorded: Annotated[dict[str, Any], _doc("The values that the tool's `record` names, by path.")] = {}


class CallStarted(CallLine, kw_only=True, tag="call.started"):
    """Written before the call is sent. A refused call has one too, so that every call has both lines."""

    timeout_ms: Annotated[int | None, _doc("The time that the call is given.")] = None
    idle_timeout_ms: Annotated[int | None, _doc("How long it may go without progress.")] = None
    fee_usd: Annotated[Decimal | None, _doc("The tool's `costPerCallUSD`, paid on admission.")] = None


class CallWaiting(CallStarted, kw_only=True, tag="call.waiting"):
    """A call has arrived, and waits for a hold to end, for room in the budget, or for approval.

    It has the fields of `call.started`, which follows when the wait is over.
    """

    needs_approval: Annotated[bool, _doc("True where it waits for a person.")] = False


class CallAnswered(CallLine, kw_only=True, tag="call.answered"):
    """A person has approved or denied a call that waited for that."""

    approved: Annotated[bool, _doc("Which of the two. An approved call may still be refused by a limit.")]
    by: Annotated[str | None, _doc("Who, if the API server vouched for that name.")] = None
    message: Annotated[str | None, _doc("The reason that they gave.")] = None


class CallPhase(Wire, kw_only=True):
    name: str
    start_ms: int
    duration_ms: int


class CallResult(CallLine, kw_only=True):
    outcome: Annotated[Outcome, _doc("Why the agent stopped waiting.")]
    work: Annotated[Work, _doc("What the server was seen to do.")]
    side_effect: Annotated[SideEffect, _doc("Whether the call changed anything.")]
    late_result: Annotated[bool, _doc("True where a result came after the end. A server's is dropped.")] = False
    task_id: Annotated[str | None, _doc("The MCP task that the call became.")] = None
    task_status: Annotated[str | None, _doc("That task's last known status.")] = None


class CallEnded(CallResult, kw_only=True, tag="call.ended"):
    """The call's one ending."""

    duration_ms: Annotated[float, _doc("From the call's arrival at the gateway to its ending.")]
    clock: Annotated[Clock | None, _doc("On `TimedOut`: the clock that fired.")] = None
    reason: Annotated[Reason | None, _doc("A code for why it ended without a result.")] = None
    message: Annotated[str | None, _doc("The same, as the sentence that the server was told.")] = None
    phases: Annotated[
        list[CallPhase], _doc("What the tool said it was doing: `name`, `startMs` and `durationMs`.")
    ] = []
    progress_count: Annotated[int, _doc("How many times progress was seen.")] = 0
    longest_gap_ms: Annotated[int, _doc("The longest time without progress, less waits for the agent.")] = 0
    server_version: Annotated[str | None, _doc("The version that the server gave.")] = None
    input_tokens: Annotated[int | None, _doc("On model calls; cached tokens included.")] = None
    output_tokens: Annotated[int | None, _doc("On model calls.")] = None
    cost_usd: Annotated[Decimal | None, _doc("What the call was charged.")] = None
    estimated: Annotated[bool, _doc("True where no usage came, or the model's price is a guess.")] = False
    unpriced: Annotated[bool, _doc("True where the model has no known price, so that its cost is missing.")] = False
    output_cap: Annotated[int | None, _doc("The output cap, where Curfew set or lowered it to fit.")] = None


class CallSettled(CallResult, kw_only=True, tag="call.settled"):
    """What was learned after the ending. It never changes `outcome`."""


class CallResolved(CallLine, kw_only=True, tag="call.resolved"):
    """A person's word on a cut call. Its `sideEffect` stays what the server was seen to do."""

    applied: Annotated[bool, _doc("Whether they say that it took effect.")]
    by: Annotated[str | None, _doc("Who, if the API server vouched for that name.")] = None


_OfCalls = CallWaiting | CallAnswered | CallStarted | CallEnded | CallSettled | CallResolved
Record = RunStarted | _OfCalls | BudgetChanged | RunHeld | RunResumed | RunEnded
