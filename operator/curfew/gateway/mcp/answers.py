"""Words a call's ending in the form that each kind of request must be answered in."""

from typing import Any

import msgspec

from curfew.api.codes import Reason
from curfew.api.wire.base import encode
from curfew.api.wire.ledger import CallEnded, Line
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.jsonrpc import Message, members, read
from curfew.gateway.mcp.revisions import RELATED_TASK_KEY, Era
from curfew.gateway.mcp.server import Server

CALL_KEY = "dev.curfew/call"
# `recorded` can hold values from a result that the agent must not get.
_NOT_FOR_THE_AGENT = (*Line.__struct_encode_fields__, "event", "recorded")


def call_fields(line: CallEnded) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(encode(line))
    return {name: value for name, value in fields.items() if name not in _NOT_FOR_THE_AGENT}


def ending_answer(request: Message, era: Era, line: CallEnded, explanation: str) -> bytes:
    """The answer to any request that belongs to a call which Curfew has ended."""
    if request.method == "tasks/get" or (request.method == "tasks/cancel" and not era.task_holds_result):
        return jsonrpc.result(request.id, era.complete | _ended_task(era, line, explanation))
    if request.method == "tasks/cancel":
        return jsonrpc.result(request.id, era.complete)
    # A client that asked for a task can read nothing but a task or an error.
    if line.tool and request.method in ("tools/call", "tasks/result") and "task" not in request.params:
        return jsonrpc.result(request.id, _tool_error(era, line, explanation))
    return jsonrpc.error(request.id, jsonrpc.ENDED_BY_CURFEW, explanation, {CALL_KEY: call_fields(line)})


def screened(server: Server, request: Message, era: Era, answer: Message) -> bytes:
    """A server's answer for the agent, with nothing in it of tasks that were cut or tools that may not be called."""
    if request.method == "tools/list" and (tools := read(answer.result, "tools", list[msgspec.Raw])):
        offered = [tool for tool in tools if not server.catalog.is_hidden(read(members(tool), "name", str))]
        if len(offered) < len(tools):
            return answer.rewritten(id=request.id, result={**answer.result, "tools": offered})
    if request.method == "tasks/list" and (tasks := read(answer.result, "tasks", list[msgspec.Raw])):
        cuts = (server.cut_task(read(members(task), "taskId", str) or "") for task in tasks)
        shown = [
            _ended_task(era, cut.line, cut.explanation) if cut else task for task, cut in zip(tasks, cuts, strict=True)
        ]
        return answer.rewritten(id=request.id, result={**answer.result, "tasks": shown})
    return answer.with_id(request.id)


def with_notice(server: Server, request: Message, answer: Message) -> bytes | None:
    """A tool's result with what the model must hear of its budget, if anything. A preset's hooks tell it instead."""
    calls = server.calls
    if request.method != "tools/call" or not calls.budget.has_notice or (calls.plan.agent and calls.plan.agent.preset):
        return None
    if (content := read(answer.result, "content", list[msgspec.Raw])) is None:
        return None
    notice = {"type": "text", "text": calls.budget.take_notice()}
    return answer.rewritten(id=request.id, result={**answer.result, "content": [*content, notice]})


def _ended_task(era: Era, line: CallEnded, explanation: str) -> dict[str, Any]:
    """A cut call's task as the agent sees it, whatever has become of it on the server."""
    time = line.time.isoformat()
    task = {
        "taskId": line.task_id,
        "statusMessage": explanation,
        "createdAt": time,
        "lastUpdatedAt": time,
        era.ttl_field: None,
    }
    if line.reason is Reason.AGENT_CANCELLED:
        return task | {"status": "cancelled"}
    if era.task_holds_result:
        return task | {"status": "completed", "result": _tool_error(era, line, explanation)}
    return task | {"status": "failed"}


def _tool_error(era: Era, line: CallEnded, explanation: str) -> dict[str, Any]:
    """Only an `isError` result reaches the model, as text, in every framework."""
    meta = {CALL_KEY: call_fields(line)}
    if line.task_id and not era.task_holds_result:
        meta[RELATED_TASK_KEY] = {"taskId": line.task_id}
    return {**era.complete, "content": [{"type": "text", "text": explanation}], "isError": True, "_meta": meta}
