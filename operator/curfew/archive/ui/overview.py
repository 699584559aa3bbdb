"""The first page: what needs a person, what is spending now, quotas, spend over time, and the runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from xml.etree.ElementTree import Element

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from curfew.archive.dates import period_text
from curfew.archive.questions import LABEL_PREFIX, Scope, UsageQuestion, dimensions, time_zone
from curfew.archive.schema import Label, LineRow, RunRow
from curfew.archive.scopes import in_scope
from curfew.archive.ui.chart import spend_chart
from curfew.archive.ui.filters import HELD, IS_HELD, UNRESOLVED, Filters
from curfew.archive.ui.frame import Cell, go_on_command, meter, page, run_url, stop_command, table, warning
from curfew.archive.ui.quotas import quotas_section
from curfew.archive.usage import usage
from curfew.archive.usage_report import warnings
from curfew.reports import ReportError
from curfew.reports.markup import facts, section, tag
from curfew.reports.story import phase_state
from curfew.reports.wording import cents_text, count_text, span_text

RATE_SECONDS = 300
# A rate over less time than this says little.
_LEAST_RATE_SECONDS = 30
_MOST_ROWS = 10
_RUNS_ON_A_PAGE = 50
_TEAM_LABEL = "team"


def overview_page(
    session: Session, query: Mapping[str, str], now: datetime, quotas: list[dict[str, Any]], troubles: list[str]
) -> str:
    filters = Filters.of(query)
    try:
        overview = _Overview(session, filters, filters.scope(now), now)
        content = [*map(warning, troubles), *overview.sections(quotas)]
    except ReportError as error:
        content = [warning(str(error))]
    return page("Runs", *content, is_live=True, form=filters.form())


@dataclass
class _Overview:
    session: Session
    filters: Filters
    scope: Scope
    now: datetime

    def sections(self, quotas: list[dict[str, Any]]) -> Iterator[Element]:
        if not self.session.scalar(select(RunRow.id).limit(1)):
            hint = "Runs appear here as they are created. To add older ones: "
            yield section("No runs yet", tag("p", "quiet", hint, tag("code", "", "curfew archive --import LEDGER")))
            yield from quotas_section(quotas, self.scope.namespace, self.now)
            return
        yield from self._attention()
        yield self._live()
        yield from quotas_section(quotas, self.scope.namespace, self.now)
        yield self._spend()
        yield self._runs()

    def _first(
        self, where: list[ColumnElement[bool]], *order: ColumnElement[Any], size: int, skip: int = 0
    ) -> tuple[list[RunRow], int]:
        """Some runs, and how many there are in all. Only ids are sorted, which is much less to move."""
        ids = self.session.scalars(
            select(RunRow.id).where(*where).order_by(*order, RunRow.id).offset(skip).limit(size)
        ).all()
        runs = sorted(self.session.scalars(select(RunRow).where(RunRow.id.in_(ids))), key=lambda run: ids.index(run.id))
        is_all = 0 < len(ids) < size or not (ids or skip)
        count = skip + len(ids) if is_all else self.session.scalar(select(func.count(RunRow.id)).where(*where))
        return runs, count or 0

    def _attention(self) -> Iterator[Element]:
        is_held, is_in_doubt = [IS_HELD, *in_scope(self.scope.at_any_time)], [RunRow.unresolved_writes > 0]
        held, held_count = self._first(is_held, RunRow.last_time.asc(), size=_MOST_ROWS)
        doubtful, count = self._first(
            [*is_in_doubt, *in_scope(self.scope)], RunRow.last_time.desc(), size=_MOST_ROWS // 2
        )
        rows: list[list[Cell]] = [
            [_link(run), _state(run), self._time(run.last_time), go_on_command(self.session, run, run.hold)]
            for run in held
        ]
        for run in doubtful:
            badge = tag("span", "badge error", count_text(run.unresolved_writes, "unresolved write"))
            advice = tag("span", "quiet", "Its timeline says what was cut, and what to look up.")
            rows.append([_link(run), badge, self._time(run.last_time), advice])
        if rows:
            yield section(
                "Needs attention",
                table(["Run", "Why", "Last heard of", "What to do"], rows),
                *_more(held_count - len(held), "that are held", self.filters.url(state=HELD)),
                *_more(count - len(doubtful), "with unresolved writes", self.filters.url(state=UNRESOLVED)),
            )

    def _live(self) -> Element:
        now = self.now.timestamp()
        is_live = RunRow.is_live, *in_scope(self.scope.at_any_time)
        # As a plain column, SQLite would read every line in its order to save a sort.
        line_run = func.abs(LineRow.run_id)
        lately = (
            select(line_run, func.sum(LineRow.cost_usd)).where(LineRow.time > now - RATE_SECONDS).group_by(line_run)
        )
        spent = dict(self.session.execute(lately).all())
        rates = {
            run_id: spent.get(run_id, 0) * 3600 / min(max(now - (started or 0), _LEAST_RATE_SECONDS), RATE_SECONDS)
            for run_id, started in self.session.execute(
                select(RunRow.id, RunRow.started).where(*is_live).order_by(RunRow.total_cost_usd.desc(), RunRow.id)
            )
        }
        fastest = sorted(rates, key=lambda run_id: -rates[run_id])[:_MOST_ROWS]
        runs = sorted(
            self.session.scalars(select(RunRow).where(RunRow.id.in_(fastest))),
            key=lambda run: fastest.index(run.id),
        )
        if not runs:
            return section("Live now", tag("p", "quiet", "No run is live."))
        rows = (
            [
                _link(run),
                _state(run),
                f"{cents_text(Decimal(rates[run.id]))}/h",
                _budget(run),
                span_text(1000 * max(now - run.created, 1)),
                stop_command(self.session, run),
            ]
            for run in runs
        )
        totals = facts(
            [("Live runs", f"{len(rates):,}"), ("Spending", f"{cents_text(Decimal(sum(rates.values())))}/h")]
        )
        return tag(
            "section",
            "",
            tag("header", "", tag("h2", "", "Live now, by the last 5 minutes' rate of spend"), totals),
            table(["Run", "State", ">Rate", ">Cost", ">Age", "To stop it"], rows),
            *_more(len(rates) - len(runs), "that spend less", self.filters.url(state="Running")),
        )

    def _spend(self) -> Element:
        has_teams = self.session.scalar(select(Label.run_id).where(Label.key == _TEAM_LABEL).limit(1))
        by = dimensions(self.filters.by) or [LABEL_PREFIX + _TEAM_LABEL if has_teams else "namespace"]
        if len(by) > 1 or by == ["day"]:
            raise ReportError("the chart is by day and one thing more, such as namespace, model or label:team")
        zone, group = self.filters.zone or "UTC", by[0].removeprefix(LABEL_PREFIX)
        found = usage(self.session, UsageQuestion(scope=self.scope, by=["day", *by], time_zone=zone))
        notes = [period_text(self.scope.since, self.scope.until, time_zone(zone)), *warnings(found, time_zone(zone))]
        if unpriced := found.total.unpriced_calls:
            notes.append(f"the cost leaves out {count_text(unpriced, 'call')} to models with no known price")
        drawing = spend_chart(found, group.capitalize()) if found.rows else tag("p", "quiet", "Nothing was spent.")
        sentences = " ".join(f"{note[0].upper()}{note[1:]}." for note in notes)
        return section(f"Spend by day and {group}", drawing, tag("p", "quiet", sentences))

    def _runs(self) -> Element:
        filters, number = self.filters, self.filters.page_number
        where, skip = [*in_scope(self.scope), *filters.of_list()], (number - 1) * _RUNS_ON_A_PAGE
        runs, count = self._first(where, filters.ordering, size=_RUNS_ON_A_PAGE, skip=skip)
        rows: list[list[Cell]] = []
        for run in runs:
            spent = run.accounts.total
            notes = [count_text(run.unresolved_writes, "unresolved write")] if run.unresolved_writes else []
            notes += [f"{cents_text(spent.estimated_cost_usd)} estimated"] if spent.estimated_cost_usd else []
            notes += [f"{count_text(spent.unpriced_calls, 'call')} unpriced"] if spent.unpriced_calls else []
            notes += ["ledger lines missing"] if run.lacks_lines else []
            notes += ["a child: its parent's figures include it"] if run.root_id != run.id else []
            figures = cents_text(spent.cost_usd), f"{spent.tokens:,}", f"{spent.tool_calls:,}"
            rows.append(
                [_link(run), _state(run), self._time(run.created), *figures, tag("span", "quiet", ", ".join(notes))]
            )
        links = [tag("a", "", "Previous", href=f"{filters.url(page=str(number - 1))}#runs")] if number > 1 else []
        links += (
            [tag("a", "", "Next", href=f"{filters.url(page=str(number + 1))}#runs")] if skip + len(runs) < count else []
        )
        place = f"{skip + 1:,} to {skip + len(runs):,} of {count:,}" if runs else "No run matches."
        listing = [table(["Run", "State", "Created", ">Cost", ">Tokens", ">Tool calls", ""], rows)] if runs else []
        return tag("section", "", tag("h2", "", "Runs"), *listing, tag("p", "quiet pages", place, *links), id="runs")

    def _time(self, seconds: float) -> Element:
        time = datetime.fromtimestamp(seconds, UTC).astimezone(time_zone(self.filters.zone or "UTC"))
        return tag("time", "", f"{time:%Y-%m-%d %H:%M}", datetime=time.isoformat(timespec="seconds"))


def _link(run: RunRow) -> Element:
    return tag("a", "", tag("span", "quiet", f"{run.namespace} / "), run.name, href=run_url(run.uid))


def _state(run: RunRow) -> Element:
    if run.is_live and run.hold:
        return tag("span", "badge timeout", f"{HELD} ({run.hold})")
    text, tone = phase_state(run.phase or "No ending", run.reason)
    return tag("span", f"badge {tone}", text)


def _budget(run: RunRow) -> Cell:
    cost, limit = cents_text(run.accounts.total.cost_usd), run.cost_limit_usd
    if limit is None:
        return cost
    return tag("span", "", f"{cost} of {cents_text(Decimal(limit))}", meter(run.total_cost_usd, limit))


def _more(count: int, what: str, url: str) -> list[Element]:
    return [tag("p", "", tag("a", "", f"{count:,} more {what}", href=f"{url}#runs"))] if count > 0 else []
