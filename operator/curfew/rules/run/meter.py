"""A model call's bill."""

from decimal import Decimal

from curfew.api.wire.amounts import Amount
from curfew.api.wire.base import Wire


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


class CutBill(Wire, kw_only=True):
    """What a stream pays if the gateway dies under it. It is journaled, since all else of the call is lost then."""

    # With no output.
    input: Bill
    output_rate: Decimal
    # At least what the agent has been shown.
    content_bytes: int
    choices: int
