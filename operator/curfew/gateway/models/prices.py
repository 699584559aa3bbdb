"""What a model's tokens cost: the manifest's prices, else those that genai-prices brings with it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices, Usage

from curfew.api.plan import ProviderPlan
from curfew.rules.matching import best_match
from curfew.rules.reservation import Rate, Tariff

_MILLION = 1_000_000


@dataclass(frozen=True, slots=True)
class Pricing:
    """One model's prices at one time. A `context` holds what selects a variant, such as `service_tier`."""

    model: ModelInfo | None
    override: ModelPrice | None
    time: datetime

    @property
    def context_window(self) -> int | None:
        return self.model.context_window if self.model else None

    def tariff(self, context: Mapping[str, str], *, unused: tuple[str, ...]) -> Tariff | None:
        """The dearest rates that can apply, leaving out the kinds of token whose names hold any of `unused`."""
        # A provider may serve a request in its standard tier after all.
        prices = [price for price in (self._price({}), self._price(context)) if price is not None]
        if not prices:
            return None
        rates = [
            (key, rate)
            for price in prices
            for key, rate in vars(price).items()
            if key.endswith("_mtok") and rate is not None and not any(word in key for word in unused)
        ]
        inputs = [rate for key, rate in rates if not key.startswith("output")]
        outputs = [rate for key, rate in rates if key.startswith("output")]
        starts = {tier.start for _, rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}
        return Tariff(
            tuple(Rate(start, _dearest(inputs, start), _dearest(outputs, start)) for start in sorted({0, *starts})),
            fee=max(vars(price).get("requests_kcount") or Decimal(0) for price in prices) / 1000,
        )

    def cost(self, counts: Mapping[str, int], context: Mapping[str, str]) -> Decimal | None:
        """Raises ValueError where the counts contradict each other."""
        price = self._price(context)
        return None if price is None else price.calc_price(Usage(**counts))["total_price"]

    def _price(self, context: Mapping[str, str]) -> ModelPrice | None:
        if self.override is not None:
            return self.override
        return self.model.get_prices(self.time, context) if self.model and self.model.prices else None


class PriceList:
    def __init__(self, plan: ProviderPlan) -> None:
        self._overrides = {
            price.model: ModelPrice(
                input_mtok=price.input_usd_per_million_tokens, output_mtok=price.output_usd_per_million_tokens
            )
            for price in plan.prices
        }
        self._snapshot = get_snapshot()
        try:
            self._sellers = [self._snapshot.find_provider(None, None, plan.url)]
        except LookupError:
            # An unknown URL is taken for a proxy in front of the models' makers.
            self._sellers = [self._snapshot.find_provider(None, maker, None) for maker in ("openai", "anthropic")]
        self._find = lru_cache(maxsize=256)(self._search)

    def pricing(self, model: str, time: datetime) -> Pricing:
        return Pricing(self._find(model), best_match(self._overrides, model), time)

    def _search(self, model: str) -> ModelInfo | None:
        found = (seller.find_model(model, all_providers=self._snapshot.providers) for seller in self._sellers)
        return next(filter(None, found), None)


def _dearest(rates: Iterable[Decimal | TieredPrices], above: int) -> Decimal:
    """Of all tiers so far, so that a bound on the input is a bound on the cost too."""
    dearest = Decimal(0)
    for rate in rates:
        if isinstance(rate, TieredPrices):
            dearest = max(dearest, rate.base, *(tier.price for tier in rate.tiers if tier.start <= above))
        else:
            dearest = max(dearest, rate)
    return dearest / _MILLION
