"""Amazon Bedrock: Converse for any model, and InvokeModel for Anthropic's."""

import re
import struct
import zlib
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw

from curfew.api.text import clip
from curfew.api.wire.base import encode
from curfew.rules.dialects.anthropic.messages import Messages, MessagesReading
from curfew.rules.dialects.base import (
    CapPlaces,
    Content,
    Count,
    Dialect,
    Endpoint,
    Intent,
    Route,
    RouteAccess,
    ToolResult,
    Wording,
    other_route,
    segments_of,
    tier_of,
    unused_cache_rates,
)
from curfew.rules.dialects.document import Document
from curfew.rules.dialects.reading import (
    NOTHING,
    Frame,
    Reading,
    Splitter,
    Step,
    ToolUse,
    as_object,
    reader,
    text_bytes,
)
from curfew.rules.dialects.usage import BilledUsage, UsageFields, extract

# The statuses are those that AWS gives these errors. Its SDKs retry a 504, and neither a 400 nor a 408.
_ERRORS = {
    402: (400, "ServiceQuotaExceededException"),
    403: (403, "AccessDeniedException"),
    404: (404, "ResourceNotFoundException"),
    502: (502, "InternalServerException"),
    503: (503, "ServiceUnavailableException"),
    504: (408, "ModelTimeoutException"),
}
# What a model of its own calls the cap, in `additionalModelRequestFields`.
_NATIVE_CAPS = ("max_tokens", "max_completion_tokens", "max_new_tokens", "max_gen_len")
_EXTRAS = "additionalModelRequestFields"
_CAP_PLACES = CapPlaces(
    caps=(("inferenceConfig", "maxTokens"),),
    also=tuple((_EXTRAS, name) for name in _NATIVE_CAPS),
    thinking=tuple((_EXTRAS, name, "budget_tokens") for name in ("thinking", "reasoning_config")),
)
_HOSTED = "server_tool_use"
# What stands before a model's id in an inference profile's, or in its ARN.
_PROFILE_PREFIX = re.compile(r"^(.*/)?((global|us|us-gov|eu|apac|au|ca|jp|in)\.)?")
_STRING_HEADER = 7


class EventStream(Splitter):
    """AWS's binary event stream."""

    def __init__(self) -> None:
        # Not at the top: the controller imports dialects too.
        from botocore.eventstream import EventStreamBuffer, ParserError

        self.rest, self._messages, self._error = bytearray(), EventStreamBuffer(), ParserError

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        self.rest += chunk
        self._messages.add_data(chunk)
        try:
            for message in self._messages:
                raw = bytes(self.rest[: message.prelude.total_length])
                del self.rest[: len(raw)]
                is_event = message.headers.get(":message-type") == "event"
                name = str(message.headers.get(":event-type")).encode() if is_event else b"error"
                yield Frame(raw, name, message.payload)
        except (self._error, KeyError, struct.error) as error:
            raise ValueError("a frame is damaged") from error


