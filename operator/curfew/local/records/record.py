"""Where one run's files are. Its ID is its time of creation, UID and name, so that finding it reads no file."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import msgspec

from curfew.files import replace_file

_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"


@dataclass(frozen=True, slots=True)
class RunRecord:
    root: Path
    id: str

    @classmethod
    def of(cls, root: Path, created: datetime, uid: str, name: str) -> Self:
        return cls(root, f"{created.astimezone(UTC):{_TIME_FORMAT}}_{uid}_{name}")

    @property
    def uid(self) -> str:
        return self.id.split("_")[1]

    @property
    def name(self) -> str:
        return self.id.split("_")[2]

    @property
    def folder(self) -> Path:
        return self.root / "runs" / self.id

    @property
    def ledger(self) -> Path:
        return self.folder / "ledger.jsonl"

    @property
    def start_file(self) -> Path:
        return self.folder / "start.json"

    @property
    def handover(self) -> Path:
        return self.folder / "handover.json"

    @property
    def reference(self) -> list[str]:
        """The words that name it in a command. A manifest that is run again has the same name."""
        return ["--local", self.name if re.search("-[0-9a-f]{5}$", self.name) else self.uid.partition("-")[0]]

    @property
    def live_folder(self) -> Path:
        return self.root / "live" / self.id

    @property
    def gateway_folder(self) -> Path:
        return self.live_folder / "gateway"

    @property
    def pid_file(self) -> Path:
        return self.live_folder / "pid"

    @property
    def agent_files_link(self) -> Path:
        return self.live_folder / "agent-files"

    def is_older_than(self, moment: datetime) -> bool:
        return datetime.fromisoformat(self.id.partition("_")[0]) < moment

    def is_called(self, word: str) -> bool:
        """By its name, its UID, or the part of that which `curfew list` shows."""
        return word in (self.name, self.uid, self.uid.partition("-")[0])

    def prune(self) -> None:
        """Its status stays, with its totals."""
        self.start_file.unlink(missing_ok=True)
        self.handover.unlink(missing_ok=True)
        self.ledger.unlink(missing_ok=True)

    def read(self) -> dict[str, Any] | None:
        """None if it is not written yet, or was lost with the machine's power."""
        try:
            # A Path costs as much to make as the file does to read.
            with open(f"{self.root}/runs/{self.id}/run.json", "rb", buffering=0) as file:
                return msgspec.json.decode(file.read(), type=dict[str, Any])
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def write(self, run: dict[str, Any], *, is_final: bool = False) -> None:
        replace_file(self.folder / "run.json", run, is_durable=is_final)
