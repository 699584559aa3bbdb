"""The arithmetic of counted budgets."""

from dataclasses import dataclass
from decimal import Decimal

from curfew.api.codes import Reason
from curfew.api.text import dollar_text
from curfew.api.wire.base import Amount, Ceilings, Wire


class Bill(Wire, kw_only=True):
    """What a model call used, or at worst may use."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: Decimal | None = None
    # On a reservation: the output cap that the request must be given for this to be its worst case.
    output_cap: int | None = None
    is_estimate: bool = False

    @property
    def amount(self) -> Amount:
        return Amount(tokens=self.input_tokens + self.output_tokens, cost_usd=self.cost_usd or Decimal(0))


@dataclass(frozen=True)
class Counted:
    """One of the counted budgets."""

    field: str
    label: str
    exhausted: Reason

    def of(self, amounts: Amount | Ceilings) -> str:
        value = getattr(amounts, self.field)
        return dollar_text(value) if isinstance(value, Decimal) else str(value)


COUNTED = (
    Counted("tool_calls", "budget.toolCalls", Reason.TOOL_CALLS_EXHAUSTED),
    Counted("tokens", "budget.tokens", Reason.TOKENS_EXHAUSTED),
    Counted("cost_usd", "budget.costUSD", Reason.COST_EXHAUSTED),
)


def room(ceilings: Ceilings, used: Amount) -> Ceilings:
    """What is left of each budget."""
    return Ceilings(
        tool_calls=None if ceilings.tool_calls is None else ceilings.tool_calls - used.tool_calls,
        tokens=None if ceilings.tokens is None else ceilings.tokens - used.tokens,
        cost_usd=None if ceilings.cost_usd is None else ceilings.cost_usd - used.cost_usd,
    )


def overrun(left: Ceilings, wanted: Amount) -> Counted | None:
    """The first budget that has too little left. Spending a budget exactly is fine."""
    for budget in COUNTED:
        limit, need = getattr(left, budget.field), getattr(wanted, budget.field)
        if limit is not None and need and need > limit:
            return budget
    return None


def usage_text(budget: Counted, ceilings: Ceilings, used: Amount) -> str:
    return f"{budget.label} is {budget.of(ceilings)} and {budget.of(used)} is used"
