"""What chat completions and responses share: their content, their models' caps, and how usage is spelled."""

from collections import Counter
from decimal import Decimal
from typing import Any

from curfew.rules.call.matching import best_match
from curfew.rules.dialects.base import Content, classify_unknown, unused_cache_rates
from curfew.rules.dialects.document import Document
from curfew.rules.dialects.reading import count_at, extract

SETTINGS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "n", "stream", "stream_options", "background"),
    *("temperature", "top_p", "top_k", "seed", "stop", "frequency_penalty", "presence_penalty", "user", "store"),
    *("metadata", "client_metadata", "service_tier", "cache_control", "encoding_format", "dimensions"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "safety_identifier"),
)
# OpenAI's own, then OpenRouter's, Azure's and Groq's.
_OPEN_ENDED = (
    *("conversation", "prompt", "web_search_options", "prediction", "multi_agent"),
    *("models", "plugins", "data_sources", "compound_custom", "search_settings"),
)
_OPEN_ENDED_MODELS = ("search", "compound", ":online")
# A cap above the model's maximum is an error, so none of these is.
_DEFAULT_CAPS = {
    "gpt-4o-2024-05-13": 4096,
    "gpt-4o*": 16384,
    "gpt-*chat*": 16384,
    "gpt-4.1*": 32768,
    "gpt-[5-9]*": 32768,
    "o[134]*": 32768,
}
_DEFINED_TOOLS = ("", "function", "custom", "namespace")
# The agent runs these, but their definitions are the provider's.
_BUILT_IN_TOOLS = ("computer", "local_shell", "apply_patch")
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_MEDIA = ("file", "input_file", "input_audio", "audio", "video", "input_video", "image_generation_call")
_TEXTS = ("", "message", "text", "input_text", "output_text", "refusal", "reasoning", "reasoning_text")
_TICKS_A_DOLLAR = 10**10


def default_cap(model: str) -> int | None:
    return best_match(_DEFAULT_CAPS, model)


def is_open_ended(request: Document, model: str) -> bool:
    return (
        any(name in request for name in _OPEN_ENDED)
        or request.object("reasoning").text("mode") == "pro"
        or b"compact" in request.raw("context_management")
        or any(word in model for word in _OPEN_ENDED_MODELS)
    )


def other_models(request: Document) -> tuple[str, ...]:
    """OpenRouter's fallbacks."""
    models = request.get("models")
    return tuple(map(str, models)) if isinstance(models, list) else ()


def unused_rates(request: Document, body: bytes) -> tuple[str, ...]:
    outputs = () if "modalities" in request else ("output_audio", "output_image", "output_video")
    return (*outputs, *unused_cache_rates(body))


def classify(part: Document) -> Content:
    kind = part.text("type")
    if kind in _MEDIA or "audio" in part:
        return Content.UNSEEN
    if kind in _TEXTS or kind.endswith("_call_output"):
        return Content.TEXT
    return Content.IMAGE if kind in _IMAGES else classify_unknown(part)


def classify_tool(tool: Document) -> Content:
    if (kind := tool.text("type")) in _DEFINED_TOOLS or tool.text("execution") == "client":
        return Content.TEXT
    return Content.UNSEEN if kind.startswith(_BUILT_IN_TOOLS) else Content.HOSTED_TOOL


def counts(usage: dict[str, Any], flavor: str, read: str, written: str) -> Counter[str]:
    """`read` and `written` are the API's words for input and output."""
    found = extract("openai", flavor, {"usage": {f"{written}_tokens": 0} | usage})
    long_writes = count_at(usage, f"{read}_tokens_details", "cache_write_tokens_details", "ttl_12h_tokens")
    return found | Counter(
        # Some compatible servers count reasoning in the total alone.
        output_tokens=count_at(usage, "total_tokens") - found["input_tokens"] if found["input_tokens"] else 0,
        # DeepSeek's and Moonshot's spellings, and that of proxies in front of Anthropic.
        cache_read_tokens=max(count_at(usage, "prompt_cache_hit_tokens"), count_at(usage, "cached_tokens")),
        cache_write_tokens=count_at(usage, "cache_creation_input_tokens"),
        # The price list has one unit for long-lived writes.
        cache_write_1h_tokens=long_writes,
    )


def stated_cost(usage: dict[str, Any]) -> Decimal | None:
    """OpenRouter's `cost`, Perplexity's `cost.total_cost` or xAI's ticks."""
    cost = usage.get("cost")
    amounts: list[Any] = [cost.get("total_cost") if isinstance(cost, dict) else cost]
    if usage.get("is_byok") and isinstance(details := usage.get("cost_details"), dict):
        # With the user's own key, `cost` is only OpenRouter's fee.
        amounts.append(details.get("upstream_inference_cost"))
    if all(type(amount) in (int, float) and 0 <= amount < 10**6 for amount in amounts):
        return sum((Decimal(str(amount)) for amount in amounts), Decimal(0))
    return Decimal(ticks) / _TICKS_A_DOLLAR if (ticks := count_at(usage, "cost_in_usd_ticks")) else None
