"""Puts a command's question to a database, to the records of local runs, or to the archive in a cluster."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import msgspec

from curfew.api.wire.base import Wire, encode
from curfew.archive import ArchiveError
from curfew.archive.questions import RunsQuestion, StoredRun, UsageQuestion, UsageTable
from curfew.local.records.store import Store
from curfew.reports.wording import shown

if TYPE_CHECKING:
    from curfew.archive.database import Database

_Answer = TypeVar("_Answer")


def open_database(location: str) -> "Database":
    from curfew.archive.database import Database

    return Database(location)


@dataclass(frozen=True)
class Access:
    """Imports only what its way needs: a database and the Kubernetes client are both slow to load."""

    database: str | Store | None
    context: str | None
    namespace: str

    @contextmanager
    def opened(self) -> Iterator["Database"]:
        if isinstance(self.database, Store):
            from curfew.archive.local_runs import LocalArchive

            with LocalArchive(self.database) as local:
                yield local
        else:
            assert self.database
            with open_database(self.database) as database:
                yield database.check()

    def usage(self, question: UsageQuestion) -> UsageTable:
        if not self.database:
            return asyncio.run(self._ask("usage", question, UsageTable))
        with self.opened() as database, database.reading() as session:
            from curfew.archive.usage import usage

            return usage(session, question)

    def runs(self, question: RunsQuestion) -> list[StoredRun]:
        if not self.database:
            return asyncio.run(self._ask("runs", question, list[StoredRun]))
        with self.opened() as database, database.reading() as session:
            from curfew.archive.runs import stored_runs

            return stored_runs(session, question)

    async def _ask(self, path: str, question: Wire, answer: type[_Answer]) -> _Answer:
        import aiohttp

        from curfew.archive.port import forwarded

        try:
            async with (
                forwarded(self.context, self.namespace) as url,
                aiohttp.request("POST", f"{url}/ask/{path}", data=encode(question)) as response,
            ):
                if not response.ok:
                    raise ArchiveError(shown(await response.text()))
                return msgspec.json.decode(await response.read(), type=answer)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise ArchiveError(f"the archive did not answer: {shown(str(error)) or 'no answer in time'}") from error
