"""The gateway's only port on the pod's address. It is read-only, and without the plan's key it answers only probes."""

import asyncio
from hmac import compare_digest

from aiohttp import web

from curfew.api.wire.base import encode
from curfew.api.wire.plan import Plan
from curfew.api.wire.state import KEY_HEADER, read_termination_message, termination_message
from curfew.gateway.child_requests import ChildRequests
from curfew.gateway.recorder import Recorder
from curfew.timeouts import wait_at_most

MAX_WAIT = 600.0
_DRAIN_TIMEOUT = 0.3
_OUTPUT_TIMEOUT = 5.0


class StatePort:
    def __init__(self, plan: Plan, recorder: Recorder, sub_agents: ChildRequests, pod_uid: str) -> None:
        self._plan, self._recorder, self._sub_agents, self._pod_uid = plan, recorder, sub_agents, pod_uid
        self._nothing_owed = asyncio.Event()
        self._nothing_owed.set()
        self._output_read: str | None = None
        # False while the fence is not proven.
        self.lets_start = True

    async def drain(self) -> None:
        """Give a reader a moment to fetch the final state, and longer for an output that only this port has whole."""
        state, timeout = self._recorder.run_state.state(self._pod_uid), _DRAIN_TIMEOUT
        final_report = read_termination_message(termination_message(state).decode())
        if final_report and state.output not in (final_report.output, self._output_read):
            self._nothing_owed.clear()
            timeout = min(_OUTPUT_TIMEOUT, self._plan.grace_period / 2)
        await wait_at_most(timeout, self._nothing_owed.wait())

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "GET":
            raise web.HTTPMethodNotAllowed(request.method, ["GET"])
        condition = self._recorder.run_state.condition
        match request.path:
            case "/startupz":
                # A gateway that starts stopped or expired never lets the agent start.
                return _probe(condition.is_open and self.lets_start)
            case "/readyz":
                # How the controller learns that the run is over where a NetworkPolicy blocks this port.
                return _probe(condition.closed_at is None)
            case "/state":
                return await self._state(request)
        raise web.HTTPNotFound

    async def _state(self, request: web.BaseRequest) -> web.Response:
        if not self._has_key(request):
            raise web.HTTPForbidden(text="the state is only for those who have the run's key")
        try:
            after, wait = int(request.query.get("after", -1)), float(request.query.get("wait", 0))
        except ValueError:
            raise web.HTTPBadRequest(text="after and wait must be numbers") from None
        if wait > 0:
            self._nothing_owed.clear()
            await self._recorder.changed(after, min(wait, MAX_WAIT))
        state = self._recorder.run_state.state(self._pod_uid)
        state.sub_agents, self._output_read = self._sub_agents.requests(), state.output
        if state.final:
            self._nothing_owed.set()
        return web.Response(body=encode(state), content_type="application/json")

    def _has_key(self, request: web.BaseRequest) -> bool:
        shown = request.headers.get(KEY_HEADER, "")
        return shown.isascii() and compare_digest(self._plan.state_key, shown)


def _probe(passes: bool) -> web.Response:
    return web.Response(text="ok") if passes else web.Response(status=503, text="the run is over")
