"""The folder `$XDG_STATE_HOME/curfew`. Reading it needs no resource's model, so that `curfew list` starts fast.

- `runs/ID/run.json` has the run's metadata and status, as a cluster would give them.
- `runs/ID/start.json` and `handover.json` have what it takes to resume the run.
- `runs/ID/ledger.jsonl` is locked for as long as the run may spend.
- `live/ID/` is there until its final status is written. It has its gateway's files, and its socket.
- `quotas.json` has the quotas' counts.
- `archive.db` has what `usage`, `timeline` and `ui` have read of the runs.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, Self

from curfew.local import linux
from curfew.local.records.record import RunRecord

RETENTION = timedelta(days=90)
# So that only one run in a week waits for the archive to load.
_PRUNING_SLACK = timedelta(days=7)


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
        return [record for record in self.records() if record.is_called(name_or_uid)]

    def read_runs(self, namespace: str | None, newest: int | None) -> tuple[list[dict[str, Any]], bool]:
        """All that are live and so many of the newest, oldest first; and whether there are more."""
        runs: list[dict[str, Any]] = []
        live, has_more = {record.id for record in self.unfinished()}, False
        for record in reversed(self.records()):
            if newest is not None and len(runs) >= newest and record.id not in live:
                has_more = True
            elif (run := record.read()) and namespace in (None, run["metadata"]["namespace"]):
                runs.append(run)
        return runs[::-1], has_more

    def is_due_for_pruning(self) -> bool:
        before, live = datetime.now(UTC) - RETENTION - _PRUNING_SLACK, self.unfinished()
        old = (record for record in reversed(self.records()) if record.is_older_than(before) and record not in live)
        return any(record.ledger.exists() for record in islice(old, 1))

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
