"""Reads and writes a request's output cap."""

import re
from dataclasses import dataclass
from typing import Any

from curfew.gateway.models.errors import BadRequest
from curfew.gateway.models.routes import Metered
from curfew.rules.matching import best_match

# For a request with no cap. A cap above the model's maximum is an error, so none of these is.
_DEFAULT_CAPS = {
    "gpt-4o-2024-05-13": 4096,
    "gpt-4o*": 16384,
    "gpt-*chat*": 16384,
    "gpt-4.1*": 32768,
    "gpt-[5-9]*": 32768,
    "o[134]*": 32768,
}
_DEFAULT_CAP = 4096
_LEAST_RESPONSES_CAP = 16
_LEAST_THINKING_BUDGET = 1024
_MAX_COUNT = 2**31
_FIELDS = {
    Metered.CHAT: ("max_completion_tokens", "max_tokens"),
    Metered.RESPONSES: ("max_output_tokens",),
    Metered.MESSAGES: ("max_tokens",),
    Metered.EMBEDDINGS: (),
}
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-(?!oss)|chatgpt-|o\d)")
_OPENAI_HOSTS = (".openai.com", ".azure.com")


@dataclass(frozen=True, slots=True)
class Cap:
    asked: int | None
    least: int
    choices: int
    # Where the cap must stand for the server to obey it.
    fields: tuple[str, ...]


def read_cap(endpoint: Metered, request: dict[str, Any], model: str, host: str) -> Cap:
    if endpoint is Metered.EMBEDDINGS:
        return Cap(asked=0, least=0, choices=1, fields=())
    given = {name: count for name in _FIELDS[endpoint] if (count := _count(request, name)) is not None}
    fields = tuple(given) or _FIELDS[endpoint][:1]
    # To some compatible servers 0 or -1 means no limit. To Anthropic 0 means no output.
    lowest = 0 if endpoint is Metered.MESSAGES else 1
    asked = max(given.values()) if given and min(given.values()) >= lowest else None
    if endpoint is Metered.RESPONSES:
        return Cap(asked, _LEAST_RESPONSES_CAP, 1, fields)
    if endpoint is Metered.MESSAGES:
        return Cap(asked, _LEAST_THINKING_BUDGET + 1 if _thinking_budget(request) else 1, 1, fields)
    if not (_OPENAI_MODEL.match(model) or host.endswith(_OPENAI_HOSTS)):
        # Every compatible server knows the old name, and some ignore the new one without a word.
        fields = ("max_tokens",)
    return Cap(asked, 1, max(1, _count(request, "n") or 1), fields)


def default_cap(model: str, input_tokens: int, context_window: int | None) -> int:
    cap = best_match(_DEFAULT_CAPS, model) or _DEFAULT_CAP
    if context_window is None:
        return cap
    # Input and cap must fit the window together, but `input_tokens` is only a bound, and may pass it.
    return min(cap, max(context_window - input_tokens, context_window // 16))


def write_cap(endpoint: Metered, request: dict[str, Any], cap: Cap, tokens: int) -> None:
    for name in _FIELDS[endpoint]:
        given = _count(request, name)
        if name in cap.fields:
            request[name] = min(tokens, given) if given and given > 0 else tokens
        else:
            request.pop(name, None)
    if endpoint is Metered.MESSAGES and tokens != cap.asked and _thinking_budget(request) >= tokens:
        request["thinking"]["budget_tokens"] = max(_LEAST_THINKING_BUDGET, tokens // 2)


def _thinking_budget(request: dict[str, Any]) -> int:
    thinking = request.get("thinking")
    return (_count(thinking, "budget_tokens") or 0) if isinstance(thinking, dict) else 0


def _count(fields: dict[str, Any], name: str) -> int | None:
    value = fields.get(name)
    if value is None:
        return None
    if type(value) not in (int, float) or value % 1 or value > _MAX_COUNT:
        raise BadRequest(f"{name} must be a whole number, {_MAX_COUNT} at most")
    return int(value)
