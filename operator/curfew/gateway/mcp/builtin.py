"""The built-in MCP server, through which an agent asks about its own run. Its calls are free."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from aiohttp import web

from curfew.api.text import clip, printable
from curfew.api.wire.base import encode
from curfew.api.wire.state import MAX_OUTPUT_BYTES, AgentReport
from curfew.gateway.buffers import Buffers
from curfew.gateway.call import Calls
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.answers import call_fields
from curfew.gateway.mcp.endpoint import http_error, read_body
from curfew.gateway.mcp.jsonrpc import Message, read
from curfew.gateway.mcp.own_servers import plain_answer, text_result
from curfew.gateway.mcp.revisions import (
    CAPABILITIES_KEY,
    HANDSHAKE,
    REVISION_HEADER,
    REVISION_KEY,
    STATELESS,
    Era,
    era_of,
)
from curfew.gateway.mcp.upstreams.base import text_of_header

# With its JSON around it, a report stays within 1 KiB.
MAX_SUMMARY_BYTES = 960

_INSTRUCTIONS = "Tells this run's budget, and what became of cut calls."
_READ_ONLY = {"readOnlyHint": True}
_TOOLS: list[dict[str, Any]] = [
    {
        "name": "run_status",
        "description": "The time and budget that this run has left, and its calls whose effect is unresolved.",
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": _READ_ONLY,
    },
    {
        "name": "call_status",
        "description": "What is known by now of a call that timed out or was cancelled: whether its work stopped, "
        "whether it took effect, and whether a late result came. A late result's content is never given.",
        "inputSchema": {
            "type": "object",
            "properties": {"call": {"type": "integer", "description": "The call's number, from its error."}},
            "required": ["call"],
        },
        "annotations": _READ_ONLY,
    },
    {
        "name": "report_result",
        "description": "Say whether the job was done, for the people who started this run. The last report counts.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "achieved": {"type": "boolean", "description": "Whether the job was done."},
                "summary": {"type": "string", "description": "A few sentences on what was done and what was not."},
                "output": {"type": "string", "description": "The answer itself, if one was asked for. 16 KiB at most."},
            },
            "required": ["achieved", "summary"],
        },
        "annotations": {"idempotentHint": True, "destructiveHint": False},
    },
]
TOOL_NAMES = [str(tool["name"]) for tool in _TOOLS]


class _CallQuery(msgspec.Struct):
    call: int


class _Result(AgentReport):
    output: str | None = None


class _Misuse(Exception):
    """Told to the model as a tool error, so that it can do better."""


class BuiltinServer:
    def __init__(self, calls: Calls, buffers: Buffers) -> None:
        self._calls, self._buffers = calls, buffers
        self._tools: dict[str, Callable[[bytes], dict[str, Any]]] = {
            "run_status": self._run_status,
            "call_status": self._call_status,
            "report_result": self._report_result,
        }

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST"])
        with self._buffers.lease() as lease:
            parsed = await read_body(request, lease)
        answers = [
            self._answer(message, _checked_era(message, request.headers))
            for message in (parsed if isinstance(parsed, list) else [parsed])
            if message.is_request
        ]
        if not answers:
            return web.Response(status=202)
        body = b"[%b]" % b",".join(answers) if isinstance(parsed, list) else answers[0]
        return web.Response(body=body, content_type="application/json")

    def _answer(self, request: Message, era: Era) -> bytes:
        if request.method == "tools/call" and (tool := self._tools.get(read(request.params, "name", str) or "")):
            content = _run_tool(tool, bytes(request.params.get("arguments", b"{}")))
            return jsonrpc.result(request.id, era.complete | content)
        return plain_answer(request, era, _INSTRUCTIONS, _TOOLS)

    def _run_status(self, _: bytes) -> dict[str, Any]:
        calls, plan, run_state = self._calls, self._calls.plan, self._calls.run_state
        cause = calls.condition.cause
        return {
            "run": plan.run,
            "deadline": plan.deadline,
            "timeLeftMs": int(calls.deadline.time_left * 1000),
            "wrapUpInMs": int(max(0, calls.deadline.time_left - plan.wrap_up) * 1000),
            "wrappingUp": calls.deadline.is_wrapping_up,
            **({"reason": cause.reason, "message": cause.message} if cause else {}),
            "budget": calls.ceilings,
            "usage": msgspec.to_builtins(run_state.usage) | run_state.spent.in_full(),
            "remaining": calls.ceilings - run_state.committed,
            "unresolvedCalls": run_state.unresolved_calls(),
        }

    def _call_status(self, arguments: bytes) -> dict[str, Any]:
        number, run_state = msgspec.json.decode(arguments, type=_CallQuery, strict=False).call, self._calls.run_state
        if cut := run_state.cut.get(number):
            return {"lateResult": False} | call_fields(cut.line)
        if not 0 < number <= run_state.last_call:
            raise _Misuse(f"this run has no call {number}")
        if number in run_state.open or number in run_state.waiting:
            return {"call": number, "message": "the call is in flight"}
        return {"call": number, "message": "the call has ended, and nothing is on record beyond its answer"}

    def _report_result(self, arguments: bytes) -> dict[str, Any]:
        report = msgspec.json.decode(arguments, type=_Result)
        if report.output is not None:
            if len(report.output.encode()) > MAX_OUTPUT_BYTES:
                raise _Misuse(f"nothing was recorded: output may have {MAX_OUTPUT_BYTES} bytes at most, so shorten it")
            self._calls.give_output(report.output)
        summary = clip(printable(" ".join(report.summary[: 4 * MAX_SUMMARY_BYTES].split())), MAX_SUMMARY_BYTES)
        self._calls.report(AgentReport(achieved=report.achieved, summary=summary))
        return {"achieved": report.achieved, "summary": summary}


def _checked_era(request: Message, headers: Mapping[str, str]) -> Era:
    """Refuses what the specification says that a server must."""
    in_header, in_body = headers.get(REVISION_HEADER), read(request.meta, REVISION_KEY, str)
    if request.method == "initialize" or (in_body is None and in_header in (None, *HANDSHAKE.revisions)):
        return HANDSHAKE
    if in_body is not None or not era_of(in_header).has_handshake:
        if in_body is None or CAPABILITIES_KEY not in request.meta:
            raise http_error(
                400, jsonrpc.INVALID_PARAMS, f"_meta needs {REVISION_KEY} and {CAPABILITIES_KEY}", request.id
            )
        name = read(request.params, "name", str) if request.method == "tools/call" else None
        for header, stated in {REVISION_HEADER: in_body, "Mcp-Method": request.method, "Mcp-Name": name}.items():
            if stated is not None and text_of_header(headers.get(header, "")) != stated:
                raise http_error(
                    400, jsonrpc.HEADER_MISMATCH, f"the {header} header must agree with the body", request.id
                )
    if in_header not in STATELESS.revisions:
        known = {"supported": STATELESS.revisions, "requested": printable(clip(in_header or "", 64))}
        raise http_error(400, jsonrpc.UNSUPPORTED_REVISION, "this protocol version is not supported", request.id, known)
    return STATELESS


def _run_tool(tool: Callable[[bytes], dict[str, Any]], arguments: bytes) -> dict[str, Any]:
    try:
        content = encode(tool(arguments))
    except (_Misuse, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return text_result(str(error), is_error=True)
    return text_result(content.decode(), is_error=False) | {"structuredContent": msgspec.Raw(content)}
