"""The archive, on both databases: how fast it stores, how fast it answers when full, and what it costs a stop.

To try one part, or a tenth of the size: python -m e2e.bench.archive sqlite|postgres|following [0.1]
"""

import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import urlopen

from sqlalchemy import ColumnElement, func, select, text

from curfew.api.wire.base import encode
from curfew.archive.collect.updates import Update
from curfew.archive.database import Database
from curfew.archive.questions import Scope, UsageQuestion
from curfew.archive.schema import LineRow, QuotaCount, RunRow, Table
from curfew.archive.usage_report import FOCUS_DIMENSIONS
from curfew.archive.writer import MAX_BATCH, store
from curfew.reports.reader import LedgerReader
from e2e.bench.following import following
from e2e.bench.made_up_runs import MadeUpRun
from e2e.bench.table import Row, markdown
from tests.support.daemon import Daemon
from tests.support.postgres import Postgres

RUNS, CALLS_EACH = 100_000, 20
# So many runs go the whole way into the database, AT_ONCE side by side. The rest are copies of them, made in SQL.
STORED, AT_ONCE = 2000, 500
DAYS = 28
# Each copy comes so much later than the one before.
SHIFT = DAYS * 86_400 * STORED // RUNS
CURFEW = sys.executable, "-m", "curfew"
GROUPINGS = ["namespace"], ["day", "label:team"], ["model"], ["template", "tool"], FOCUS_DIMENSIONS
PAGES = "", "?by=model", "?labels=team%3Dads&order=Dearest", "?name=triage&page=200", "?state=Lines+missing"


def measure(parts: tuple[str, ...] = ("sqlite", "postgres", "following"), scale: float = 1) -> list[Row]:
    return [row for part in parts for row in (following(scale) if part == "following" else on_database(part, scale))]


def on_database(kind: str, scale: float) -> list[Row]:
    title = {"sqlite": "SQLite", "postgres": "PostgreSQL"}[kind]
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="curfew-")))
        location = str(home / "archive.db") if kind == "sqlite" else stack.enter_context(Postgres(home)).new_database()
        database = stack.enter_context(Database(location)).migrate()
        rate = storing_rate(database)
        size = multiply(database, round(RUNS * scale / STORED), is_postgres=kind == "postgres")
        stored = Row(
            f"{title}: lines stored, of {AT_ONCE} runs at once", f"{rate:,.0f} a second", "5,000", rate >= 5000
        )
        return [stored, *answers(f"{title}, {size}", database, location, home)]


def storing_rate(database: Database) -> float:
    """From a log's bytes to the commit, with two statuses for each run, in batches as large as the archive makes."""
    chance, start, logs = random.Random(0), datetime.now(UTC) - timedelta(DAYS), []
    for _ in range(STORED // AT_ONCE):
        runs: list[MadeUpRun] = []
        for number in range(AT_ONCE):
            parent = runs[-1] if number % 5 == 4 else None
            runs.append(MadeUpRun(chance, start := start + timedelta(seconds=SHIFT / STORED), parent))
        logs += [run.sighting("Running") for run in runs]
        logs += [line for turn in zip(*(run.ledger(CALLS_EACH) for run in runs), strict=True) for line in turn]
        logs += [run.sighting("Running" if number < 3 else "Succeeded") for number, run in enumerate(runs)]
    batch: list[Update] = []
    reader, began = LedgerReader(batch.append, verbatim=True), time.monotonic()
    for item in logs:
        reader.feed(item) if isinstance(item, bytes) else batch.append(item)
        if len(batch) == MAX_BATCH or item is logs[-1]:
            store(database, batch)
            batch.clear()
    return reader.records / (time.monotonic() - began)


def multiply(database: Database, times: int, *, is_postgres: bool) -> str:
    for copy in range(1, times):
        with database.writing() as session:
            for table in Table.metadata.sorted_tables:
                if table is QuotaCount.__table__:
                    continue
                first = table.c.id if "id" in table.c else table.c.run_id
                copies = select(*(_copied(column, copy) for column in table.c)).where(first <= STORED)
                session.execute(table.insert().from_select(list(table.c), copies))
    with database.writing() as session:
        if is_postgres:
            session.execute(text("ANALYZE"))  # as its autovacuum would have by now
        runs, lines = (session.scalar(select(func.count()).select_from(table)) for table in (RunRow, LineRow))
    return f"{runs:,} runs and {(lines - 2 * runs) // 2:,} calls"


def _copied(column: ColumnElement, copy: int) -> ColumnElement:
    if column.name in ("id", "run_id", "root_id"):
        return column + copy * STORED
    if column.name in ("booked", "quarter", "created", "started", "last_time", "time"):
        return column + copy * SHIFT
    return column + f"-{copy}" if column.name in ("uid", "parent_uid") else column


def answers(what: str, database: Database, location: str, home: Path) -> Iterator[Row]:
    """Each figure is the median of three, of the slowest question or page. All runs are in the month asked for."""
    scope = Scope(since=datetime.now(UTC) - timedelta(DAYS + 1))
    with database.reading() as session:
        tree = session.scalar(select(RunRow.parent_uid).where(RunRow.parent_uid.is_not(None)).limit(1))
    with Daemon(home / "ui.log", *CURFEW, "ui", "--database", location, "--port=0", "--no-browser") as server:
        url = server.until(lambda: re.search(r"http://\S+", server.log.read_text()), "the page")[0]
        questions = {",".join(by): encode(UsageQuestion(scope=scope, by=by)) for by in GROUPINGS}
        usage = {f"by {by}": _seconds(f"{url}ask/usage", question) for by, question in questions.items()}
        pages = {f"/{page}": _seconds(url + page) for page in (*PAGES, f"runs/{tree}")}
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0]) / 1024
    for kind, times in ("a month's usage", usage), ("a page", pages):
        print(what, {name: round(seconds, 2) for name, seconds in times.items()}, file=sys.stderr)
        least, most = min(times.values()), max(times.values())
        yield Row(f"{what}: {kind}", f"{least:.2f} to {most:.2f} s", "1 s", most <= 1)
    yield Row(f"{what}: the most memory", f"{peak:.0f} MiB", "200 MiB", peak < 200)
    began = time.monotonic()
    subprocess.run([*CURFEW, "usage", "--database", location, "--since=30d"], check=True, capture_output=True)
    yield Row(f"{what}: `curfew usage --database`, with Python's start", f"{time.monotonic() - began:.2f} s")


def _seconds(url: str, body: bytes | None = None) -> float:
    times = []
    for _ in range(3):
        began = time.monotonic()
        with urlopen(url, body) as response:
            answer = response.read()
        assert len(answer) > 200 and b'class="warning">' not in answer, answer[-500:]
        times.append(time.monotonic() - began)
    return statistics.median(times)


if __name__ == "__main__":
    print(markdown(measure((sys.argv[1],), *map(float, sys.argv[2:3]))))
