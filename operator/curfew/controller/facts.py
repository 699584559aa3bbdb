"""What is known of one run when its next step is decided.

Others read a run only through `ParentFacts`, `ChildFacts`, `SuccessorFacts` and `QuotaFacts`, and are woken
whenever those change.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec
from pydantic import TypeAdapter

from curfew.api.codes import Phase, Reason
from curfew.api.people import answers_in, names_in
from curfew.api.resources.base import Duration
from curfew.api.resources.status import QuotaRef, RunStatus
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.answers import Answers
from curfew.api.wire.orders import HOLD_ANNOTATION, MAX_STOP_TEXT_BYTES, STOP_ANNOTATION, EditedLimits
from curfew.api.wire.plan import Parent, RunLimits
from curfew.api.wire.state import Cause, GatewayState, Grant
from curfew.api.wire.sub_agents import REQUEST_ANNOTATION, SubAgentReport, SubAgentStatus
from curfew.controller.observe.pod_view import Obstacle, PodView, Raw
from curfew.controller.pod.annotations import AskedLimits, ChildBudgets, Edits
from curfew.rules.quotas.count import Quota, QuotaId
from curfew.rules.run.condition import drained_at
from curfew.rules.spec.resuming import Link

READINESS_MARGIN = timedelta(seconds=5)
# A gateway is unready after it starts, too, and its readiness may be delayed in the API server.
FIRST_READINESS_MARGIN = timedelta(seconds=60)

_DURATION = TypeAdapter[float | None](Duration | None)


class RunView(msgspec.Struct, kw_only=True):
    namespace: str
    name: str
    uid: str
    version: int = 0
    generation: int = 1
    created: datetime
    deleting: bool = False
    gone: bool = False
    # It was found missing then, so what became of it after this view is unknown.
    missing_since: datetime | None = None
    labels: dict[str, str] = {}
    stop: str | None = None
    hold: str | None = None
    answers: Answers | None = None
    # By act: who did it.
    names: dict[str, str] = {}
    asked: AskedLimits = msgspec.field(default_factory=AskedLimits)
    parent_name: str | None = None
    resumes: str | None = None
    # For a sub-agent: the number of its parent's request, and that parent's UID.
    request: int | None = None
    owner_uid: str | None = None
    timeout: float | None = None
    ttl: float | None = None
    status: RunStatus = msgspec.field(default_factory=RunStatus)
    # As JSON, and only until the run has its pod.
    spec: bytes | None = None

    @property
    def pod_name(self) -> str:
        return f"{self.name[:54].replace('.', '-').rstrip('-')}-{self.uid[:8]}"

    @property
    def is_pending(self) -> bool:
        return self.status.phase is Phase.PENDING and not self.gone

    @property
    def is_over(self) -> bool:
        return self.gone or self.status.phase.is_final

    @property
    def expiry(self) -> datetime | None:
        """When a finished run is to be deleted."""
        ttl, ended = self.status.ttl_after_finished if self.ttl is None else self.ttl, self.status.completion_time
        return ended + timedelta(seconds=ttl) if ended and ttl is not None else None

    @property
    def claimed(self) -> Ceilings:
        """What it asks of its quotas."""
        budget = self.status.budget
        return Ceilings.of(budget) if budget else Ceilings()

    @property
    def recorded_reason(self) -> Reason | None:
        """Why the run is ending or has ended, as far as its status says."""
        if self.status.phase.is_under_way:
            return None
        return Reason(self.status.reason or Reason.RUN_ENDED)


def view_run(run: Raw, *, names_are_vouched: bool = False) -> RunView:
    metadata, spec = run["metadata"], run["spec"]
    status = RunStatus.of(run)
    hold, budget = metadata.get("annotations", {}).get(HOLD_ANNOTATION), spec.get("budget", {})
    timeout = _DURATION.validate_python(budget.get("timeout"))
    edited = budget | {"timeout": timeout, "exceedsTemplate": spec.get("templateRef", {}).get("exceedBudget", False)}
    request, owner_uid = _origin(metadata, spec)
    return RunView(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        version=int(metadata["resourceVersion"]),
        generation=metadata["generation"],
        created=datetime.fromisoformat(metadata["creationTimestamp"]),
        deleting="deletionTimestamp" in metadata,
        labels=metadata.get("labels", {}),
        stop=metadata.get("annotations", {}).get(STOP_ANNOTATION),
        parent_name=spec.get("parentRef", {}).get("name"),
        resumes=spec.get("resumeFrom", {}).get("name"),
        answers=answers_in(metadata.get("annotations", {})),
        names=names_in(metadata.get("annotations", {})) if names_are_vouched else {},
        request=request,
        owner_uid=owner_uid,
        hold=hold and hold[:MAX_STOP_TEXT_BYTES],
        asked=msgspec.convert(edited, AskedLimits, strict=False),
        timeout=timeout,
        ttl=_DURATION.validate_python(spec.get("ttlAfterFinished")),
        status=status,
        spec=None if status.pod_uid or status.phase.is_final else msgspec.json.encode(spec),
    )


def _origin(metadata: Raw, spec: Raw) -> tuple[int, str] | tuple[None, None]:
    request, parent = metadata.get("annotations", {}).get(REQUEST_ANNOTATION, ""), spec.get("parentRef", {}).get("name")
    owners = [owner["uid"] for owner in metadata.get("ownerReferences", ()) if owner["name"] == parent]
    return (int(request), owners[0]) if owners and re.fullmatch("[0-9]{1,19}", request) else (None, None)


@dataclass(frozen=True, slots=True)
class Attempt:
    """The last try at admitting a run, where it made no pod."""

    time: datetime
    obstacle: Obstacle
    limits: RunLimits | None = None
    # What ends the run if it still has no pod by then, where that is not its deadline.
    expiry: Cause | None = None
    # For the status: the quotas that select the run, its template's TTL, its place in its chain, and its labels.
    quotas: list[QuotaRef] | None = None
    ttl: float | None = None
    link: Link | None = None
    labels: dict[str, str] | None = None
    # For a wait whose end shows in the facts. Any other obstacle is tried again after a pause.
    still_waits: "Callable[[Facts], bool] | None" = None
    # Of the spec that was tried.
    generation: int = 1

    @property
    def is_rejection(self) -> bool:
        return self.obstacle.reason == Reason.REJECTED


class FinalCost(msgspec.Struct, frozen=True):
    """What a run that has ended costs its parent or its quotas: all that was reserved, unless less is proven."""

    spent: Amount
    is_proven: bool
    # The part of `spent` that stands for descendants which left no final report.
    assumed: Amount | None = None

    def against(self, reserved: Amount) -> Amount:
        return self.spent if self.is_proven else self.spent.assuming(reserved)

    def assumed_of(self, reserved: Amount) -> Amount:
        """The part of what it costs that no gateway reported."""
        return Amount.of((self.assumed or Amount()) + self.against(reserved) - self.spent)


class Suspension(msgspec.Struct, frozen=True):
    """What the quotas of a run, or of its tree's root, say."""

    # The first that is suspended.
    by: QuotaId | None = None
    # By UID, of those that this operator has seen.
    generations: dict[str, int] = {}


