"""One metered request: its worst case, the body that keeps it to that, and its bill."""

import math
from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from decimal import Decimal

from curfew.api.wire.amounts import Ceilings
from curfew.api.wire.plan import ProviderPlan
from curfew.gateway.models.prices import PriceList, Pricing, tariff
from curfew.rules.bills.prompts import FRAMING_TOKENS, Prompts, Size
from curfew.rules.bills.reservation import Demand
from curfew.rules.dialects.base import Count, Endpoint, Route
from curfew.rules.dialects.document import BadRequest, Document, elements
from curfew.rules.dialects.reading import BilledUsage
from curfew.rules.run.meter import Bill

MAX_MODEL_LENGTH = 256
MAX_MODELS = 16
MAX_ITEMS = 100_000
# Each may begin a value, and a value in memory is many times its size in JSON.
MAX_COMMAS = 1_000_000
# Set aside for input that a request does not show. The dearest image known, on gpt-4o-mini, is 48,169 tokens.
IMAGE_ALLOWANCE = 50_000
ASSUMED_CONTEXT_WINDOW = 200_000
# For a request with no cap, to a model whose maximum is not known.
DEFAULT_CAP = 4096
# How fast a model is taken to write while it shows nothing, as when it thinks.
TOKENS_A_SECOND = 250
# Below so many uncounted bytes, a count would save next to nothing.
_WORTH_COUNTING = 1024
_MEDIA_RATES = ("input_audio", "input_image", "input_video")


