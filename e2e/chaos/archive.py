"""`curfew archive` on SQLite, outside the cluster, and what it has stored."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from e2e.chaos.stories import Limits
from tests.support.daemon import Daemon, free_port


class Archive(Daemon):
    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self._file = folder / "archive.db"
        env = (f"{name}={value}" for name, value in variables.items())
        options = "--database", self._file, "--listen", f"127.0.0.1:{free_port()}"
        super().__init__(folder / "archive.log", "env", *env, sys.executable, "-m", "curfew", "archive", *options)

    def wait_ready(self) -> None:
        self.until(lambda: "keeping the runs" in self.log.read_text(), "the archive")

    def has_end_of(self, run: str) -> bool:
        return bool(self._ask("SELECT 1 FROM runs WHERE name = ? AND has_status AND NOT is_live", run))

    def totals(self) -> dict[str, Limits]:
        """Of each run, without its descendants'."""
        rows = self._ask("SELECT name, tool_calls, tokens, cost_usd / 1000 FROM runs")
        return {name: Limits(*amounts) for name, *amounts in rows}

    def _ask(self, query: str, *values: str) -> list[tuple]:
        with closing(sqlite3.connect(self._file, timeout=60)) as database:
            return database.execute(query, values).fetchall()
