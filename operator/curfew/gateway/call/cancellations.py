"""Delivers cancellations, a few at a time while that is quick and all at once when it is not.

Opening a connection costs more than the message does, so a thousand cancellations arrive soonest over a
few connections. But none may wait behind a server that is slow, so the number doubles whenever they stall.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import closing
from typing import Any

from curfew.gateway.tasks import Tasks
from curfew.rules.run.run_state import CANCEL_TIMEOUT

_AT_ONCE = 16
_STALL = 0.025


class Cancellations:
    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self._slots, self._width = asyncio.Semaphore(_AT_ONCE), _AT_ONCE
        self._owed = self._delivered = 0
        self._watchdog: asyncio.TimerHandle | None = None

    def send(self, delivery: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.tasks.spawn(self._in_a_slot(delivery))
        self.tasks.bound(task, CANCEL_TIMEOUT)
        return task

    async def _in_a_slot(self, delivery: Coroutine[Any, Any, None]) -> None:
        self._owed += 1
        if self._owed > self._width and not self._watchdog:
            self._watch()
        try:
            with closing(delivery):
                async with self._slots:
                    await delivery
        finally:
            self._owed, self._delivered = self._owed - 1, self._delivered + 1
            if not self._owed and self._width > _AT_ONCE:
                self._slots, self._width = asyncio.Semaphore(_AT_ONCE), _AT_ONCE

    def _watch(self) -> None:
        self._delivered = 0
        self._watchdog = asyncio.get_running_loop().call_later(_STALL, self._widen_if_stalled)

    def _widen_if_stalled(self) -> None:
        self._watchdog = None
        if self._owed > self._width:
            if self._delivered < self._width:
                for _ in range(self._width):
                    self._slots.release()
                self._width *= 2
            self._watch()
