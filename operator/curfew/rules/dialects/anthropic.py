"""Anthropic's Messages API."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.wire.base import encode
from curfew.rules.dialects.base import (
    Cap,
    Content,
    Count,
    Dialect,
    Endpoint,
    Intent,
    Route,
    RouteAccess,
    ToolResult,
    Wording,
    classify_unknown,
    other_route,
    segments_of,
    tier_of,
    unused_cache_rates,
)
from curfew.rules.dialects.document import Document
from curfew.rules.dialects.reading import (
    NOTHING,
    BilledUsage,
    Reading,
    Step,
    ToolUse,
    count_at,
    extract,
    reader,
    text_bytes,
)

ERROR_TYPES = {
    400: "invalid_request_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    426: "invalid_request_error",
    502: "api_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_LEAST_THINKING_BUDGET = 1024
_OPEN_ENDED = ("container", "compaction", "thread", "resumption", "mcp_servers", "fallbacks")
# The agent runs these, but their definitions are the provider's.
_BUILT_IN_TOOLS = ("bash", "text_editor", "memory", "computer", "browser")
_TEXTS = ("", "text", "search_result", "thinking", "redacted_thinking", "tool_use", "tool_result", "server_tool_use")
# The counting endpoint refuses any other member.
_COUNTED = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config")
_COUNTING = "messages/count_tokens"


class _Block(msgspec.Struct):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Raw = NOTHING


class _Delta(msgspec.Struct):
    text: Raw = NOTHING
    thinking: Raw = NOTHING
    partial_json: str = ""
    stop_reason: Any = None


class _Event(msgspec.Struct):
    """A message, or an event of its stream."""

    type: Any = None
    index: int = 0
    error: Any = None
    usage: dict[str, Any] | None = None
    content: list[_Block] | None = None
    content_block: _Block | None = None
    delta: _Delta | None = None
    message: "_Event | str | None" = None


_read = reader(_Event)


class MessagesReading(Reading):
    def __init__(self) -> None:
        super().__init__()
        self._usage: dict[str, Any] = {}
        self._open_uses: dict[int, ToolUse] = {}

    def whole(self, data: bytes, headers: Mapping[str, str]) -> None:
        message = _read(data)
        self._note(message.usage, is_final=True)
        self.has_failed = bool(message.error)
        for block in message.content or ():
            if block.type == "tool_use":
                self.tool_uses.append(ToolUse(block.id, block.name, bytearray(block.input)))

    def frame(self, name: bytes, data: bytes) -> Step:
        event = _read(data)
        if event.error or event.type == "error" or name == b"error":
            self.fail()
        elif event.type == "content_block_delta" and (delta := event.delta):
            arguments = delta.partial_json.encode()
            self.content_bytes += text_bytes(delta.text, delta.thinking) + len(arguments)
            if use := self._open_uses.get(event.index):
                use.arguments += arguments
        elif event.type == "content_block_start" and (block := event.content_block):
            self.used_hosted_tool |= block.type.endswith("_tool_use")
            if block.type == "tool_use":
                self._open_uses[event.index] = ToolUse(block.id, block.name)
        elif event.type == "content_block_stop" and event.index in self._open_uses:
            self.tool_uses.append(self._open_uses.pop(event.index))
        elif event.type == "message_start" and isinstance(event.message, _Event):
            self._note(event.message.usage, is_final=False)
        elif event.type == "message_delta":
            self._note(event.usage, is_final=bool(event.delta and event.delta.stop_reason))
        elif event.type == "message_stop":
            self.is_over = True
        return Step.PING if event.type == "ping" else Step.SEND

    def usage(self) -> list[BilledUsage]:
        """The totals leave out passes such as a compaction or an advisor's, which are billed all the same."""
        listed = self._usage.get("iterations")
        passes = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
        parts = [
            BilledUsage(_counts(one), model if isinstance(model := one.get("model"), str) else None) for one in passes
        ]
        if not any(one.get("type") in ("message", "fallback_message") for one in passes):
            return [BilledUsage(_counts(self._usage)), *parts]
        return [
            *parts,
            BilledUsage(Counter(web_searches=count_at(self._usage, "server_tool_use", "web_search_requests"))),
        ]

    def _note(self, usage: dict[str, Any] | None, *, is_final: bool) -> None:
        if usage:
            self._usage |= {name: count for name, count in usage.items() if count}
            self.has_final_usage, self.tier = is_final, tier_of(speed=self._usage.get("speed"))


def _counts(usage: dict[str, Any]) -> Counter[str]:
    return extract("anthropic", "default", {"usage": {"input_tokens": 0, "output_tokens": 0} | usage})


