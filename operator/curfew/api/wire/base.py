"""The base of what Curfew's programs write to each other.

Readers ignore fields they do not know, and a field added later needs a default: that keeps old ledgers
readable and an old gateway working under a newer controller. These are msgspec structs because the
gateway writes several for each call.
"""

from decimal import Decimal

import msgspec

encode = msgspec.json.Encoder(decimal_format="number").encode


def _json_name(field: str) -> str:
    first, *rest = field.split("_")
    return first + "".join(word.upper() if word in ("uid", "usd") else word.title() for word in rest)


class Wire(msgspec.Struct, kw_only=True, omit_defaults=True, rename=_json_name):
    pass


class Amount(Wire, kw_only=True):
    """So much of each counted budget."""

    tool_calls: int = 0
    tokens: int = 0
    cost_usd: Decimal = Decimal(0)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(
            tool_calls=self.tool_calls + other.tool_calls,
            tokens=self.tokens + other.tokens,
            cost_usd=self.cost_usd + other.cost_usd,
        )

    def at_least(self, other: "Amount") -> "Amount":
        """The larger of the two in each budget."""
        return Amount(
            tool_calls=max(self.tool_calls, other.tool_calls),
            tokens=max(self.tokens, other.tokens),
            cost_usd=max(self.cost_usd, other.cost_usd),
        )

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(
            tool_calls=self.tool_calls - other.tool_calls,
            tokens=self.tokens - other.tokens,
            cost_usd=self.cost_usd - other.cost_usd,
        )


class Ceilings(Wire, kw_only=True):
    """The most that may be spent of each counted budget; None is no limit."""

    tool_calls: int | None = None
    tokens: int | None = None
    cost_usd: Decimal | None = None

    @property
    def limits_models(self) -> bool:
        return self.tokens is not None or self.cost_usd is not None
