"""Anthropic's Messages API."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.wire.base import encode
from curfew.rules.dialects.base import (
    CapPlaces,
    Content,
    Count,
    Endpoint,
    Intent,
    Route,
    ToolResult,
    classify_unknown,
    tier_of,
    unused_cache_rates,
)
from curfew.rules.dialects.document import Document, Path
from curfew.rules.dialects.reading import NOTHING, Reading, Step, ToolUse, as_object, reader, text_bytes
from curfew.rules.dialects.usage import BilledUsage, UsageFields, count_at

COUNTING = "messages/count_tokens"
_LEAST_ADVISORS_CAP = 1024
_OPEN_ENDED = ("container", "compaction", "thread", "resumption", "mcp_servers", "fallbacks")
# The agent runs these, but their definitions are the provider's.
_BUILT_IN_TOOLS = ("bash", "text_editor", "memory", "computer", "browser")
_TEXTS = ("", "text", "search_result", "thinking", "redacted_thinking", "tool_use", "tool_result", "server_tool_use")
# The counting endpoint refuses any other member.
_COUNTED = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config")
# The provider's own tools that cost only their tokens. A search is told in the usage, unless it failed.
_WITHOUT_FEE = ("web_search", "web_fetch", "tool_search", "advisor", "wait")
_PASS_COUNTS = """input_tokens output_tokens cache_read_input_tokens cache_creation_input_tokens
cache_creation.ephemeral_5m_input_tokens cache_creation.ephemeral_1h_input_tokens output_tokens_details.thinking_tokens
server_tool_use.web_search_requests server_tool_use.web_fetch_requests""".split()  # noqa: SIM905


class _Block(msgspec.Struct):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Raw = NOTHING
    text: Raw = NOTHING
    thinking: Raw = NOTHING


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
    usage: Any = None
    guardrail: Any = msgspec.field(default=None, name="amazon-bedrock-guardrailAction")
    content: list[_Block] | None = None
    content_block: _Block | None = None
    delta: _Delta | None = None
    message: "_Event | str | None" = None


_read = reader(_Event)


class MessagesReading(Reading):
    fields = UsageFields(
        "input_tokens", "output_tokens", others=" ".join(f"{count} iterations.{count}" for count in _PASS_COUNTS)
    )

    def __init__(self) -> None:
        super().__init__()
        self._open_uses: dict[int, ToolUse] = {}

    def whole(self, data: bytes) -> None:
        message = _read(data)
        self._note(message.usage, is_final=True)
        self.has_failed, self.is_blocked = bool(message.error), message.guardrail == "INTERVENED"
        self.is_finished = message.content is not None
        for block in message.content or ():
            self.content_bytes += text_bytes(block.text, block.thinking) + len(block.input)
            self._note_tool(block)
            if block.type == "tool_use":
                self.tool_uses.append(ToolUse(block.id, block.name, bytearray(block.input)))

    def frame(self, name: bytes, data: bytes) -> Step:
        event = _read(data)
        self.is_blocked |= event.guardrail == "INTERVENED"
        if event.error or event.type == "error" or name == b"error":
            self.fail()
        elif event.type == "content_block_delta" and (delta := event.delta):
            self.content_bytes += text_bytes(delta.text, delta.thinking)
            self.add_arguments(self._open_uses.get(event.index), delta.partial_json.encode())
        elif event.type == "content_block_start" and (block := event.content_block):
            self._note_tool(block)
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

    def parts(self, counts: dict[str, Any]) -> list[BilledUsage]:
        """The totals leave out passes such as a compaction or an advisor's, which are billed all the same."""
        self.note_paid("web_searches", count_at(counts, "server_tool_use", "web_search_requests"))
        passes = listed if isinstance(listed := counts.get("iterations"), list) else []
        parts = [
            BilledUsage(_counts(one), model if isinstance(model := one.get("model"), str) else None) for one in passes
        ]
        has_totals = any(one.get("type") in ("message", "fallback_message") for one in passes)
        return [BilledUsage(Counter() if has_totals else _counts(counts)), *parts]

    def _note(self, usage: Any, *, is_final: bool) -> None:
        """The last event may leave out the input, or send zeros for it."""
        if is_final:
            self.reported.pop("output_tokens", None)
        news = as_object(usage).items()
        self.reported |= {name: count for name, count in news if count or name not in self.reported}
        self.has_final_usage = is_final and bool(self.reported)
        self.tier |= tier_of(speed=self.reported.get("speed"), inference_geo=self.reported.get("inference_geo"))

    def _note_tool(self, block: _Block) -> None:
        self.used_hosted_tool |= block.type.endswith("_tool_use")
        if block.type != "server_tool_use" or block.name.startswith(_WITHOUT_FEE):
            return
        if block.name.endswith("code_execution"):
            self.note_paid("containers", 1)
        else:
            self.paid_tools[block.name] += 1


