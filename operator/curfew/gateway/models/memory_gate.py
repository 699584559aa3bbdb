"""Large requests wait: for memory before they are read, and for the event loop while they are measured."""

import asyncio
import time
from collections.abc import Iterator

from curfew.gateway.buffers import MIB

# Of requests that are being read or sent. Each is in memory up to three times over.
MAX_REQUEST_BYTES = 48 * MIB
# What a request counts as until it is read, if it is compressed or does not say how long it is.
ASSUMED_BYTES = 8 * MIB
SMALL_BYTES = 64 * 1024
_SLICE = 0.002


class MemoryGate:
    def __init__(self) -> None:
        self._taken = 0
        self._line, self._loop_slot, self._freed = asyncio.Lock(), asyncio.Lock(), asyncio.Event()

    async def take(self, size: int) -> None:
        if size > SMALL_BYTES:
            async with self._line:
                while self._taken and self._taken + size > MAX_REQUEST_BYTES:
                    self._freed.clear()
                    await self._freed.wait()
        self._taken += size

    def give_back(self, size: int) -> None:
        self._taken -= size
        self._freed.set()

    async def work_through(self, steps: Iterator[None]) -> None:
        """All long jobs together take one slice of each round of the loop, so that clocks fire on time."""
        if _is_done_in_a_slice(steps):
            return
        while True:
            async with self._loop_slot:
                await asyncio.sleep(0)
                if _is_done_in_a_slice(steps):
                    return


class MemoryShare:
    """One request's share of memory."""

    def __init__(self, memory: MemoryGate) -> None:
        self._memory, self._size = memory, 0

    async def wait(self, size: int) -> None:
        await self._memory.take(size)
        self._size = size

    def resize(self, size: int) -> None:
        self._memory.give_back(self._size - size)
        self._size = size


def _is_done_in_a_slice(steps: Iterator[None]) -> bool:
    until = time.monotonic() + _SLICE
    return all(time.monotonic() < until for _ in steps)
