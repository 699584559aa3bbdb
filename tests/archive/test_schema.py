"""What was stored opens whole, and what cannot be understood is left alone."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, text

from curfew.archive.database import VERSION_TABLE, Database, migrations
from curfew.archive.schema import Table
from tests.archive.archives import Archive, curfew
from tests.reports.ledgers import order_ledger

# The rows of an archive of each schema, named for it. Add one with each migration, and change none.
SAMPLES = sorted(Path(__file__).with_name("stored").glob("*.json"))


def contents(database):
    with database.reading() as session:
        (tables := MetaData()).reflect(session.connection())
        return {
            table.name: [row._asdict() for row in session.execute(table.select())] for table in tables.sorted_tables
        }


def test_the_migrations_make_the_tables_that_the_code_expects(archive):
    with archive.reading() as session:
        context = MigrationContext.configure(session.connection(), opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, Table.metadata) == []
        assert context.get_current_revision() == SAMPLES[-1].stem


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_a_stored_archive_opens_whole(location, sample):
    with Database(location) as old, old.writing() as session:
        command.upgrade(migrations(connection=session.connection()), sample.stem)
        (tables := MetaData()).reflect(session.connection())
        for name, rows in json.loads(sample.read_text()).items():
            session.execute(tables.tables[name].insert(), rows)
    with Archive(location) as archive:
        assert archive.costs("label:team,model") == {"search/small": 1.5, "search/(not itemised)": 2, "search/": 0.02}
        document = archive.json("timeline", "research")
        assert (len(document["calls"]), document["unresolvedCalls"][0]["tool"]) == (4, "create_order")
        assert [(run["run"], run["usage"]["costUSD"]) for run in document["descendants"]] == [("child", 3)]


def test_a_newer_archive_is_refused_untouched(archive):
    archive.add(order_ledger())
    with archive.writing() as session:
        session.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    before = contents(archive)
    for args in ["archive", "--import", "-"], ["archive"], ["usage"], ["ui"], ["timeline", "research"]:
        result = archive.curfew(*args, stdin=str(order_ledger()).replace("research", "another"))
        assert (result.exit_code, "written by a newer Curfew" in result.stderr) == (1, True)
    assert contents(archive) == before


def test_an_old_sqlite_is_named_with_what_is_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    assert "need 3.32 or newer" in curfew("archive", "--database", tmp_path / "archive.db").stderr


def test_a_reader_makes_no_archive(location):
    assert "no archive" in curfew("usage", "--database", location).stderr
    assert not Path(location).exists()


def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path):
    (ledger := tmp_path / "ledger.jsonl").write_text(str(order_ledger()))
    assert "not a database" in curfew("archive", "--database", ledger, "--import", ledger).stderr
    assert ledger.read_text() == str(order_ledger())


def test_a_copy_made_as_the_manual_says_is_a_whole_archive(tmp_path):
    with Archive(str(tmp_path / "archive.db")) as archive, closing(sqlite3.connect(archive.location)) as connection:
        archive.add(order_ledger())
        connection.execute("VACUUM INTO ?", [str(tmp_path / "copy.db")])
    assert "$0.52" in curfew("usage", "--database", tmp_path / "copy.db", "--since", "2030").stdout


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgresql://curfew:hunter2@127.0.0.1:port/curfew", "cannot be read"),
        ("postgresql://curfew:a@hunter2@127.0.0.1/curfew", "as %40"),
        ("host=127.0.0.1 password=hunter2", "cannot be read"),
        ("mysql://curfew:hunter2@127.0.0.1/curfew", "needs SQLite or PostgreSQL"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, said):
    error = curfew("usage", "--database", url).stderr
    assert (said in error, "hunter2" in error) == (True, False)


@pytest.mark.postgres
def test_a_url_from_a_secret_may_end_in_a_newline_and_a_wrong_password_is_not_shown(postgres):
    url = postgres.new_database().replace("postgresql:", "postgres:")
    assert curfew("archive", "--database", f"{url}\n", "--import", "-", stdin=str(order_ledger())).exit_code == 0
    error = curfew("usage", "--database", url.replace("@", "hunter2@")).stderr
    assert ("authentication failed" in error, "hunter2" in error) == (True, False)
