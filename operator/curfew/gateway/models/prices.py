"""What a model's tokens cost: the manifest's prices, the cluster's, else those that genai-prices brings with it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Tier, TieredPrices, Usage

from curfew.api.wire.plan import Plan, PricePlan
from curfew.rules.bills.reservation import Rate, Tariff
from curfew.rules.call.matching import best_match
from curfew.rules.dialects.base import Dialect

_MILLION = 1_000_000
# Anthropic's hour-long cache writes and OpenAI's 12-hour ones both cost twice the input.
_LONG_WRITE_FACTOR = 2
# For a tier that the list lacks for a model: the most that it costs for any other, as a multiple.
_FASTER_TIERS = {
    ("service_tier", "priority"): Decimal("2.5"),
    ("service_tier", "fast"): Decimal("2.5"),
    ("service_tier", "ultrafast"): Decimal(6),
    ("speed", "fast"): Decimal(6),
}
# Hanging up does not stop these, by OpenRouter's guide to streaming.
_BILL_AFTER_HANG_UP = ("aws", "google", "groq", "mistral", "perplexity", "openrouter")
_NOT_OF_THE_FAMILY = {"latest", "preview"}


@dataclass(frozen=True, slots=True, eq=False)
class Pricing:
    """One model's prices in one tier. Where there are several, the dearest applies; where none, it is unpriced."""

    prices: Sequence[ModelPrice] = ()
    context_window: int | None = None
    # Whether someone wrote the price down for this model.
    is_written: bool = False
    # The listed model that stands in for it.
    guessed_from: str | None = None
    is_estimate: bool = False

    def cost(self, counts: Mapping[str, int]) -> Decimal:
        try:
            return max(price.calc_price(Usage(**counts))["total_price"] for price in self.prices)
        except ValueError:
            # The counts contradict each other.
            return tariff(self, unused=()).cost(counts.get("input_tokens", 0), counts.get("output_tokens", 0))


class PriceList:
    def __init__(self, dialect: Dialect, plan: Plan) -> None:
        self._provider, self._has_floor = dialect.provider, plan.has_price_floor
        self._own, self._clusters = _by_model(dialect.provider.prices), _by_model(plan.cluster_prices)
        self._snapshot = get_snapshot()
        try:
            self._sellers = [self._snapshot.find_provider(None, None, dialect.url.geturl())]
        except LookupError:
            # An unknown URL is taken for a proxy in front of the models' makers.
            self._sellers = [self._snapshot.find_provider(None, maker, None) for maker in dialect.sellers]
        self._pricings, self.relative = lru_cache(256)(self._look_up), lru_cache(256)(self._newest_relative)

    @property
    def bills_after_hang_up(self) -> bool:
        written = self._provider.bills_after_hang_up
        return self._sellers[0].id in _BILL_AFTER_HANG_UP if written is None else written

    def pricing(self, model: str, tier: Mapping[str, str]) -> Pricing:
        # Listed prices change with the date, and some with the hour.
        return self._pricings(model, frozenset(tier.items()), datetime.now(UTC).replace(second=0, microsecond=0))

    def _look_up(self, model: str, tier: frozenset[tuple[str, str]], time: datetime) -> Pricing:
        # As in Google's `models/gemini-2.5-pro`, and OpenRouter's `openai/gpt-5:nitro`.
        names = (model, re.sub(r"^models/|:[a-z]+$", "", model))
        own, clusters = (_first(best_match(prices, name) for name in names) for prices in (self._own, self._clusters))
        listed, guess = next(filter(None, map(self._search, names)), None), None
        if not (listed or own or clusters) and self._provider.estimates_unpriced:
            listed = guess = self.relative(names[1])
        base, factor = (clusters, 1) if clusters or not listed else _listed_price(listed, dict(tier), time)
        prices = [own] if own and not self._has_floor else [price for price in (own, base) if price]
        return Pricing(
            prices,
            listed.context_window if listed else None,
            is_written=bool(own or clusters),
            guessed_from=guess.id if guess else None,
            is_estimate=bool(guess) or (factor != 1 and base in prices),
        )

    def _search(self, model: str) -> ModelInfo | None:
        found = (seller.find_model(model, all_providers=self._snapshot.providers) for seller in self._sellers)
        return next((model for model in found if model and model.prices), None)

    def _newest_relative(self, model: str) -> ModelInfo | None:
        """The newest listed model whose name has the same words, such as `claude-opus-5` for `claude-opus-6`."""
        others = {name for seller in self._sellers for name in seller.fallback_model_providers or ()}
        sellers = [*self._sellers, *(seller for seller in self._snapshot.providers if seller.id in others)]
        words, _ = _family_and_version(model)
        family = [one for seller in sellers for one in seller.models if _family_and_version(one.id)[0] == words]
        newest = max(family, key=lambda one: (_family_and_version(one.id)[1], one.id), default=None)
        return newest if words and newest and newest.prices else None


