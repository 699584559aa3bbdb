"""What the manifest and the server say of a server's tools, and so what each request asks for."""

import math
from collections.abc import Iterable, Set
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.codes import Kind, Semantics
from curfew.api.text import clip
from curfew.api.wire.plan import ServerPlan, ToolPlan
from curfew.gateway.mcp.jsonrpc import INVALID_PARAMS, MAX_NAME_LENGTH, Fields, Malformed, Message, members, read
from curfew.gateway.mcp.revisions import SERVER_INFO_KEY
from curfew.gateway.mcp.upstreams.base import Addressing
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.matching import best_match
from curfew.rules.call.questions import read_json

TIMEOUT_KEY = "dev.curfew/timeoutMs"
TIMEOUT_HEADER = "Curfew-Timeout-Ms"
MAX_RECORDED_BYTES = 256
MAX_HINTED_TOOLS = 10_000
# All that a call which needs approval may have. A server might act on anything else, which nobody was shown.
_ENVELOPE, _PARAMS = {"jsonrpc", "id", "method", "params"}, {"name", "arguments", "task", "_meta"}

# 1 and 1.0 are the same argument.
_decode_arguments = msgspec.json.Decoder(float_hook=lambda text: _plain_number(float(text))).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
# Reading larger arguments would stall the clocks, so they are compared as they are written.
_MAX_NORMALIZED_BYTES = 1024 * 1024


class Catalog:
    def __init__(self, plan: ServerPlan) -> None:
        self.server_version: str | None = None
        self._plan = plan
        self._entries = {tool.name: tool for tool in plan.tools}
        self._unlisted = ToolPlan(name="*", timeout=plan.timeout, idle_timeout=plan.idle_timeout)
        self._hints: dict[str, Semantics] = {}

    def call_request(self, request: Message, route: Addressing) -> CallRequest:
        """Raises Malformed."""
        plan = self._plan
        wanted = CallRequest(
            kind=Kind.TOOL,
            server=plan.name,
            method=request.method or "",
            timeout=plan.timeout,
            idle_timeout=plan.idle_timeout,
            request_id=request.id,
            trace=_trace_context(request, route),
        )
        if request.method == "tools/call":
            self._describe_tool_call(wanted, request.params)
            wanted.show(lambda: read_json(request.params.get("arguments", b"{}")))
            if wanted.question and (request.fields.keys() - _ENVELOPE or request.params.keys() - _PARAMS):
                wanted.cannot_be_shown("the request has more than a tool's name and its arguments")
        if (asked := _agents_timeout(request, route)) < wanted.timeout:
            wanted.timeout, wanted.timeout_is_agents = asked, True
        return wanted

    def learn(self, method: str | None, answer: Message) -> None:
        if info := answer.meta.get(SERVER_INFO_KEY) or (method == "initialize" and answer.result.get("serverInfo")):
            version = read(members(info), "version", str)
            self.server_version = clip(version, 64) if version else None
        if method == "tools/list":
            for tool in map(members, read(answer.result, "tools", list[Raw]) or ()):
                name = read(tool, "name", str)
                if name and (name in self._hints or len(self._hints) < MAX_HINTED_TOOLS):
                    self._hints[name[:MAX_NAME_LENGTH]] = _hinted(members(tool.get("annotations")))

    @property
    def tool_names(self) -> Set[str]:
        return self._hints.keys()

    def is_hidden(self, tool: str | None) -> bool:
        entry = best_match(self._entries, tool or "")
        return entry is not None and entry.max_calls == 0

    def _describe_tool_call(self, wanted: CallRequest, params: Fields) -> None:
        tool = read(params, "name", str)
        if not tool or len(tool) > MAX_NAME_LENGTH:
            raise Malformed(f"params.name must be a tool's name, {MAX_NAME_LENGTH} characters at most", INVALID_PARAMS)
        entry = best_match(self._entries, tool) or self._unlisted
        wanted.tool, wanted.entry = tool, entry
        wanted.timeout, wanted.idle_timeout = entry.timeout or self._plan.timeout, entry.idle_timeout
        wanted.semantics = entry.semantics or self._hints.get(tool, Semantics.NON_IDEMPOTENT)
        wanted.fingerprint = fingerprint(wanted.server, tool, params.get("arguments"))
        if entry.record:
            wanted.recorded = pick(entry.record, "arguments", members(params.get("arguments")))


def pick(paths: Iterable[str], root: str, document: Fields) -> dict[str, Any]:
    """The values at those of the paths that start at `root`. A long one becomes the start of its text."""
    picked = {}
    for path in paths:
        first, member, *steps = path.split(".")
        if first == root and (node := _walk(document.get(member), steps)) is not None:
            text = bytes(memoryview(node)[: MAX_RECORDED_BYTES + 1])
            is_short = len(text) <= MAX_RECORDED_BYTES
            picked[path] = _value(text) if is_short else clip(text.decode(errors="replace").lstrip('"'), len(text) - 1)
    return picked


def _value(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return text.decode(errors="replace")


def _walk(node: Raw | None, steps: list[str]) -> Raw | None:
    for step in steps:
        if node is None:
            break
        items = read({"": node}, "", list[Raw]) if step.isdecimal() else None
        node = members(node).get(step) if items is None else items[int(step)] if int(step) < len(items) else None
    return node


def _hinted(annotations: Fields) -> Semantics:
    if read(annotations, "readOnlyHint", bool):
        return Semantics.READ_ONLY
    return Semantics.IDEMPOTENT if read(annotations, "idempotentHint", bool) else Semantics.NON_IDEMPOTENT


def fingerprint(server: str, tool: str, arguments: Raw | None) -> str:
    """The same for the same arguments, however they are ordered or spaced."""
    digest = blake2b(f"{server}/{tool}/".encode(), digest_size=16)
    if arguments is not None and len(arguments) > _MAX_NORMALIZED_BYTES:
        digest.update(arguments)
        return digest.hexdigest()
    try:
        digest.update(_encode_sorted((arguments is not None and _decode_arguments(arguments)) or {}))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Malformed(f"params.arguments cannot be read: {error}", INVALID_PARAMS) from None
    return digest.hexdigest()


def _plain_number(number: float) -> int | float:
    return int(number) if number.is_integer() else number


def _agents_timeout(request: Message, route: Addressing) -> float:
    in_meta, in_header = read(request.meta, TIMEOUT_KEY, float), route.headers.get(TIMEOUT_HEADER, "")
    timeouts = (math.inf if in_meta is None else in_meta, float(in_header) if in_header.isdecimal() else math.inf)
    return max(min(timeouts), 1) / 1000


def _trace_context(request: Message, route: Addressing) -> dict[str, str] | None:
    if "traceparent" in request.meta:
        return {key: read(request.meta, key, str) or "" for key in ("traceparent", "tracestate")}
    if "traceparent" in route.headers:
        return {key: route.headers.get(key, "") for key in ("traceparent", "tracestate")}
    return None
