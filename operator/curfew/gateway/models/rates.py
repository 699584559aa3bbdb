"""Arithmetic on a model's rates, which have genai-prices' names and may rise with the size of the prompt."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal

from genai_prices.types import ModelInfo, ModelPrice, Tier, TieredPrices, Usage

from curfew.api.wire.plan import PricePlan

AnyRate = Decimal | TieredPrices
Rates = dict[str, AnyRate]

_MILLION = 1_000_000
_ONE = Decimal(1)
# Anthropic's hour-long cache writes and OpenAI's 12-hour ones both cost twice the input.
_LONG_WRITE_FACTOR = Decimal(2)
# For a model of which nothing is listed: no cache costs more than this, beside its input.
_UNLISTED: Rates = {"input_mtok": _ONE, "output_mtok": _ONE, "cache_write_mtok": Decimal("1.25")}
_MODALITIES = ("text", "audio", "image", "video")
# Each with the counts that are parts of it and may have a rate of their own.
_PLAIN_UNITS = {
    "input": ("cache_read", "cache_write"),
    "cache_read": (),
    "cache_write": ("cache_write_1h",),
    "cache_write_1h": (),
    "output": (),
}
_PLAIN_RATES = frozenset((*(f"{unit}_mtok" for unit in _PLAIN_UNITS), "web_searches_kcount", "storage_searches_kcount"))


def listed(model: ModelInfo, time: datetime, tier: Mapping[str, str]) -> Rates:
    return {key: rate for key, rate in vars(model.get_prices(time, tier)).items() if rate is not None}


def rescaled(in_tier: Rates, standard: Rates, written: PricePlan) -> Rates:
    """The rates of a tier, had the list's standard ones been those that are written."""
    if not _base(standard.get("input_mtok")):
        in_tier = standard = _UNLISTED
    named = {
        "input_mtok": written.input_usd_per_million_tokens,
        "output_mtok": written.output_usd_per_million_tokens,
        "cache_read_mtok": written.cache_read_usd_per_million_tokens,
        "cache_write_mtok": written.cache_write_usd_per_million_tokens,
    }
    # What the list lacks goes by its input.
    lacking = [key for key, rate in named.items() if rate is not None and not _base(standard.get(key))]
    in_tier, standard = (one | dict.fromkeys(lacking, one["input_mtok"]) for one in (in_tier, standard))
    scaled = dict(in_tier)
    for key in (key for key in in_tier if key.endswith("_mtok")):
        like = key if named.get(key) is not None else "output_mtok" if key.startswith("output") else "input_mtok"
        scaled[key] = _times(in_tier[key], named[like] or Decimal(0), _base(standard[like]))
    return scaled


def price(rates: Rates, factor: Decimal) -> ModelPrice:
    """Fees are the same in every tier."""
    rates = {key: _times(rate, factor) if key.endswith("_mtok") else rate for key, rate in rates.items()}
    if "cache_write_mtok" in rates and "input_mtok" in rates:
        rates.setdefault("cache_write_1h_mtok", _times(rates["input_mtok"], _LONG_WRITE_FACTOR))
    # genai-prices wants a rate for each pair of a modality and a use of the cache that have rates of their own.
    for modality in (one for one in _MODALITIES if f"input_{one}_mtok" in rates):
        for use in (one for one in ("read", "write", "write_1h") if f"cache_{one}_mtok" in rates):
            rates.setdefault(f"cache_{modality}_{use}_mtok", rates[f"cache_{use}_mtok"])
    return ModelPrice(**rates)


def cost(price: ModelPrice, counts: Mapping[str, int]) -> Decimal:
    """Raises ValueError where the counts contradict each other."""
    rates = vars(price)
    if not (rates.keys() <= _PLAIN_RATES and "input_mtok" in rates):
        return price.calc_price(Usage(**counts))["total_price"]
    # The library checks its rates anew for each call, which takes a third of all that Curfew does for one.
    total, size = Decimal(0), counts.get("input_tokens", 0)
    for unit, parts in _PLAIN_UNITS.items():
        if (rate := rates.get(f"{unit}_mtok")) is not None:
            in_parts = sum(counts.get(f"{part}_tokens", 0) for part in parts if f"{part}_mtok" in rates)
            if (tokens := counts.get(f"{unit}_tokens", 0) - in_parts) < 0:
                raise ValueError(f"the parts of {unit} are more than all of it")
            tiers = rate.tiers if isinstance(rate, TieredPrices) else []
            total += tokens * next((tier.price for tier in reversed(tiers) if size > tier.start), _base(rate))
    return total / _MILLION


def dearest(rates: Iterable[AnyRate], above: int) -> Decimal:
    """For one token, in all tiers so far, so that a bound on the input is a bound on the cost too."""
    most = Decimal(0)
    for rate in rates:
        tiers = rate.tiers if isinstance(rate, TieredPrices) else []
        most = max(most, _base(rate), *(tier.price for tier in tiers if tier.start <= above))
    return most / _MILLION


def _base(rate: AnyRate | None) -> Decimal:
    return rate.base if isinstance(rate, TieredPrices) else rate or Decimal(0)


def _times(rate: AnyRate, factor: Decimal, divisor: Decimal = _ONE) -> AnyRate:
    if isinstance(rate, TieredPrices):
        tiers = [Tier(tier.start, tier.price * factor / divisor) for tier in rate.tiers]
        return TieredPrices(rate.base * factor / divisor, tiers)
    return rate * factor / divisor
