"""The file from which a restarted gateway recovers: a snapshot of the run state, then the entries since.

It is not synced to disk. It has to outlive the process, not the node: a lost node ends the run.
"""

import os
from pathlib import Path

import msgspec

from curfew.api.wire.base import encode
from curfew.rules.run.entries import Entry
from curfew.rules.run.run_state import RunState

MAX_BYTES_SINCE_SNAPSHOT = 8 * 1024 * 1024


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = -1
        self._bytes_since_snapshot = 0

    def read(self) -> tuple[RunState, list[Entry]]:
        """The last snapshot, and the entries to apply to it."""
        if not self._path.exists():
            return RunState(), []
        # What follows the last newline is a write that the crash cut short.
        snapshot, *lines, _ = self._path.read_bytes().split(b"\n")
        decoder = msgspec.json.Decoder(Entry)
        return msgspec.json.decode(snapshot, type=RunState), [decoder.decode(line) for line in lines]

    @property
    def is_full(self) -> bool:
        return self._bytes_since_snapshot > MAX_BYTES_SINCE_SNAPSHOT

    def append(self, entry: Entry) -> None:
        line = encode(entry) + b"\n"
        self._bytes_since_snapshot += len(line)
        while line:
            line = line[os.write(self._descriptor, line) :]

    def start_over(self, run_state: RunState) -> None:
        fresh = self._path.with_suffix(".new")
        fresh.write_bytes(encode(run_state) + b"\n")
        fresh.replace(self._path)
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        self._bytes_since_snapshot = 0
