"""Puts a command's question to a database, to the records of local runs, or to the archive in a cluster."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeVar

import msgspec

from curfew.api.wire.base import encode
from curfew.archive import ArchiveError, NotAReader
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
            table, table_namespace = asyncio.run(self._ask("/ask/usage", question, UsageTable))
            return msgspec.structs.replace(table, narrowed_to=table_namespace)
        with self.opened() as database, database.reading() as session:
            from curfew.archive.usage import usage

            return usage(session, question)

    def runs(self, question: RunsQuestion) -> list[StoredRun]:
        if not self.database:
            return asyncio.run(self._ask("/ask/runs", question, list[StoredRun]))[0]
        with self.opened() as database, database.reading() as session:
            from curfew.archive.runs import stored_runs

            return stored_runs(session, question)

    async def _ask(
        self, path: str, question: UsageQuestion | RunsQuestion, kind: type[_Answer]
    ) -> tuple[_Answer, str | None]:
        """With the namespace that the question was narrowed to, if it named none and the user may not read all."""
        from curfew.archive.port import archive_tunnel, post, post_as_member
        from curfew.kube import KubeError, connect

        narrowed_to = None
        try:
            async with connect(self.context) as kube:
                try:
                    status, answer = await post(await archive_tunnel(kube, self.namespace), path, encode(question))
                except NotAReader:
                    namespace = question.namespace or (narrowed_to := kube.namespace)
                    body = encode(question.about(namespace))
                    status, answer = await post_as_member(kube, self.namespace, namespace, path, body)
            if status != HTTPStatus.OK:
                raise ArchiveError(shown(answer.decode(errors="replace")))
            return msgspec.json.decode(answer, type=kind), narrowed_to
        except KubeError as error:
            raise ArchiveError(str(error)) from error
        except msgspec.DecodeError as error:
            raise ArchiveError(f"the archive's answer cannot be read: {shown(str(error))}") from error
