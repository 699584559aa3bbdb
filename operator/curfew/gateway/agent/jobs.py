"""Shell commands that are meant to outlive their calls, such as a dev server.

A headless Claude Code that has given its last answer waits for them. So while the agent only waits, they are on their
tool's clocks.
"""

import asyncio
import math
from collections.abc import Callable
from pathlib import Path

from curfew.api.codes import Clock
from curfew.api.text import duration_text
from curfew.api.wire.plan import ToolPlan
from curfew.gateway.agent.commands import GRACE, Command, CommandKey
from curfew.gateway.call import Call, Calls
from curfew.rules.call.clocks import Clocks

# Takes a reason and a message.
Warn = Callable[[str, str], None]


class Jobs:
    def __init__(self, calls: Calls, warn: Warn) -> None:
        self._calls, self._warn = calls, warn
        self._jobs: list[_BackgroundJob] = []

    def expect(self, folder: Path, key: CommandKey, call: Call) -> Command:
        """Raises OSError."""
        assert call.request.entry
        job = _BackgroundJob(self._calls, self._warn, folder, key, call.number, call.request.entry)
        self._jobs = [*(one for one in self._jobs if not one.command.settled.is_set() or one.command.is_running), job]
        return job.command

    def set_awaited(self, is_awaited: bool) -> None:
        """Whether the agent's turn is over. If it takes another, the jobs have their whole time again after that."""
        for job in self._jobs:
            job.set_awaited(is_awaited)


class _BackgroundJob:
    def __init__(self, calls: Calls, warn: Warn, folder: Path, key: CommandKey, number: int, entry: ToolPlan) -> None:
        self._calls, self._warn, self._number, self._entry = calls, warn, number, entry
        self._is_awaited = self._is_cut = False
        self._clocks: Clocks | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.command = Command(folder, key, self, is_background=True, copies_output=bool(entry.idle_timeout))

    def set_awaited(self, is_awaited: bool) -> None:
        self._is_awaited, self._clocks = is_awaited, None
        command, entry = self.command, self._entry
        if is_awaited and command.is_headless and command.has_started and not self._is_cut:
            idle_timeout = entry.idle_timeout if command.is_watched else None
            self._clocks = Clocks.start(self._calls.deadline.now(), entry.timeout or math.inf, idle_timeout, math.inf)
        command.watch_cpu(self._clocks.idle_timeout if self._clocks else None)
        self._wind()

    def command_started(self) -> None:
        self.set_awaited(self._is_awaited)

    def command_progressed(self) -> None:
        if self._clocks:
            self._clocks.progress(self._calls.deadline.now())

    def command_ended(self) -> None:
        self.set_awaited(False)

    def _wind(self) -> None:
        if self._timer:
            self._timer.cancel()
        if not self._clocks or self.command.ended.is_set():
            return
        instant, clock = self._clocks.next()
        if self._calls.deadline.now() >= instant:
            self._cut(self._clocks, clock)
        elif instant < math.inf:
            self._timer = self._calls.deadline.at(instant, self._wind)

    def _cut(self, clocks: Clocks, clock: Clock) -> None:
        self._is_cut, self._clocks = True, None
        if clock is Clock.IDLE:
            why = f"it made no progress for {duration_text(clocks.idle_timeout or 0)}"
        else:
            why = f"it ran on for {duration_text(clocks.timeout)}"
        message = f"the background job of call {self._number} timed out: {why} after the agent had finished its turn"
        self._warn("BackgroundJobTimedOut", message)
        self.command.order_end(f"Curfew: {message}. Do not start it again unless you still need it.", GRACE)
