"""Statements about thousands of rows.

PostgreSQL gets one parameter for all: with one for each value, handling the statement's text is most of the work.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy import JSON, ColumnElement, Text, any_, bindparam, cast, column, func, literal, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import InstrumentedAttribute, Session

from curfew.api.wire.base import encode
from curfew.archive.schema import Table

# By column. Each has every column of its table.
Rows = Sequence[dict[str, Any]]


def is_among(session: Session, key: InstrumentedAttribute[Any], values: Collection[Any]) -> ColumnElement[bool]:
    if _is_sqlite(session):
        return key.in_(values)
    return key == any_(literal(list(values), postgresql.ARRAY(key.type, dimensions=1)))


def add_new(session: Session, table: type[Table], rows: Rows) -> None:
    """Leaves out the rows whose primary keys are there."""
    if rows:
        insert, parameters = _insert(session, table, rows)
        session.connection().execute(insert.on_conflict_do_nothing(), parameters)


def merge(
    session: Session,
    table: type[Table],
    rows: Rows,
    combine: Callable[[ColumnElement[Any], ColumnElement[Any]], ColumnElement[Any]],
) -> None:
    """Where a row's primary key is there, each other column becomes `combine(stored, given)`."""
    if not rows:
        return
    insert, parameters = _insert(session, table, rows)
    changes = {one.name: combine(one, insert.excluded[one.name]) for one in insert.table.c if not one.primary_key}
    statement = insert.on_conflict_do_update(index_elements=insert.table.primary_key, set_=changes)
    session.connection().execute(statement, parameters)


def _insert(session: Session, table: type[Table], rows: Rows) -> tuple[sqlite.Insert | postgresql.Insert, Any]:
    target = table.metadata.tables[table.__tablename__]
    if _is_sqlite(session):
        return sqlite.insert(target), rows
    records = func.json_to_recordset(cast(bindparam("rows", type_=Text), JSON))
    given = records.table_valued(*(column(one.name, one.type) for one in target.c)).render_derived(with_types=True)
    return postgresql.insert(target).from_select(list(target.c), select(given)), {"rows": encode(rows).decode()}


def _is_sqlite(session: Session) -> bool:
    return session.get_bind().dialect.name == "sqlite"
