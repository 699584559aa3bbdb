"""The overview's filters. They live in its URL, so that a view can be kept and passed on."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from typing import Self
from urllib.parse import urlencode
from xml.etree.ElementTree import Element

from sqlalchemy import ColumnElement, and_

from curfew.api.codes import Phase
from curfew.archive.dates import period
from curfew.archive.questions import Scope, time_zone
from curfew.archive.schema import RunRow
from curfew.archive.writer import DELETED
from curfew.reports import ReportError
from curfew.reports.markup import tag
from curfew.reports.wording import shown

HELD, UNRESOLVED = "Held", "Unresolved writes"
IS_HELD = and_(RunRow.is_live, RunRow.hold != "")
_STATES: dict[str, ColumnElement[bool]] = {
    **{phase: RunRow.phase == phase for phase in (*map(str, Phase), DELETED)},
    HELD: IS_HELD,
    UNRESOLVED: RunRow.unresolved_writes > 0,
    "Lines missing": RunRow.lacks_lines.expression,
}
_ORDERS = {"Newest": RunRow.created.desc(), "Dearest": RunRow.total_cost_usd.desc()}


@dataclass(frozen=True)
class Filters:
    namespace: str = ""
    labels: str = ""
    since: str = ""
    until: str = ""
    zone: str = ""
    by: str = ""
    # These are about the list of runs alone.
    name: str = ""
    state: str = ""
    order: str = ""
    page: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls(**{field.name: shown(query.get(field.name, "").strip()) for field in fields(cls)})

    def url(self, **changes: str) -> str:
        chosen = asdict(replace(self, **{"page": ""} | changes))
        return f"/?{urlencode({name: value for name, value in chosen.items() if value})}"

    def scope(self, now: datetime) -> Scope:
        since = self.since or (None if self.until else "30d")
        start, end = period(since, self.until or None, now.astimezone(time_zone(self.zone or "UTC")))
        return Scope(since=start, until=end, namespace=self.namespace or None, selector=self.labels or None)

    def of_list(self) -> list[ColumnElement[bool]]:
        if self.state and self.state not in _STATES:
            raise ReportError(f"there is no state {self.state}; take one of {', '.join(_STATES)}")
        where = [RunRow.name.contains(self.name.lower(), autoescape=True)] if self.name else []
        return [*where, _STATES[self.state]] if self.state else where

    @property
    def ordering(self) -> ColumnElement[float]:
        return _ORDERS.get(self.order, _ORDERS["Newest"])

    @property
    def page_number(self) -> int:
        return max(1, int(self.page[:6])) if self.page.isdecimal() else 1

    def form(self) -> Element:
        def text(name: str, title: str, example: str) -> Element:
            return tag("label", "", title, tag("input", "", name=name, value=getattr(self, name), placeholder=example))

        def choice(name: str, title: str, first: str, others: list[str]) -> Element:
            options = [tag("option", "", first, value="")]
            options += (
                tag("option", "", one, **{"selected": ""} if one == getattr(self, name) else {}) for one in others
            )
            return tag("label", "", title, tag("select", "", *options, name=name))

        return tag(
            "form",
            "",
            text("namespace", "Namespace", "all"),
            text("labels", "Labels", "team=search"),
            text("since", "Since", "30d"),
            text("until", "Until", "now"),
            text("zone", "Time zone", "UTC"),
            text("by", "Spend by", "label:team"),
            text("name", "Run", "any name"),
            choice("state", "State", "Any", list(_STATES)),
            choice("order", "Order", "Newest", ["Dearest"]),
            tag("button", "", "Show"),
            action="/",
        )
