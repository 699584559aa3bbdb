"""The last part of a budget: when a limit is near, and what a model's last turns need."""

from decimal import Decimal

from curfew.api.wire.amounts import Amount, Ceilings
from curfew.rules.bills.reservation import LEAST_SHARE, SHORT_ANSWER, Demand
from curfew.rules.run.meter import Bill

TIMEOUT = "budget.timeout"
# A run that is finishing is stopped at this many refused tool calls. One turn may ask for several.
MAX_REFUSALS_TO_FINISH = 20


def near_limits(percent: int, ceilings: Ceilings, spent: Amount) -> dict[str, str]:
    """By label, a sentence for each counted budget of which that much is spent."""
    return {
        dimension.label: dimension.usage_text(ceilings, spent)
        for dimension, limit in ceilings.limited.items()
        if limit and dimension.of(spent) * 100 >= limit * percent
    }


def notice(sentences: list[str]) -> str:
    """For the model."""
    return f"Curfew: this run is near its limit: {'; '.join(sentences)}. Plan to finish within what is left."


def useful_turn(demand: Demand) -> Bill:
    """The least with which a call is worth sending. With less, its answer might be cut short and the turn lost."""
    answer = min(demand.default_cap, LEAST_SHARE) if demand.cap is None else min(demand.cap, SHORT_ANSWER)
    return _bill(demand, demand.input_tokens, answer * demand.choices)


def next_turn(demand: Demand, tokens_used: int) -> Amount:
    """What the turn after this one may reserve, if it is the last: the conversation, a quarter more, and an answer."""
    return _bill(demand, tokens_used + tokens_used // 4, min(demand.cap or LEAST_SHARE, LEAST_SHARE)).amount


def _bill(demand: Demand, input_tokens: int, output_tokens: int) -> Bill:
    cost = demand.tariff.cost(input_tokens, output_tokens) if demand.tariff else Decimal(0)
    return Bill(input_tokens=input_tokens, output_tokens=output_tokens, cost_usd=cost)
