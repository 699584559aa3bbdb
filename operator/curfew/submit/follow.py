"""Follows a run to its end, across disruptions, and stops it if this process is told to end."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator
from http import HTTPStatus

import click

from curfew.api.resources.status import RunStatus
from curfew.api.text import printable
from curfew.kube import RUNS, ApiError, Json, Kube, KubeError
from curfew.rules.run.exit_codes import SIGNALLED, exit_code, summary_lines
from curfew.rules.run.next_commands import RunCommands
from curfew.step_summary import add_step_summary
from curfew.submit.stop import annotate_stop

_RETRY_SECONDS = 1
# An API server may be away, or refuse all while it starts. The run keeps its ceiling either way.
_MAX_FAILURES = 120
_MAX_REFUSALS = 5


def tell(line: str) -> None:
    click.echo(printable(line), err=True)


def show_answer(text: str) -> None:
    """A program gets it as it is. A terminal must not take any of it for a command."""
    if sys.stdout.isatty():
        text = "\n".join(printable(line.expandtabs()) for line in text.split("\n"))
    click.echo(text.encode(errors="surrogateescape"), nl=not text.endswith("\n"))


class RunFollower:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._signals = asyncio.Queue[signal.Signals]()
        self._caught: signal.Signals | None = None
        self._current: Json = {}
        self.last = RunStatus()

    def catch_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._signals.put_nowait, number)

    async def follow(self, run: Json) -> int:
        """The exit code. Raises KubeError."""
        self._current = run
        tasks = asyncio.create_task(self._until_finished()), asyncio.create_task(self._stop_on_signal())
        done, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in others:
            task.cancel()
        code = done.pop().result()
        return SIGNALLED + self._caught if self._caught else code

    async def until_linked(self, run: Json) -> RunStatus | None:
        """Its status once it has taken over from the run that it resumes, or has ended. Raises KubeError."""
        async for _, status in self._statuses(run):
            if status.chain or status.phase.is_final:
                return status
        return None

    async def _until_finished(self) -> int:
        while successor := await self._follow_one(self._current):
            self._current = successor
            if self._caught:
                await self._stop()
        if not self.last.phase.is_final:
            tell(f"{self._current['metadata']['name']}: was deleted before it finished")
            return SIGNALLED + signal.SIGTERM
        if self.last.output is not None:
            show_answer(self.last.output)
        return exit_code(self.last)

    async def _follow_one(self, run: Json) -> Json | None:
        """Returns the run that goes on from it, with a version from before that was made."""
        name, shown, ended_at = run["metadata"]["name"], None, None
        self.last, asked = RunStatus(), set[str]()
        async for version, status in self._statuses(run):
            self.last = status
            if (status.phase, status.reason) != shown:
                shown = status.phase, status.reason
                tell(": ".join(filter(None, (name, status.phase, status.reason, status.message))))
            for call in status.pending_approvals or ():
                if call.id not in asked:
                    asked.add(call.id)
                    command = RunCommands(name, run["metadata"]["namespace"]).approve(call.call)
                    tell(f"{name}: call {call.call} waits for `{command}`: {call.summary}")
            if not status.phase.is_final:
                continue
            if not ended_at:
                ended_at = version
                for line in summary_lines(status):
                    tell(f"{name}: {line}")
                add_step_summary(name, status)
            if not status.resumed_by:
                break
            if status.resumed_by.uid:
                return {"metadata": run["metadata"] | status.resumed_by.as_json() | {"resourceVersion": ended_at}}
        return None

    async def _statuses(self, run: Json) -> AsyncIterator[tuple[str, RunStatus]]:
        """Each with its version, until the run is deleted. A watch misses none, however short the run's TTL is."""
        namespace, name, uid = (run["metadata"][key] for key in ("namespace", "name", "uid"))
        since: str | None = run["metadata"]["resourceVersion"]
        failures = 0
        while True:
            try:
                if since is None:
                    current = await self._kube.get(RUNS, namespace, name)
                    if current is None or current["metadata"]["uid"] != uid:
                        return
                    yield _seen(current)
                # The version of a quiet run can be too old to watch from. With "0" a watch starts at the present.
                async for change, current in self._kube.watch(RUNS, namespace, name, since or "0"):
                    if current["metadata"]["uid"] != uid:
                        return
                    yield _seen(current)
                    if change == "DELETED":
                        return
                    since, failures = current["metadata"]["resourceVersion"], 0
                failures = 0
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == HTTPStatus.GONE:
                    since = None
                await _pause_or_raise(error, failures := failures + 1)

    async def _stop_on_signal(self) -> int:
        """Returns on a second signal."""
        self._caught = await self._signals.get()
        await self._stop()
        return SIGNALLED + await self._signals.get()

    async def _stop(self) -> None:
        caught = self._caught
        assert caught
        name = self._current["metadata"]["name"]
        tell(f"{name}: stopping it on {caught.name}; send that again to leave without waiting")
        for failures in range(1, _MAX_REFUSALS + 1):
            try:
                await annotate_stop(self._kube, self._current, f"curfew submit got {caught.name}")
                break
            except KubeError as error:
                if failures == _MAX_REFUSALS:
                    raise KubeError(f"{name} was not stopped, and runs on until its budget ends: {error}") from error
                await asyncio.sleep(_RETRY_SECONDS)


def _seen(run: Json) -> tuple[str, RunStatus]:
    return run["metadata"]["resourceVersion"], RunStatus.of(run)


async def _pause_or_raise(error: KubeError, failures: int) -> None:
    is_refusal = isinstance(error, ApiError) and error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    if failures >= (_MAX_REFUSALS if is_refusal else _MAX_FAILURES):
        raise KubeError(f"the run can no longer be followed, and goes on: {error}") from error
    await asyncio.sleep(_RETRY_SECONDS)
