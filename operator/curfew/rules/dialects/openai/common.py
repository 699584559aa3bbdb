"""What chat completions and responses share: their content, their thinking budgets, and how usage is spelled."""

import re
from collections import Counter
from decimal import Decimal
from typing import Any

from curfew.rules.dialects.base import Content, classify_unknown, unused_cache_rates
from curfew.rules.dialects.document import Document, Path
from curfew.rules.dialects.reading import as_object
from curfew.rules.dialects.usage import UsageFields, count_at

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
_SEARCHING_MODELS = re.compile(r"\bsearch|deep-research|compound|:online")
# As LiteLLM, OpenRouter, Google and Alibaba take them.
THINKING_BUDGETS: tuple[Path, ...] = (
    ("thinking", "budget_tokens"),
    ("reasoning", "max_tokens"),
    ("extra_body", "google", "thinking_config", "thinking_budget"),
    ("thinking_budget",),
)
# OpenAI's own counts, then those of compatible servers and proxies.
_COUNTS = """IN.cached_tokens IN.cache_write_tokens IN.audio_tokens IN.image_tokens IN.text_tokens
IN.cache_write_tokens_details.ttl_30m_tokens IN.cache_write_tokens_details.ttl_12h_tokens
OUT.reasoning_tokens OUT.audio_tokens OUT.text_tokens OUT.accepted_prediction_tokens OUT.rejected_prediction_tokens
cached_tokens num_cached_tokens prompt_cache_hit_tokens prompt_cache_miss_tokens reasoning_tokens
cache_read_input_tokens cache_creation_input_tokens IN.cache_creation_tokens IN.web_search_requests
IN.cache_creation_token_details.ephemeral_5m_input_tokens IN.cache_creation_token_details.ephemeral_30m_input_tokens
IN.cache_creation_token_details.ephemeral_1h_input_tokens IN.cache_creation_token_details.ephemeral_12h_input_tokens
cache_creation.ephemeral_5m_input_tokens cache_creation.ephemeral_1h_input_tokens
server_tool_use.web_search_requests server_tool_use_details.web_search_requests"""
_CACHE_READS = ("prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens", "cache_read_input_tokens")
_DEFINED_TOOLS = ("", "function", "custom", "namespace")
# The agent runs these, but their definitions are the provider's.
_BUILT_IN_TOOLS = ("computer", "local_shell", "apply_patch")
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_MEDIA = ("file", "input_file", "input_audio", "audio", "video", "input_video", "image_generation_call")
_TEXTS = ("", "message", "text", "input_text", "output_text", "refusal", "reasoning", "reasoning_text")
_TICKS_A_DOLLAR = 10**10


def usage_fields(read: str, written: str) -> UsageFields:
    """`read` and `written` are the API's words for input and output."""
    others = _COUNTS.replace("IN.", f"{read}_tokens_details.").replace("OUT.", f"{written}_tokens_details.")
    return UsageFields(f"{read}_tokens", f"{written}_tokens", "total_tokens", others=others)


def searches_by_itself(request: Document, model: str) -> bool:
    return "web_search_options" in request or bool(_SEARCHING_MODELS.search(model))


def is_open_ended(request: Document, model: str) -> bool:
    return (
        any(name in request for name in _OPEN_ENDED)
        or request.object("reasoning").text("mode") == "pro"
        or b"compact" in request.raw("context_management")
        or searches_by_itself(request, model)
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


def counts(usage: dict[str, Any], read: str, written: str) -> Counter[str]:
    """`usage` has only sound counts."""
    inputs, outputs = (as_object(usage.get(f"{side}_tokens_details")) for side in (read, written))
    by_lifetime = as_object(inputs.get("cache_creation_token_details") or usage.get("cache_creation"))
    found = Counter(
        input_tokens=usage.get(f"{read}_tokens", 0),
        output_tokens=usage.get(f"{written}_tokens", 0),
        input_audio_tokens=inputs.get("audio_tokens", 0),
        output_audio_tokens=outputs.get("audio_tokens", 0),
        output_reasoning_tokens=outputs.get("reasoning_tokens", 0),
        cache_read_tokens=max(inputs.get("cached_tokens", 0), *(usage.get(name, 0) for name in _CACHE_READS)),
        cache_write_tokens=max(
            inputs.get("cache_write_tokens", 0),
            inputs.get("cache_creation_tokens", 0),
            usage.get("cache_creation_input_tokens", 0),
        ),
        # The price list has one unit for long-lived writes.
        cache_write_1h_tokens=count_at(inputs, "cache_write_tokens_details", "ttl_12h_tokens")
        + by_lifetime.get("ephemeral_1h_input_tokens", 0)
        + by_lifetime.get("ephemeral_12h_input_tokens", 0),
    )
    # Some proxies leave the cache out of the input, as Anthropic does.
    cached = found["cache_read_tokens"], found["cache_write_tokens"]
    left_out = count_at(usage, "total_tokens") - found["input_tokens"] - found["output_tokens"]
    if found["input_tokens"] and (max(cached) > found["input_tokens"] or left_out == sum(cached)):
        found["input_tokens"] += sum(cached)
    return found


def searches_in(usage: dict[str, Any]) -> int:
    places = ("server_tool_use", "server_tool_use_details", "prompt_tokens_details", "input_tokens_details")
    return max((count_at(usage[place], "web_search_requests") for place in places if place in usage), default=0)


def stated_cost(usage: dict[str, Any]) -> Decimal | None:
    """OpenRouter's `cost`, Perplexity's `cost.total_cost` or xAI's ticks."""
    cost = usage.get("cost")
    amounts: list[Any] = [cost.get("total_cost") if isinstance(cost, dict) else cost]
    if usage.get("is_byok") and isinstance(details := usage.get("cost_details"), dict):
        # With the user's own key, `cost` is only OpenRouter's fee.
        amounts.append(details.get("upstream_inference_cost"))
    if all(type(amount) in (int, float) and 0 <= amount < 10**6 for amount in amounts):
        return sum((Decimal(str(amount)) for amount in amounts), Decimal(0))
    ticks = usage.get("cost_in_usd_ticks")
    return Decimal(ticks) / _TICKS_A_DOLLAR if type(ticks) is int and 0 < ticks < 10**6 * _TICKS_A_DOLLAR else None
