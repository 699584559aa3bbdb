"""Follows a run to its end, and stops it if this process is told to end."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator
from http import HTTPStatus

import click

from curfew.api.resources.status import RunStatus
from curfew.api.text import printable
from curfew.api.wire.orders import STOP_ANNOTATION
from curfew.kube import RUNS, ApiError, Json, Kube, KubeError
from curfew.rules.run.exit_codes import SIGNALLED, exit_code, summary_lines
from curfew.step_summary import add_step_summary

_RETRY_SECONDS = 1
# An API server may be away, or refuse all while it starts. The run keeps its ceiling either way.
_MAX_FAILURES = 120
_MAX_REFUSALS = 5


def tell(line: str) -> None:
    click.echo(printable(line), err=True)


def _answer(text: str) -> None:
    """A program gets it as it is. A terminal must not take any of it for a command."""
    if sys.stdout.isatty():
        text = "\n".join(printable(line.expandtabs()) for line in text.split("\n"))
    click.echo(text.encode(), nl=not text.endswith("\n"))


class RunFollower:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._signals = asyncio.Queue[signal.Signals]()
        self._caught: signal.Signals | None = None

    def catch_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._signals.put_nowait, number)

    async def follow(self, run: Json) -> int:
        """The exit code. Raises KubeError."""
        tasks = asyncio.create_task(self._until_finished(run)), asyncio.create_task(self._stop_on_signal(run))
        done, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in others:
            task.cancel()
        code = done.pop().result()
        return SIGNALLED + self._caught if self._caught else code

    async def _until_finished(self, run: Json) -> int:
        name, shown = run["metadata"]["name"], None
        async for status in self._statuses(run):
            if (status.phase, status.reason) != shown:
                shown = status.phase, status.reason
                tell(": ".join(filter(None, (name, status.phase, status.reason, status.message))))
            if status.phase.is_final:
                for line in summary_lines(status):
                    tell(f"{name}: {line}")
                add_step_summary(name, status)
                if status.output is not None:
                    _answer(status.output)
                return exit_code(status)
        tell(f"{name}: was deleted before it finished")
        return SIGNALLED + signal.SIGTERM

    async def _statuses(self, run: Json) -> AsyncIterator[RunStatus]:
        """Ends when the run is deleted. A watch misses no status, however short the run's TTL is."""
        namespace, name, uid = (run["metadata"][key] for key in ("namespace", "name", "uid"))
        since: str | None = run["metadata"]["resourceVersion"]
        failures = 0
        while True:
            try:
                if since is None:
                    current = await self._kube.get(RUNS, namespace, name)
                    if current is None or current["metadata"]["uid"] != uid:
                        return
                    yield RunStatus.model_validate(current.get("status", {}))
                # The version of a quiet run can be too old to watch from. With "0" a watch starts at the present.
                async for change, current in self._kube.watch(RUNS, namespace, name, since or "0"):
                    if current["metadata"]["uid"] != uid:
                        return
                    yield RunStatus.model_validate(current.get("status", {}))
                    if change == "DELETED":
                        return
                    since, failures = current["metadata"]["resourceVersion"], 0
                failures = 0
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == HTTPStatus.GONE:
                    since = None
                await _pause_or_raise(error, failures := failures + 1)

    async def _stop_on_signal(self, run: Json) -> int:
        """Returns on a second signal."""
        caught = self._caught = await self._signals.get()
        namespace, name, uid = (run["metadata"][key] for key in ("namespace", "name", "uid"))
        tell(f"{name}: stopping it on {caught.name}; send that again to leave without waiting")
        stop = {"metadata": {"uid": uid, "annotations": {STOP_ANNOTATION: f"curfew submit got {caught.name}"}}}
        for failures in range(1, _MAX_REFUSALS + 1):
            try:
                await self._kube.patch(RUNS, namespace, name, stop)
                break
            except KubeError as error:
                if failures == _MAX_REFUSALS:
                    raise KubeError(f"{name} was not stopped, and runs on until its budget ends: {error}") from error
                await asyncio.sleep(_RETRY_SECONDS)
        return SIGNALLED + await self._signals.get()


async def _pause_or_raise(error: KubeError, failures: int) -> None:
    is_refusal = isinstance(error, ApiError) and error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    if failures >= (_MAX_REFUSALS if is_refusal else _MAX_FAILURES):
        raise KubeError(f"the run can no longer be followed, and goes on: {error}") from error
    await asyncio.sleep(_RETRY_SECONDS)
