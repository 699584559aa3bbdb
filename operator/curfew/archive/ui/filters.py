"""The overview's filters. They live in its URL, so that a view can be kept and passed on."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from typing import ClassVar, Self
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, and_, or_

from curfew.api.codes import Phase
from curfew.archive.dates import period
from curfew.archive.questions import Scope, dimensions, requirements, time_zone
from curfew.archive.schema import RunRow
from curfew.archive.writer import DELETED
from curfew.reports import ReportError
from curfew.reports.wording import shown

IS_WAITING = and_(RunRow.is_live, RunRow.waiting_calls > 0)
IS_HELD = and_(RunRow.is_live, RunRow.hold != "")
IS_IN_DOUBT = RunRow.unresolved_writes > 0
_STATES: dict[str, ColumnElement[bool]] = {
    "Live": RunRow.is_live.expression,
    **{phase: RunRow.phase == phase for phase in (*map(str, Phase), DELETED)},
    "Waiting for approval": IS_WAITING,
    "Held": IS_HELD,
    "Unresolved writes": IS_IN_DOUBT,
    "Lines missing": RunRow.lacks_lines.expression,
}
_ORDERS = {"Newest": RunRow.created.desc(), "Dearest": RunRow.total_cost_usd.desc()}


@dataclass(frozen=True)
class Filters:
    states: ClassVar = tuple(_STATES)

    zone: str = ""
    namespace: str = ""
    labels: str = ""
    since: str = ""
    until: str = ""
    by: str = ""
    # These are about the list of runs alone.
    name: str = ""
    state: str = ""
    order: str = ""
    page: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls(**{field.name: shown(query.get(field.name, "").strip()) for field in fields(cls)})

    def checked(self, now: datetime) -> tuple[Self, list[str]]:
        """Without those that cannot be used, and why. A typing mistake must not hide the runs that need a person."""
        usable, problems = type(self)(), []
        for name, value in asdict(self).items():
            try:
                (tried := replace(usable, **{name: value}))._check(now)
                usable = tried
            except ReportError as error:
                problems.append(f"{error}. The page leaves that filter out")
        if re.fullmatch(r"\d+ ?[mM]", usable.since):
            problems.append(f"in {usable.since}, m stands for minutes. For a month, write 30d or this month")
        return usable, problems

    def _check(self, now: datetime) -> None:
        self.scope(now)
        requirements(self.labels)
        if len(by := dimensions(self.by)) > 1 or by == ["day"]:
            raise ReportError("the chart is by day and one thing more, such as namespace, user, model or label:team")
        if self.state and self.state not in _STATES:
            raise ReportError(f"there is no state {self.state}; take one of {', '.join(_STATES)}")

    def url(self, **changes: str) -> str:
        chosen = asdict(replace(self, **{"page": ""} | changes))
        return f"/?{urlencode({name: value for name, value in chosen.items() if value})}".removesuffix("?")

    def run_url(self, uid: str) -> str:
        return f"/runs/{quote(uid, safe='')}" + (f"?{urlencode({'zone': self.zone})}" if self.zone else "")

    @property
    def time_zone(self) -> ZoneInfo:
        return time_zone(self.zone or "UTC")

    def time(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, self.time_zone)

    def scope(self, now: datetime) -> Scope:
        since = self.since or (None if self.until else "30d")
        start, end = period(since, self.until or None, now.astimezone(self.time_zone))
        return Scope(since=start, until=end, namespace=self.namespace or None, selector=self.labels or None)

    def of_list(self) -> list[ColumnElement[bool]]:
        """A run is found by a part of its name, by `namespace / name` as the page shows it, or by its UID."""
        where = [_STATES[self.state]] if self.state else []
        namespace, _, name = (part.strip() for part in self.name.lower().rpartition("/"))
        # kubectl names a run as agentrun.curfew.dev/NAME.
        if namespace and not re.fullmatch(r"agentruns?(\.curfew\.dev)?", namespace):
            where.append(RunRow.namespace == namespace)
        if name:
            is_its_uid = RunRow.uid.startswith(name, autoescape=True) if len(name) >= 8 else RunRow.uid == name
            where.append(or_(RunRow.name.contains(name, autoescape=True), is_its_uid))
        return where

    @property
    def ordering(self) -> ColumnElement[float]:
        return _ORDERS.get(self.order, _ORDERS["Newest"])

    @property
    def page_number(self) -> int:
        return max(1, int(self.page[:6])) if self.page.isdecimal() else 1