class Estimate:
    """`read` must have run to its end before anything else is used."""

    def __init__(
        self, endpoint: Endpoint, route: Route, provider: ProviderPlan, prices: PriceList, prompts: Prompts
    ) -> None:
        self.endpoint, self._route = endpoint, route
        self._provider, self._prices, self._prompts = provider, prices, prompts

    def read(self, body: bytes) -> Generator[None, None, None]:
        """Yields often. Raises BadRequest, or RecursionError where the body is nested beyond reason."""
        if len(body) > 2 * MAX_COMMAS and body.count(b",") > MAX_COMMAS:
            raise BadRequest(f"the body may have {MAX_COMMAS} commas at most")
        yield
        self._body, self._request = body, Document.of_body(body)
        yield
        self.items = elements(self._request.members.get(self.endpoint.items))
        if len(self.items) > MAX_ITEMS:
            raise BadRequest(f"{self.endpoint.items} may have {MAX_ITEMS} items at most")
        yield
        self.intent = intent = self.endpoint.describe(self._request, self._route, body)
        self.models = self._name_models()
        self._prompt = yield from self._prompts.measure(self.endpoint, self._request, self.items, intent)
        self.asked_members = set(self._request.members)
        self.pricings = {model: self._prices.pricing(model, intent.tier) for model in self.models}
        self.demand = self._demand()
        self.reading = self.endpoint.reading(self._request, intent)

    def count_needed(self, free: Ceilings) -> Count | None:
        """A count is the last resort, since it takes a round trip and its provider calls it an estimate."""
        prompt = self._prompt
        is_loose = self.demand.allowance > 0 or prompt.size.tokens - prompt.counted > _WORTH_COUNTING
        if not prompt.marks or prompt.size.has_hosted_tool or not is_loose or self.demand.fits(free):
            return None
        return self.endpoint.count(self._request, self._route)

    def take_count(self, tokens: int) -> None:
        with_margin = tokens + tokens // 50 + FRAMING_TOKENS
        if tokens and (self.demand.allowance or with_margin < self._prompt.size.tokens):
            self._prompt = replace(self._prompt, size=Size(with_margin))
            self.demand = self._demand()

    def take_body(self, reservation: Bill, ceilings: Ceilings) -> bytes:
        request, body = self._request, self._body
        self._request, self._body, self.items = Document(None), b"", []
        cap = reservation.output_cap or self.demand.cap
        if cap and (ceilings.limits_models or cap != self.intent.cap.asked):
            self.endpoint.write_cap(request, self.intent, cap)
        return request.encode() if request.is_changed else body

    def bill(self, reservation: Bill, seconds_open: float, *, was_hung_up: bool) -> Bill | None:
        """What the call costs if it ends now. None is its whole reservation."""
        reading, parts = self.reading, self.reading.usage()
        total = sum((part.counts for part in parts), Counter[str]())
        # A server that does not count sends zeros.
        if reading.has_final_usage and total["input_tokens"]:
            self._remember(total["input_tokens"], total["output_tokens"])
            return self._priced(parts, reading.stated_cost)
        works_on = self.intent.is_background or (was_hung_up and self._prices.bills_after_hang_up)
        if works_on or not self.intent.is_streamed:
            return None
        by_time = math.ceil(seconds_open * TOKENS_A_SECOND) * self.intent.cap.choices
        output = max(reading.content_bytes, by_time, total["output_tokens"])
        output = min(output, reservation.output_tokens or output)
        has_grown = reading.used_hosted_tool or self.intent.is_open_ended
        if total["input_tokens"] and not has_grown:
            parts[0].counts["output_tokens"] += max(0, output - total["output_tokens"])
            bill = self._priced(parts, None)
        else:
            size = self._prompt.size
            bound = reservation.input_tokens if has_grown or size.images or size.unknowns else size.tokens
            cost = self.demand.tariff.cost(bound, output) if self.demand.tariff else None
            bill = Bill(input_tokens=bound, output_tokens=output, cost_usd=cost)
        bill.is_estimate = True
        return bill

    def _name_models(self) -> list[str]:
        """A stored prompt may name the model, and a server of one model needs no name."""
        names = (self.intent.model, *self.intent.other_models)
        if not isinstance(self._request.get("model"), str | None) or max(map(len, names)) > MAX_MODEL_LENGTH:
            raise BadRequest(f"model must be a name of {MAX_MODEL_LENGTH} characters at most")
        if len(names) > MAX_MODELS:
            raise BadRequest(f"a request may name {MAX_MODELS} models at most")
        return [self._provider.deployments.get(name, name) for name in names]

    def _demand(self) -> Demand:
        size, cap, most = self._prompt.size, self.intent.cap, self._provider.max_output_tokens
        window = self.pricings[self.models[0]].context_window
        most_unseen = window or ASSUMED_CONTEXT_WINDOW
        default = min(filter(None, (cap.default, most)), default=DEFAULT_CAP)
        if window:
            # Input and cap must fit the window together, but the size is only a bound, and may pass it.
            default = min(default, max(window - size.tokens, window // 16))
        asked = cap.asked
        if most:
            asked = min(default if asked is None else asked, max(most, cap.least))
        unused = self.intent.unused_rates + (() if self._prompt.has_media else _MEDIA_RATES)
        is_unbounded = size.unknowns or size.has_hosted_tool
        # A provider may serve a request in its standard tier after all.
        standard = [self._prices.pricing(model, {}) for model in self.models if self.intent.tier]
        is_priced = all(pricing.prices for pricing in self.pricings.values())
        return Demand(
            input_tokens=size.tokens,
            allowance=most_unseen if is_unbounded else min(most_unseen, size.images * IMAGE_ALLOWANCE),
            cap=asked,
            is_cap_ours=asked != cap.asked,
            choices=cap.choices,
            least_cap=cap.least,
            default_cap=default,
            tariff=tariff(*self.pricings.values(), *standard, unused=unused) if is_priced else None,
        )

    def _remember(self, input_tokens: int, output_tokens: int) -> None:
        """Later requests' bounds rest on what the provider has reported."""
        self._prompts.remember(self._prompt, input_tokens)
        if self.reading.id:
            self._prompts.remember_stored(self.reading.id, input_tokens + output_tokens)
        for item_id in self.reading.item_ids:
            self._prompts.remember_stored(item_id, output_tokens)

    def _priced(self, parts: list[BilledUsage], stated_cost: Decimal | None) -> Bill:
        bill = Bill(
            input_tokens=sum(part.counts["input_tokens"] for part in parts),
            output_tokens=sum(part.counts["output_tokens"] for part in parts),
            cost_usd=stated_cost,
        )
        if stated_cost is None and self.demand.tariff:
            pricings = [self._pricing_of(part) for part in parts]
            costs = (pricing.cost(+part.counts) for pricing, part in zip(pricings, parts, strict=True))
            bill.cost_usd, bill.is_estimate = sum(costs, Decimal(0)), any(one.is_estimate for one in pricings)
        return bill

    def _pricing_of(self, part: BilledUsage) -> Pricing:
        """That of the model that did the work, where that has one."""
        tier = {**self.intent.tier, **self.reading.tier}
        asked = self._prices.pricing(self.models[0], tier)
        # An answer names a dated form of the model, which a written price need not match.
        model = part.model or (None if asked.is_written else self.reading.served_by)
        if not model or len(model) > MAX_MODEL_LENGTH:
            return asked
        if (actual := self._prices.pricing(model, tier)).prices and (part.model or not actual.guessed_from):
            return actual
        return replace(asked, is_estimate=True) if part.model else asked
