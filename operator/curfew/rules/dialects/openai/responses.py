"""The Responses API."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.wire.base import encode
from curfew.rules.dialects.base import Cap, Content, Count, Endpoint, Intent, Route, ToolResult, tier_of
from curfew.rules.dialects.document import Document
from curfew.rules.dialects.openai import common
from curfew.rules.dialects.reading import NOTHING, BilledUsage, Reading, Step, ToolUse, reader, text_bytes

COUNTING = "responses/input_tokens"
FINAL_STATUSES = ("completed", "incomplete", "failed", "cancelled")
_LEAST_CAP = 16
# A compaction takes no cap.
_COMPACTION_ALLOWANCE = 16_384
_AGENTS_CALLS = tuple(
    f"{tool}_call" for tool in ("function", "custom_tool", "shell", "local_shell", "apply_patch", "computer")
)
_PAID_ITEMS = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}
# The counting endpoint refuses any other member.
_COUNTED = (
    *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls"),
    *("previous_response_id", "reasoning", "text", "truncation"),
)


class _Item(msgspec.Struct):
    type: str = ""
    id: Any = None
    call_id: Any = None
    name: Any = None
    namespace: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    operation: Any = None


class _ResponseEvent(msgspec.Struct):
    """A response, or an event of its stream."""

    type: Any = None
    id: Any = None
    model: Any = None
    status: Any = None
    error: Any = None
    service_tier: Any = None
    delta: Raw = NOTHING
    usage: dict[str, Any] | None = None
    item: _Item | None = None
    output: list[_Item] | None = None
    response: "_ResponseEvent | None" = None


_read = reader(_ResponseEvent)


class ResponsesReading(Reading):
    def __init__(self) -> None:
        super().__init__()
        self._usage: dict[str, Any] = {}
        self._fees: Counter[str] = Counter()
        self._items_done = 0

    def whole(self, data: bytes, headers: Mapping[str, str]) -> None:
        self._note(_read(data))

    def frame(self, name: bytes, data: bytes) -> Step:
        event = _read(data)
        self.content_bytes += text_bytes(event.delta)
        if event.error or event.type == "error" or name == b"error":
            self.fail()
        elif item := event.item:
            self.used_hosted_tool |= item.type.endswith("_call") and item.type not in _AGENTS_CALLS
            if event.type == "response.output_item.done":
                self._take(item)
        elif event.response:
            self._note(event.response)
            self.is_over = self.status in FINAL_STATUSES
        return Step.PING if event.type in ("ping", "keepalive") else Step.SEND

    def usage(self) -> list[BilledUsage]:
        return [BilledUsage(common.counts(self._usage, "responses", "input", "output") + self._fees)]

    def _note(self, response: _ResponseEvent) -> None:
        if isinstance(response.id, str) and 0 < len(response.id) <= 1024:
            self.id = response.id
        self.status, self.served_by = str(response.status or "") or None, str(response.model or "")
        self.tier = tier_of(service_tier=response.service_tier)
        self.has_failed |= self.status == "failed" or bool(response.error)
        if self.status not in ("queued", "in_progress"):
            self._usage, self.has_final_usage = response.usage or {}, bool(response.usage)
            self.stated_cost = common.stated_cost(self._usage)
            # A stream has given these already, and may leave them out here.
            for item in (response.output or [])[self._items_done :]:
                self._take(item)

    def _take(self, item: _Item) -> None:
        self._items_done += 1
        if item.type in _PAID_ITEMS:
            self._fees[_PAID_ITEMS[item.type]] += 1
        if item.type in ("reasoning", "message", "function_call") and isinstance(item.id, str):
            self.item_ids.append(item.id)
        if item.type in _AGENTS_CALLS:
            name = ".".join(map(str, filter(None, (item.namespace, item.name or item.type.removesuffix("_call")))))
            arguments = item.arguments or item.input or item.action or item.operation or ""
            text = arguments.encode() if isinstance(arguments, str) else encode(arguments)
            self.tool_uses.append(ToolUse(str(item.call_id), name, bytearray(text)))


class Responses(Endpoint):
    items = "input"
    settings = common.SETTINGS
    framed = ("tools", "text")
    nested = ("content", "output")

    def describe(self, request: Document, route: Route, body: bytes) -> Intent:
        model, cap = route.model or request.text("model"), request.count("max_output_tokens")
        return Intent(
            model=model,
            other_models=common.other_models(request),
            cap=Cap(cap if cap and cap > 0 else None, _LEAST_CAP, 1, common.default_cap(model)),
            is_streamed=request.flag("stream"),
            is_background=request.flag("background"),
            is_open_ended=common.is_open_ended(request, model),
            continues=request.text("previous_response_id"),
            tier=tier_of(service_tier=request.get("service_tier")),
            unused_rates=common.unused_rates(request, body),
        )

    def classify(self, part: Document) -> Content | str:
        kind = part.text("type")
        is_reference = kind == "item_reference" or (not kind and "id" in part and "role" not in part)
        if is_reference or (kind == "reasoning" and "encrypted_content" not in part):
            return part.text("id")
        if kind == "additional_tools":
            tools = set(map(common.classify_tool, part.objects("tools")))
            return next((one for one in (Content.HOSTED_TOOL, Content.UNSEEN) if one in tools), Content.FRAMED_TEXT)
        return common.classify(part)

    def classify_tool(self, tool: Document) -> Content:
        return common.classify_tool(tool)

    def write_cap(self, request: Document, intent: Intent, tokens: int) -> None:
        request.lower("max_output_tokens", tokens)

    def reading(self, request: Document, intent: Intent) -> Reading:
        return ResponsesReading()

    def count(self, request: Document, route: Route) -> Count | None:
        body = encode({name: request.members[name] for name in _COUNTED if name in request.members})
        path = f"{route.path.removesuffix(route.name)}{COUNTING}"
        return Count(Route(name=COUNTING, path=path), body, "input_tokens")

    def tool_results(self, item: Document, awaited: Collection[str]) -> Iterator[ToolResult]:
        if item.text("type").endswith("_call_output"):
            call_id = item.text("call_id") or item.text("id")
            yield ToolResult(call_id, item.raw("output"), item.text("status") == "failed")


class Compaction(Responses):
    def describe(self, request: Document, route: Route, body: bytes) -> Intent:
        cap = Cap(asked=_COMPACTION_ALLOWANCE, least=_COMPACTION_ALLOWANCE)
        return replace(super().describe(request, route, body), cap=cap, is_background=False)

    def write_cap(self, request: Document, intent: Intent, tokens: int) -> None:
        return