class Messages(Endpoint):
    items = "messages"
    settings = (
        *("max_tokens", "stream", "temperature", "top_p", "top_k", "stop_sequences", "metadata", "service_tier"),
        *("speed", "cache_control", "inference_geo", "diagnostics"),
    )
    framed = ("tools", "output_config", "output_format")
    nested = ("content", "system")

    def describe(self, request: Document, route: Route, body: bytes) -> Intent:
        fallbacks = [one for one in request.objects("fallbacks") if one.members]
        attempts, advisors = [request, *fallbacks], list(_advisors(request))
        caps = [cap for one in attempts if (cap := one.count("max_tokens")) is not None]
        # To Anthropic a cap of 0 means no output.
        asked = max(caps) if "max_tokens" in request and min(caps) >= 0 else None
        least = least_cap(*attempts)
        for advisor in advisors:
            advisor.count("max_tokens")  # Refuses now what `write_cap` could not lower.
        return Intent(
            model=route.model or request.text("model"),
            other_models=tuple(one.text("model") for one in (*fallbacks, *advisors)),
            cap=Cap(asked, least, len(attempts) + len(advisors)),
            is_streamed=route.is_streamed or request.flag("stream"),
            is_open_ended=any(name in request for name in _OPEN_ENDED)
            or b"compact" in request.raw("context_management"),
            tier=tier_of(speed=max(one.text("speed") == "fast" for one in attempts) and "fast"),
            unused_rates=unused_cache_rates(body, b'"cache_control"'),
        )

    def classify(self, part: Document) -> Content:
        kind = part.text("type")
        if kind in _TEXTS:
            return Content.TEXT
        if kind == "document":
            return Content.FRAMED_TEXT if part.object("source").text("type") == "text" else Content.UNSEEN
        return Content.IMAGE if kind == "image" else classify_unknown(part)

    def classify_tool(self, tool: Document) -> Content:
        if (kind := tool.text("type")) in ("", "custom"):
            return Content.TEXT
        return Content.UNSEEN if kind.startswith(_BUILT_IN_TOOLS) else Content.HOSTED_TOOL

    def write_cap(self, request: Document, intent: Intent, tokens: int) -> None:
        request.lower("max_tokens", tokens)
        lower_thinking(request, request.count("max_tokens") or tokens)
        if not intent.other_models:
            return
        if any(one.members for one in request.objects("fallbacks")):
            fallbacks = list(request.objects("fallbacks"))
            for fallback in fallbacks:
                if "max_tokens" in fallback:
                    fallback.lower("max_tokens", tokens)
                lower_thinking(fallback, tokens)
            request.set("fallbacks", fallbacks)
        if any(_advisors(request)):
            tools = list(request.objects("tools"))
            for advisor in filter(_is_advisor, tools):
                advisor.lower("max_tokens", max(tokens, _LEAST_THINKING_BUDGET))
            request.set("tools", tools)

    def reading(self, request: Document, intent: Intent) -> Reading:
        return MessagesReading()

    def count(self, request: Document, route: Route) -> Count | None:
        body = encode({name: request.members[name] for name in _COUNTED if name in request.members})
        return Count(Route(name=_COUNTING, path=f"{route.path}/count_tokens"), body, "input_tokens")

    def tool_results(self, item: Document, awaited: Collection[str]) -> Iterator[ToolResult]:
        for block in item.objects("content"):
            if block.text("type") == "tool_result":
                yield ToolResult(block.text("tool_use_id"), block.raw("content"), block.get("is_error") is True)


def least_cap(*requests: Document) -> int:
    budgets = [request.object("thinking").count("budget_tokens") for request in requests]
    return _LEAST_THINKING_BUDGET + 1 if any(budgets) else 1


def lower_thinking(request: Document, cap: int) -> None:
    """The API refuses a thinking budget that is not below the cap."""
    thinking = request.object("thinking")
    if (thinking.count("budget_tokens") or 0) >= cap > _LEAST_THINKING_BUDGET:
        thinking.set("budget_tokens", max(_LEAST_THINKING_BUDGET, cap // 2))
        request.set("thinking", thinking)


def _is_advisor(tool: Document) -> bool:
    return tool.text("type").startswith("advisor")


def _advisors(request: Document) -> Iterator[Document]:
    return filter(_is_advisor, request.objects("tools"))


class Anthropic(Dialect):
    sellers = ("anthropic", "openai")
    metered = "messages"
    query = {"beta": "true"}

    def default_url(self) -> str:
        return "https://api.anthropic.com"

    def variables(self, url: str, key: str) -> dict[str, str]:
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key}

    def key_header(self) -> tuple[str, str]:
        return "X-Api-Key", ""

    def route(self, method: str, path: str) -> Route | None:
        # Some clients take the base URL to include `/v1`.
        if not path.startswith(("v1/", "messages", "models")):
            return None
        name = path.removeprefix("v1/")
        segments, path = segments_of(name), f"{self.root}/v1/{name}"
        if (method, name) == ("POST", "messages"):
            return Route(name=name, path=path, endpoint=Messages())
        if (method, name) == ("POST", _COUNTING):
            return Route(name=name, path=path, access=RouteAccess.ESSENTIAL)
        return other_route(method, segments, path)

    def error(self, status: int, message: str, code: str | None) -> Wording:
        body = encode({"type": "error", "error": {"type": ERROR_TYPES[status], "message": message, "code": code}})
        return Wording(status, body, b"event: error\ndata: %b\n\n" % body)


DIALECT = Anthropic
