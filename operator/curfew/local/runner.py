"""One run around local processes. It follows the cluster's stop path: calls first, then the agent."""

import asyncio
import re
import signal
import tempfile
from collections.abc import Awaitable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from curfew.api.codes import OWN_FAILURE, Phase, Reason
from curfew.api.resources.status import RunStatus
from curfew.api.wire.orders import Orders
from curfew.local.child_processes import ChildProcesses
from curfew.local.environments import Environments, RunFailure
from curfew.local.extension import extend_when_held
from curfew.local.keeper import Keeper, NoNamespaces
from curfew.local.orphans import Orphans
from curfew.local.preparation import Prepared
from curfew.local.sidecar import Sidecar
from curfew.local.terminal import tell
from curfew.rules.run.causes import deadline_message
from curfew.rules.run.conclusion import exit_cause, finished, with_gateway_state
from curfew.rules.run.exit_codes import SIGNALLED, exit_code
from curfew.rules.spec.environment import launcher

# How long the gateway gets to cancel calls before the agent is terminated regardless.
_GATEWAY_WORD_TIMEOUT = 2.0
_STOP_SIGNALS = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM", signal.SIGHUP: "SIGHUP"}
_WITHOUT_NAMESPACES = (
    "it could read keys from your other processes, such as your shell, and reach its gateway's files. "
    'See "On a laptop" in docs/security.md'
)


