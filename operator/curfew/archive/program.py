"""`curfew archive`: collects, stores, prunes and serves; or imports ledgers."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from itertools import islice
from typing import BinaryIO

from curfew.api.wire.ledger import Record
from curfew.archive import ArchiveError
from curfew.archive.collect.collector import Collector
from curfew.archive.collect.inbox import Inbox
from curfew.archive.database import Database
from curfew.archive.server import Present, serving
from curfew.archive.writer import MAX_BATCH, prune, runs_in_cluster, store
from curfew.kube import CLUSTER_QUOTAS, QUOTAS, ApiError, Json, Kube, KubeError, connect
from curfew.reports.exports import read_export
from curfew.reports.history import Histories
from curfew.reports.reader import LedgerReader
from curfew.reports.wording import count_text, shown
from curfew.serving import exit_request
from curfew.timeouts import wait_at_most, within

_PRUNING_INTERVAL = timedelta(minutes=10)
_LAST_WRITE_SECONDS = 5
_QUOTAS_SECONDS = 3
_log = logging.getLogger(__name__)


async def keep_archive(
    database: Database, namespaces: Sequence[str], listen: tuple[str, int], retention: timedelta | None
) -> None:
    """Until SIGTERM. If any part fails, all ends: a restart takes up where the database is."""
    ending, inbox = exit_request(), Inbox(database)
    scopes: list[str | None] = [*namespaces] or [None]
    async with connect() as kube:
        collectors = [Collector(kube, inbox, scope, runs_in_cluster(database, scope)) for scope in scopes]

        async def present() -> Present:
            troubles = [*filter(None, [inbox.trouble]), *(text for one in collectors for text in one.troubles.values())]
            try:
                return Present(troubles, await within(_QUOTAS_SECONDS, _quotas(kube, scopes)))
            except (KubeError, TimeoutError) as error:
                return Present([*troubles, f"cannot read the quotas: {str(error) or 'no answer in time'}"])

        async with serving(database, *listen, present) as url, asyncio.TaskGroup() as group:
            work = [inbox.keep_storing(), *(collector.collect() for collector in collectors)]
            work += [_keep_pruning(database, retention)] if retention else []
            tasks = [group.create_task(part) for part in work]
            _log.info(
                "keeping the runs of %s in %s, at %s", ", ".join(namespaces) or "all namespaces", database.name, url
            )
            await ending.wait()
            for task in tasks:
                task.cancel()
    await wait_at_most(_LAST_WRITE_SECONDS, inbox.store_all())


async def _quotas(kube: Kube, scopes: Sequence[str | None]) -> list[Json]:
    quotas = []
    for resource, scope in (CLUSTER_QUOTAS, None), *((QUOTAS, scope) for scope in scopes):
        try:
            quotas += [quota async for quota in kube.list(resource, scope)]
        except ApiError as error:
            # A release for some namespaces has no right outside them.
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
    return quotas


async def _keep_pruning(database: Database, retention: timedelta) -> None:
    while True:
        try:
            while await asyncio.to_thread(prune, database, datetime.now(UTC) - retention):
                await asyncio.sleep(0.1)
        except ArchiveError as error:
            _log.warning("old calls were not pruned: %s", error)
        await asyncio.sleep(min(retention, _PRUNING_INTERVAL).total_seconds())


def import_ledgers(database: Database, files: Iterable[tuple[str, BinaryIO]]) -> tuple[str, list[str]]:
    """Returns what was done, and warnings."""
    reading, uids, lines, fresh = Histories(), set(), 0, 0
    records = _records_in(files, reading)
    while batch := list(islice(records, MAX_BATCH)):
        uids |= {record.run_uid for record in batch}
        lines, fresh = lines + len(batch), fresh + store(database, batch)
    if not lines:
        raise reading.nothing_found()
    done = f"Read {count_text(lines, 'line')} of {count_text(len(uids), 'run')}; {fresh:,} of them are new."
    return done, reading.warnings


def _records_in(files: Iterable[tuple[str, BinaryIO]], reading: Histories) -> Iterator[Record]:
    records: list[Record] = []
    for name, file in files:
        reader = LedgerReader(records.append)
        for _ in read_export(shown(name), file, reader):
            yield from records
            records.clear()
        reading.finish_file(shown(name), reader)
    yield from records
