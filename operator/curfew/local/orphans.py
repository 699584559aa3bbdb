"""Ends what stdio servers leave behind, and what a keeper or a sub-agent's process does if it is killed.

Only Linux hands a process its orphaned descendants. Elsewhere process groups are all that can be ended.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress

from curfew.local import linux

_REAP_INTERVAL = 0.2
# A process that the kernel holds, or that belongs to another user, must not keep `curfew run` from ending.
_END_TIMEOUT = 5.0


class Orphans:
    def __init__(self, own_children: Callable[[], Collection[int]]) -> None:
        """`own_children` are those that asyncio waits for."""
        # A shell that execs `curfew run` leaves it its children, such as the reader in `--ledger >(jq)`.
        self._inherited, self._own_children = linux.children(), own_children
        linux.adopt_orphans()

    async def keep_reaping(self) -> None:
        """A daemon that has exited looks alive to `kill -0` until it is reaped."""
        while sys.platform == "linux":
            await asyncio.sleep(_REAP_INTERVAL)
            with suppress(ChildProcessError):
                while (dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and (
                    dead.si_pid not in self._own_children()
                ):
                    os.waitpid(dead.si_pid, 0)

    async def end(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_END_TIMEOUT):
                while linux.kill_children(spared={*self._inherited, *self._own_children()}):
                    await asyncio.sleep(0.005)
