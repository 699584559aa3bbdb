"""A `runs` server: each template is a tool, and each call of it a child run."""

from collections.abc import Callable
from itertools import count
from typing import Any

import msgspec

from curfew.api.wire.sub_agents import (
    MAX_INPUT_BYTES,
    Answer,
    Request,
    RequestedBudget,
    SubAgentOutcome,
    SubAgentStatus,
)
from curfew.gateway.child_requests import ChildRequests
from curfew.gateway.faults import Fault, Unreachable
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.jsonrpc import Message, RequestId, read, read_id
from curfew.gateway.mcp.leg import Leg
from curfew.gateway.mcp.own_servers import plain_answer, text_result
from curfew.gateway.mcp.upstreams.base import Addressing, HttpRefusal, Listener, own_id

_MAX_TIMEOUT_LENGTH = 24
_INSTRUCTIONS = (
    "Each tool gives a task to another agent, which spends out of this run's budget, and returns its answer."
)
_SCHEMA = {
    "type": "object",
    "properties": {
        "input": {"type": "string", "description": "The whole task: the agent sees nothing else. 32 KiB at most."},
        "budget": {
            "type": "object",
            "description": "Only to give the agent less than it usually gets.",
            "properties": {
                "timeout": {"type": "string", "description": "Such as 90s or 5m."},
                "toolCalls": {"type": "integer"},
                "tokens": {"type": "integer"},
                "costUSD": {"type": "number"},
            },
        },
    },
    "required": ["input"],
}


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    input: str
    budget: RequestedBudget | None = None

    def __post_init__(self) -> None:
        if len(self.input.encode()) > MAX_INPUT_BYTES:
            raise ValueError(f"input may have {MAX_INPUT_BYTES} bytes at most, so shorten it")
        # It goes into the gateway's state, and is read as a duration only where the run is made.
        if self.budget and len(self.budget.timeout or "") > _MAX_TIMEOUT_LENGTH:
            raise ValueError("budget.timeout must be a duration such as 90s or 5m")


class RunsUpstream:
    is_process, outlives_gateway = True, False

    def __init__(self, templates: list[str], sub_agents: ChildRequests) -> None:
        self._sub_agents = sub_agents
        self._tools = {
            name: {"name": name, "description": sub_agents.descriptions[name], "inputSchema": _SCHEMA}
            for name in templates
        }
        self._requests: dict[RequestId | None, Request] = {}

    def start(self) -> None:
        pass

    def wire_id(self, agents_id: RequestId) -> RequestId:
        return own_id()

    def hears_cancellation(self, route: Addressing) -> bool:
        return True

    def is_prepared(self, request: Message, route: Addressing) -> bool:
        return True

    async def prepare(self, request: Message, route: Addressing) -> None:
        pass

    async def ask(
        self, request_id: RequestId, method: str, body: bytes, route: Addressing, listener: Listener
    ) -> Message:
        message = _parsed(body)
        template = read(message.params, "name", str)
        if not (method == "tools/call" and template in self._tools and isinstance(listener, Leg)):
            return _parsed(plain_answer(message, route.era, _INSTRUCTIONS, list(self._tools.values())))
        try:
            arguments = msgspec.json.decode(message.params.get("arguments", b"{}"), type=_Arguments, strict=False)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            result = text_result(f"Curfew: no run was started: {error}", is_error=True)
            return _parsed(jsonrpc.result(request_id, route.era.complete | result))
        request = Request(
            template=template, input=arguments.input.encode(), budget=arguments.budget or RequestedBudget()
        )
        answer = await self._run(request_id, request, listener)
        if request.cancelled is not None and answer.outcome in (SubAgentOutcome.STOPPED, SubAgentOutcome.NEVER_MADE):
            code = jsonrpc.REQUEST_CANCELLED if answer.outcome is SubAgentOutcome.STOPPED else jsonrpc.INVALID_REQUEST
            return _parsed(jsonrpc.error(request_id, code, "cancelled"))
        return _parsed(jsonrpc.result(request_id, route.era.complete | _result(answer)))

    async def tell(self, method: str | None, body: bytes, route: Addressing) -> None:
        params = _parsed(body).params
        if method == "notifications/cancelled" and (request := self._requests.get(read_id(params, "requestId"))):
            self._sub_agents.cancel(request, read(params, "reason", str) or "")

    async def listen(self, route: Addressing, listener: Listener) -> None:
        raise HttpRefusal(405, {"Allow": "POST"}, b"")

    async def end_session(self, route: Addressing) -> None:
        pass

    async def close(self) -> None:
        pass

    async def _run(self, request_id: RequestId, request: Request, leg: Leg) -> Answer:
        async with self._sub_agents.slots:
            if not leg.sending():
                raise Unreachable("the call ended while it waited for other sub-agents to finish")
            self._requests[request_id] = request
            try:
                return await self._sub_agents.run(request, _progress_to(leg))
            finally:
                del self._requests[request_id]


def _progress_to(leg: Leg) -> Callable[[SubAgentStatus], None]:
    steps = count(1)

    def report(status: SubAgentStatus) -> None:
        step = next(steps)
        if step == 1:
            # The ledger then names the call's run.
            leg.call.accepted(status.name or "", leg.call.request.handle)
        params = {"progressToken": leg.token, "progress": step, "message": status.progress}
        leg.hear(_parsed(jsonrpc.notification("notifications/progress", params)))

    return report


def _result(answer: Answer) -> dict[str, Any]:
    """Raises Fault where the work may go on, since a result would say that it is over."""
    text = answer.text.decode(errors="replace")
    if answer.outcome is SubAgentOutcome.UNCONFIRMED:
        fault = Fault("the end of its run was not seen")
        fault.quote = text
        raise fault
    return text_result(text, is_error=answer.outcome is not SubAgentOutcome.SUCCEEDED)


def _parsed(body: bytes) -> Message:
    return jsonrpc.parse_all(body)[0]
