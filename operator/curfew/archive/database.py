"""Opens the archive's database, on SQLite or PostgreSQL, and brings its schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, create_engine, event, exc, make_url
from sqlalchemy.orm import Session

from curfew.api.text import printable
from curfew.archive import ArchiveError

VERSION_TABLE = "curfew_schema"

_EXAMPLES = "give a file, as in archive.db, or a URL, as in postgresql://user:password@host/curfew"
# An older one takes too few parameters in a statement.
_OLDEST_SQLITE = 3, 32
_WRITERS_LOCK = int.from_bytes(b"curfew")
# A server that vanishes must become an error that is retried, not a wait without end.
_POSTGRES_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "60000"}


class Database:
    """Every method raises ArchiveError."""

    # Whether its runs are those of `curfew run`.
    is_local = False

    def __init__(self, location: str | Path) -> None:
        url = URL.create("sqlite", database=str(location)) if isinstance(location, Path) else _url(location)
        self._file = Path(url.database or "") if url.drivername == "sqlite" else None
        if self._file and sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ArchiveError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and reports need 3.32 or newer. "
                "Install Curfew with a Python that brings its own, as those of uv and conda do."
            )
        # Never the URL, which may hold a password.
        self.name = printable(str(self._file or f"{url.host or 'localhost'}/{url.database or ''}"))
        options = {"timeout": 30, "isolation_level": None} if self._file else {}
        self._engine = create_engine(url, connect_args=options, pool_pre_ping=True, hide_parameters=True)
        event.listen(self._engine, "begin", self._begin)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    def check(self) -> Self:
        """For a reader, who must change nothing."""
        if self._file and not self._file.exists():
            raise ArchiveError(f"there is no archive at {self.name}")
        with self.reading() as session:
            version = self._version(session.connection())
        if version != ScriptDirectory.from_config(migrations()).get_current_head():
            what = "is from an older Curfew, and `curfew archive` upgrades it" if version else "is no archive"
            raise ArchiveError(f"{self.name} {what}")
        return self

    def migrate(self) -> Self:
        with self.writing() as session:
            self._version(session.connection())
            command.upgrade(migrations(connection=session.connection()), "head")
        if self._file:
            # So that readers and the writer never wait for each other. It cannot be set in a transaction.
            with self._errors(), self._engine.execution_options(is_bare=True).connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        return self

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._errors(), Session(self._engine, info={"is_local": self.is_local}) as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """One transaction. One writer goes at a time, among all processes."""
        with self._errors(), Session(self._engine.execution_options(writes=True)) as session, session.begin():
            yield session

    def _begin(self, connection: Connection) -> None:
        options = connection.get_execution_options()
        if self._file and not options.get("is_bare"):
            connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writes") else "BEGIN")
        elif options.get("writes"):
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")

    def _version(self, connection: Connection) -> str | None:
        version = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE}).get_current_revision()
        known = {script.revision for script in ScriptDirectory.from_config(migrations()).walk_revisions()}
        if version and version not in known:
            raise ArchiveError(
                f"{self.name} was written by a newer Curfew (schema {printable(version)}), and is left as it is. "
                "Upgrade Curfew, or restore a backup from before the upgrade."
            )
        return version

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise ArchiveError(f"cannot use the database {self.name}: {printable(cause)}") from error


def _url(location: str) -> URL:
    # A Secret that was made from a file ends in a newline.
    location = location.strip()
    if "://" not in location and "=" not in location:
        url = URL.create("sqlite", database=location)
    else:
        try:
            url = make_url(location)
        except (exc.ArgumentError, ValueError):
            raise ArchiveError(f"the database's URL cannot be read: {_EXAMPLES}") from None
    if "@" in (url.host or ""):
        raise ArchiveError("the database's URL cannot be read: write an @ in its password as %40")
    if url.get_backend_name() in ("postgres", "postgresql"):
        if not find_spec("psycopg"):
            raise ArchiveError("PostgreSQL needs Curfew's extra `archive`: in its source, run pip install '.[archive]'")
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise ArchiveError(f"the archive needs SQLite or PostgreSQL: {_EXAMPLES}")


def migrations(**attributes: object) -> Config:
    config = Config(attributes=attributes | {"version_table": VERSION_TABLE})
    config.set_main_option("script_location", "curfew.archive:migrations")
    return config
