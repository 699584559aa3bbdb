"""The archive of a user's local runs. Whoever asks it something first stores what their records have gained."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice

from sqlalchemy import select

from curfew.api.wire.ledger import Record
from curfew.archive.collect.updates import Read, Sighting, Update
from curfew.archive.database import Database
from curfew.archive.schema import RunRow
from curfew.archive.writer import MAX_BATCH, prune, runs_in_cluster, store
from curfew.local.records.record import RunRecord
from curfew.local.records.store import RETENTION, Store
from curfew.reports.reader import LedgerReader
from curfew.rules.run.actions import resolutions

_CHUNK_BYTES = 256 * 1024


class LocalArchive(Database):
    is_local = True

    def __init__(self, records: Store) -> None:
        records.make()
        super().__init__(records.root / "archive.db")
        self.records = records
        # By UID, how far a live run's ledger is stored.
        self._positions: dict[str, int] = {}
        self.migrate().catch_up()

    def catch_up(self) -> None:
        """A ledger is deleted only once its sums are stored."""
        is_read, records = runs_in_cluster(self, None), self.records.settle().records()
        live, before = set(self.records.unfinished()), datetime.now(UTC) - RETENTION
        positions = dict(self._positions)
        unread = (record for record in records if not is_read.get(record.uid))
        updates = (update for record in unread for update in _news(record, positions, is_live=record in live))
        news = chain(updates, self._resolved_since(records))
        while batch := list(islice(news, MAX_BATCH)):
            store(self, batch)
        self._positions = positions
        while prune(self, before):
            pass
        for record in records:
            if record.is_older_than(before) and record not in live:
                record.prune()

    def _resolved_since(self, records: list[RunRecord]) -> Iterator[Update]:
        """A finished run's status still changes when a person resolves one of its writes."""
        with self.reading() as session:
            in_doubt = session.scalars(select(RunRow).where(RunRow.is_read, RunRow.unresolved_writes > 0))
            known = {run.uid: len(run.accounts.resolved) for run in in_doubt}
        for record in records:
            if record.uid in known and (run := record.read()):
                sighting = Sighting.of(run)
                if len(resolutions(sighting.status.actions)) > known[record.uid]:
                    yield sighting


def _news(record: RunRecord, positions: dict[str, int], *, is_live: bool) -> Iterator[Update]:
    if run := record.read():
        yield Sighting.of(run)
    lines: list[Record] = []
    reader = LedgerReader(lines.append, verbatim=True)
    try:
        with record.ledger.open("rb") as ledger:
            ledger.seek(positions.get(record.uid, 0))
            while chunk := b"".join(ledger.readlines(_CHUNK_BYTES)):
                # The gateway may be in the middle of a line.
                reader.feed(whole := chunk[: chunk.rfind(b"\n") + 1])
                positions[record.uid] = positions.get(record.uid, 0) + len(whole)
                yield from lines
                lines.clear()
                if whole != chunk:
                    break
    except FileNotFoundError:
        pass
    if not is_live:
        yield Read(record.uid)
