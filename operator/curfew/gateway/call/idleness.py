"""The clock of `budget.idleTimeout`. It runs while no call is in flight, and nobody holds the run."""

from collections.abc import Callable

from curfew.gateway.call.deadline import Deadline


class Idleness:
    def __init__(self, timeout: float | None, deadline: Deadline, on_expiry: Callable[[], None]) -> None:
        self._timeout, self._deadline, self._on_expiry = timeout, deadline, on_expiry
        self._in_flight, self._is_held, self._since = 0, False, deadline.now()

    def note(self, *, change_in_flight: int) -> None:
        """A call began or ended. The timer is left as it is: when it fires early, it is wound again."""
        self._in_flight += change_in_flight
        self._since = self._deadline.now()

    def set_held(self, is_held: bool) -> None:
        if is_held != self._is_held:
            self._is_held, self._since = is_held, self._deadline.now()

    def watch(self) -> None:
        if self._timeout:
            now = self._deadline.now()
            expiry = (now if self._in_flight or self._is_held else self._since) + self._timeout
            if now >= expiry:
                self._on_expiry()
            else:
                self._deadline.at(expiry, self.watch)
