"""Does for a local run's sub-agents what the controller does: each is a process that runs like `curfew run`."""

import asyncio
import pickle
import sys
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from curfew.api.codes import Reason
from curfew.api.resources.status import RunStatus
from curfew.api.wire.amounts import Amount
from curfew.api.wire.base import Wire, encode
from curfew.api.wire.orders import Children, Orders
from curfew.api.wire.state import GatewayState, Verdict
from curfew.api.wire.sub_agents import Request, SubAgentReport, SubAgentStatus
from curfew.local.environments import Environments
from curfew.local.extension import LiveLimits
from curfew.local.preparation import Prepared, prepare_sub_agent
from curfew.local.records.store import Store
from curfew.local.sidecar import Outlets, Sidecar
from curfew.rules.run import trees
from curfew.rules.run.conclusion import finished, is_confirmed
from curfew.rules.spec.limits import Rejection

_MAX_REPORT_BYTES = 1024 * 1024
# How long a hurried sub-agent gets to cancel its calls and end its ledger, before its process is killed.
_HURRIED_TIMEOUT = 10.0


class ChildUpdate(Wire, kw_only=True):
    """A line from a sub-agent's process."""

    activity: int
    status: dict[str, object]


@dataclass(frozen=True)
class Heritage:
    """What a sub-agent's process takes from its parent's. It has keys, so it goes through a pipe."""

    environments: Environments
    # The parent counts as live for as long as its record is open, here or there.
    outlets: Outlets
    store: Store
    in_namespaces: bool


class _SubAgent:
    def __init__(self, prepared: Prepared, claim: Amount, changed: Callable[[], None]) -> None:
        self.prepared, self.claim, self._changed = prepared, claim, changed
        self.status, self.activity = RunStatus(), 0
        self.process: asyncio.subprocess.Process | None = None
        self.follower: asyncio.Task[None] | None = None
        self._stop: asyncio.Future[tuple[Reason, str]] = asyncio.Future()
        self._hurry: asyncio.Future[None] = asyncio.Future()

    @property
    def reported(self) -> SubAgentStatus:
        plan, status = self.prepared.plan, self.status
        answer = trees.answer_of(plan.run, status) if status.phase.is_final else None
        return SubAgentStatus(name=plan.run, activity=self.activity, progress=trees.progress_of(status), answer=answer)

    @property
    def charge(self) -> Amount:
        """All of its claim, unless less is proven."""
        spent = self.status.spent
        return spent if is_confirmed(self.status) else spent.assuming(self.claim)

    def start(self, heritage: Heritage) -> None:
        self.follower = asyncio.create_task(self._follow(heritage))

    def stop(self, reason: Reason, message: str) -> None:
        if not self.follower:
            self._conclude(reason, message, doubt=None)
        with suppress(asyncio.InvalidStateError):
            self._stop.set_result((reason, message))

    def hurry(self) -> None:
        self._hurry.set_result(None)

    async def _follow(self, heritage: Heritage) -> None:
        process = self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "curfew.local.child_main"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=_MAX_REPORT_BYTES,
            stderr=heritage.outlets.log,
            env=heritage.environments.public,
            pass_fds=[heritage.outlets.ledger, heritage.outlets.record],
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        orders = process.stdin
        orders.write(b64encode(pickle.dumps((self.prepared, heritage))) + b"\n")
        self._stop.add_done_callback(lambda stop: _pass_on(stop.result(), orders))
        self._hurry.add_done_callback(lambda _: orders.close())
        async for line in process.stdout:
            report = msgspec.json.decode(line, type=ChildUpdate)
            self.status, self.activity = RunStatus.model_validate(report.status), report.activity
            self._changed()
        code = await process.wait()
        self._conclude(Reason.POD_LOST, f"its process exited with code {code}", doubt="it left no final report")
        self._changed()

    def _conclude(self, reason: Reason, message: str, *, doubt: str | None) -> None:
        if not self.status.phase.is_final:
            self.status = finished(self.status, reason, message, datetime.now(UTC), doubt=doubt)


