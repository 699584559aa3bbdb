"""What a tier or a region does to a model's price, where the price list does not say."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from curfew.rules.bills.caps import bare_name

# What selects a variant of a price: `service_tier`, `speed`, `latency`, `inference_geo`, `platform` and `region`.
Tier = Mapping[str, str]

# Never dearer than the list. The last five are paid for in advance.
_DISCOUNTS = ("flex", "batch", "offpeak")
_STANDARD = (
    *("default", "standard", "auto", "on_demand", "unspecified", "global", "not_available", "vertex"),
    *("scale", "reserved", "provisioned", "provisioned_throughput", "committed"),
)
# As the sellers publish them, with a pattern for the models that they apply to.
_PUBLISHED = {
    ("service_tier", "priority"): (Decimal("1.8"), "gemini"),
    ("inference_geo", "us"): (Decimal("1.1"), ""),
    ("region", "single"): (Decimal("1.1"), r"claude-[a-z]+-(4-[5-9]|[5-9])\b"),
    ("region", "multi"): (Decimal("1.1"), r"claude-[a-z]+-(4-[5-9]|[5-9])\b|gemini-[4-9]"),
}
# For any other: the most that it costs for any model of the list.
_ALLOWANCES = {
    ("service_tier", "priority"): Decimal("2.5"),
    ("service_tier", "fast"): Decimal("2.5"),
    ("latency", "optimized"): Decimal("2.5"),
}
_UNKNOWN_REGION, _UNKNOWN_TIER = Decimal("1.25"), Decimal(6)


class Surcharge(NamedTuple):
    factor: Decimal
    # The selectors for which the factor is only an allowance.
    guessed: tuple[str, ...]


def surcharge(model: str, tier: Tier) -> Surcharge:
    factor, guessed = Decimal(1), []
    for name, value in sorted(tier.items()):
        published, models = _PUBLISHED.get((name, value), (None, ""))
        if published and re.match(models, bare_name(model)):
            factor *= published
        elif value not in _STANDARD + _DISCOUNTS and name != "region":
            factor *= _ALLOWANCES.get((name, value), _UNKNOWN_REGION if name == "inference_geo" else _UNKNOWN_TIER)
            guessed.append(f"{name}: {value}")
    return Surcharge(factor, tuple(guessed))


def without_discounts(asked: Tier) -> dict[str, str]:
    """A server may ignore that wish, so a discount counts only once the answer tells of it."""
    return {name: value for name, value in asked.items() if value not in _DISCOUNTS}
