"""A tool's progress: what it says of the call, and how fast it reaches the agent."""

import asyncio
from collections.abc import Callable

from curfew.gateway.mcp.jsonrpc import Message, read

PHASE_KEY = "dev.curfew/phase"
SIDE_EFFECT_KEY = "dev.curfew/sideEffect"

BURST = 20
PER_SECOND = 10


def describe(notification: Message) -> tuple[str, str | None, str | None]:
    """How far the tool has got, as text, and the phase and side effect that it states."""
    params = notification.params
    done, total, words = read(params, "progress", float), read(params, "total", float), read(params, "message", str)
    amount = " of ".join(f"{number:.15g}" for number in (done, total) if number is not None)
    text = f"{amount} ({words})" if amount and words else amount or words or ""
    return text, read(notification.meta, PHASE_KEY, str), read(notification.meta, SIDE_EFFECT_KEY, str)


class Pacer:
    """Lets a burst through, then a steady rate. Of what comes too fast it keeps only the latest."""

    def __init__(self, deliver: Callable[[Message], None]) -> None:
        self._deliver = deliver
        self._loop = asyncio.get_running_loop()
        self._allowance = float(BURST)
        self._counted_at = self._loop.time()
        self._latest: Message | None = None
        self._timer: asyncio.TimerHandle | None = None

    def offer(self, notification: Message) -> None:
        self._latest = notification
        if not self._timer:
            self._refill()
            if self._allowance >= 1:
                self.flush()
            else:
                self._timer = self._loop.call_later((1 - self._allowance) / PER_SECOND, self.flush)

    def flush(self) -> None:
        latest = self._latest
        self.discard()
        if latest:
            self._refill()
            self._allowance -= 1
            self._deliver(latest)

    def discard(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._latest = self._timer = None

    def _refill(self) -> None:
        now = self._loop.time()
        self._allowance = min(BURST, self._allowance + (now - self._counted_at) * PER_SECOND)
        self._counted_at = now