def _exception_frame(payload: bytes) -> bytes:
    """botocore reads frames and does not write them."""
    fields = {
        b":message-type": b"exception",
        b":exception-type": b"modelStreamErrorException",
        b":content-type": b"application/json",
    }
    headers = b"".join(
        struct.pack(f"!B{len(name)}sBH", len(name), name, _STRING_HEADER, len(value)) + value
        for name, value in fields.items()
    )
    frame = struct.pack("!II", len(headers) + len(payload) + 16, len(headers))
    frame += struct.pack("!I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack("!I", zlib.crc32(frame))


class _ToolUse(msgspec.Struct, rename="camel"):
    tool_use_id: str = ""
    name: str = ""
    type: str = ""
    input: Any = None


class _ConverseBlock(msgspec.Struct, rename="camel"):
    text: Raw = NOTHING
    tool_use: _ToolUse | None = None
    reasoning_content: "_ConverseBlock | None" = None
    reasoning_text: "_ConverseBlock | None" = None

    @property
    def text_bytes(self) -> int:
        inner = self.reasoning_content or self.reasoning_text
        return text_bytes(self.text) + (inner.text_bytes if inner else 0)


class _ConverseEvent(msgspec.Struct, rename="camel"):
    """A Converse answer, a part of one, or an event of either kind of stream."""

    content_block_index: int = 0
    start: _ConverseBlock | None = None
    delta: _ConverseBlock | None = None
    usage: Any = None
    service_tier: Any = None
    performance_config: Any = None
    stop_reason: Any = None
    output: "_ConverseEvent | None" = None
    message: "_ConverseEvent | str | None" = None
    content: list[_ConverseBlock] = []
    chunk: bytes = msgspec.field(default=b"", name="bytes")


_read = reader(_ConverseEvent)


class ConverseReading(Reading):
    fields = UsageFields(
        "inputTokens",
        "outputTokens",
        "totalTokens",
        others="""cacheReadInputTokens cacheWriteInputTokens cacheDetails.inputTokens
        cacheReadInputTokenCount cacheWriteInputTokenCount""",
    )

    def __init__(self) -> None:
        super().__init__()
        self._open_uses: dict[int, ToolUse] = {}

    def whole(self, data: bytes) -> None:
        self._note(answer := _read(data))
        self.is_finished, self.is_blocked = bool(answer.output), answer.stop_reason == "guardrail_intervened"
        message = answer.output.message if answer.output else None
        for block in message.content if isinstance(message, _ConverseEvent) else ():
            self.content_bytes += block.text_bytes
            if block.tool_use and (use := self._begin(block.tool_use)):
                self.add_arguments(use, encode(block.tool_use.input))
                self.tool_uses.append(use)

    def frame(self, name: bytes, data: bytes) -> Step:
        event = _read(data)
        if name == b"error":
            self.fail()
        elif delta := event.delta:
            self.content_bytes += delta.text_bytes
            arguments = str(delta.tool_use.input or "").encode() if delta.tool_use else b""
            self.add_arguments(self._open_uses.get(event.content_block_index), arguments)
        elif event.start and event.start.tool_use:
            if use := self._begin(event.start.tool_use):
                self._open_uses[event.content_block_index] = use
        elif name == b"contentBlockStop" and event.content_block_index in self._open_uses:
            self.tool_uses.append(self._open_uses.pop(event.content_block_index))
        elif name == b"messageStop":
            self.is_finished, self.is_blocked = True, event.stop_reason == "guardrail_intervened"
        elif name == b"metadata":
            self._note(event)
            self.is_over = self.is_finished
        return Step.SEND

    def parts(self, counts: dict[str, Any]) -> list[BilledUsage]:
        return [BilledUsage(extract("aws", "default", {"usage": {"outputTokens": 0} | counts}))]

    def _begin(self, use: _ToolUse) -> ToolUse | None:
        """None for a tool that Bedrock runs itself."""
        if use.type != _HOSTED:
            return ToolUse(use.tool_use_id, use.name)
        self.used_hosted_tool = True
        self.paid_tools[use.name] += 1
        return None

    def _note(self, event: _ConverseEvent) -> None:
        self.reported = as_object(event.usage)
        self.has_final_usage = bool(self.reported)
        told = as_object(event.service_tier).get("type"), as_object(event.performance_config).get("latency")
        self.tier |= tier_of(service_tier=told[0], latency=told[1])


class Converse(Endpoint):
    items = "messages"
    settings = ("inferenceConfig", "requestMetadata", "performanceConfig", "serviceTier")
    framed = ("toolConfig", "outputConfig")
    nested = ("content", "system", "toolResult")

    def describe(self, request: Document, route: Route, model: str, body: bytes) -> Intent:
        return Intent(
            model=model,
            is_streamed=route.is_streamed,
            # A stored prompt, or a router that picks the model.
            is_open_ended="prompt" in model,
            tier=tier_of(
                service_tier=request.object("serviceTier").text("type"),
                latency=request.object("performanceConfig").text("latency"),
                speed=request.object(_EXTRAS).text("speed"),
            ),
            unused_rates=unused_cache_rates(body, b'"cachePoint"'),
        )

    def classify(self, part: Document) -> Content:
        if "image" in part:
            return Content.IMAGE
        return Content.UNSEEN if any(name in part for name in ("document", "video", "audio")) else Content.TEXT

    def classify_tool(self, tool: Document) -> Content:
        return Content.HOSTED_TOOL if "systemTool" in tool else Content.TEXT

    def tools(self, request: Document) -> Iterator[Document]:
        return request.object("toolConfig").objects("tools")

    def cap_places(self, request: Document, intent: Intent) -> CapPlaces:
        return _CAP_PLACES

    def reading(self, request: Document, intent: Intent) -> Reading:
        return ConverseReading()

    def tool_results(self, item: Document, awaited: Collection[str]) -> Iterator[ToolResult]:
        for block in item.objects("content"):
            if call_id := (result := block.object("toolResult")).text("toolUseId"):
                yield ToolResult(call_id, result.raw("content"), result.text("status") == "error")


class InvokeModelReading(MessagesReading):
    """Each chunk holds an event of Anthropic's, in base64."""

    def frame(self, name: bytes, data: bytes) -> Step:
        return super().frame(name, _read(data).chunk)


class InvokeModel(Messages):
    def reading(self, request: Document, intent: Intent) -> Reading:
        return InvokeModelReading()

    def count(self, request: Document, route: Route) -> Count | None:
        """Bedrock counts for a model, and not for a profile."""
        model = quote(_PROFILE_PREFIX.sub("", route.model or ""), safe="")
        path = f"{route.path.rpartition('/model/')[0]}/model/{model}/count-tokens"
        body = encode({"input": {"invokeModel": {"body": request.encode()}}})
        return Count(Route(name="count-tokens", path=path), body, "inputTokens")


class Bedrock(Dialect):
    sellers = ("aws",)
    metered = "converse, converse-stream, and for Anthropic's models invoke and invoke-with-response-stream"
    splitter = EventStream
    tier_headers = {
        "X-Amzn-Bedrock-Service-Tier": "service_tier",
        "X-Amzn-Bedrock-PerformanceConfig-Latency": "latency",
    }

    def default_url(self) -> str:
        return f"https://bedrock-runtime.{aws.region}.amazonaws.com" if (aws := self.provider.aws) else ""

    def variables(self, url: str, key: str) -> dict[str, str]:
        in_url = re.search(r"\.([a-z]{2}(-[a-z]+)+-\d)\.", self.url.netloc)
        region = self.provider.aws.region if self.provider.aws else in_url[1] if in_url else "us-east-1"
        return {
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": url,
            "ANTHROPIC_BEDROCK_BASE_URL": url,
            # Not a bearer token, which boto3 sends only over TLS. The gateway drops what the clients sign.
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": key,
            "AWS_REGION": region,
            "AWS_DEFAULT_REGION": region,
        }

    def key_header(self) -> tuple[str, str]:
        return "Authorization", "Bearer "

    def route(self, method: str, path: str) -> Route | None:
        segments, path = segments_of(path), f"{self.root}/{path}"
        if method != "POST" or len(segments) != 3 or segments[0] != "model":
            return other_route(method, segments, path)
        _, model, verb = segments
        endpoint: Endpoint | None = None
        if verb in ("converse", "converse-stream"):
            endpoint = Converse()
        elif verb in ("invoke", "invoke-with-response-stream"):
            endpoint = InvokeModel() if "claude" in self.provider.deployments.get(model, model) else None
        access = RouteAccess.ESSENTIAL if verb == "count-tokens" else RouteAccess.UNMETERED
        is_streamed = verb.endswith("-stream")
        return Route(
            name=clip(verb, 64), path=path, access=access, endpoint=endpoint, model=model, is_streamed=is_streamed
        )

    def error(self, status: int, message: str, code: str | None) -> Wording:
        status, kind = _ERRORS.get(status, (status, "ValidationException"))
        body = encode({"message": message, "curfewReason": code})
        return Wording(status, body, _exception_frame(body), {"X-Amzn-ErrorType": kind})


DIALECT = Bedrock
