"""The run's requests for sub-agents. The state port lists them, and the pod's annotations say how they fare.

They are not journaled. A restarted gateway ends all calls, and the controller stops a run that is no longer listed.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import msgspec

from curfew.api.wire.sub_agents import MAX_SUB_AGENTS, Answer, Request, SubAgentReport, SubAgentStatus
from curfew.gateway.recorder import Recorder
from curfew.rules.run.entries import ChildRequestsChanged

# With these, the state stays well within what the controller will read.
_INPUTS_AT_ONCE = 16


@dataclass
class _Open:
    request: Request
    on_status: Callable[[SubAgentStatus], None]
    answer: asyncio.Future[Answer]
    status: SubAgentStatus | None = None


class ChildRequests:
    def __init__(self, recorder: Recorder, descriptions: Mapping[str, str]) -> None:
        self._recorder, self.descriptions = recorder, descriptions
        self._open: dict[int, _Open] = {}
        self.slots = asyncio.Semaphore(MAX_SUB_AGENTS)

    async def run(self, request: Request, on_status: Callable[[SubAgentStatus], None]) -> Answer:
        """Take one of `slots` first."""
        self._recorder.write(ChildRequestsChanged())
        number = self._recorder.run_state.version
        self._open[number] = _Open(request, on_status, asyncio.get_running_loop().create_future())
        try:
            return await self._open[number].answer
        finally:
            del self._open[number]
            self._recorder.write(ChildRequestsChanged())

    def cancel(self, request: Request, reason: str) -> None:
        """The request stays, so that its answer can tell how the work ended."""
        # At the run's end all its children are stopped, and with that as their reason.
        if self._recorder.run_state.condition.is_open:
            request.input, request.cancelled = None, reason
            self._recorder.write(ChildRequestsChanged())

    def hear(self, report: SubAgentReport) -> None:
        for number, status in report.statuses.items():
            if not (asked := self._open.get(number)) or status == asked.status:
                continue
            if asked.status is None:
                asked.request.input = None
                self._recorder.write(ChildRequestsChanged())
            asked.status = status
            if status.name:
                asked.on_status(status)
            if status.answer:
                with suppress(asyncio.InvalidStateError):
                    asked.answer.set_result(status.answer)

    def requests(self) -> dict[int, Request]:
        listed = {number: asked.request for number, asked in self._open.items()}
        unmade = [number for number, request in listed.items() if request.input is not None]
        later = islice(unmade, _INPUTS_AT_ONCE, None)
        return listed | {number: msgspec.structs.replace(listed[number], input=None) for number in later}
