"""How a gateway takes its orders: in which sequence, and which of them count."""

from typing import Protocol

from curfew.api.codes import RUN_REASONS, Reason
from curfew.api.wire.answers import Answers
from curfew.api.wire.orders import Children, EditedLimits, Orders
from curfew.rules.run.causes import stop_message


class Obedient(Protocol):
    """The orders are read whole whenever one changes, so each of these must bear being repeated."""

    def stop(self, reason: Reason, message: str) -> None: ...
    def hold(self, annotation: str | None) -> None: ...
    def change_budget(self, limits: EditedLimits) -> None: ...
    def share_with(self, children: Children) -> None: ...
    def answer(self, answers: Answers) -> None: ...


def obey(orders: Orders, run: Obedient) -> None:
    """Whatever stops calls comes before whatever might let one go."""
    if orders.stop is not None:
        reason = orders.stop_reason if orders.stop_reason in RUN_REASONS else None
        run.stop(reason or Reason.STOP_REQUESTED, stop_message(orders.stop))
    if orders.hold is not None:
        run.hold(orders.hold)
    if orders.budget and orders.budget.limits:
        run.change_budget(orders.budget.limits)
    if orders.children:
        run.share_with(orders.children)
    if orders.answers:
        run.answer(orders.answers)
    if orders.hold is None:
        run.hold(None)
