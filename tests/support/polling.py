import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# Stretches every timeout. Under emulation all takes longer, most of all on a busy machine.
patience = 1


def until(look: Callable[[], T | None], what: str | Callable[[], str], timeout: float = 90) -> T:
    """Polls until `look` returns something true, and returns that. `what` words the failure."""
    timeout *= patience
    deadline = time.monotonic() + timeout
    while not (seen := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(0.2)
    return seen
