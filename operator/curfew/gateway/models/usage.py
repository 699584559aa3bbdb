"""Turns each API's `usage` into the counts that genai-prices takes."""

from collections import Counter
from typing import Any

from curfew.gateway.models.readings import Item
from curfew.gateway.models.routes import Metered

_PAID_ITEMS = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}


def counts(endpoint: Metered, usage: dict[str, Any], output: list[Item]) -> Counter[str]:
    """`input_tokens` and `output_tokens` are totals, and the other counts of tokens are parts of them."""
    if endpoint is not Metered.MESSAGES:
        paid = Counter(_PAID_ITEMS[kind] for item in output if (kind := str(item.type)) in _PAID_ITEMS)
        names = ("input", "output") if endpoint is Metered.RESPONSES else ("prompt", "completion")
        return _openai(usage, *names) + paid
    # The totals leave out passes such as a compaction, which are billed all the same.
    passes = usage.get("iterations")
    return _anthropic(usage) | sum(map(_anthropic, passes if isinstance(passes, list) else ()), Counter[str]())


def _openai(usage: Any, read: str, written: str) -> Counter[str]:
    input_tokens = _count(usage, f"{read}_tokens")
    return Counter(
        input_tokens=input_tokens,
        # Some compatible servers count reasoning in the total alone.
        output_tokens=max(_count(usage, f"{written}_tokens"), _count(usage, "total_tokens") - input_tokens),
        cache_read_tokens=_count(usage, f"{read}_tokens_details", "cached_tokens"),
        cache_write_tokens=_count(usage, f"{read}_tokens_details", "cache_write_tokens"),
        input_audio_tokens=_count(usage, f"{read}_tokens_details", "audio_tokens"),
        output_audio_tokens=_count(usage, f"{written}_tokens_details", "audio_tokens"),
        output_reasoning_tokens=_count(usage, f"{written}_tokens_details", "reasoning_tokens"),
    )


def _anthropic(usage: Any) -> Counter[str]:
    read, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
    return Counter(
        input_tokens=_count(usage, "input_tokens") + read + written,
        output_tokens=_count(usage, "output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=_count(usage, "cache_creation", "ephemeral_1h_input_tokens"),
        web_searches=_count(usage, "server_tool_use", "web_search_requests"),
    )


def _count(value: Any, *path: str) -> int:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return int(value) if isinstance(value, int | float) and 0 < value < 2**40 else 0
