"""Works on runs, each by one task at a time, and the most urgent first."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from curfew.controller.steps import Priority

Key = TypeVar("Key")

# Work starts only while fewer tasks than this are busy, so slow starts can never take a stop's place.
_ROOM = {
    Priority.STOP: 32,
    Priority.TEARDOWN: 16,
    Priority.HOLD: 16,
    Priority.START: 12,
    Priority.STARTED: 8,
    Priority.ROUTINE: 4,
}
# However many runs are busy, their usage costs the API server no more than this.
_ROUTINE_PER_SECOND = 50


class WorkQueue(Generic[Key]):
    def __init__(self, work: Callable[[Key], Awaitable[None]]) -> None:
        self._work = work
        # Dictionaries, as sets that keep their order.
        self._lanes: dict[Priority, dict[Key, None]] = {priority: {} for priority in Priority}
        self._busy: set[Key] = set()
        self._changed = asyncio.Event()
        self._routine_is_resting = False

    def __len__(self) -> int:
        return sum(map(len, self._lanes.values()))

    def put(self, key: Key, priority: Priority | None) -> None:
        """Move a key to a lane, or with None out of all. It keeps its place in the lane that it is in."""
        for lane_priority, lane in self._lanes.items():
            if lane_priority is priority:
                lane[key] = None
                self._changed.set()
            else:
                lane.pop(key, None)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                while (key := self._take()) is not None:
                    self._busy.add(key)
                    tasks.create_task(self._work_on(key))
                self._changed.clear()
                await self._changed.wait()

    def _take(self) -> Key | None:
        for priority, lane in self._lanes.items():
            if len(self._busy) >= _ROOM[priority] or (priority is Priority.ROUTINE and self._routine_is_resting):
                break
            for key in lane:
                if key not in self._busy:
                    del lane[key]
                    if priority is Priority.ROUTINE:
                        self._routine_is_resting = True
                        asyncio.get_running_loop().call_later(1 / _ROUTINE_PER_SECOND, self._end_rest)
                    return key
        return None

    def _end_rest(self) -> None:
        self._routine_is_resting = False
        self._changed.set()

    async def _work_on(self, key: Key) -> None:
        try:
            await self._work(key)
        finally:
            self._busy.remove(key)
            self._changed.set()
