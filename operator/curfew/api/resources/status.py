"""An AgentRun's `status`."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field

from curfew.api.codes import ActionKind, Phase
from curfew.api.resources.base import Count, Dollars, Duration, Model
from curfew.api.resources.budget import Budget
from curfew.api.text import clip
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


class Spending(StatusModel):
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
    incomplete: bool | None = None
    """True if the run or a descendant called a model around the gateway. The totals leave those calls out."""

    @staticmethod
    def of(spent: Amount) -> "Spending":
        return Spending.model_validate(spent.at_most(MOST_SPENT).in_full() | {"incomplete": spent.incomplete or None})

    @property
    def spent(self) -> Amount:
        return Amount.of(self) + Amount(
            estimated_cost_usd=self.estimated_cost_usd,
            unpriced_calls=self.unpriced_calls,
            incomplete=bool(self.incomplete),
        )


class Usage(Spending):
    in_flight: int = 0
    """The run's calls that have not ended."""
    timeouts: int = 0
    """Calls that a clock ended."""
    late_results: int = 0
    """Results that came after their call's ending."""
    unknown_side_effects: int = 0
    """Cut calls that may or may not have written."""


class UnresolvedCall(StatusModel):
    call: int
    """The call's number in the ledger."""
    server: str
    """The server or provider, or the host of a request's entry."""
    method: str
    """The MCP method, the model API's endpoint, or the HTTP method."""
    tool: str | None = None
    """The tool."""
    url: str | None = None
    """A request's URL, without its query."""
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

    @property
    def target(self) -> str:
        return _target(self)

    @property
    def summary(self) -> str:
        return f"{self.target} ({self.outcome}; side effect {self.side_effect})"


class PendingApproval(StatusModel):
    id: str
    """What an answer names. It fits this call alone."""
    call: int
    """The call's number in the ledger."""
    server: str
    """The server, or the host of a request's entry."""
    method: str
    """The MCP method, or the HTTP method."""
    tool: str | None = None
    """The tool."""
    url: str | None = None
    """A request's URL."""
    arguments: str = ""
    """What the call is sent with, if it is approved."""
    since: datetime
    """When it began to wait."""
    deadline: datetime
    """When it is denied, if nobody has answered."""

    @property
    def target(self) -> str:
        return _target(self)

    @property
    def summary(self) -> str:
        return clip(f"{self.target} {self.arguments}".rstrip(), 300)


def _target(call: UnresolvedCall | PendingApproval) -> str:
    return f"{call.method} {call.url}" if call.url else f"{call.server}/{call.tool or call.method}"


class Action(StatusModel):
    action: ActionKind
    """What was done. `Applied` and `NotApplied` are a person's word on a cut write."""
    time: datetime
    """When Curfew saw it."""
    by: str | None = None
    """Who did it, if the API server vouched for that name."""
    id: str | None = None
    """What the annotations `by.curfew.dev/` and `call.curfew.dev/` know it by."""
    call: int | None = None
    """The call that was answered."""
    text: str | None = None
    """The reason that was given, or the new limits."""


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


class WorkspaceStatus(StatusModel):
    path: str
    """Where the agent has it."""
    claim_name: str | None = None
    """Its PersistentVolumeClaim."""
    managed: bool | None = None
    """True if Curfew makes that claim. It is then deleted with the last run of the chain."""


class EarlierCall(UnresolvedCall):
    run: str
    """The run that made it."""


class Previous(StatusModel):
    name: str
    """Its name."""
    uid: str
    """Its UID."""
    ending: str
    """Why the agent's work ended, as the model is told."""
    usage: Spending
    """What the chain had spent by its end."""
    budget: Budget
    """What this run gets, where it writes no limit of its own."""
    deadline: datetime | None = None
    """After a disruption: its deadline, which this run keeps."""
    resolved: list[Action] | None = None
    """What people had said of its cut writes."""
    unrenewed: Budget | None = None
    """Only if this run has a command of its own: the limits that the agent has spent, and will need anew."""


