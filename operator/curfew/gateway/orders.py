"""Obeys the pod's annotations, which the kubelet writes to a file, and the preStop hook's marker."""

import ast
import asyncio
import logging
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from curfew.api.codes import RUN_REASONS, Reason
from curfew.api.wire.orders import (
    BUDGET_ANNOTATION,
    CHILDREN_ANNOTATION,
    HOLD_ANNOTATION,
    STOP_ANNOTATION,
    STOP_REASON_ANNOTATION,
    BudgetOrder,
    Children,
)
from curfew.api.wire.sub_agents import SUB_AGENTS_ANNOTATION, SubAgentReport
from curfew.gateway.call import Calls
from curfew.gateway.child_requests import ChildRequests
from curfew.rules.run.causes import stop_message

logger = logging.getLogger(__name__)

# Polled, because a node allows each user only 128 inotify instances, and its pods share users.
# A stop is urgent only for calls in flight, and every look costs CPU in every pod.
_BUSY_INTERVAL, _IDLE_INTERVAL = 0.01, 0.05
_ORDERS = (
    STOP_ANNOTATION,
    STOP_REASON_ANNOTATION,
    HOLD_ANNOTATION,
    BUDGET_ANNOTATION,
    CHILDREN_ANNOTATION,
    SUB_AGENTS_ANNOTATION,
)

Order = TypeVar("Order")


class Orders:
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

    def _obey(self, orders: dict[str, str]) -> None:
        if STOP_ANNOTATION in orders:
            reasons = {reason.value: reason for reason in RUN_REASONS}
            reason = reasons.get(orders.get(STOP_REASON_ANNOTATION, ""), Reason.STOP_REQUESTED)
            self._calls.stop(reason, stop_message(orders[STOP_ANNOTATION]))
        # A hold comes before a raise that would let calls go, and is lifted after a limit is lowered.
        if HOLD_ANNOTATION in orders:
            self._calls.hold(orders[HOLD_ANNOTATION])
        if order := _decoded(orders, BUDGET_ANNOTATION, BudgetOrder):
            self._calls.change_budget(order)
        if children := _decoded(orders, CHILDREN_ANNOTATION, Children):
            self._calls.share_with(children)
        if bulletin := _decoded(orders, SUB_AGENTS_ANNOTATION, SubAgentReport):
            self._sub_agents.hear(bulletin)
        if HOLD_ANNOTATION not in orders:
            self._calls.hold(None)


def _decoded(orders: dict[str, str], name: str, kind: type[Order]) -> Order | None:
    try:
        return msgspec.json.decode(orders[name], type=kind) if name in orders else None
    except (msgspec.DecodeError, RecursionError) as error:
        logger.warning("the annotation %s is ignored: %s", name, error)
        return None


def parse_annotations(text: str) -> dict[str, str]:
    """Curfew's own, from lines of `key="value"`. Each of Go's escapes means the same in Python."""
    found = {}
    for line in text.split("\n"):
        key, _, quoted = line.partition("=")
        if key in _ORDERS:
            try:
                text = ast.literal_eval(quoted) if quoted.startswith('"') else quoted
            except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
                text = quoted  # A stop counts, however it is spelled.
            found[key] = str(text).encode(errors="replace").decode()
    return found
