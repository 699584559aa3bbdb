"""The folder `$XDG_STATE_HOME/curfew`. Reading it needs no resource's model, so that `curfew list` starts fast.

runs/ID/run.json       the run's metadata and status, as a cluster would give them
runs/ID/start.json     what it takes to start the run again
runs/ID/ledger.jsonl   locked for as long as the run may spend
live/ID/               until its final status is written: its gateway's files, and its socket
quotas.json            the quotas' counts
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from curfew.local import linux
from curfew.local.records.record import RunRecord


def users_folder(variable: str, default: str) -> Path:
    """By the XDG rules, which ignore a path that is not absolute."""
    named = Path(os.environ.get(variable, ""))
    return (named if named.is_absolute() else Path(default).expanduser()) / "curfew"


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def of_the_user(cls) -> Self:
        return cls(users_folder("XDG_STATE_HOME", "~/.local/state"))

    def make(self) -> None:
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        for name in "runs", "live":
            (self.root / name).mkdir(0o700, exist_ok=True)

    def records(self) -> list[RunRecord]:
        """The oldest is first."""
        return self._listed("runs")

    def unfinished(self) -> list[RunRecord]:
        return self._listed("live")

    def settle(self) -> Self:
        """Gives each run that was killed its final status. Whoever reads statuses does this first."""
        # A sub-agent comes before its parent, whose totals it is part of.
        for record in reversed(self.unfinished()):
            record.folder.mkdir(parents=True, exist_ok=True)  # Someone may have deleted it.
            with suppress(BlockingIOError), linux.locked(record.ledger, wait=False):
                from curfew.local.records.lost import conclude_lost

                conclude_lost(record, self.records())
        return self

    def find(self, name_or_uid: str) -> list[RunRecord]:
        """The oldest is first. A manifest that is run again has the same name."""
        return [record for record in self.records() if name_or_uid in (record.uid, record.name)]

    def run_around(self, pid: int) -> RunRecord | None:
        """The live run that a process belongs to. Only Linux can tell."""
        ancestors = {linux.process_name(one) for one in linux.ancestors(pid)}
        for record in self.unfinished():
            with suppress(FileNotFoundError):
                if record.pid_file.read_text() in ancestors:
                    return record
        return None

    def _listed(self, folder: str) -> list[RunRecord]:
        try:
            names = sorted(os.listdir(self.root / folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [RunRecord(self.root, name) for name in names if name.count("_") == 2]
