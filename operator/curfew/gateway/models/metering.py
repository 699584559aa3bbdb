"""One metered request: its worst case, the body that keeps it to that, and its bill."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import msgspec

from curfew.api.wire import Ceilings, encode
from curfew.gateway.models import caps, usage
from curfew.gateway.models.errors import BadRequest
from curfew.gateway.models.prices import PriceList
from curfew.gateway.models.readings import ChatReading, MessagesReading, Reading, ResponsesReading
from curfew.gateway.models.routes import COUNTERS, Metered
from curfew.rules.meter import Bill
from curfew.rules.prompts import FRAMING_TOKENS, Prompts, Size
from curfew.rules.reservation import Demand

MAX_MODEL_LENGTH = 256
MAX_ITEMS = 100_000
# Each may begin a value, and a value in memory is many times its size in JSON.
MAX_SEPARATORS = 1_000_000
# Set aside for input that a request does not show. The dearest image known, on gpt-4o-mini, is 48,169 tokens.
IMAGE_ALLOWANCE = 50_000
ASSUMED_CONTEXT_WINDOW = 200_000
# Below so many uncounted bytes, a count would save next to nothing.
_WORTH_COUNTING = 1024


class Metering:
    def __init__(self, endpoint: Metered, body: bytes, host: str, prices: PriceList, prompts: Prompts) -> None:
        """Raises BadRequest, or RecursionError where the body is nested beyond reason."""
        self.endpoint, self._prompts = endpoint, prompts
        self.request = request = _parse(body)
        items_field = "messages" if endpoint in (Metered.CHAT, Metered.MESSAGES) else "input"
        if isinstance(items := request.get(items_field), list) and len(items) > MAX_ITEMS:
            raise BadRequest(f"{items_field} may have {MAX_ITEMS} items at most")
        self._prompt = prompts.measure(request, items_field)
        # A stored prompt may name the model, and a server of one model needs no name.
        self.model = request.get("model") or ""
        if not isinstance(self.model, str) or len(self.model) > MAX_MODEL_LENGTH:
            raise BadRequest(f"model must be a name of {MAX_MODEL_LENGTH} characters at most")
        self.is_streamed = bool(request.get("stream"))
        self.is_background = endpoint is Metered.RESPONSES and bool(request.get("background"))
        self._cap = caps.read_cap(endpoint, request, self.model, host)
        self._pricing = prices.pricing(self.model, datetime.now(UTC))
        self._context = _price_context(request.get("service_tier"), request.get("speed"))
        self.demand = self._demand()
        self.reading = self._start_reading()

    def needs_count(self, room: Ceilings) -> bool:
        """A count is the last resort, since it takes a round trip and its provider calls it an estimate."""
        prompt = self._prompt
        is_loose = self.demand.allowance > 0 or prompt.size.tokens - prompt.counted > _WORTH_COUNTING
        return self.endpoint in COUNTERS and bool(prompt.marks) and is_loose and not self.demand.fits(room)

    def take_count(self, tokens: int) -> None:
        with_margin = tokens + tokens // 50 + FRAMING_TOKENS
        if tokens and (self.demand.allowance or with_margin < self._prompt.size.tokens):
            self._prompt = replace(self._prompt, size=Size(with_margin))
            self.demand = self._demand()

    def take_body(self, reservation: Bill, ceilings: Ceilings) -> bytes:
        """Written anew, so that the provider reads exactly what was measured."""
        request, self.request = self.request, {}
        cap = reservation.output_cap or self._cap.asked
        if cap and (ceilings.tokens is not None or ceilings.cost_usd is not None):
            caps.write_cap(self.endpoint, request, self._cap, cap)
        return encode(request)

    def bill(self, reading: Reading) -> Bill | None:
        """What the provider has reported, which later requests' bounds then rest on."""
        if not reading.usage:
            return None
        counts = usage.counts(self.endpoint, reading.usage, reading.output)
        input_tokens, output_tokens = counts["input_tokens"], counts["output_tokens"]
        if not input_tokens:
            return None  # A server that does not count sends zeros.
        self._prompts.remember(self._prompt, input_tokens)
        if reading.id:
            self._prompts.remember_stored(reading.id, input_tokens + output_tokens)
        for item in reading.output:
            if item.type in ("reasoning", "message", "function_call") and isinstance(item.id, str):
                self._prompts.remember_stored(item.id, output_tokens)
        try:
            context = self._context | _price_context(reading.service_tier, reading.usage.get("speed"))
            cost = self._pricing.cost(counts, context)
        except ValueError:
            cost = self.demand.tariff.cost(input_tokens, output_tokens) if self.demand.tariff else None
        return Bill(input_tokens=input_tokens, output_tokens=output_tokens, cost_usd=cost)

    def _demand(self) -> Demand:
        size, window = self._prompt.size, self._pricing.context_window
        most_unseen = window or ASSUMED_CONTEXT_WINDOW
        return Demand(
            input_tokens=size.tokens,
            allowance=most_unseen if size.unknowns else min(most_unseen, size.images * IMAGE_ALLOWANCE),
            cap=self._cap.asked,
            choices=self._cap.choices,
            least_cap=self._cap.least,
            default_cap=caps.default_cap(self.model, size.tokens, window),
            tariff=self._pricing.tariff(self._context, unused=self._unused_rates()),
        )

    def _unused_rates(self) -> tuple[str, ...]:
        """The dearer kinds of token that this request cannot be billed for."""
        if self.endpoint is Metered.MESSAGES:
            text = encode(self.request)
            if b'"cache_control"' not in text:
                return ("cache_write",)
            return () if b'"ttl":"1h"' in text else ("cache_write_1h",)
        outputs = () if self.request.get("modalities") else ("output_audio", "output_image", "output_video")
        return outputs if self._prompt.has_media else (*outputs, "input_audio", "input_image", "input_video")

    def _start_reading(self) -> Reading:
        if self.endpoint is Metered.RESPONSES:
            return ResponsesReading()
        if self.endpoint is Metered.MESSAGES:
            return MessagesReading()
        if self.endpoint is Metered.CHAT and self.is_streamed:
            options = self.request.get("stream_options")
            options = options if isinstance(options, dict) else {}
            self.request["stream_options"] = options | {"include_usage": True}
            return ChatReading(self._cap.choices, hides_usage=not options.get("include_usage"))
        return Reading()


def _parse(body: bytes) -> dict[str, Any]:
    if sum(map(body.count, (b",", b"[", b"{"))) > MAX_SEPARATORS:
        raise BadRequest(f"the body may have {MAX_SEPARATORS} commas and opening brackets at most")
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadRequest(f"the body must be a JSON object ({error})") from error


def _price_context(service_tier: Any, speed: Any) -> dict[str, str]:
    return {name: value for name, value in (("service_tier", service_tier), ("speed", speed)) if isinstance(value, str)}
