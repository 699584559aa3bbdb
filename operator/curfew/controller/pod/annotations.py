"""What the controller notes on a pod for itself, and for the operator that comes after it."""

from datetime import datetime
from decimal import Decimal

from msgspec import field

from curfew.api.labels import AGENT_ANNOTATION
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.base import Wire
from curfew.api.wire.orders import BUDGET_ANNOTATION, CHILDREN_ANNOTATION, BudgetOrder, Children, EditedLimits, Orders
from curfew.rules.quotas.count import QuotaId

RUN_UID_LABEL = "curfew.dev/run-uid"

GATE = "curfew.dev/recorded"
STATE_PORT = 7472


class ChildBudgets(Children, kw_only=True):
    """The children annotation, with fields that the gateway passes over."""

    # By UID, for each claim: with it, a child that seems to be gone can be looked up.
    names: dict[str, str] = {}
    # Written before a child's gate is lifted, so a child that is not listed has spent nothing.
    let_start: list[str] = []
    # The part of the dollars in `spent` that is an estimate.
    estimated_usd: Decimal = Decimal(0)
    # The part of `spent` that no gateway reported.
    assumed: Amount | None = None

    @property
    def settled(self) -> Amount:
        """What the children that have ended cost."""
        return (self.spent or Amount()).at_least(Amount(estimated_cost_usd=self.estimated_usd))


class HoldCopy(Wire, kw_only=True):
    """The run's hold annotation as it was last copied to the pod, and the run's version then."""

    version: int = 0
    text: str | None = None
    # The quota that the pod is held for, and the hold that comes back after it.
    suspended_by: QuotaId | None = None
    covered: str | None = None
    # By UID: the generations of its quotas then, which keep an operator that is behind from undoing this.
    generations: dict[str, int] = {}


class Counted(Wire, kw_only=True):
    labels: dict[str, str] = {}


class AskedLimits(Ceilings, kw_only=True):
    """What may be edited in a run's spec, as it is written there."""

    timeout: float | None = None
    exceeds_template: bool = False


class Edits(BudgetOrder, kw_only=True):
    """The budget annotation, with fields that the gateway passes over."""

    # The spec when it was last accepted, and when it was last judged, with its generation then.
    accepted: AskedLimits
    seen: AskedLimits
    generation: int = 0
    refusal: str | None = None
    # A raise, until the parent or the quotas have answered.
    pending: EditedLimits | None = None
    # The highest limits that were ever in force: all that the run can have spent.
    most: Ceilings | None = None


class PodNotes(Orders, kw_only=True):
    """The gateway's orders, with what the controller adds for itself."""

    budget: Edits | None = field(default=None, name=BUDGET_ANNOTATION)
    children: ChildBudgets | None = field(default=None, name=CHILDREN_ANNOTATION)
    agent: str | None = field(default=None, name=AGENT_ANNOTATION)
    # In seconds: the `ttlAfterFinished` that the run's template had when the pod was made.
    ttl: float | None = field(default=None, name="curfew.dev/ttl")
    # For the run's status.
    counted: Counted | None = field(default=None, name="curfew.dev/counted")
    # With it, a hold that was put on the pod itself is left alone.
    hold_copy: HoldCopy | None = field(default=None, name="curfew.dev/hold-copy")
    # When the gateway was told to stop, and when the kubelet was.
    stop_time: datetime | None = field(default=None, name="curfew.dev/stop-time")
    terminate_time: datetime | None = field(default=None, name="curfew.dev/terminate-time")
