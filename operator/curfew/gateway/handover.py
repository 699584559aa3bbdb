"""Takes over from the run before, and keeps the same file up to date for the run after. The agent cannot reach it."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from curfew.api.codes import Reason
from curfew.api.wire.handover import Handover
from curfew.files import replace_file
from curfew.gateway.call import Calls
from curfew.rules.call.guard import with_resolutions
from curfew.rules.run.entries import TookOver
from curfew.timeouts import wait_at_most

# So that a busy run does not wait for its disk all the time.
_PAUSE = 0.1
# Given back for the last write, since the agent may have filled the volume.
_RESERVED_BYTES = 256 * 1024


class HandoverFile:
    def __init__(self, path: Path, calls: Calls) -> None:
        self._path, self._reserve, self._calls = path, path.with_suffix(".reserve"), calls
        self._written: Handover | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._is_ending = asyncio.Event()

    def start(self) -> None:
        """Before the agent starts. A run that cannot take over is stopped, and leaves the file as it is."""
        calls = self._calls
        try:
            if calls.plan.resume and not calls.run_state.has_taken_over and not self._take_over():
                return
            self._reserve.unlink(missing_ok=True)
            self._write(self._current())
        except (OSError, msgspec.DecodeError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            calls.stop(Reason.GATEWAY_FAILED, f"the gateway cannot keep its record in the workspace: {why}")
            return
        with suppress(OSError):
            self._reserve.write_bytes(bytes(_RESERVED_BYTES))
        self._keeper = calls.tasks.spawn(self._keep())

    async def finish(self) -> None:
        if not self._keeper:
            return
        self._is_ending.set()
        self._calls.recorder.has_news.set()
        await self._keeper
        try:
            self._reserve.unlink(missing_ok=True)
            self._write(msgspec.structs.replace(self._current(), is_complete=True))
        except OSError as error:
            logging.error("the writes in doubt cannot be handed over: %s", error.strerror)

    def _take_over(self) -> bool:
        resume = self._calls.plan.resume
        assert resume
        # With no file, no gateway of the chain has started yet.
        left = msgspec.json.decode(self._path.read_bytes(), type=Handover) if self._path.exists() else None
        if left and not (left.is_complete or resume.is_forced):
            why = "the run before could not hand over all its writes in doubt; check those in its ledger"
            self._calls.stop(Reason.REJECTED, f"{why}, and resume this run with --force")
            return False
        left = left or Handover()
        left.writes = list(with_resolutions(left.writes, resume.previous, resume.resolutions))
        self._calls.recorder.write(TookOver(handover=left))
        return True

    def _current(self) -> Handover:
        return self._calls.run_state.handover(self._calls.plan.run)

    async def _keep(self) -> None:
        """For a node that is lost. Where a write fails, the file still says that it is not complete."""
        news = self._calls.recorder.has_news
        while not self._is_ending.is_set() and await news.wait():
            news.clear()
            if (current := self._current()) != self._written:
                with suppress(OSError):
                    await asyncio.to_thread(self._write, current)
            await wait_at_most(_PAUSE, self._is_ending.wait())

    def _write(self, handover: Handover) -> None:
        replace_file(self._path, handover, is_durable=True)
        self._written = handover
