"""What is booked for a part of a bill that Curfew cannot price. Each marks the call `estimated`, and is warned of."""

import math
import re
from decimal import Decimal

from curfew.rules.bills.reservation import Rate
from curfew.rules.run.meter import Bill, CutBill

# How fast a model is taken to write while it shows nothing, as when it thinks.
TOKENS_A_SECOND = 250
# No real text has tokens this long on average, so a count that says so is wrong.
_MOST_BYTES_A_TOKEN = 40
# A short answer may have a few tokens that are longer still.
_SLACK_BYTES = 512
_USUAL_BYTES_A_TOKEN = 4
# For one use of a provider's tool: the most that any seller lists. A container pays for each gigabyte.
_FEES = {
    "web_searches": Decimal("0.035"),
    "storage_searches": Decimal("0.0025"),
    "containers": Decimal("0.03"),
    "images": Decimal("0.25"),
}
# Stands in for an image model that is not listed. No listed one is dearer.
IMAGE_MODEL = "gpt-image-1"
_OTHER_FEE = Decimal("0.05")
_OF_INPUT = re.compile("input|prompt|cache", re.IGNORECASE)
_OF_USES = re.compile("(requests|calls|searches|queries|images|sessions|count)$", re.IGNORECASE)


def fee_for(tool: str) -> Decimal:
    return _FEES.get(tool, _OTHER_FEE)


def cost_of_unknown(field: str, number: float, rate: Rate) -> Decimal:
    """For a number in an answer's usage that Curfew has never heard of."""
    if "token" in field.lower():
        return math.ceil(number) * (rate.input if _OF_INPUT.search(field) else rate.output)
    return _OTHER_FEE * (math.ceil(number) if _OF_USES.search(field) else 1)


def can_be_true(output_tokens: int, content_bytes: int) -> bool:
    return content_bytes <= (output_tokens and output_tokens * _MOST_BYTES_A_TOKEN + _SLACK_BYTES)


def output_of(content_bytes: int, seconds: float, choices: int, most: int) -> int:
    """For an answer that does not say. `most` is what was reserved for it, or 0."""
    if most and content_bytes > most * _MOST_BYTES_A_TOKEN // 2:
        return content_bytes // _USUAL_BYTES_A_TOKEN  # The server has ignored the cap.
    output = max(content_bytes, math.ceil(seconds * TOKENS_A_SECOND) * choices)
    return min(output, most or output)


def after_restart(cut: CutBill, reservation: Bill, seconds: float) -> Bill:
    output = output_of(cut.content_bytes, seconds, cut.choices, reservation.output_tokens)
    cost = None if cut.input.cost_usd is None else cut.input.cost_usd + output * cut.output_rate
    return Bill(input_tokens=cut.input.input_tokens, output_tokens=output, cost_usd=cost, is_estimate=True)