class Left(StatusModel):
    timeout: Duration
    """Time."""
    tool_calls: Count | None = None
    """Tool calls."""
    tokens: Count | None = None
    """Model tokens."""
    cost_usd: Dollars | None = None
    """Dollars."""


class Chain(StatusModel):
    first: str
    """The name of the first run."""
    first_uid: str
    """Its UID."""
    runs: int = 1
    """How many runs there are, up to this one."""
    usage: Spending = Field(default_factory=Spending)
    """What they have spent together."""
    unresolved_calls: list[EarlierCall] = []
    """Cut calls of the earlier runs that wrote or may have: 20 at most, the latest run's first."""
    resumes_left: int | None = None
    """How many of `resumeAfterDisruption` are not used yet."""
    previous: Previous | None = None
    """The run that this one resumes."""
    left: Left | None = None
    """Once the run has finished: what it left of its budget."""


class Successor(StatusModel):
    name: str
    """Its name."""
    uid: str | None = None
    """Its UID. It is absent while the operator is making that run."""


class Inherited(StatusModel):
    labels: dict[str, str] = {}
    """Their labels, by which quotas select this run too."""
    spec: dict[str, Any] = {}
    """Their spec."""


class RunStatus(StatusModel):
    phase: Phase = Phase.PENDING
    """`Pending`, `Running`, `Stopping`, then one of `Succeeded`, `Failed` and `Stopped`."""
    reason: str | None = None
    """Why the run ended or is ending; the first cause wins. While Pending: why it waits. Else `Held` or `Suspended`."""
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
    container_name: str | None = None
    """The agent's container in it."""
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
    labels: dict[str, str] | None = None
    """What quotas and reports go by: its labels when it was admitted, with those of its template and namespace."""
    quotas: list[QuotaRef] | None = None
    """The quotas that count the run. A new quota may join them, and none leaves: changing labels frees nothing."""
    ttl_after_finished: Duration | None = None
    """Its template's, which holds while the run has none of its own."""
    usage: Usage | None = None
    """What has been spent, and how calls have ended."""
    unresolved_calls: list[UnresolvedCall] | None = None
    """Calls cut by the run's end, and cut calls that wrote or may have: 20 at most, unknown side effects first."""
    unresolved_call_count: int | None = None
    """How many such calls there are in all."""
    pending_approvals: list[PendingApproval] | None = None
    """Calls that wait for a person: 20 at most, the oldest first."""
    pending_approval_count: int | None = None
    """How many wait in all."""
    actions: list[Action] | None = None
    """What people did to the run. Of holds, extensions, approvals and denials it has the last 100."""
    warnings: list[StatusWarning] | None = None
    """What the agent may have kept to itself, such as a model that was refused; 20 at most. Each is an Event too."""
    output: str | None = None
    """The agent's answer, 16 KiB at most: the `output` of `report_result`, else with a preset its last message."""
    report: Report | None = None
    """What the agent said through `report_result`. A run that was told to finish succeeds only by this."""
    workspace: WorkspaceStatus | None = None
    """Where its files are kept."""
    chain: Chain | None = None
    """For a run with a workspace: the runs that have gone on from one another, up to this one."""
    resumed_by: Successor | None = None
    """The one run that goes on from this one."""
    inherited: Inherited | None = None
    """What it took from the earlier runs of its chain, which may be deleted before it is resumed."""

    @classmethod
    def of(cls, run: Mapping[str, Any]) -> Self:
        """From a whole run, as JSON. One that the operator has not seen yet has no status."""
        return cls.model_validate(run.get("status") or {})

    @property
    def spent(self) -> Amount:
        return self.usage.spent if self.usage else Amount()

    def condition(self, type: str) -> Condition | None:
        return next((one for one in self.conditions if one.type == type), None)

    def true_condition(self, type: str) -> Condition | None:
        return found if (found := self.condition(type)) and found.status == "True" else None
