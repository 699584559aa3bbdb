"""What a request and a tunnel have in common: each is a call, whose work ends when that is cut."""

import asyncio
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any

from aiohttp import web

from curfew.api.codes import Outcome, Reason
from curfew.gateway.call import Calls
from curfew.gateway.call.call import Call
from curfew.gateway.faults import Fault, NotAllowed, Unreachable
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.lifecycle import Ending
from curfew.rules.fence.entries import Match
from curfew.rules.fence.urls import place_of
from curfew.tunnels import Barred, NoRoute

_STATUSES = {
    Outcome.TIMED_OUT: HTTPStatus.GATEWAY_TIMEOUT,
    Outcome.UPSTREAM_LOST: HTTPStatus.BAD_GATEWAY,
}
# The ledger has every refusal.
_MOST_WARNINGS = 5


async def carry(calls: Calls, request: CallRequest, work: Callable[[Call], Coroutine[Any, Any, None]]) -> Call:
    """Returns once the call has ended. `work` raises Fault."""

    async def admitted_work() -> None:
        try:
            if await call.admitted():
                await work(call)
        except Fault as fault:
            call.lost(fault)

    def on_cut() -> None:
        if task is not asyncio.current_task():
            task.cancel()

    task = calls.tasks.spawn(admitted_work())
    call = calls.open(request, on_cut)
    try:
        await asyncio.wait([task])
    finally:
        call.cut(Ending(Outcome.CANCELLED, Reason.AGENT_CANCELLED, "the agent closed the connection"))
    if call.ending and call.ending.reason is Reason.NOT_ALLOWED:
        calls.warn("NetworkRefused", f"the fence refused the agent: {call.ending.message}", most=_MOST_WARNINGS)
    return call


def unreachable(url: str, match: Match, error: NoRoute) -> Fault:
    place = place_of(url)
    if not isinstance(error, Barred):
        return Unreachable(f"{place.authority} cannot be reached: {error}")
    advice = f"; a glob never stands for one, so add `- url: {place.origin}` before it" if match.must_be_public else ""
    return NotAllowed(f"{place.authority} is refused: {error}{advice}")


def explanation(call: Call) -> web.Response:
    """Git shows the body, and pip and npm the reason."""
    assert call.ending
    status = _STATUSES.get(call.ending.outcome, HTTPStatus.FORBIDDEN)
    reason = f"Curfew: {call.ending.message}".encode("ascii", "replace").decode()
    return web.Response(status=status, reason=reason, text=f"{call.explanation}\n")
