"""What ledger lines add up to: the totals that the gateway keeps in `RunState`, from the public lines alone."""

from decimal import Decimal

from curfew.api.codes import Outcome
from curfew.api.wire.amounts import Amount
from curfew.api.wire.ledger import CallEnded, CallLine, CallStarted
from curfew.rules.spec.environment import BUILT_IN_SERVER


def is_tool_call(line: CallLine) -> bool:
    return line.method == "tools/call" and line.server != BUILT_IN_SERVER


def spent_on(line: CallStarted | CallEnded) -> Amount:
    """What a call has cost, as of that line. It counts from its admission, even if it then cannot be sent."""
    is_counted = is_tool_call(line) and line.admitted
    if isinstance(line, CallStarted):
        return Amount(tool_calls=int(is_counted), cost_usd=line.fee_usd or Decimal(0))
    cost = line.cost_usd or Decimal(0)
    return Amount(
        # An older ledger has no `admitted`.
        tool_calls=int(is_counted and line.outcome is not Outcome.REFUSED),
        tokens=(line.input_tokens or 0) + (line.output_tokens or 0),
        cost_usd=cost,
        estimated_cost_usd=cost if line.estimated else Decimal(0),
        unpriced_calls=int(line.unpriced),
    )
