"""Waiting for a limited time.

In Python 3.11, `asyncio.wait_for` drops a cancellation that comes together with its result, so it can outlive a stop.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")


async def within(seconds: float, work: Awaitable[Result]) -> Result:
    """Raises TimeoutError."""
    async with asyncio.timeout(seconds):
        return await work


async def wait_at_most(seconds: float, work: Awaitable[object]) -> None:
    with suppress(TimeoutError):
        await within(seconds, work)
