"""An AgentRun's `status`."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from pydantic import ConfigDict

from curfew.api.codes import Phase
from curfew.api.resources.base import Count, Dollars, Duration, Model
from curfew.api.resources.budget import Budget
from curfew.api.wire.amounts import Amount

# What the CRDs take. A provider may report more, and a status that is refused would leave its run unfinished.
MOST_SPENT = Amount(
    tool_calls=10**15, tokens=10**15, cost_usd=Decimal(10**9), estimated_cost_usd=Decimal(10**9), unpriced_calls=10**15
)


class StatusModel(Model):
    # Written by programs: built by field name, and read past what a later release adds.
    model_config = ConfigDict(extra="ignore", validate_by_name=True)


class Condition(StatusModel):
    type: str
    """`Finished`, `Succeeded`, `TeardownConfirmed`, `NearLimit`, `WrappingUp`, `Held` or `BudgetInForce`."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, as a code."""
    message: str = ""
    """Why, as a sentence."""
    last_transition_time: datetime
    """When `status` last changed."""
    observed_generation: int | None = None
    """The generation that it describes."""


class Usage(StatusModel):
    tool_calls: Count = 0
    """Tool calls sent, by the run and its descendants."""
    tokens: Count = 0
    """Model tokens, of the run and its descendants."""
    cost_usd: Dollars = Decimal(0)
    """Dollars, of the run and its descendants."""
    estimated_cost_usd: Dollars = Decimal(0)
    """The part of `costUSD` that is an estimate: no usage was reported, or the model's price is a guess."""
    unpriced_calls: int = 0
    """Calls to models with no known price, of the run and its descendants. `costUSD` leaves them out."""
    in_flight: int = 0
    """The run's calls that have not ended."""
    timeouts: int = 0
    """Calls that a clock ended."""
    late_results: int = 0
    """Results that came after their call's ending."""
    unknown_side_effects: int = 0
    """Cut calls that may or may not have written."""
    incomplete: bool | None = None
    """True if the run or a descendant called a model around the gateway. The totals leave those calls out."""

    @property
    def spent(self) -> Amount:
        return Amount.of(self) + Amount(
            estimated_cost_usd=self.estimated_cost_usd,
            unpriced_calls=self.unpriced_calls,
            incomplete=bool(self.incomplete),
        )


class UnresolvedCall(StatusModel):
    call: int
    """The call's number in the ledger."""
    server: str
    """The server or provider."""
    method: str
    """The MCP method, or the model API's endpoint."""
    tool: str | None = None
    """The tool."""
    outcome: str
    """Why the agent stopped waiting."""
    clock: str | None = None
    """The clock that fired."""
    reason: str | None = None
    """A code for why it was cut."""
    work: str
    """What the server was seen to do."""
    side_effect: str
    """`None`, `Applied` or `Unknown`."""


class Report(StatusModel):
    achieved: bool
    """Whether the agent says that it did its job."""
    summary: str
    """Its own words, 1 KiB at most."""


class StatusWarning(StatusModel):
    reason: str
    """What it is about, as a code."""
    message: str
    """What happened, and what to write to change that."""


class QuotaRef(StatusModel):
    kind: str
    """`AgentRunQuota` or `ClusterAgentRunQuota`."""
    name: str
    """Its name."""
    uid: str
    """Its UID."""


class RunStatus(StatusModel):
    phase: Phase = Phase.PENDING
    """`Pending`, `Running`, `Stopping`, then one of `Succeeded`, `Failed` and `Stopped`."""
    reason: str | None = None
    """Why the run ended or is ending; the first cause wins. While Pending: why it waits. While Running: `Held`."""
    message: str | None = None
    """The same, as a sentence."""
    conditions: list[Condition] = []
    """`Finished`, `Succeeded`, and `TeardownConfirmed`: the pod's end and the gateway's final report were seen."""
    deadline: datetime | None = None
    """When the run's time is up."""
    start_time: datetime | None = None
    """When the agent started."""
    completion_time: datetime | None = None
    """When the run finished."""
    pod_name: str | None = None
    """The run's one pod."""
    pod_uid: str | None = None
    """That pod's UID. No other pod is ever let start."""
    parent_uid: str | None = None
    """The UID of the parent run. Another run of the same name is not the parent."""
    exit_code: int | None = None
    """The agent's exit code."""
    observed_generation: int | None = None
    """The generation that this status describes."""
    budget: Budget | None = None
    """The budget in force, after policy, parent and edits."""
    quotas: list[QuotaRef] | None = None
    """The quotas that count the run. They are chosen once, so changing its labels frees nothing."""
    ttl_after_finished: Duration | None = None
    """Its template's, which holds while the run has none of its own."""
    usage: Usage | None = None
    """What has been spent, and how calls have ended."""
    unresolved_calls: list[UnresolvedCall] | None = None
    """Calls cut by the run's end, and cut calls that wrote or may have: 20 at most, unknown side effects first."""
    unresolved_call_count: int | None = None
    """How many such calls there are in all."""
    warnings: list[StatusWarning] | None = None
    """What the agent may have kept to itself, such as a model that was refused; 20 at most. Each is an Event too."""
    output: str | None = None
    """The agent's answer, 16 KiB at most: the `output` of `report_result`, else with a preset its last message."""
    report: Report | None = None
    """What the agent said through `report_result`. A run that was told to finish succeeds only by this."""

    @property
    def spent(self) -> Amount:
        return self.usage.spent if self.usage else Amount()
