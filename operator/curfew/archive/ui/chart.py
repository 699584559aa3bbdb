"""Spend by day, as stacked columns, above the table of its parts."""

from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal
from xml.etree.ElementTree import Element

from curfew.api.wire.amounts import Amount
from curfew.archive.questions import UsageTable
from curfew.archive.ui.frame import Cell, table
from curfew.reports.markup import tag
from curfew.reports.wording import cents_text, shown

_COLOURS = 10
_MOST_DAYS = 100
_LEAST_DAYS = 14
_MOST_DATES_NAMED = 6
_OTHERS = "all others"


def spend_chart(usage: UsageTable, group_title: str) -> Element:
    """The rows' keys are a day and a group. Past a hundred days, a column is a month."""
    totals: defaultdict[str, Amount] = defaultdict(Amount)
    for row in usage.rows:
        totals[row.keys[1] or "(none)"] += row.spent
    ranked = sorted(totals, key=lambda name: (-totals[name].cost_usd, name))
    named = {name: totals[name] for name in (ranked if len(ranked) <= _COLOURS else ranked[: _COLOURS - 1])}
    if len(named) < len(ranked):
        named[_OTHERS] = sum((totals[name] for name in ranked[len(named) :]), Amount())

    columns = {key: dict.fromkeys(named, Decimal(0)) for key in _columns(usage)}
    length = len(next(iter(columns)))
    for row in usage.rows:
        day, name = row.keys[0], row.keys[1] or "(none)"
        columns[day[:length]][name if name in named else _OTHERS] += row.spent.cost_usd
    top = max(sum(parts.values(), Decimal(0)) for parts in columns.values())
    every = -(-len(columns) // _MOST_DATES_NAMED)
    drawn = (
        _column(key, parts, top, is_named=not number % every) for number, (key, parts) in enumerate(columns.items())
    )
    scale = tag("div", "scale", *(tag("span", "", cents_text(amount)) for amount in (top, top / 2, Decimal(0))))
    chart = tag("div", "chart", scale, tag("div", "columns", *drawn), role="img")
    chart.set("aria-label", f"Spend over time by {group_title}; the table has the totals")
    return tag("div", "spend", *([chart] if top else []), _legend(named, group_title))


def _columns(usage: UsageTable) -> list[str]:
    """Days with no spending have a column too, or time would not be to scale."""
    first, last = (date.fromisoformat(usage.rows[index].keys[0]) for index in (0, -1))
    count = max((last - first).days + 1, _LEAST_DAYS)
    days = [(last - timedelta(days=back)).isoformat() for back in reversed(range(count))]
    return days if count <= _MOST_DAYS else list(dict.fromkeys(day[: len("2026-12")] for day in days))


def _column(key: str, parts: dict[str, Decimal], top: Decimal, *, is_named: bool) -> Element:
    whole = cents_text(sum(parts.values(), Decimal(0)))
    pieces = [
        tag(
            "i",
            f"c{colour}",
            style=f"height:{cost / top:.2%}",
            title=f"{key}, {shown(name)}: {cents_text(cost)} of {whole}",
        )
        for colour, (name, cost) in enumerate(parts.items())
        if cost
    ]
    return tag(
        "div", "", *pieces, *([tag("span", "", key.partition("-")[2] if len(key) > 7 else key)] if is_named else [])
    )


def _legend(named: dict[str, Amount], group_title: str) -> Element:
    def row(name: Cell, spent: Amount) -> list[Cell]:
        return [name, cents_text(spent.cost_usd), cents_text(spent.estimated_cost_usd), f"{spent.tokens:,}"]

    rows = [
        row(tag("span", "", tag("i", f"swatch c{colour}"), shown(name)), spent)
        for colour, (name, spent) in enumerate(named.items())
    ]
    total = row(tag("strong", "", "Total"), sum(named.values(), Amount()))
    return table([group_title, ">Cost", ">Of it estimated", ">Tokens"], [*rows, total])