@lru_cache(256)
def tariff(*pricings: Pricing, unused: tuple[str, ...]) -> Tariff:
    """The dearest rates that can apply, leaving out the kinds of token whose names hold any of `unused`."""
    prices = [vars(price) for pricing in pricings for price in pricing.prices]
    rates = [
        (key, rate)
        for price in prices
        for key, rate in price.items()
        if key.endswith("_mtok") and rate is not None and not any(word in key for word in unused)
    ]
    inputs = [rate for key, rate in rates if not key.startswith("output")]
    outputs = [rate for key, rate in rates if key.startswith("output")]
    starts = {tier.start for _, rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}
    return Tariff(
        tuple(Rate(start, _dearest(inputs, start), _dearest(outputs, start)) for start in sorted({0, *starts})),
        fee=max(price.get("requests_kcount") or Decimal(0) for price in prices) / 1000,
    )


def _first(prices: Iterable[ModelPrice | None]) -> ModelPrice | None:
    return next(filter(None, prices), None)


def _by_model(prices: list[PricePlan]) -> dict[str, ModelPrice]:
    return {
        price.model: _with_long_writes(
            ModelPrice(
                input_mtok=price.input_usd_per_million_tokens,
                output_mtok=price.output_usd_per_million_tokens,
                cache_read_mtok=price.cache_read_usd_per_million_tokens,
                cache_write_mtok=price.cache_write_usd_per_million_tokens,
            )
        )
        for price in prices
    }


def _listed_price(model: ModelInfo, tier: Mapping[str, str], time: datetime) -> tuple[ModelPrice, Decimal | int]:
    """With the factor that was assumed for a tier that the list lacks."""
    rates = vars(model.get_prices(time, tier))
    known = {selector for variant in model.price_variants or () for selector in variant.when.items()}
    factor = max((_FASTER_TIERS.get(selector, 1) for selector in tier.items() - known), default=1)
    scaled = {
        key: _times(rate, factor) if key.endswith("_mtok") else rate for key, rate in rates.items() if rate is not None
    }
    return _with_long_writes(ModelPrice(**scaled)), factor


def _with_long_writes(price: ModelPrice) -> ModelPrice:
    rates = vars(price)
    if rates.get("cache_write_mtok") and rates.get("input_mtok") and not rates.get("cache_write_1h_mtok"):
        rates["cache_write_1h_mtok"] = _times(rates["input_mtok"], _LONG_WRITE_FACTOR)
    return price


def _times(rate: Decimal | TieredPrices, factor: Decimal | int) -> Decimal | TieredPrices:
    if isinstance(rate, TieredPrices):
        return TieredPrices(rate.base * factor, [Tier(tier.start, tier.price * factor) for tier in rate.tiers])
    return rate * factor


def _family_and_version(model: str) -> tuple[list[str], list[int]]:
    # Without a seller's prefix, as in `us.anthropic.`, or its suffix, as in `-v1:0`. A long number is a date.
    name = re.sub(r"^.*(/|[a-z]\.(?=[a-z]))|-v\d+(:\d+)?$", "", model.lower())
    words = [word for word in re.findall("[a-z]{2,}", name) if word not in _NOT_OF_THE_FAMILY]
    return words, [int(number) for number in re.findall(r"\d+", name) if len(number) < 3]


def _dearest(rates: Iterable[Decimal | TieredPrices], above: int) -> Decimal:
    """Of all tiers so far, so that a bound on the input is a bound on the cost too."""
    dearest = Decimal(0)
    for rate in rates:
        if isinstance(rate, TieredPrices):
            dearest = max(dearest, rate.base, *(tier.price for tier in rate.tiers if tier.start <= above))
        else:
            dearest = max(dearest, rate)
    return dearest / _MILLION
