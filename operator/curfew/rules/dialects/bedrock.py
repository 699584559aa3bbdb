"""Amazon Bedrock: Converse for any model, and InvokeModel for Anthropic's."""

import re
import struct
import zlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.text import clip
from curfew.api.wire.base import encode
from curfew.rules.dialects.anthropic import Messages, MessagesReading, least_cap, lower_thinking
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
    other_route,
    segments_of,
    tier_of,
    unused_cache_rates,
)
from curfew.rules.dialects.document import Document
from curfew.rules.dialects.reading import (
    NOTHING,
    BilledUsage,
    Frame,
    Reading,
    Splitter,
    Step,
    ToolUse,
    extract,
    reader,
    text_bytes,
)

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


class _ConverseEvent(msgspec.Struct, rename="camel"):
    """A Converse answer, a part of one, or an event of either kind of stream."""

    content_block_index: int = 0
    start: _ConverseBlock | None = None
    delta: _ConverseBlock | None = None
    usage: dict[str, Any] | None = None
    service_tier: dict[str, Any] | None = None
    output: "_ConverseEvent | None" = None
    message: "_ConverseEvent | str | None" = None
    content: list[_ConverseBlock] = []
    chunk: bytes = msgspec.field(default=b"", name="bytes")


_read = reader(_ConverseEvent)


class ConverseReading(Reading):
    def __init__(self) -> None:
        super().__init__()
        self._usage: dict[str, Any] = {}
        self._open_uses: dict[int, ToolUse] = {}

    def whole(self, data: bytes, headers: Mapping[str, str]) -> None:
        self._note(answer := _read(data))
        if answer.output and isinstance(message := answer.output.message, _ConverseEvent):
            uses = (use for block in message.content if (use := block.tool_use) and not use.type)
            self.tool_uses += [ToolUse(use.tool_use_id, use.name, bytearray(encode(use.input))) for use in uses]

    def frame(self, name: bytes, data: bytes) -> Step:
        event = _read(data)
        if name == b"error":
            self.fail()
        elif delta := event.delta:
            arguments = str(delta.tool_use.input or "").encode() if delta.tool_use else b""
            self.content_bytes += text_bytes(delta.text, (delta.reasoning_content or _ConverseBlock()).text) + len(
                arguments
            )
            if open_use := self._open_uses.get(event.content_block_index):
                open_use.arguments += arguments
        elif event.start and (use := event.start.tool_use):
            # Only a tool that Bedrock runs itself has a type.
            self.used_hosted_tool |= bool(use.type)
            if not use.type:
                self._open_uses[event.content_block_index] = ToolUse(use.tool_use_id, use.name)
        elif name == b"contentBlockStop" and event.content_block_index in self._open_uses:
            self.tool_uses.append(self._open_uses.pop(event.content_block_index))
        elif name == b"messageStop":
            self.is_finished = True
        elif name == b"metadata":
            self._note(event)
            self.is_over = self.is_finished
        return Step.SEND

    def usage(self) -> list[BilledUsage]:
        return [BilledUsage(extract("aws", "default", {"usage": self._usage}))]

    def _note(self, event: _ConverseEvent) -> None:
        self._usage, self.has_final_usage = event.usage or {}, bool(event.usage)
        self.tier = tier_of(service_tier=(event.service_tier or {}).get("type"))


class Converse(Endpoint):
    items = "messages"
    settings = ("inferenceConfig", "requestMetadata", "performanceConfig", "serviceTier")
    framed = ("toolConfig", "outputConfig")
    nested = ("content", "system", "toolResult")

    def describe(self, request: Document, route: Route, body: bytes) -> Intent:
        extras, model = request.object(_EXTRAS), route.model or ""
        cap = request.object("inferenceConfig").count("maxTokens")
        caps = [cap or 0, *(native for name in _NATIVE_CAPS if (native := extras.count(name)) is not None)]
        is_large = re.search(r"claude-[a-z]+-[4-9]", model)
        return Intent(
            model=model,
            cap=Cap(max(caps) if min(caps) > 0 else None, least_cap(extras), 1, 32_000 if is_large else None),
            is_streamed=route.is_streamed,
            # A stored prompt, or a router that picks the model.
            is_open_ended="prompt" in model,
            tier=tier_of(service_tier=request.object("serviceTier").text("type")),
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

    def write_cap(self, request: Document, intent: Intent, tokens: int) -> None:
        config, extras = request.object("inferenceConfig"), request.object(_EXTRAS)
        config.lower("maxTokens", tokens)
        lower_thinking(extras, tokens)
        for name in filter(extras.__contains__, _NATIVE_CAPS):
            extras.lower(name, tokens)
        for name, part in (("inferenceConfig", config), (_EXTRAS, extras)):
            if part.is_changed:
                request.set(name, part)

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
        path = f"{route.path.rpartition('/')[0]}/count-tokens"
        body = encode({"input": {"invokeModel": {"body": request.encode()}}})
        return Count(Route(name="count-tokens", path=path), body, "inputTokens")


class Bedrock(Dialect):
    sellers = ("aws",)
    metered = "converse, converse-stream, and for Anthropic's models invoke and invoke-with-response-stream"
    splitter = EventStream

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