class ParentFacts(msgspec.Struct, frozen=True, kw_only=True):
    """All that one child reads of its parent."""

    run: Parent
    # Once its pod is recorded.
    limits: RunLimits | None
    # Until the child has a pod: the names that `parentRef` leads through, upwards.
    lineage: Sequence[str]
    # Why it ends the child.
    ending: tuple[Reason, str] | None
    is_open: bool
    grant: Grant | None
    lets_start: bool
    awaits_answer: bool
    suspension: Suspension


class ChildFacts(msgspec.Struct, frozen=True, kw_only=True):
    """All that a parent reads of a child."""

    name: str
    created: datetime
    request: int | None
    is_pending: bool
    is_at_gate: bool
    ceilings: Ceilings
    edits: Edits | None
    spent: Amount
    # Once it has ended.
    final_cost: FinalCost | None
    as_sub_agent: SubAgentStatus


class SuccessorFacts(msgspec.Struct, frozen=True, kw_only=True):
    """All that a disrupted run reads of the one that is made to resume it."""

    uid: str
    # It has taken over, or has ended without.
    is_settled: bool


class QuotaFacts(msgspec.Struct, frozen=True, kw_only=True):
    """All that the quotas read of a run that they have admitted: the room that it asks for, or what it owes.

    A live run with neither a raise nor a cost lacks a reservation, in a quota that is younger than it.
    """

    wanted: EditedLimits | None = None
    # With a raise: what its tree has spent so far.
    spent: Amount = msgspec.field(default_factory=Amount)
    final_cost: FinalCost | None = None
    # More may be learned of the run until then.
    not_before: datetime | None = None


