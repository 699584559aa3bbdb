"""How a gateway is told things: by its pod's annotations, which RBAC governs."""

from decimal import Decimal

from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.base import Wire

# On a run or its pod. Any value stops the run, and is the reason that tools and logs see.
STOP_ANNOTATION = "curfew.dev/stop"
# On the pod, beside a stop: its `Reason`. Without one it is StopRequested.
STOP_REASON_ANNOTATION = "curfew.dev/stop-reason"
# On a run or its pod. Any value holds new calls until it is removed, and is the reason that is shown.
HOLD_ANNOTATION = "curfew.dev/hold"
# On the pod: `BudgetOrder`, as JSON.
BUDGET_ANNOTATION = "curfew.dev/budget"
# On a parent's pod: `Children`, as JSON.
CHILDREN_ANNOTATION = "curfew.dev/children"

# The preStop hook touches this file in the gateway's home folder.
ENDING_FILE = "ending"

# In the folder of a preset's files: the script that sets the agent up, and then runs the command that it is given.
LAUNCH_FILE = "launch"

# A file of this suffix there names a stdio server's process group, for `curfew run` to end after a crash.
GROUP_FILE_SUFFIX = ".group"

MAX_STOP_TEXT_BYTES = 300

# A gateway that is down again after so many restarts fails its run, in a pod and under `curfew run` alike.
MAX_GATEWAY_RESTARTS = 3


class Children(Wire, kw_only=True):
    """All that a run's children hold or have spent.

    A child that ends leaves `claims` and adds to `spent` in one write, so the gateway can neither miss
    nor repeat a settlement, whichever versions of the annotation it gets to see.
    """

    # By child UID, oldest first.
    claims: dict[str, Amount] = {}
    spent: Amount | None = None
    # By child UID: the generation of the edit for which its claim was last changed.
    edits: dict[str, int] = {}

    def __post_init__(self) -> None:
        for amount in (*self.claims.values(), self.spent or Amount()):
            check_amounts(*amount.in_full().values())


class EditedLimits(Wire, kw_only=True):
    # That of the run which asked for them. A gateway takes no older ones than it has.
    generation: int
    timeout: float
    ceilings: Ceilings

    def __post_init__(self) -> None:
        check_amounts(self.generation, self.timeout, *self.ceilings.limited.values())


class BudgetOrder(Wire, kw_only=True):
    # None while those of the plan hold.
    limits: EditedLimits | None = None


def check_amounts(*amounts: float | Decimal | None) -> None:
    """Anyone who may annotate the pod can write an order, and arithmetic on it must not fail."""
    for amount in (Decimal(one) for one in amounts if one is not None):
        if not amount.is_finite() or amount < 0 or not -60 <= amount.adjusted() <= 18:
            raise ValueError("an amount must be a number from 0 to 1e18")
