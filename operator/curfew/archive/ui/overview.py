"""The first page: calls that wait, what else needs a person, what is spending now, quotas, spend, and the runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from curfew.archive.dates import period_text
from curfew.archive.questions import LABEL_PREFIX, Scope, UsageQuestion, dimensions
from curfew.archive.schema import Label, LineRow, RunRow
from curfew.archive.scopes import in_scope
from curfew.archive.ui.chart import spend_chart
from curfew.archive.ui.filters import IS_HELD, IS_IN_DOUBT, IS_WAITING, Filters
from curfew.archive.ui.frame import page
from curfew.archive.ui.misses import misses
from curfew.archive.ui.quotas import quota_rows
from curfew.archive.ui.steps import steps_by_uid
from curfew.archive.usage import usage
from curfew.archive.usage_report import warnings
from curfew.reports import ReportError

RATE_SECONDS = 300
# A rate over less time than this says little.
_LEAST_RATE_SECONDS = 30
_MOST_ROWS = 10
_RUNS_ON_A_PAGE = 50
_TEAM_LABEL = "team"


@dataclass(frozen=True)
class _Some:
    runs: list[RunRow]
    # How many there are in all, and before these.
    count: int
    skipped: int = 0

    @property
    def more(self) -> int:
        return self.count - self.skipped - len(self.runs)


def overview_page(
    session: Session, query: Mapping[str, str], now: datetime, quotas: list[dict[str, Any]], troubles: list[str]
) -> str:
    typed = Filters.of(query)
    filters, problems = typed.checked(now)
    scope, skip = filters.scope(now), (filters.page_number - 1) * _RUNS_ON_A_PAGE
    ever, in_period = in_scope(scope.at_any_time), in_scope(scope)
    waiting = _first(session, [IS_WAITING, *ever], RunRow.last_time.asc(), _MOST_ROWS)
    held = _first(session, [IS_HELD, *ever], RunRow.last_time.asc(), _MOST_ROWS)
    rates = _rates(session, ever, now.timestamp())
    live = _Some(_in_order(session, sorted(rates, key=lambda run_id: -rates[run_id])[:_MOST_ROWS]), len(rates))
    # Whoever looks for a run by its name seldom knows its date.
    listed = [*(ever if filters.name else in_period), *filters.of_list()]
    is_empty = not session.scalar(select(RunRow.id).limit(1))
    try:
        spend = _spend(session, filters, scope)
    except ReportError as error:
        spend, problems = None, [*problems, str(error)]
    return page(
        "overview.html",
        filters,
        typed=typed,
        now=now.timestamp(),
        period=period_text(scope.since, scope.until, filters.time_zone),
        problems=[*troubles, *problems],
        is_empty=is_empty,
        misses=[] if is_empty else list(misses(session, filters)),
        waiting=waiting,
        held=held,
        doubtful=_first(session, [IS_IN_DOUBT, *in_period], RunRow.last_time.desc(), _MOST_ROWS // 2),
        live=live,
        rates=rates,
        steps=steps_by_uid(session, {run.uid for some in (waiting, held, live) for run in some.runs}),
        quotas=quota_rows(session, quotas, scope.namespace, now),
        spend=spend,
        listed=_first(session, listed, filters.ordering, _RUNS_ON_A_PAGE, skip),
    )


def _first(
    session: Session, where: list[ColumnElement[bool]], order: ColumnElement[Any], size: int, skip: int = 0
) -> _Some:
    """Only ids are sorted, which is much less to move."""
    ids = [*session.scalars(select(RunRow.id).where(*where).order_by(order, RunRow.id).offset(skip).limit(size))]
    is_all = 0 < len(ids) < size or not (ids or skip)
    count = skip + len(ids) if is_all else session.scalar(select(func.count(RunRow.id)).where(*where))
    return _Some(_in_order(session, ids), count or 0, skip)


def _in_order(session: Session, ids: list[int]) -> list[RunRow]:
    return sorted(session.scalars(select(RunRow).where(RunRow.id.in_(ids))), key=lambda run: ids.index(run.id))


def _rates(session: Session, where: list[ColumnElement[bool]], now: float) -> dict[int, float]:
    """Dollars an hour, by live run, the dearest run first."""
    # As a plain column, SQLite would read every line in its order to save a sort.
    line_run = func.abs(LineRow.run_id)
    lately = select(line_run, func.sum(LineRow.cost_usd)).where(LineRow.time > now - RATE_SECONDS).group_by(line_run)
    spent = dict(session.execute(lately).all())
    live = select(RunRow.id, RunRow.started).where(RunRow.is_live, *where)
    return {
        run_id: spent.get(run_id, 0) * 3600 / min(max(now - (started or 0), _LEAST_RATE_SECONDS), RATE_SECONDS)
        for run_id, started in session.execute(live.order_by(RunRow.total_cost_usd.desc(), RunRow.id))
    }


def _spend(session: Session, filters: Filters, scope: Scope) -> dict[str, object]:
    has_teams = session.scalar(select(Label.run_id).where(Label.key == _TEAM_LABEL).limit(1))
    [by] = dimensions(filters.by) or [LABEL_PREFIX + _TEAM_LABEL if has_teams else "namespace"]
    found = usage(session, UsageQuestion(scope=scope, by=["day", by], time_zone=filters.time_zone.key))
    return {
        "group": by.removeprefix(LABEL_PREFIX),
        "chart": spend_chart(found) if found.rows else None,
        "total": found.total,
        "warnings": warnings(found, filters.time_zone),
    }
