"""Keeps updates until the database has them."""

import asyncio
import logging
from collections.abc import Sequence

from curfew.api.wire.ledger import Record
from curfew.archive import ArchiveError
from curfew.archive.collect.updates import Adopted, Count, Gone, Read, Sighting, Update
from curfew.archive.database import Database
from curfew.archive.writer import MAX_BATCH, store, store_counts

# Past this, logs are read no further, and their lines wait on the nodes.
MAX_WAITING = 20_000

_GATHERING_SECONDS = 0.2
_RETRY_SECONDS = 1
_log = logging.getLogger(__name__)


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[Update] = []
        # By UID. A run's newest makes the others needless, so an outage holds one for each run.
        self._sightings: dict[str, Sighting] = {}
        self._counts: dict[object, Count] = {}
        self._has_room = asyncio.Event()
        # Why nothing is being stored.
        self.trouble: str | None = None

    def put(self, update: Sighting | Gone | Read | Adopted | Count) -> None:
        if isinstance(update, Count):
            self._counts[update.key] = update
        elif isinstance(update, Sighting):
            self._sightings[update.run_uid] = update
        else:
            self._waiting += filter(None, (self._sightings.pop(update.run_uid, None), update))

    async def put_lines(self, records: Sequence[Record]) -> None:
        self._waiting += records
        while len(self._waiting) >= MAX_WAITING:
            self._has_room.clear()
            await self._has_room.wait()

    async def keep_storing(self) -> None:
        while True:
            await self.store_all()
            await asyncio.sleep(_GATHERING_SECONDS)

    async def store_all(self) -> None:
        while self._waiting or self._sightings or self._counts:
            sightings = list(self._sightings.values())[:MAX_BATCH]
            others = self._waiting[:MAX_BATCH]
            counts = list(self._counts.values())
            try:
                await asyncio.to_thread(store, self._database, [*others, *sightings])
                if counts:
                    await asyncio.to_thread(store_counts, self._database, counts)
            except ArchiveError as error:
                if self.trouble != str(error):
                    _log.warning("%s; trying on", error)
                self.trouble = str(error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if self.trouble:
                _log.info("the database is back")
            self.trouble = None
            del self._waiting[: len(others)]
            for sighting in sightings:
                if self._sightings.get(sighting.run_uid) is sighting:
                    del self._sightings[sighting.run_uid]
            for count in counts:
                if self._counts[count.key] is count:
                    del self._counts[count.key]
            self._has_room.set()
            if len(others) < MAX_BATCH and len(sightings) < MAX_BATCH:
                return