def _pass_on(stop: tuple[Reason, str], orders: asyncio.StreamWriter) -> None:
    if not orders.is_closing():
        orders.write(encode(stop) + b"\n")


class ChildProcesses:
    def __init__(self, limits: LiveLimits, sidecar: Sidecar, heritage: Heritage) -> None:
        # By those that have ended.
        self.spent = Amount()
        self._limits, self._sidecar, self._heritage = limits, sidecar, heritage
        # By request. A sub-agent leaves the first when it is settled, and the second when its gateway has the answer.
        self._live: dict[int, _SubAgent] = {}
        self._statuses: dict[int, SubAgentStatus] = {}
        self._processes: set[_SubAgent] = set()
        self._ending: str | None = None
        self._listener = asyncio.create_task(self._listen())

    @property
    def processes(self) -> list[asyncio.subprocess.Process]:
        return [one.process for one in self._processes if one.process]

    @property
    def spent_so_far(self) -> Amount:
        return sum((one.status.spent for one in self._live.values()), self.spent)

    @property
    def _prepared(self) -> Prepared:
        return self._limits.prepared

    def stop(self, reason: Reason, message: str) -> None:
        """Their parent ends."""
        self._ending = self._ending or trees.ancestor_ended(self._prepared.plan.run, reason, message)
        self._review()

    async def finish(self, impatient: asyncio.Event) -> None:
        self._listener.cancel()
        followers = asyncio.gather(*(one.follower for one in self._processes if one.follower))
        hurried = asyncio.ensure_future(impatient.wait())
        await asyncio.wait([followers, hurried], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        hurried.cancel()
        for one in self._processes:
            one.hurry()
        await asyncio.wait([followers], timeout=_HURRIED_TIMEOUT)
        for process in self.processes:
            with suppress(ProcessLookupError):
                process.kill()
        await followers

    async def _listen(self) -> None:
        version = -1
        while self._prepared.plan.templates:
            state = await self._sidecar.state_where(lambda state: state.version > version)  # noqa: B023
            version = state.version
            if state.cause:
                self.stop(state.cause.reason, state.cause.message)
            else:
                self._review()

    def _review(self) -> None:
        if not (state := self._sidecar.state):
            return
        for number, request in state.sub_agents.items():
            if number not in self._statuses and (request.input is not None or request.cancelled is not None):
                self._make(number, request)
        for number, sub_agent in list(self._live.items()):
            self._steer(number, sub_agent, state)
            self._statuses[number] = sub_agent.reported
            if sub_agent.status.phase.is_final:
                del self._live[number]
                self.spent += sub_agent.charge
        self._statuses = {number: status for number, status in self._statuses.items() if number in state.sub_agents}
        self._processes = {one for one in self._processes if one.follower and not one.follower.done()}
        if self._prepared.plan.templates:
            children = Children(claims={str(number): one.claim for number, one in self._live.items()}, spent=self.spent)
            self._sidecar.order(Orders(children=children, sub_agents=SubAgentReport(statuses=self._statuses)))

    def _make(self, number: int, request: Request) -> None:
        try:
            prepared = prepare_sub_agent(self._prepared, number, request, datetime.now(UTC))
        except Rejection as rejection:
            self._statuses[number] = SubAgentStatus(answer=trees.never_made(str(rejection)))
        else:
            claim = prepared.plan.ceilings.claim_on(self._prepared.plan.ceilings)
            self._live[number] = _SubAgent(prepared, claim, self._review)

    def _steer(self, number: int, sub_agent: _SubAgent, state: GatewayState) -> None:
        request, grant = state.sub_agents.get(number), state.grants.get(str(number))
        if self._ending:
            sub_agent.stop(Reason.PARENT_ENDED, self._ending)
        elif request is None or request.cancelled is not None:
            sub_agent.stop(Reason.STOP_REQUESTED, trees.call_ended(self._prepared.plan.run, request))
        elif grant and not sub_agent.follower:
            if grant.verdict is Verdict.GRANTED:
                sub_agent.start(self._heritage)
                self._processes.add(sub_agent)
            elif grant.verdict is Verdict.REFUSED:
                sub_agent.stop(Reason.REJECTED, grant.message)
