"""Calls, tokens and dollars: an `Amount` of them, `Ceilings` on them, and the table of `DIMENSIONS` that names them.

Resources have these fields too, for their schemas. `Amount.of` and `Ceilings.of` read any of them, and all arithmetic
is done here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol, TypeVar

from curfew.api.codes import Reason
from curfew.api.text import dollar_text
from curfew.api.wire.base import Wire

Size = int | Decimal
_Size = TypeVar("_Size", int, Decimal)
_ZERO = Decimal(0)


class Counted(Protocol):
    """Anything with a size in each dimension, such as a budget, a quota's limit or a status's usage."""

    @property
    def tool_calls(self) -> int | None: ...
    @property
    def tokens(self) -> int | None: ...
    @property
    def cost_usd(self) -> Decimal | None: ...


@dataclass(frozen=True, eq=False)
class Dimension:
    # As users write it.
    name: str
    # None is dollars.
    unit: str | None
    exhausted: Reason
    limit_in: Callable[[Counted], Size | None]

    @property
    def label(self) -> str:
        return f"budget.{self.name}"

    def of(self, counted: Counted) -> Size:
        return 0 if (size := self.limit_in(counted)) is None else size

    def number(self, counted: Counted) -> str:
        """For a sentence that names the field: `5000`, `$5.00`."""
        return str(self.of(counted)) if self.unit else self.quantity(self.of(counted))

    def quantity(self, size: Size) -> str:
        """For one that does not: `5,000 tokens`, `$5.00`."""
        return f"{size:,} {self.unit}" if self.unit else dollar_text(Decimal(size))

    def usage_text(self, ceilings: "Ceilings", used: "Amount") -> str:
        return f"{self.label} is {self.number(ceilings)} and {self.number(used)} is used"


TOOL_CALLS = Dimension("toolCalls", "calls", Reason.TOOL_CALLS_EXHAUSTED, lambda counted: counted.tool_calls)
TOKENS = Dimension("tokens", "tokens", Reason.TOKENS_EXHAUSTED, lambda counted: counted.tokens)
COST = Dimension("costUSD", None, Reason.COST_EXHAUSTED, lambda counted: counted.cost_usd)
DIMENSIONS = TOOL_CALLS, TOKENS, COST


class Amount(Wire, kw_only=True):
    """So much of each, and how sure the dollars are."""

    tool_calls: int = 0
    tokens: int = 0
    cost_usd: Decimal = _ZERO
    # The part of `cost_usd` that is an estimate.
    estimated_cost_usd: Decimal = _ZERO
    # Model calls with no known price, which `cost_usd` leaves out.
    unpriced_calls: int = 0
    # Model calls went around the gateway, so the real bill is larger by an unknown amount.
    incomplete: bool = False

    @staticmethod
    def of(counted: Counted) -> "Amount":
        """What has no size counts as nothing."""
        return Amount(
            tool_calls=counted.tool_calls or 0, tokens=counted.tokens or 0, cost_usd=counted.cost_usd or _ZERO
        )

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(
            tool_calls=self.tool_calls + other.tool_calls,
            tokens=self.tokens + other.tokens,
            cost_usd=self.cost_usd + other.cost_usd,
            estimated_cost_usd=self.estimated_cost_usd + other.estimated_cost_usd,
            unpriced_calls=self.unpriced_calls + other.unpriced_calls,
            incomplete=self.incomplete or other.incomplete,
        )

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(
            tool_calls=self.tool_calls - other.tool_calls,
            tokens=self.tokens - other.tokens,
            cost_usd=self.cost_usd - other.cost_usd,
            estimated_cost_usd=self.estimated_cost_usd - other.estimated_cost_usd,
            unpriced_calls=self.unpriced_calls - other.unpriced_calls,
            incomplete=self.incomplete,
        )

    def at_least(self, other: "Amount") -> "Amount":
        """The larger of the two in each field."""
        return Amount(
            tool_calls=max(self.tool_calls, other.tool_calls),
            tokens=max(self.tokens, other.tokens),
            cost_usd=max(self.cost_usd, other.cost_usd),
            estimated_cost_usd=max(self.estimated_cost_usd, other.estimated_cost_usd),
            unpriced_calls=max(self.unpriced_calls, other.unpriced_calls),
            incomplete=self.incomplete or other.incomplete,
        )

    def at_most(self, other: "Amount") -> "Amount":
        """The smaller of the two in each field."""
        return self + other - self.at_least(other)

    def assuming(self, claim: "Amount") -> "Amount":
        """For a run that may have spent all of its claim. The dollars that it did not report are an estimate."""
        assumed = self.at_least(claim)
        assumed.estimated_cost_usd += assumed.cost_usd - self.cost_usd
        return assumed

    def in_full(self) -> dict[str, Size]:
        """Every number under its public name, zeros too."""
        sizes = {dimension.name: dimension.of(self) for dimension in DIMENSIONS}
        return sizes | {"estimatedCostUSD": self.estimated_cost_usd, "unpricedCalls": self.unpriced_calls}


class Ceilings(Wire, kw_only=True):
    """The most that may be spent of each. None is no limit."""

    tool_calls: int | None = None
    tokens: int | None = None
    cost_usd: Decimal | None = None

    @staticmethod
    def of(counted: Counted) -> "Ceilings":
        return Ceilings(tool_calls=counted.tool_calls, tokens=counted.tokens, cost_usd=counted.cost_usd)

    @property
    def limited(self) -> dict[Dimension, Size]:
        return {dimension: limit for dimension in DIMENSIONS if (limit := dimension.limit_in(self)) is not None}

    @property
    def limits_models(self) -> bool:
        return self.tokens is not None or self.cost_usd is not None

    def by_name(self) -> dict[str, Size]:
        """As a resource has them."""
        return {dimension.name: limit for dimension, limit in self.limited.items()}

    def __sub__(self, used: Amount) -> "Ceilings":
        """What is left."""
        return Ceilings(
            tool_calls=None if self.tool_calls is None else self.tool_calls - used.tool_calls,
            tokens=None if self.tokens is None else self.tokens - used.tokens,
            cost_usd=None if self.cost_usd is None else self.cost_usd - used.cost_usd,
        )

    def __add__(self, more: Amount) -> "Ceilings":
        return self - (Amount() - more)

    def overrun(self, wanted: Amount) -> Dimension | None:
        """The first in which there is too little. Spending exactly the limit is fine."""
        for dimension in DIMENSIONS:
            limit = dimension.limit_in(self)
            if limit is not None and (need := dimension.of(wanted)) and need > limit:
                return dimension
        return None

    def within(self, other: Counted) -> "Ceilings":
        """The stricter of the two in each."""
        return Ceilings(
            tool_calls=_stricter(self.tool_calls, other.tool_calls),
            tokens=_stricter(self.tokens, other.tokens),
            cost_usd=_stricter(self.cost_usd, other.cost_usd),
        )

    def raised_to(self, other: Counted) -> "Ceilings":
        """Each limit that is set here, and no lower than the other's."""
        return self + (Amount.of(other) - Amount.of(self)).at_least(Amount())

    def or_else(self, other: Counted) -> "Ceilings":
        """These, and the other's where there is no limit here."""
        return Ceilings(
            tool_calls=other.tool_calls if self.tool_calls is None else self.tool_calls,
            tokens=other.tokens if self.tokens is None else self.tokens,
            cost_usd=other.cost_usd if self.cost_usd is None else self.cost_usd,
        )

    def claim_on(self, parent: "Ceilings") -> Amount:
        """What a child with these takes of its parent's: nothing of what the parent does not limit."""
        return Amount(
            tool_calls=0 if parent.tool_calls is None else self.tool_calls or 0,
            tokens=0 if parent.tokens is None else self.tokens or 0,
            cost_usd=_ZERO if parent.cost_usd is None else self.cost_usd or _ZERO,
        )


def to_the_cent(size: Size) -> Size:
    return round(size, 2) if isinstance(size, Decimal) else size


def check_amounts(*amounts: float | Decimal | None) -> None:
    """Anyone who may annotate the pod can write an order, and arithmetic on it must not fail."""
    for amount in (Decimal(one) for one in amounts if one is not None):
        if not amount.is_finite() or amount < 0 or not -60 <= amount.adjusted() <= 18:
            raise ValueError("an amount must be a number from 0 to 1e18")


def _stricter(first: _Size | None, second: _Size | None) -> _Size | None:
    return second if first is None else first if second is None else min(first, second)
