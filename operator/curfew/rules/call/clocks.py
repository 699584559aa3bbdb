"""A call's clocks. A timeout is a duration; a deadline is an instant on a monotonic clock."""

import math
from dataclasses import dataclass

from curfew.api.codes import Clock


@dataclass(slots=True)
class Clocks:
    timeout: float
    idle_timeout: float | None
    # The run's deadline, or the start of its wrap-up for a call that must end then.
    run_deadline: float
    total_deadline: float
    quiet_since: float
    # How many things the call waits for that are not the server's fault. Any pauses the idle clock.
    waits: int = 0
    longest_gap: float = 0.0

    @classmethod
    def start(cls, now: float, timeout: float, idle_timeout: float | None, run_deadline: float) -> "Clocks":
        return cls(timeout, idle_timeout, run_deadline, total_deadline=now + timeout, quiet_since=now)

    def next(self) -> tuple[float, Clock]:
        """When the call ends if nothing more happens, and by which clock."""
        deadline, clock = self.run_deadline, Clock.RUN
        if self.total_deadline < deadline:
            deadline, clock = self.total_deadline, Clock.TOTAL
        if self.idle_timeout and not self.waits and self.quiet_since + self.idle_timeout < deadline:
            deadline, clock = self.quiet_since + self.idle_timeout, Clock.IDLE
        return deadline, clock

    def time_left(self, now: float) -> float:
        """The most that the call may still take, however much progress it makes."""
        return max(0.0, min(self.total_deadline, self.run_deadline) - now)

    def progress(self, now: float) -> None:
        if not self.waits:
            self.longest_gap = max(self.longest_gap, now - self.quiet_since)
        self.quiet_since = now

    def pause(self, now: float) -> None:
        self.progress(now)
        self.waits += 1

    def resume(self, now: float) -> None:
        self.progress(now)
        self.waits -= 1

    def freeze(self, now: float) -> float:
        """Stop all but the run's clock while the server starts. Returns what `thaw` takes."""
        self.pause(now)
        left, self.total_deadline = self.total_deadline - now, math.inf
        return left

    def thaw(self, now: float, left: float) -> None:
        self.resume(now)
        self.total_deadline = now + left
