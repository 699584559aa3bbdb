"""Puts a command's question to a database, or to the archive in a cluster."""

import asyncio
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

import msgspec

from curfew.api.wire.base import Wire, encode
from curfew.archive import ArchiveError
from curfew.archive.questions import RunsQuestion, StoredRun, UsageQuestion, UsageTable
from curfew.reports.wording import shown

if TYPE_CHECKING:
    from curfew.archive.database import Database

_Answer = TypeVar("_Answer")


def open_database(location: str) -> "Database":
    if not all(map(find_spec, ("alembic", "psycopg", "sqlalchemy"))):
        raise ArchiveError("a database needs Curfew's extra `archive`: in its source, run pip install '.[archive]'")
    from curfew.archive.database import Database

    return Database(location)


@dataclass(frozen=True)
class Access:
    """Imports only what its way needs: a database and the Kubernetes client are both slow to load."""

    database: str | None
    context: str | None
    namespace: str

    def usage(self, question: UsageQuestion) -> UsageTable:
        if not self.database:
            return asyncio.run(self._ask("usage", question, UsageTable))
        with open_database(self.database) as database, database.check().reading() as session:
            from curfew.archive.usage import usage

            return usage(session, question)

    def runs(self, question: RunsQuestion) -> list[StoredRun]:
        if not self.database:
            return asyncio.run(self._ask("runs", question, list[StoredRun]))
        with open_database(self.database) as database, database.check().reading() as session:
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
