import asyncio
import time

# Generous, so that a busy machine makes a test slow and never wrong.
PATIENCE = 60


async def until(condition, what="the condition", timeout=PATIENCE):
    """Poll until `condition()` is truthy, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        await asyncio.sleep(0.02)
    return value


def matching(records, **fields):
    return [record for record in records if all(record.get(name) == value for name, value in fields.items())]
