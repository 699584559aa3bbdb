"""What ledger lines add up to: the totals that the gateway keeps in `RunState`, from the public lines alone."""

from collections.abc import Callable
from decimal import Decimal
from operator import add, sub
from typing import Any, Self

from msgspec.structs import astuple

from curfew.api.codes import Outcome
from curfew.api.wire.base import Wire
from curfew.api.wire.ledger import CallEnded, CallLine, CallStarted
from curfew.rules.spec.environment import BUILT_IN_SERVER


class Spending(Wire, kw_only=True, omit_defaults=False):
    tool_calls: int = 0
    tokens: int = 0
    cost_usd: Decimal = Decimal(0)
    # A part of `cost_usd`.
    estimated_cost_usd: Decimal = Decimal(0)
    unpriced_calls: int = 0

    @classmethod
    def of(cls, usage: object) -> Self:
        """From anything that has these fields, such as a status's usage or a gateway's totals."""
        return cls(**{name: getattr(usage, name) for name in cls.__struct_fields__}) if usage else cls()

    def __add__(self, other: "Spending") -> "Spending":
        return self._each(add, other)

    def __sub__(self, other: "Spending") -> "Spending":
        return self._each(sub, other)

    def at_least(self, other: "Spending") -> "Spending":
        """Each record of a run may lack something, and none invents anything: so the larger is right."""
        return self._each(max, other)

    def _each(self, combine: Callable[[Any, Any], Any], other: "Spending") -> "Spending":
        return Spending(**dict(zip(self.__struct_fields__, map(combine, astuple(self), astuple(other)), strict=True)))


def is_tool_call(line: CallLine) -> bool:
    return line.method == "tools/call" and line.server != BUILT_IN_SERVER


def spent_on(line: CallStarted | CallEnded) -> Spending:
    """What a call has cost, as of that line. It counts from its admission, even if it then cannot be sent."""
    is_counted = is_tool_call(line) and line.admitted
    if isinstance(line, CallStarted):
        return Spending(tool_calls=int(is_counted), cost_usd=line.fee_usd or Decimal(0))
    cost = line.cost_usd or Decimal(0)
    return Spending(
        # An older ledger has no `admitted`.
        tool_calls=int(is_counted and line.outcome is not Outcome.REFUSED),
        tokens=(line.input_tokens or 0) + (line.output_tokens or 0),
        cost_usd=cost,
        estimated_cost_usd=cost if line.estimated else Decimal(0),
        unpriced_calls=int(line.unpriced),
    )
