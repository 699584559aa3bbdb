"""One metered request: its worst case, and the body that keeps it to that."""

from collections.abc import Generator
from dataclasses import replace

from curfew.api.wire.amounts import Ceilings
from curfew.api.wire.plan import ProviderPlan
from curfew.gateway.models.prices import PriceList, tariff
from curfew.rules.bills import caps
from curfew.rules.bills.prompts import FRAMING_TOKENS, Prompts, Size
from curfew.rules.bills.reservation import Demand
from curfew.rules.bills.tiers import without_discounts
from curfew.rules.dialects.base import Count, Endpoint, Route
from curfew.rules.dialects.document import BadRequest, Document, elements
from curfew.rules.run.meter import Bill

MAX_MODEL_LENGTH = 256
MAX_MODELS = 16
MAX_ITEMS = 100_000
# Each may begin a value, and a value in memory is many times its size in JSON.
MAX_COMMAS = 1_000_000
# Set aside for input that a request does not show. The dearest image known, on gpt-4o-mini, is 48,169 tokens.
IMAGE_ALLOWANCE = 50_000
ASSUMED_CONTEXT_WINDOW = 200_000
# For each file of a batch of embeddings, where the model's window is not listed, and for each image of one.
BATCH_FILE_TOKENS, BATCH_IMAGE_TOKENS = 8192, 2048
# Below so many uncounted bytes, a count would save next to nothing.
_WORTH_COUNTING = 1024
_BAD_NAME = f"model must be a name of {MAX_MODEL_LENGTH} characters at most"
_MEDIA_RATES = ("input_audio", "input_image", "input_video")


class Estimate:
    """`read` must have run to its end before anything else is used."""

    def __init__(
        self,
        endpoint: Endpoint,
        route: Route,
        provider: ProviderPlan,
        prices: PriceList,
        prompts: Prompts,
        *,
        takes_cap: bool = True,
    ) -> None:
        self.endpoint, self.route, self._takes_cap = endpoint, route, takes_cap
        self.provider, self.prices, self.prompts = provider, prices, prompts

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
        name = self._model_name()
        model = self.provider.deployments.get(name, name)
        self.is_deployment = model != name
        self.intent = intent = self.endpoint.describe(self._request, self.route, model, body)
        self.models, self.tier = self._all_models(), without_discounts({**self.route.tier, **intent.tier})
        self._places, fixed = self.endpoint.cap_places(self._request, intent), self.endpoint.fixed_output
        self._cap = caps.read_cap(self._request, self._places) if self._places else caps.Cap(fixed, fixed)
        self.prompt = yield from self.prompts.measure(self.endpoint, self._request, self.items, intent)
        self._asked_members, self._tried_members = set(self._request.members), set[str]()
        self.pricings = {model: self.prices.pricing(model, self.tier) for model in self.models}
        self.demand = self._demand()
        self.reading = self.endpoint.reading(self._request, intent)

    def count_needed(self, free: Ceilings) -> Count | None:
        """A count is the last resort, since it takes a round trip and its provider calls it an estimate."""
        prompt = self.prompt
        is_loose = self.demand.allowance > 0 or prompt.size.tokens - prompt.counted > _WORTH_COUNTING
        if not prompt.marks or prompt.size.has_hosted_tool or not is_loose or self.demand.fits(free):
            return None
        return self.endpoint.count(self._request, self.route)

    def take_count(self, tokens: int) -> None:
        with_margin = tokens + tokens // 50 + FRAMING_TOKENS
        if tokens and (self.demand.allowance or with_margin < self.prompt.size.tokens):
            self.prompt = replace(self.prompt, size=Size(with_margin))
            self.demand = self._demand()

    def take_body(self, reservation: Bill, ceilings: Ceilings) -> bytes:
        request, body = self._request, self._body
        self._request, self._body, self.items = Document(None), b"", []
        cap = reservation.output_cap or self.demand.cap
        if self._places and cap and not self.demand.is_capless and (ceilings.limits_models or cap != self._cap.asked):
            caps.write_cap(request, self._places, self._cap, cap)
        return request.encode() if request.is_changed else body

    def amend(self, sent: Document, complaint: str) -> caps.Amendment:
        """Takes back a change of Curfew's that the provider complains of."""
        self.endpoint.amend(sent, self._asked_members, complaint)
        self._tried_members.update(sent.members)
        if sent.is_changed or not self._places:
            return caps.Amendment.NONE
        # A name that the agent chose itself is not ours to change.
        is_agents = self._asked_members & set(sent.members) & set(self._places.spellings)
        tried = self._places.spellings if is_agents else self._tried_members
        return caps.amend_cap(sent, self._places, self._cap, tried, complaint)

    @property
    def writes(self) -> bool:
        return bool(self._places or self.endpoint.fixed_output)

    def _model_name(self) -> str:
        """A stored prompt may name the model, and a server of one model needs no name."""
        if not isinstance(name := self._request.get("model"), str | None):
            raise BadRequest(_BAD_NAME)
        return self.route.model or name or ""

    def _all_models(self) -> list[str]:
        names = (self.intent.model, *self.intent.other_models)
        if max(map(len, names)) > MAX_MODEL_LENGTH:
            raise BadRequest(_BAD_NAME)
        if len(names) > MAX_MODELS:
            raise BadRequest(f"a request may name {MAX_MODELS} models at most")
        return [names[0], *(self.provider.deployments.get(name, name) for name in names[1:])]

    def _demand(self) -> Demand:
        window = self.pricings[self.models[0]].context_window
        input_tokens, allowance = self._input(window)
        cap, most = self._cap, self.provider.max_output_tokens
        default = min(filter(None, (caps.default_cap(self.models[0]), most)), default=caps.DEFAULT_CAP)
        if window:
            # Input and cap must fit the window together, but the size is only a bound, and may pass it.
            default = min(default, max(window - input_tokens, window // 16))
        asked, is_capless = cap.asked, not self._takes_cap and cap.asked is None
        if is_capless:
            asked = caps.MOST_OUTPUT
        elif most:
            asked = min(default if asked is None else asked, max(most, cap.least))
        unused = self.intent.unused_rates + (() if self.prompt.has_media else _MEDIA_RATES)
        is_priced = all(pricing.prices for pricing in self.pricings.values())
        return Demand(
            input_tokens=input_tokens,
            allowance=allowance,
            cap=asked,
            is_cap_ours=asked != cap.asked and not is_capless,
            is_capless=is_capless,
            choices=self.intent.choices,
            least_cap=cap.least,
            default_cap=default,
            tariff=tariff(*self.pricings.values(), unused=unused) if is_priced else None,
        )

    def _input(self, window: int | None) -> tuple[int, int]:
        """The tokens that must fit, and an allowance for those that the request does not show."""
        size = self.prompt.size
        if self.endpoint.is_batch:
            return size.tokens + size.unknowns * (window or BATCH_FILE_TOKENS) + size.images * BATCH_IMAGE_TOKENS, 0
        most = window or ASSUMED_CONTEXT_WINDOW
        return size.tokens, most if size.unknowns or size.has_hosted_tool else min(most, size.images * IMAGE_ALLOWANCE)
