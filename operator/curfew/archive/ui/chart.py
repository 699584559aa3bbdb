"""Spend by day, as stacked columns."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from curfew.api.wire.amounts import Amount
from curfew.archive.questions import UsageTable

_COLOURS = 10
_MOST_DAYS = 100
_LEAST_DAYS = 14
_OTHERS = "all others"


@dataclass(frozen=True)
class Chart:
    # By group, the dearest first.
    totals: dict[str, Amount]
    # By day or month, then by group in that order.
    columns: dict[str, dict[str, Decimal]]

    @property
    def top(self) -> Decimal:
        return max(sum(parts.values(), Decimal(0)) for parts in self.columns.values())


def spend_chart(usage: UsageTable) -> Chart:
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
    return Chart(named, columns)


def _columns(usage: UsageTable) -> list[str]:
    """Days with no spending have a column too, or time would not be to scale."""
    first, last = (date.fromisoformat(usage.rows[index].keys[0]) for index in (0, -1))
    count = max((last - first).days + 1, _LEAST_DAYS)
    days = [(last - timedelta(days=back)).isoformat() for back in reversed(range(count))]
    return days if count <= _MOST_DAYS else list(dict.fromkeys(day[: len("2026-12")] for day in days))
