"""The run's own clock."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime

from curfew.api.wire.plan import Plan


class Deadline:
    def __init__(self, plan: Plan, now: Callable[[], float], on_expiry: Callable[[], None]) -> None:
        self.now, self.wrap_up, self._on_expiry = now, plan.wrap_up, on_expiry
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        # Turned into monotonic time once, so that setting the node's clock moves nothing.
        self.instant = now() + (plan.deadline - datetime.now(UTC)).total_seconds()

    @property
    def time_left(self) -> float:
        return max(0.0, self.instant - self.now())

    @property
    def is_wrapping_up(self) -> bool:
        return self.time_left <= self.wrap_up

    def at(self, instant: float, callback: Callable[[], None]) -> asyncio.TimerHandle:
        # The loop counts whole milliseconds, and would spin on less.
        return self._loop.call_later(max(instant - self.now(), 0.001), callback)

    def check(self) -> bool:
        """Stop the run if its time is up."""
        if expired := self.now() >= self.instant:
            self._on_expiry()
        return expired

    def watch(self) -> None:
        """Again whenever `instant` has moved."""
        if self._timer:
            self._timer.cancel()
        if not self.check():
            self._timer = self.at(self.instant, self.watch)
