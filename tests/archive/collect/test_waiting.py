"""While the database is away, what waits in memory is bounded, and none of it is lost."""

import asyncio

from sqlalchemy import text

from curfew.archive.collect import inbox
from curfew.archive.collect.updates import Gone
from tests.archive.archives import records, seen
from tests.reports.ledgers import Ledger
from tests.support.waiting import until


async def test_logs_are_read_no_further_until_the_database_is_back(archive, monkeypatch):
    def rename(old, new):
        with archive.writing() as session:
            session.execute(text(f"ALTER TABLE {old} RENAME TO {new}"))

    monkeypatch.setattr(inbox, "MAX_WAITING", 10)
    ledger, waiting, unread = Ledger(), inbox.Inbox(archive), []
    for _ in range(20):
        ledger.model_call(costUSD=1)
    unread += records(ledger)

    async def read():
        while unread:
            await waiting.put_lines([unread.pop(0)])

    rename("charges", "away")
    waiting.put(seen("brief", phase="Running"))
    waiting.put(seen("brief", cost=5))
    waiting.put(Gone("brief-uid"))
    reading, storing = asyncio.create_task(read()), asyncio.create_task(waiting.keep_storing())
    await until(lambda: waiting.trouble)
    assert len(unread) > 30

    rename("away", "charges")
    await reading
    await until(lambda: archive.costs("model") == {"small": 20, "(not itemised)": 5})
    assert (waiting.trouble, archive.json("timeline", "brief")["finished"]) == (None, True)
    storing.cancel()
