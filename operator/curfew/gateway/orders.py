"""Obeys the pod's annotations, which the kubelet writes to a file, and the preStop hook's marker."""

import ast
import asyncio
import logging
import os
from functools import partial
from pathlib import Path

from curfew.api.wire.orders import Orders
from curfew.gateway.call import Calls
from curfew.gateway.child_requests import ChildRequests
from curfew.rules.run.orders import obey

logger = logging.getLogger(__name__)

# Polled, because a node allows each user only 128 inotify instances, and its pods share users.
# A stop is urgent only for calls in flight, and every look costs CPU in every pod.
_BUSY_INTERVAL, _IDLE_INTERVAL = 0.01, 0.05


class OrderReader:
    def __init__(self, calls: Calls, sub_agents: ChildRequests, annotations: Path | None, ending: Path) -> None:
        self._calls, self._sub_agents, self._annotations, self._ending = calls, sub_agents, annotations, ending
        self._version: tuple[int, int, int] | None = None

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_BUSY_INTERVAL if self._calls.run_state.open else _IDLE_INTERVAL)
            self.check()

    def check(self) -> None:
        if self._annotations:
            try:
                self._read_if_changed(self._annotations)
            except OSError:
                self._version = None  # The kubelet is swapping the file.
        if os.access(self._ending, os.F_OK):
            self._calls.close()

    def _read_if_changed(self, path: Path) -> None:
        stat = os.stat(path)
        version = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        if version != self._version:
            self._version = version
            self._obey(parse_annotations(path.read_text(encoding="utf-8", errors="replace")))

    def _obey(self, annotations: dict[str, str]) -> None:
        orders = Orders.read(annotations, partial(logger.warning, "the annotation %s is ignored: %s"))
        obey(orders, self._calls)
        if orders.sub_agents:
            self._sub_agents.hear(orders.sub_agents)


def parse_annotations(text: str) -> dict[str, str]:
    """Curfew's own, from lines of `key="value"`. Each of Go's escapes means the same in Python."""
    found = {}
    for line in text.split("\n"):
        key, _, quoted = line.partition("=")
        if key.startswith("curfew.dev/"):
            try:
                text = ast.literal_eval(quoted) if quoted.startswith('"') else quoted
            except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
                text = quoted  # A stop counts, however it is spelled.
            found[key] = str(text).encode(errors="replace").decode()
    return found
