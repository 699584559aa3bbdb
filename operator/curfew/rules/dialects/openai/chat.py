"""Chat completions, and embeddings, whose usage has the same shape."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec import Raw

from curfew.rules.dialects.base import CapPlaces, Content, Endpoint, Intent, Route, ToolResult, tier_of
from curfew.rules.dialects.document import Document, Path
from curfew.rules.dialects.openai import common
from curfew.rules.dialects.reading import NOTHING, Reading, Step, ToolUse, as_object, reader, text_bytes
from curfew.rules.dialects.usage import BilledUsage

_CAPS = _NEW_CAP, _OLD_CAP = "max_completion_tokens", "max_tokens"
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-(?!oss)|chatgpt-|o\d)")


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: Any = None


class _ToolCall(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Message(msgspec.Struct):
    content: Raw = NOTHING
    reasoning: Raw = NOTHING
    reasoning_content: Raw = NOTHING
    refusal: Raw = NOTHING
    tool_calls: list[_ToolCall] | None = None


class _Choice(msgspec.Struct):
    index: int | None = None
    finish_reason: Any = None
    delta: _Message | None = None
    message: _Message | None = None
    # Where Moonshot reports it.
    usage: Any = None


class _Chunk(msgspec.Struct):
    """A completion, or a chunk of its stream."""

    type: Any = None
    model: Any = None
    error: Any = None
    service_tier: Any = None
    usage: Any = None
    choices: list[_Choice] | None = None
    x_groq: "_Chunk | None" = None


_read = reader(_Chunk)


class ChatReading(Reading):
    fields = common.usage_fields("prompt", "completion")

    def __init__(self, choices: int = 1, *, hides_usage: bool = False, searches: bool = False) -> None:
        super().__init__()
        self._unfinished, self._hides_usage = choices, hides_usage
        # A model that searches pays one fee for each call, and its usage does not tell.
        self.note_paid("web_searches", searches)
        # By choice, then by index.
        self._open_uses: dict[int | None, dict[int | str | None, ToolUse]] = {}

    def whole(self, data: bytes) -> None:
        self._unfinished = 0
        self._follow(answer := _read(data))
        self.is_finished = answer.choices is not None or self.has_final_usage
        self.tool_uses += [use for uses in self._open_uses.values() for use in uses.values()]

    def frame(self, name: bytes, data: bytes) -> Step:
        chunk = _read(data)
        self._follow(chunk)
        if data.startswith(b"[DONE]"):
            self.is_over = True
        elif name == b"error":
            self.fail()
        elif chunk.type in ("ping", "keepalive"):
            return Step.PING
        return Step.HIDE if self._hides_usage and chunk.usage and not (chunk.choices or chunk.error) else Step.SEND

    def parts(self, counts: dict[str, Any]) -> list[BilledUsage]:
        self.note_paid("web_searches", common.searches_in(counts))
        return [BilledUsage(common.counts(counts, "prompt", "completion"))]

    def _follow(self, chunk: _Chunk) -> None:
        if chunk.error or chunk.type == "error":
            self.fail()
        usage = chunk.usage or (chunk.x_groq.usage if chunk.x_groq else None)
        for choice in chunk.choices or ():
            usage = usage or choice.usage
            if message := choice.delta or choice.message:
                self._follow_message(choice.index, message)
            if choice.finish_reason:
                self._unfinished -= 1
                self.tool_uses += self._open_uses.pop(choice.index, {}).values()
        self.is_finished = self._unfinished <= 0
        if usage := as_object(usage):
            # Some report a running total with each chunk.
            self.reported, self.has_final_usage = usage, self.is_finished or not chunk.choices
            self.stated_cost, self.served_by = common.stated_cost(usage), str(chunk.model or "")
        if chunk.service_tier:
            self.tier |= tier_of(service_tier=chunk.service_tier)

    def _follow_message(self, choice: int | None, message: _Message) -> None:
        self.content_bytes += text_bytes(message.content, message.reasoning, message.reasoning_content, message.refusal)
        for call in message.tool_calls or ():
            key, function = call.id if call.index is None else call.index, call.function or _Function()
            use = self._open_uses.setdefault(choice, {}).setdefault(key, ToolUse(call.id or "", function.name or ""))
            self.add_arguments(use, str(function.arguments or "").encode())


class Chat(Endpoint):
    items = "messages"
    settings = common.SETTINGS
    framed = ("tools", "functions", "response_format")

    def __init__(self, *, is_openais: bool) -> None:
        self._is_openais = is_openais

    def describe(self, request: Document, route: Route, model: str, body: bytes) -> Intent:
        return Intent(
            model=model,
            other_models=common.other_models(request),
            choices=max(1, request.count("n") or 1),
            is_streamed=request.flag("stream"),
            is_open_ended=common.is_open_ended(request, model),
            tier=tier_of(service_tier=request.get("service_tier")),
            unused_rates=common.unused_rates(request, body),
        )

    def classify(self, part: Document) -> Content:
        return common.classify(part)

    def classify_tool(self, tool: Document) -> Content:
        return common.classify_tool(tool)

    def cap_places(self, request: Document, intent: Intent) -> CapPlaces:
        caps: tuple[Path, ...] = (_NEW_CAP,), (_OLD_CAP,)
        if self._is_openais or _OPENAI_MODEL.match(intent.model):
            return CapPlaces(caps=caps, spellings=_CAPS, thinking=common.THINKING_BUDGETS)
        # Nearly every compatible server knows the old name, and some ignore the new one without a word.
        return CapPlaces(caps=caps[1:], also=caps[:1], spellings=_CAPS, thinking=common.THINKING_BUDGETS)

    def reading(self, request: Document, intent: Intent) -> Reading:
        options = request.object("stream_options")
        hides_usage = intent.is_streamed and not options.flag("include_usage")
        if hides_usage:
            options.set("include_usage", True)
            request.set("stream_options", options)
        searches = common.searches_by_itself(request, intent.model)
        return ChatReading(intent.choices, hides_usage=hides_usage, searches=searches)

    def amend(self, sent: Document, asked: Collection[str], complaint: str) -> None:
        if "stream_options" not in asked and ("stream_options" in complaint or "include_usage" in complaint):
            sent.remove("stream_options")

    def tool_results(self, item: Document, awaited: Collection[str]) -> Iterator[ToolResult]:
        if item.text("role") == "tool":
            yield ToolResult(item.text("tool_call_id"), item.raw("content"))


class Embeddings(Endpoint):
    items = "input"
    settings = common.SETTINGS

    def describe(self, request: Document, route: Route, model: str, body: bytes) -> Intent:
        return Intent(model=model, unused_rates=("cache_write",))

    def cap_places(self, request: Document, intent: Intent) -> None:
        return None

    def classify(self, part: Document) -> Content:
        return common.classify(part)

    def reading(self, request: Document, intent: Intent) -> Reading:
        return ChatReading()
