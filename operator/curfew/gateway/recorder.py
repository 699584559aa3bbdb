"""Keeps the run's record: each entry goes to the journal, into the run state, and, if it is public, to stdout."""

import asyncio
import logging
import math
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from curfew.api.wire.base import encode
from curfew.api.wire.ledger import LEDGER_VERSION, Line
from curfew.api.wire.plan import Plan
from curfew.gateway.journal import Journal
from curfew.gateway.line_writer import LineWriter
from curfew.rules.call.endings import Stamp
from curfew.rules.run.entries import (
    ChildRequestsChanged,
    Ended,
    Entry,
    Move,
    OfPeople,
    Opened,
    OutputGiven,
    Progressed,
    Shares,
)
from curfew.timeouts import within

# How long a change of mere usage is kept from watchers, so that a busy run wakes the controller once a second.
_USAGE_DELAY = 1.0
_URGENT = frozenset((*get_args(Move), *get_args(OfPeople), Shares, ChildRequestsChanged, OutputGiven))


class Recorder:
    def __init__(self, plan: Plan, home: Path, *descriptors: int) -> None:
        self._plan = plan
        self._journal: Journal | None = Journal(home / "journal")
        self._printed = os.open(home / "printed", os.O_RDWR | os.O_CREAT)
        self.has_lost_lines = False
        self._writer = LineWriter(descriptors, self._note_printed, self._note_lost)
        self._changed, self._urgent = asyncio.Event(), asyncio.Event()
        # Set by every entry, with no delay. Whoever waits for it clears it.
        self.has_news = asyncio.Event()
        self._progressed_at = -math.inf
        self.on_journal_failure: Callable[[OSError], None] | None = None

        self.run_state, entries = self._journal.read()
        printed = int.from_bytes(os.read(self._printed, 8))
        for entry in entries:
            self.run_state.apply(entry)
            if self.run_state.seq > printed:
                self._print(entry)
        self._journal.start_over(self.run_state)
        self._urgent_version = self.run_state.version

    def stamp(self) -> Stamp:
        """The common fields of the next line."""
        plan = self._plan
        return {
            "v": LEDGER_VERSION,
            "seq": self.run_state.seq + 1,
            "time": datetime.now(UTC),
            "namespace": plan.namespace,
            "run": plan.run,
            "run_uid": plan.run_uid,
        }

    def write(self, entry: Entry) -> None:
        self._keep(entry)
        self.run_state.apply(entry)
        self._print(entry)
        self._changed.set()
        self.has_news.set()
        if type(entry) in _URGENT:
            self._urgent_version = self.run_state.version
            self._urgent.set()

    def note_progress(self, now: float) -> None:
        if self._plan.parent and now >= self._progressed_at + _USAGE_DELAY:
            self._progressed_at = now
            self.write(Progressed())

    async def changed(self, after: int, timeout: float) -> None:
        """Wait until the run state has a version other than `after`, or for `timeout`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                if self.run_state.version == after and not self.run_state.condition.has_ended:
                    self._changed.clear()
                    await self._changed.wait()
                if self._urgent_version <= after < self.run_state.version:
                    self._urgent.clear()
                    await within(_USAGE_DELAY, self._urgent.wait())

    def flush(self, timeout: float) -> None:
        self._writer.flush(timeout)

    def _keep(self, entry: Entry) -> None:
        if not self._journal:
            return
        try:
            if self._journal.is_full:
                self._journal.start_over(self.run_state)
            self._journal.append(entry)
        except OSError as error:
            self._journal = None
            if self.on_journal_failure:
                asyncio.get_running_loop().call_soon(self.on_journal_failure, error)

    def _print(self, entry: Entry) -> None:
        line = entry.line if isinstance(entry, (Opened, Ended)) else entry
        if isinstance(line, Line):
            self._writer.put(encode(line) + b"\n", line.seq)

    def _note_printed(self, seq: int) -> None:
        """So that a restarted gateway prints the lines that its crash kept from stdout."""
        with suppress(OSError):
            os.pwrite(self._printed, seq.to_bytes(8), 0)

    def _note_lost(self, error: OSError) -> None:
        if not self.has_lost_lines:
            logging.error("the ledger cannot be written: %s", error.strerror)
        self.has_lost_lines = True
