"""A group of tasks that nobody awaits one by one."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

logger = logging.getLogger(__name__)


class Background:
    def __init__(self) -> None:
        self._tasks: dict[asyncio.Task[None], asyncio.TimerHandle | None] = {}

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks[task] = None
        task.add_done_callback(self._report)
        return task

    def bound(self, task: asyncio.Task[None], timeout: float) -> None:
        """Count a task to this group, and cancel it if it takes longer."""
        if not self._tasks.get(task):
            self._tasks[task] = task.get_loop().call_later(timeout, task.cancel)
            task.add_done_callback(self._forget)

    async def wait(self, timeout: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.wait(timeout=0.2)

    def _forget(self, task: asyncio.Task[None]) -> None:
        if timer := self._tasks.pop(task, None):
            timer.cancel()

    def _report(self, task: asyncio.Task[None]) -> None:
        self._forget(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("unexpected failure", exc_info=error)
