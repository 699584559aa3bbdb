"""Where the money went: sums over runs, or over their charges."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, tzinfo
from operator import add
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Integer,
    Select,
    SQLColumnExpression,
    and_,
    bindparam,
    exists,
    func,
    not_,
    select,
    text,
)
from sqlalchemy.orm import Session, aliased

from curfew.archive.dates import around
from curfew.archive.questions import (
    LABEL_PREFIX,
    NOT_ITEMISED,
    Scope,
    UsageQuestion,
    UsageRow,
    UsageTable,
    dimensions,
    requirements,
    time_zone,
)
from curfew.archive.schema import AMOUNTS, Charge, Label, RunRow, from_columns
from curfew.reports import ReportError

MAX_ROWS = 50_000

_OF_CHARGES = ("model", "tool", "server")
_IS_ON_THE_DAY = RunRow.booked >= bindparam("start"), RunRow.booked < bindparam("end")
# A day's runs were stored close together. Not told so, PostgreSQL reads all charges and labels for each day.
# `+ 0` keeps it from looking for each of these in the order of its own index.
_ID_BOUNDS = select(
    func.min(RunRow.id + 0).label("first"),
    func.max(RunRow.id + 0).label("last"),
    func.min(RunRow.root_id + 0).label("first_root"),
    func.max(RunRow.root_id + 0).label("last_root"),
).where(*_IS_ON_THE_DAY)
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
    with _grouping_by_hash(session):
        for day, start, end in _days(session, scope, time_zone(question.time_zone)):
            bounds = {"start": start, "end": end}
            bounds |= session.connection().execute(_ID_BOUNDS, bounds).one()._asdict()
            for row in session.connection().execute(query, bounds):
                amounts, found = row[: len(AMOUNTS)], dict(zip(names, row[len(AMOUNTS) :], strict=True), day=day)
                if any(amounts):
                    keys = tuple(_key(name, found) for name in by)
                    sums[keys] = list(map(add, sums[keys], amounts)) if keys in sums else amounts
            if len(sums) > MAX_ROWS:
                raise ReportError(f"that makes over {MAX_ROWS:,} rows; take a shorter period, or group by less")
    rows = [UsageRow(keys=list(keys), spent=from_columns(amounts)) for keys, amounts in sums.items()]
    rows.sort(key=lambda row: (row.keys[by.index("day")] if "day" in by else "", -row.spent.cost_usd, row.keys))
    lacking = session.scalar(select(func.count()).select_from(RunRow).where(RunRow.lacks_lines, *in_scope(scope)))
    return UsageTable(rows=rows, runs_lacking_lines=lacking or 0)


def in_scope(scope: Scope, *label_is_near: ColumnElement[bool]) -> list[ColumnElement[bool]]:
    where = labelled(scope.selector, RunRow.root_id, *label_is_near)
    where += [RunRow.booked >= int(scope.since.timestamp())] if scope.since else []
    where += [RunRow.booked < int(scope.until.timestamp())] if scope.until else []
    where += [RunRow.namespace == scope.namespace] if scope.namespace else []
    return where


def labelled(
    selector: str | None, run_id: SQLColumnExpression[int], *is_near: ColumnElement[bool]
) -> list[ColumnElement[bool]]:
    where: list[ColumnElement[bool]] = []
    for one in requirements(selector or ""):
        has_it = exists().where(Label.key == one.key, Label.run_id == run_id, *is_near)
        has_it = has_it if one.values is None else has_it.where(Label.value.in_(one.values))
        where.append(not_(has_it) if one.is_negated else has_it)
    return where


@contextmanager
def _grouping_by_hash(session: Session) -> Iterator[None]:
    """PostgreSQL takes a day's charges for far fewer than they are, and would sort them."""
    if session.get_bind().dialect.name != "postgresql":
        yield
        return
    session.execute(text("SET LOCAL enable_sort = off"))
    yield
    session.execute(text("SET LOCAL enable_sort = DEFAULT"))


def _sums(by: list[str]) -> tuple[Select[Any], list[str]]:
    """A query for the amounts and then for the columns that `_key` needs; and the names of those."""
    is_itemised = any(name in _OF_CHARGES for name in by)
    query: Select[Any] = select(*(func.sum((Charge if is_itemised else RunRow).__table__.c[name]) for name in AMOUNTS))
    if is_itemised:
        is_near = Charge.run_id.between(bindparam("first"), bindparam("last"))
        query = query.select_from(RunRow).join(Charge, and_(Charge.run_id == RunRow.id, is_near))
    keys = [Charge.server] if is_itemised else []
    keys += (column for column in (RunRow.namespace, RunRow.template, Charge.model, Charge.tool) if column.key in by)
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
    key = found[dimension] or ""
    return f"{found['server']}/{key}" if dimension == "tool" and key else key


def _days(session: Session, scope: Scope, zone: tzinfo) -> Iterator[tuple[str, int, int]]:
    """Each day that has runs: its date, and the part of it that is in the scope's period."""
    start, until = (int(time.timestamp()) if time else None for time in (scope.since, scope.until))
    while True:
        start = session.scalar(
            select(func.min(RunRow.booked)).where(*[RunRow.booked >= start] if start is not None else [])
        )
        if start is None or (until is not None and start >= until):
            return
        midnight, next_midnight = around(datetime.fromtimestamp(start, zone), "day")
        end = max(int(next_midnight.timestamp()), start + 1)
        yield midnight.date().isoformat(), start, end if until is None else min(end, until)
        start = end