def _counts(usage: dict[str, Any]) -> Counter[str]:
    by_lifetime, reads = as_object(usage.get("cache_creation")), usage.get("cache_read_input_tokens", 0)
    writes = max(usage.get("cache_creation_input_tokens", 0), sum(map(count_at, by_lifetime.values())))
    return Counter(
        input_tokens=usage.get("input_tokens", 0) + reads + writes,
        output_tokens=usage.get("output_tokens", 0),
        cache_read_tokens=reads,
        cache_write_tokens=writes,
        cache_write_1h_tokens=by_lifetime.get("ephemeral_1h_input_tokens", 0),
    )


class Messages(Endpoint):
    items = "messages"
    settings = (
        *("max_tokens", "stream", "temperature", "top_p", "top_k", "stop_sequences", "metadata", "service_tier"),
        *("speed", "cache_control", "inference_geo", "diagnostics"),
    )
    framed = ("tools", "output_config", "output_format")
    nested = ("content", "system", "tool", "tool_references")

    def describe(self, request: Document, route: Route, model: str, body: bytes) -> Intent:
        fallbacks = [one for one in request.objects("fallbacks") if one.members]
        attempts, advisors = [request, *fallbacks], list(filter(_is_advisor, request.objects("tools")))
        speeds = {one.text("speed") for one in attempts} - {"", "standard"}
        is_delegated = "fallbacks" in request and not fallbacks
        return Intent(
            model=model,
            other_models=tuple(one.text("model") for one in (*fallbacks, *advisors)),
            delegates_by="fallbacks" if is_delegated else "",
            choices=len(attempts) + len(advisors) + is_delegated,
            is_streamed=route.is_streamed or request.flag("stream"),
            is_open_ended=any(name in request for name in _OPEN_ENDED)
            or b"compact" in request.raw("context_management"),
            tier=tier_of(speed=min(speeds, default=None), inference_geo=request.get("inference_geo")),
            unused_rates=unused_cache_rates(body, b'"cache_control"'),
        )

    def cap_places(self, request: Document, intent: Intent) -> CapPlaces:
        fallbacks: list[Path] = [
            ("fallbacks", at) for at, one in enumerate(request.objects("fallbacks")) if one.members
        ]
        tools = request.objects("tools") if intent.other_models else ()
        return CapPlaces(
            caps=(("max_tokens",),),
            also=tuple((*fallback, "max_tokens") for fallback in fallbacks),
            always={
                ("tools", at, "max_tokens"): _LEAST_ADVISORS_CAP for at, one in enumerate(tools) if _is_advisor(one)
            },
            zero_is_a_cap=True,
            thinking=tuple((*attempt, "thinking", "budget_tokens") for attempt in ((), *fallbacks)),
        )

    def classify(self, part: Document) -> Content | str:
        kind = part.text("type")
        if kind == "tool_reference":
            return f"tool {part.text('tool_name') or part.text('name')}"
        if kind in _TEXTS:
            return Content.TEXT
        if kind == "document":
            return Content.FRAMED_TEXT if part.object("source").text("type") == "text" else Content.UNSEEN
        return Content.IMAGE if kind == "image" else classify_unknown(part)

    def classify_tool(self, tool: Document) -> Content:
        if (kind := tool.text("type")) in ("", "custom"):
            return Content.TEXT
        return Content.UNSEEN if kind.startswith(_BUILT_IN_TOOLS) else Content.HOSTED_TOOL

    def deferred_id(self, tool: Document) -> str | None:
        return f"tool {tool.text('name')}" if "defer_loading" in tool else None

    def reading(self, request: Document, intent: Intent) -> Reading:
        return MessagesReading()

    def count(self, request: Document, route: Route) -> Count | None:
        return Count(Route(name=COUNTING, path=f"{route.path}/count_tokens"), encode(_counted(request)), "input_tokens")

    def tool_results(self, item: Document, awaited: Collection[str]) -> Iterator[ToolResult]:
        for block in item.objects("content"):
            if block.text("type") == "tool_result":
                yield ToolResult(block.text("tool_use_id"), block.raw("content"), block.get("is_error") is True)


class VertexMessages(Messages):
    def count(self, request: Document, route: Route) -> Count | None:
        path = f"{route.path.rpartition('/')[0]}/count-tokens:rawPredict"
        body = encode(_counted(request) | {"model": route.model, "anthropic_version": "vertex-2023-10-16"})
        return Count(Route(name="count-tokens", path=path), body, "input_tokens")


def _counted(request: Document) -> dict[str, Any]:
    return {name: request.members[name] for name in _COUNTED if name in request.members}


def _is_advisor(tool: Document) -> bool:
    return tool.text("type").startswith("advisor")
