"""Where the money went: sums over charges, each on the day when its call ended."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, tzinfo
from operator import add
from typing import Any

from sqlalchemy import Integer, Select, and_, bindparam, func, select, text
from sqlalchemy.orm import Session, aliased

from curfew.archive.dates import around
from curfew.archive.differences import quota_differences
from curfew.archive.questions import (
    LABEL_PREFIX,
    NO_NAME,
    NOT_ITEMISED,
    Scope,
    UsageQuestion,
    UsageRow,
    UsageTable,
    dimensions,
    time_zone,
)
from curfew.archive.schema import AMOUNTS, Charge, Label, RunRow, from_columns, quarter_of
from curfew.archive.scopes import in_scope
from curfew.reports import ReportError

MAX_ROWS = 50_000

_OF_CHARGES = ("model", "tool", "server")
_IS_ON_THE_DAY = Charge.quarter >= bindparam("start"), Charge.quarter < bindparam("end")
# A day's runs were stored close together. Not told so, PostgreSQL reads all runs and labels for each day.
# `+ 0` keeps it from looking for each of these in the order of its own index.
_OF_THE_DAY = select(func.min(Charge.run_id + 0), func.max(Charge.run_id + 0)).where(*_IS_ON_THE_DAY)
_IS_NEAR = RunRow.id.between(bindparam("first", type_=Integer), bindparam("last", type_=Integer))
_THEIR_ROOTS = select(func.min(RunRow.root_id + 0), func.max(RunRow.root_id + 0)).where(_IS_NEAR)
_ROOTS = bindparam("first_root", type_=Integer), bindparam("last_root", type_=Integer)


def usage(session: Session, question: UsageQuestion) -> UsageTable:
    """Days are in order, and within a day or without any, the dearest row is first.

    It asks for one day at a time: SQLite knows no time zones, and sorts many small sets twice as fast as one large.
    """
    by, scope = dimensions(",".join(question.by)), question.scope
    query, names = _sums(by)
    query = query.where(*in_scope(scope.at_any_time, Label.run_id.between(*_ROOTS)), *_IS_ON_THE_DAY).limit(
        MAX_ROWS + 1
    )
    sums: dict[tuple[str, ...], Sequence[float]] = {}
    with _by_hash(session):
        for day, start, end in _days(session, scope, time_zone(question.time_zone)):
            for row in session.connection().execute(query, _bounds(session, start, end)):
                amounts, found = row[: len(AMOUNTS)], dict(zip(names, row[len(AMOUNTS) :], strict=True), day=day)
                if any(amounts):
                    keys = tuple(_key(name, found) for name in by)
                    sums[keys] = list(map(add, sums[keys], amounts)) if keys in sums else amounts
            if len(sums) > MAX_ROWS:
                raise ReportError(f"that makes over {MAX_ROWS:,} rows; take a shorter period, or group by less")
    rows = [UsageRow(keys=list(keys), spent=from_columns(amounts)) for keys, amounts in sums.items()]
    rows.sort(key=lambda row: (row.keys[by.index("day")] if "day" in by else "", -row.spent.cost_usd, row.keys))
    lacking = select(func.count().filter(RunRow.lacks_lines), func.count().filter(RunRow.lacks_children))
    lines, children = session.execute(lacking.where(*in_scope(scope))).one()
    differences = quota_differences(session, scope)
    return UsageTable(rows=rows, runs_lacking_lines=lines, runs_lacking_children=children, differences=differences)


def _bounds(session: Session, start: int, end: int) -> dict[str, int]:
    bounds = {"start": start, "end": end, "first": 0, "last": 2**31, "first_root": 0, "last_root": 2**31}
    if session.get_bind().dialect.name == "postgresql":
        bounds["first"], bounds["last"] = session.connection().execute(_OF_THE_DAY, bounds).one()
        bounds["first_root"], bounds["last_root"] = session.connection().execute(_THEIR_ROOTS, bounds).one()
    return bounds


@contextmanager
def _by_hash(session: Session) -> Iterator[None]:
    """PostgreSQL takes a day's charges for far fewer than they are. It would sort them, or read them for each run."""
    settings = ("enable_sort", "enable_nestloop") if session.get_bind().dialect.name == "postgresql" else ()
    for setting in settings:
        session.execute(text(f"SET LOCAL {setting} = off"))
    yield
    for setting in settings:
        session.execute(text(f"SET LOCAL {setting} = DEFAULT"))


def _sums(by: list[str]) -> tuple[Select[Any], list[str]]:
    """A query for the amounts and then for the columns that `_key` needs; and the names of those."""
    query: Select[Any] = select(*(func.sum(Charge.__table__.c[name]) for name in AMOUNTS))
    query = query.select_from(Charge).join(RunRow, and_(RunRow.id == Charge.run_id, _IS_NEAR))
    keys = [Charge.server] if any(name in _OF_CHARGES for name in by) else []
    keys += (column for column in (RunRow.namespace, RunRow.template, Charge.model, Charge.tool) if column.key in by)
    if "user" in by:
        root = aliased(RunRow)
        query = query.join(root, and_(root.id == RunRow.root_id, root.id.between(*_ROOTS)))
        keys.append(root.creator)
    query = query.add_columns(*keys).group_by(*keys)
    labels = [name for name in by if name.startswith(LABEL_PREFIX)]
    for name in labels:
        label = aliased(Label)
        is_near = label.run_id.between(*_ROOTS)
        is_the_one = label.key == name.removeprefix(LABEL_PREFIX), label.run_id == RunRow.root_id
        query = query.outerjoin(label, and_(*is_the_one, is_near))
        query = query.add_columns(label.value).group_by(label.value)
    return query, [*(column.key for column in keys), *labels]


def _key(dimension: str, found: dict[str, str | None]) -> str:
    if dimension in _OF_CHARGES and not found["server"]:
        return NOT_ITEMISED
    if dimension == "user":
        return found["creator"] or NO_NAME
    key = found[dimension] or ""
    return f"{found['server']}/{key}" if dimension == "tool" and key else key


def _days(session: Session, scope: Scope, zone: tzinfo) -> Iterator[tuple[str, int, int]]:
    """Each day that has charges: its date, and the part of it that is in the scope's period."""
    start = quarter_of(scope.since.timestamp()) if scope.since else None
    until = int(scope.until.timestamp()) if scope.until else None
    while True:
        start = session.scalar(
            select(func.min(Charge.quarter)).where(*[Charge.quarter >= start] if start is not None else [])
        )
        if start is None or (until is not None and start >= until):
            return
        midnight, next_midnight = around(datetime.fromtimestamp(start, zone), "day")
        end = max(int(next_midnight.timestamp()), start + 1)
        yield midnight.date().isoformat(), start, end if until is None else min(end, until)
        start = end
