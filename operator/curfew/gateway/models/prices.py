"""What a model's tokens cost: the manifest's prices, the cluster's, else those that genai-prices brings with it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from curfew.api.wire.plan import Plan, PricePlan
from curfew.gateway.models import rates
from curfew.rules.bills.caps import bare_name
from curfew.rules.bills.reservation import Rate, Tariff
from curfew.rules.bills.tiers import Tier, surcharge
from curfew.rules.call.matching import best_match
from curfew.rules.dialects.base import Dialect

# The list has the Gemini API's prices, and these did not change on Vertex when they did there.
_ON_VERTEX_AS_OF = dict.fromkeys(("gemini-2.5-pro", "gemini-2.5-flash"), datetime(2026, 11, 30, tzinfo=UTC))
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
    # The selectors of the tier for which the prices hold only an allowance.
    guessed_tiers: tuple[str, ...] = ()

    def cost(self, counts: Mapping[str, int]) -> Decimal:
        try:
            return max(rates.cost(price, counts) for price in self.prices)
        except ValueError:
            # The counts contradict each other.
            return tariff(self, unused=()).cost(counts.get("input_tokens", 0), counts.get("output_tokens", 0))

    def fee(self, tool: str) -> Decimal | None:
        """For one use of a provider's tool, if the list has that."""
        fees = (vars(price).get(f"{tool}_kcount") for price in self.prices)
        return max((fee / 1000 for fee in fees if isinstance(fee, Decimal)), default=None)


class PriceList:
    def __init__(self, dialect: Dialect, plan: Plan) -> None:
        self._provider, self._has_floor = dialect.provider, plan.has_price_floor
        self._own, self._clusters = _by_model(dialect.provider.prices), _by_model(plan.cluster_prices)
        self._snapshot = get_snapshot()
        self._is_proxy = False
        try:
            self._sellers = [self._snapshot.find_provider(None, None, dialect.url.geturl())]
        except LookupError:
            # An unknown URL is taken for a proxy in front of the models' makers.
            self._is_proxy = True
            self._sellers = [self._snapshot.find_provider(None, maker, None) for maker in dialect.sellers]
        self._pricings, self.relative = lru_cache(256)(self._look_up), lru_cache(256)(self._newest_relative)

    @property
    def bills_after_hang_up(self) -> bool:
        written = self._provider.bills_after_hang_up
        return self._sellers[0].id in _BILL_AFTER_HANG_UP if written is None else written

    def pricing(self, model: str, tier: Tier, *, is_tool: bool = False) -> Pricing:
        """A glob that was written for the models that an agent calls is not meant for one behind a tool."""
        # Listed prices change with the date, and some with the hour.
        now = datetime.now(UTC).replace(second=0, microsecond=0)
        return self._pricings(model, frozenset(tier.items()), now, is_tool)

    def _look_up(self, model: str, selectors: frozenset[tuple[str, str]], time: datetime, is_tool: bool) -> Pricing:
        # As in Google's `models/gemini-2.5-pro`, and OpenRouter's `openai/gpt-5:nitro`.
        names, tier = (model, re.sub(r"^models/|:[a-z]+$", "", model)), dict(selectors)
        own, clusters = (_written(prices, names, is_tool) for prices in (self._own, self._clusters))
        listed = next(self._search(names, is_on_vertex=tier.get("platform") == "vertex"), None)
        # An unlisted model's written prices scale as those of its family do.
        guess = (
            None if listed or not (own or clusters or self._provider.estimates_unpriced) else self.relative(names[1])
        )
        if not ((like := listed or guess) or own or clusters):
            return Pricing()
        if like and tier.get("platform") == "vertex":
            time = _ON_VERTEX_AS_OF.get(like.id, time)
        standard, in_tier = (rates.listed(like, time, one) if like else {} for one in ({}, tier))
        known = {selector for one in like.price_variants or () for selector in one.when.items()} if like else set()
        factor, guessed_tiers = surcharge(like.id if like else model, dict(selectors - known))
        written = [rates.rescaled(in_tier, standard, price) for price in (own, clusters) if price]
        is_guess = bool(guess) and not written
        if not written or (self._has_floor and listed and not clusters):
            written.append(in_tier)
        return Pricing(
            [rates.price(one, factor) for one in (written if self._has_floor else written[:1])],
            listed.context_window if listed else like.context_window if like and is_guess else None,
            is_written=bool(own or clusters),
            guessed_from=like.id if like and is_guess else None,
            guessed_tiers=guessed_tiers,
        )

    def _search(self, names: Sequence[str], *, is_on_vertex: bool) -> Iterator[ModelInfo]:
        sellers = [*self._sellers_named("google" if is_on_vertex and self._is_proxy else ""), *self._sellers]
        prefix, _, rest = names[1].rpartition("/")
        if prefix and self._is_proxy:
            # As in `anthropic/claude-haiku-4.5`. What its maker gives away is not free at whoever hosts it.
            found = self._find(rest, [*self._sellers_named(prefix), *sellers])
            yield from (model for model in found if rates.listed(model, datetime.now(UTC), {}))
        else:
            yield from (model for name in names for model in self._find(name, sellers))

    def _find(self, name: str, sellers: Sequence[Provider]) -> Iterator[ModelInfo]:
        found = (seller.find_model(name, all_providers=self._snapshot.providers) for seller in sellers)
        return (model for model in found if model and model.prices)

    def _sellers_named(self, name: str) -> list[Provider]:
        try:
            return [self._snapshot.find_provider(None, name, None)] if name else []
        except LookupError:
            return []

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
    used = [
        (key, rate)
        for price in prices
        for key, rate in price.items()
        if key.endswith("_mtok") and rate is not None and not any(word in key for word in unused)
    ]
    inputs = [rate for key, rate in used if not key.startswith("output")]
    outputs = [rate for key, rate in used if key.startswith("output")]
    starts = {tier.start for _, rate in used if isinstance(rate, TieredPrices) for tier in rate.tiers}
    return Tariff(
        tuple(
            Rate(start, rates.dearest(inputs, start), rates.dearest(outputs, start)) for start in sorted({0, *starts})
        ),
        fee=max(price.get("requests_kcount") or Decimal(0) for price in prices) / 1000,
    )


def _by_model(prices: list[PricePlan]) -> dict[str, PricePlan]:
    return {price.model: price for price in prices}


def _written(prices: Mapping[str, PricePlan], names: Sequence[str], is_exact: bool) -> PricePlan | None:
    return next(filter(None, (prices.get(name) if is_exact else best_match(prices, name) for name in names)), None)


def _family_and_version(model: str) -> tuple[list[str], list[int]]:
    # Without a seller's suffix, as in `-v1:0`. A long number is a date.
    name = re.sub(r"-v\d+(:\d+)?$", "", bare_name(model))
    words = [word for word in re.findall("[a-z]{2,}", name) if word not in _NOT_OF_THE_FAMILY]
    return words, [int(number) for number in re.findall(r"\d+", name) if len(number) < 3]