@dataclass(frozen=True, slots=True)
class Facts:
    run: RunView
    # The pod that the status names. Until it names one, the pod that has the run's pod name.
    pod: PodView | None = None
    # A later pod of that name, made by an operator that was behind. Its gate is never lifted.
    stray: PodView | None = None
    # The last answer of the state port, and when it came.
    polled: GatewayState | None = None
    polled_at: datetime | None = None
    attempt: Attempt | None = None
    # An admission rule keeps the operator from changing the pod.
    pod_is_locked: bool = False
    parent: ParentFacts | None = None
    # By UID: the children that wait for a claim or have one.
    children: Mapping[str, ChildFacts] = field(default_factory=dict)
    # By request: the run that its report names, or else one that was made for it.
    sub_agents: Mapping[int, ChildFacts] = field(default_factory=dict)
    successor: SuccessorFacts | None = None
    # Those that still exist. None is one that this operator has not seen yet, or that may be about to be replaced.
    quotas: Sequence[Quota | None] = ()
    suspension: Suspension = field(default_factory=Suspension)
    # The generation of the last raise for which they had no room, and why.
    refused_raise: tuple[int, str] | None = None

    @property
    def state(self) -> GatewayState | None:
        """The gateway's newest word. Of two equal ones the port's, since a termination message may be cut."""
        states = filter(None, (self.polled, self.pod.termination_state if self.pod else None))
        return max(states, key=lambda state: (state.version, state.final), default=None)

    @property
    def limits(self) -> RunLimits | None:
        source = self.pod or self.attempt
        return source.limits if source else None

    @property
    def expiry(self) -> Cause | None:
        return self.attempt.expiry if self.attempt and self.pod is None else None

    @property
    def child_budgets(self) -> ChildBudgets:
        return (self.pod and self.pod.notes.children) or ChildBudgets()

    @property
    def templates(self) -> Mapping[str, str]:
        """Those that it may start as sub-agents."""
        return self.limits.templates if self.limits else {}

    @property
    def sub_agent_report(self) -> SubAgentReport:
        return (self.pod and self.pod.notes.sub_agents) or SubAgentReport()

    @property
    def closed_at(self) -> datetime | None:
        """When the gateway closed, by its word or, with its port out of reach, by its readiness. May lie ahead."""
        if (state := self.state) and state.closed_at:
            return state.closed_at
        pod = self.pod
        if pod and (since := pod.unready_since) and not (self.polled_at and self.polled_at >= since):
            return since + (READINESS_MARGIN if pod.was_ready else FIRST_READINESS_MARGIN)
        # One that restarts after its run's end passes no startup probe, and so has no readiness to go by.
        if pod and pod.limits and state and state.cause and state is pod.termination_state:
            end = drained_at(state.cause, wrap_up=pod.limits.wrap_up, grace_period=pod.limits.grace_period)
            return end + READINESS_MARGIN
        return None
