"""Tells an agent that goes round in circles from one that waits for something to change."""

from collections.abc import Iterable
from enum import StrEnum, auto
from hashlib import blake2b

from msgspec import Raw

from curfew.api.wire.base import Wire

# The longest cycle that is noticed.
MAX_REMEMBERED = 1000


class Waiting(StrEnum):
    """What a call does while other work of the agent's is running. Neither is a repeat."""

    # It gives that work time, so whatever is tried after it is tried afresh.
    PAUSES = auto()
    # It only looks. The calls around it may still be a loop.
    LOOKS = auto()


class Loops(Wire, kw_only=True):
    """A call repeats if an earlier one had its tool, arguments and result. Any other starts all counts again."""

    # Calls with their results, the latest last.
    seen: dict[str, None] = {}
    # By fingerprint.
    repeats: dict[str, int] = {}
    # Calls that were made although they had repeated too often.
    strikes: int = 0

    def note(self, fingerprint: str, result: str, waiting: Waiting | None = None) -> None:
        both = fingerprint + result
        if both not in self.seen or waiting is Waiting.PAUSES:
            self.repeats, self.strikes = {}, 0
        elif not waiting:
            self.repeats[fingerprint] = self.repeats.get(fingerprint, 0) + 1
        self.seen.pop(both, None)
        self.seen[both] = None
        if len(self.seen) > MAX_REMEMBERED:
            del self.seen[next(iter(self.seen))]

    def is_looping(self, fingerprint: str | None, max_repeats: int | None) -> bool:
        return max_repeats is not None and self.repeats.get(fingerprint or "", 0) >= max_repeats


def digest(parts: Iterable[bytes | Raw]) -> str:
    result = blake2b(digest_size=8)
    for part in parts:
        result.update(part)
    return result.hexdigest()


def refusal_sentence(max_repeats: int) -> str:
    times = "once" if max_repeats == 1 else f"{max_repeats} times"
    return f"it was already repeated {times} (budget.maxRepeats), with the same arguments and the same result"


def stop_message(tool: str | None, max_repeats: int) -> str:
    return f"the agent kept repeating calls, last to {tool}, with no new result (budget.maxRepeats is {max_repeats})"
