"""Which event a server's answer is."""

from curfew.api.codes import Outcome, Reason
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.catalog import pick
from curfew.gateway.mcp.jsonrpc import Fields, read
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.lifecycle import COMPLETED, TOOL_ERROR, Ending, Event

_INVALID = (jsonrpc.PARSE_ERROR, jsonrpc.INVALID_REQUEST, jsonrpc.METHOD_NOT_FOUND, jsonrpc.INVALID_PARAMS)


def judge(result: Fields, error: Fields | None, request: CallRequest, evidence: Evidence) -> tuple[Event, Ending]:
    """Also notes the values that the tool's `record` names."""
    if error is None:
        evidence.result = [result.get(part, b"") for part in ("content", "structuredContent")]
        if request.entry and request.entry.record:
            evidence.recorded = pick(request.entry.record, "result", result)
        return (Event.FAILED, TOOL_ERROR) if read(result, "isError", bool) else (Event.SUCCEEDED, COMPLETED)
    code = read(error, "code", int)
    ending = Ending(Outcome.PROTOCOL_ERROR, Reason.SERVER_ERROR, f"the server answered with the JSON-RPC error {code}")
    # The Python SDK's first version says "cancelled" with the code 0, which it also gives any crash.
    if code == jsonrpc.REQUEST_CANCELLED or (code == 0 and "cancel" in (read(error, "message", str) or "").lower()):
        return Event.STOPPED, ending
    return Event.DECLINED if code in _INVALID else Event.FAILED, ending
