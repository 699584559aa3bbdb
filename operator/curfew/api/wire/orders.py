"""How a gateway is told things: by its pod's annotations, which RBAC governs."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from typing import Any, Self, get_args

from msgspec import DecodeError, convert, field, json, structs, to_builtins

from curfew.api.codes import Reason
from curfew.api.wire.amounts import Amount, Ceilings, check_amounts
from curfew.api.wire.answers import Answers
from curfew.api.wire.base import Wire, encode
from curfew.api.wire.sub_agents import SubAgentReport

# People put these two on a run, and the controller passes them on to its pod.
STOP_ANNOTATION = "curfew.dev/stop"
HOLD_ANNOTATION = "curfew.dev/hold"
STOP_REASON_ANNOTATION = "curfew.dev/stop-reason"
BUDGET_ANNOTATION = "curfew.dev/budget"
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

# An annotation has these as they are, and all else as JSON.
_Text = str | datetime


class Children(Wire, kw_only=True):
    """All that a run's children have reserved or spent.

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


class Orders(Wire, kw_only=True):
    """All that a gateway is told, and the annotation that carries each."""

    # Any value stops the run, and is the reason that tools and logs see.
    stop: str | None = field(default=None, name=STOP_ANNOTATION)
    # Without one it is StopRequested.
    stop_reason: Reason | None = field(default=None, name=STOP_REASON_ANNOTATION)
    # Any value holds new calls until it is removed, and is the reason that is shown.
    hold: str | None = field(default=None, name=HOLD_ANNOTATION)
    budget: BudgetOrder | None = field(default=None, name=BUDGET_ANNOTATION)
    children: Children | None = field(default=None, name=CHILDREN_ANNOTATION)
    sub_agents: SubAgentReport | None = field(default=None, name="curfew.dev/sub-agents")
    answers: Answers | None = field(default=None, name="curfew.dev/answers")

    @classmethod
    def read(cls, annotations: Mapping[str, str], on_error: Callable[[str, Exception], None] | None = None) -> Self:
        """People can edit a pod's annotations, so one that does not parse counts as absent."""
        orders = {}
        for name, order, kind in _table(cls):
            if (text := annotations.get(name)) is not None:
                try:
                    orders[order] = convert(text, kind) if issubclass(kind, _Text) else json.decode(text, type=kind)
                except (DecodeError, RecursionError) as error:
                    if on_error:
                        on_error(name, error)
        return cls(**orders)

    def annotations(self, before: "Orders | None" = None) -> dict[str, str | None]:
        """Those that differ from `before`. None takes one away, as in a merge patch."""
        return {
            name: to_builtins(value) if isinstance(value, _Text | None) else encode(value).decode()
            for name, order, _ in _table(type(self))
            if (value := getattr(self, order)) != getattr(before, order, None)
        }


@cache
def _table(orders: type) -> list[tuple[str, str, Any]]:
    return [(one.encode_name, one.name, get_args(one.type)[0]) for one in structs.fields(orders)]
