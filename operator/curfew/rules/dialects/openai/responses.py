"""The Responses API."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.wire.base import encode
from curfew.rules.dialects.base import CapPlaces, Content, Count, Endpoint, Intent, Route, ToolResult, tier_of
from curfew.rules.dialects.document import Document, elements
from curfew.rules.dialects.openai import common
from curfew.rules.dialects.reading import NOTHING, Reading, Step, ToolUse, as_object, reader, text_bytes
from curfew.rules.dialects.usage import BilledUsage, count_at

COUNTING = "responses/input_tokens"
_UNDER_WAY = ("queued", "in_progress")
FINAL_STATUSES = ("completed", "incomplete", "failed", "cancelled")
_CAP_PLACES = CapPlaces(caps=(("max_output_tokens",),), least=16, thinking=common.THINKING_BUDGETS)
_AGENTS_CALLS = tuple(
    f"{tool}_call" for tool in ("function", "custom_tool", "shell", "local_shell", "apply_patch", "computer")
)
_PAID_ITEMS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "image_generation_call": "images",
}
# The provider's own tools that cost only their tokens, and what a search may do for nothing.
_FREE_ITEMS = ("mcp_call", "tool_search_call", "clock_call")
_FREE_ACTIONS = ("open_page", "find", "find_in_page")
_IMAGE_MODEL = "gpt-image-1"
_OPTIONS_WITH_A_PRICE = re.compile(rb"image_generation|memory_limit")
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
    container_id: Any = None
    environment: Any = None
    content: Raw = NOTHING
    summary: Raw = NOTHING


class _ResponseEvent(msgspec.Struct):
    """A response, or an event of its stream."""

    type: Any = None
    id: Any = None
    model: Any = None
    status: Any = None
    error: Any = None
    service_tier: Any = None
    delta: Raw = NOTHING
    usage: Any = None
    tool_usage: Any = None
    item: _Item | None = None
    output: list[_Item] | None = None
    response: "_ResponseEvent | None" = None


_read = reader(_ResponseEvent)


class _Texts(msgspec.Struct):
    text: Raw = NOTHING
    refusal: Raw = NOTHING


_read_text = reader(_Texts)


class ResponsesReading(Reading):
    fields = common.usage_fields("input", "output")

    def __init__(self, image_model: str = _IMAGE_MODEL, container_gigabytes: int = 1) -> None:
        super().__init__()
        self._image_model, self._container_gigabytes = image_model, container_gigabytes
        self._tool_usage: dict[str, Any] = {}
        self._containers: set[str] = set()
        self._items_done = self._item_bytes = 0

    def blank(self) -> "ResponsesReading":
        """For another look at the same response."""
        return ResponsesReading(self._image_model, self._container_gigabytes)

    def whole(self, data: bytes) -> None:
        self._note(response := _read(data))
        self.is_finished = response.output is not None and self.status not in _UNDER_WAY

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

    def parts(self, counts: dict[str, Any]) -> list[BilledUsage]:
        parts = [BilledUsage(common.counts(counts, "input", "output"))]
        self.note_paid("web_searches", common.searches_in(counts))
        for tool, usage in self._tool_usage.items():
            if tool == "web_search":
                self.note_paid("web_searches", count_at(usage, "num_requests"))
            elif tool == "image_gen" and (drawn := count_at(usage, "output_tokens")):
                pictures = count_at(usage, "input_tokens_details", "image_tokens")
                tokens = Counter(input_tokens=count_at(usage, "input_tokens"), output_tokens=drawn)
                tokens.update(input_image_tokens=pictures, output_image_tokens=drawn)
                parts.append(BilledUsage(tokens, self._image_model, is_tool=True))
                self.paid_tools.pop("images", None)
            elif any(map(count_at, as_object(usage).values())):
                self.note_paid(tool, 1)
        return parts

    def _note(self, response: _ResponseEvent) -> None:
        if isinstance(response.id, str) and 0 < len(response.id) <= 1024:
            self.id = response.id
        self.status, self.served_by = str(response.status or "") or None, str(response.model or "")
        self.tier |= tier_of(service_tier=response.service_tier)
        self.has_failed |= self.status == "failed" or bool(response.error)
        if self.status not in _UNDER_WAY:
            self.reported, self._tool_usage = as_object(response.usage), as_object(response.tool_usage)
            self.has_final_usage, self.stated_cost = bool(self.reported), common.stated_cost(self.reported)
            # A stream has given these already, and may leave them out here.
            for item in (response.output or [])[self._items_done :]:
                self._take(item)

    def _take(self, item: _Item) -> None:
        self._items_done += 1
        self._take_fee(item)
        texts = [_read_text(part) for parts in (item.content, item.summary) if parts for part in elements(parts)]
        self._item_bytes += sum(text_bytes(part.text, part.refusal) for part in texts)
        if item.type in ("reasoning", "message", "function_call") and isinstance(item.id, str):
            self.item_ids.append(item.id)
        if item.type in _AGENTS_CALLS:
            name = ".".join(map(str, filter(None, (item.namespace, item.name or item.type.removesuffix("_call")))))
            arguments = item.arguments or item.input or item.action or item.operation or ""
            text = arguments.encode() if isinstance(arguments, str) else encode(arguments)
            self.tool_uses.append(ToolUse(str(item.call_id), name, bytearray(text)))
            self._item_bytes += len(text)
        # A stream has shown the same bytes in its deltas.
        self.content_bytes = max(self.content_bytes, self._item_bytes)

    def _take_fee(self, item: _Item) -> None:
        is_free = item.type in _AGENTS_CALLS + _FREE_ITEMS or as_object(item.action).get("type") in _FREE_ACTIONS
        if container := item.container_id or as_object(item.environment).get("container_id"):
            self._containers.add(str(container))
            self.note_paid("containers", len(self._containers) * self._container_gigabytes)
        elif item.type.endswith("_call") and not is_free:
            self.paid_tools[_PAID_ITEMS.get(item.type, item.type)] += 1


class Responses(Endpoint):
    items = "input"
    settings = common.SETTINGS
    framed = ("tools", "text")
    nested = ("content", "output")

    def describe(self, request: Document, route: Route, model: str, body: bytes) -> Intent:
        return Intent(
            model=model,
            other_models=common.other_models(request),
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

    def cap_places(self, request: Document, intent: Intent) -> CapPlaces | None:
        return _CAP_PLACES

    def reading(self, request: Document, intent: Intent) -> Reading:
        image_model, gigabytes = _IMAGE_MODEL, 1
        for tool in request.objects("tools") if _OPTIONS_WITH_A_PRICE.search(request.raw("tools")) else ():
            if tool.text("type") == "image_generation":
                image_model = tool.text("model") or image_model
            for container in tool.object("container"), tool.object("environment"):
                if size := re.fullmatch(r"(\d{1,4})g", container.text("memory_limit")):
                    gigabytes = max(gigabytes, int(size[1]))
        return ResponsesReading(image_model, gigabytes)

    def count(self, request: Document, route: Route) -> Count | None:
        body = encode({name: request.members[name] for name in _COUNTED if name in request.members})
        path = f"{route.path.removesuffix(route.name)}{COUNTING}"
        return Count(Route(name=COUNTING, path=path), body, "input_tokens")

    def tool_results(self, item: Document, awaited: Collection[str]) -> Iterator[ToolResult]:
        if item.text("type").endswith("_call_output"):
            call_id = item.text("call_id") or item.text("id")
            yield ToolResult(call_id, item.raw("output"), item.text("status") == "failed")


class Compaction(Responses):
    fixed_output = 16_384

    def describe(self, request: Document, route: Route, model: str, body: bytes) -> Intent:
        return replace(super().describe(request, route, model, body), is_background=False)

    def cap_places(self, request: Document, intent: Intent) -> None:
        return None