class Runner:
    def __init__(
        self, prepared: Prepared, environments: Environments, command: Sequence[str], *, in_namespaces: bool
    ) -> None:
        self._plan, self._environments, self._command = prepared.plan, environments, command
        self._status = RunStatus(deadline=prepared.plan.deadline, budget=prepared.budget)
        self._prepared = prepared
        self._sidecar: Sidecar | None = None
        self._stop: tuple[Reason, str] | None = None
        self._signal: signal.Signals | None = None
        self._interrupted, self._impatient = asyncio.Event(), asyncio.Event()
        self._in_namespaces = in_namespaces

    async def run(self, ledger: IO[bytes]) -> tuple[RunStatus, int]:
        """The final status, and the code to exit with."""
        for signal_number in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(signal_number, self._interrupt, signal_number)
        with tempfile.TemporaryDirectory(prefix="curfew-", dir=_plain_temporary_folder()) as folder:
            orphans = Orphans(
                lambda: [one.pid for one in (keeper.process, sidecar.process, *sub_agents.processes) if one]
            )
            sidecar = self._sidecar = Sidecar(Path(folder), self._environments, ledger, self._plan.state_key)
            keeper = await self._start_keeper(sidecar)
            sub_agents = ChildProcesses(self._prepared, self._environments, sidecar, ledger, self._in_namespaces)
            try:
                reason, message = await self._wait_for_cause(sidecar, keeper, orphans)
                sidecar.order(Orders(stop=message, stop_reason=reason))
                sub_agents.stop(reason, message)
                await _first(sidecar.closed.wait(), asyncio.shield(sidecar.supervisor), timeout=_GATEWAY_WORD_TIMEOUT)
            finally:
                await self._end_agent(keeper)
                await sub_agents.finish(self._impatient)
                await orphans.end()
                await sidecar.finish()
                await orphans.end()  # Those of stdio servers.
        return self._conclude(sidecar, sub_agents, reason, message)

    @property
    def activity(self) -> int:
        """Grows with all that the run does."""
        return self._sidecar.state.version if self._sidecar and self._sidecar.state else 0

    @property
    def status(self) -> RunStatus:
        """While it runs."""
        status, state = self._status.model_copy(update={"phase": Phase.RUNNING}), self._sidecar and self._sidecar.state
        return with_gateway_state(status, state) if state else status

    def stop(self, reason: Reason, message: str) -> None:
        self._stop = self._stop or (reason, message)
        self._interrupted.set()

    def hurry(self) -> None:
        """A run that stops then gives its agents no grace period."""
        self._impatient.set()

    def _interrupt(self, signal_number: signal.Signals) -> None:
        if self._signal:
            self.hurry()
        self._signal = self._signal or signal_number
        self.stop(Reason.STOP_REQUESTED, f"curfew run got {_STOP_SIGNALS[signal_number]}")

    async def _start_keeper(self, sidecar: Sidecar) -> Keeper:
        if self._in_namespaces:
            try:
                return await Keeper.start(self._environments.public, sidecar.private_files)
            except NoNamespaces as obstacle:
                self._in_namespaces = False
                tell(f"the agent gets no namespaces of its own ({obstacle}), so {_WITHOUT_NAMESPACES}")
        return await Keeper.start(self._environments.public)

    async def _wait_for_cause(self, sidecar: Sidecar, keeper: Keeper, orphans: Orphans) -> tuple[Reason, str]:
        async def until(*awaited: Awaitable[object]) -> None:
            time_left = (self._plan.deadline - datetime.now(UTC)).total_seconds()
            endings = (sidecar.closed.wait(), asyncio.shield(sidecar.supervisor), self._interrupted.wait())
            await _first(*awaited, *endings, timeout=time_left)

        await until(sidecar.ready.wait())
        if sidecar.state and not sidecar.state.cause and not self._stop:
            try:
                exited = await self._start_agent(sidecar, keeper)
            except RunFailure as failure:
                return Reason.REJECTED, str(failure)
            reaper = asyncio.create_task(orphans.keep_reaping())
            declined = asyncio.create_task(extend_when_held(sidecar, self._status, self._prepared.policies))
            await until(asyncio.shield(exited), declined)
            reaper.cancel()
            if exited.done():
                return exit_cause(_as_in_a_shell(exited.result()))
            if declined.done():
                return declined.result().reason, declined.result().message
        if self._stop:
            return self._stop
        if sidecar.supervisor.done() or sidecar.closed.is_set():
            # Unless the gateway has a cause of its own, which comes first.
            return Reason.GATEWAY_FAILED, "the gateway keeps crashing, or was ended from outside"
        return Reason.DEADLINE_EXCEEDED, deadline_message(
            self._plan.timeout, sidecar.state.hold if sidecar.state else None
        )

    async def _start_agent(self, sidecar: Sidecar, keeper: Keeper) -> asyncio.Task[int]:
        env = self._environments.for_agent(sidecar.address)
        command = self._command or self._environments.agent_command(env)
        if self._plan.agent and self._plan.agent.preset:
            command = [*launcher(str(sidecar.agent_files)), *command]
        exited = await keeper.start_agent(command, env)
        self._status.start_time = datetime.now(UTC)
        return exited

    async def _end_agent(self, keeper: Keeper) -> None:
        """As in a container: when the first process is gone, so are the rest. A second Ctrl-C skips the grace."""
        if (exited := keeper.exited) and not exited.done():
            keeper.signal_agent(signal.SIGTERM)
            await _first(asyncio.shield(exited), self._impatient.wait(), timeout=self._plan.grace_period)
        await keeper.finish()
        if exited:
            self._status.exit_code = _as_in_a_shell(await exited)

    def _conclude(self, sidecar: Sidecar, below: ChildProcesses, reason: Reason, message: str) -> tuple[RunStatus, int]:
        status, state = self._status, sidecar.state
        if state:
            status = with_gateway_state(status, state, below.spent)
            if state.cause:
                reason, message = state.cause.reason, state.cause.message
        doubt = None if state and state.final else "the gateway left no final report"
        status = finished(status, reason, message, datetime.now(UTC), doubt=doubt)
        if sidecar.has_lost_lines:
            tell("the ledger is incomplete, since it could not be written")
            return status, OWN_FAILURE
        if reason is Reason.STOP_REQUESTED and self._signal:
            return status, SIGNALLED + self._signal
        return status, exit_code(status)


def _plain_temporary_folder() -> str:
    """A preset's paths go into variables that agents split at ` -` or `:`, or in which bash expands `$`."""
    return own if re.fullmatch(r"[\w./+-]+", own := tempfile.gettempdir()) else "/tmp"


def _as_in_a_shell(returncode: int) -> int:
    return returncode if returncode >= 0 else SIGNALLED - returncode


async def _first(*awaited: Awaitable[object], timeout: float) -> None:
    tasks = [asyncio.ensure_future(one) for one in awaited]
    await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
