"""The cluster's quotas, as they stand now: the fullest first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from xml.etree.ElementTree import Element

from curfew.api.resources.quota import QuotaStatus
from curfew.api.wire.amounts import COST, TOKENS, TOOL_CALLS, Dimension
from curfew.archive.ui.frame import Cell, meter, table
from curfew.reports.markup import section, tag
from curfew.reports.wording import cents_text, shown, span_text

_MOST_ROWS = 10
_UNITS: dict[Dimension, Callable[[Any], str]] = {
    COST: cents_text,
    TOKENS: "{:,} tokens".format,
    TOOL_CALLS: "{:,} tool calls".format,
}
_TITLES = "Quota", "Period", ">Spent", ">Reserved", ">Limit", ">Resets in", ">Running", ">Queued"


@dataclass
class _Row:
    # Of its limit, spent or reserved.
    share: float
    cells: list[Cell]


def quotas_section(quotas: list[dict[str, Any]], namespace: str | None, now: datetime) -> Iterator[Element]:
    """A ClusterAgentRunQuota is shown for every namespace."""
    chosen = (quota for quota in quotas if not namespace or quota["metadata"].get("namespace") in (None, namespace))
    ranked = sorted((row for quota in chosen for row in _rows(quota, now)), key=lambda row: -row.share)
    rows = [row.cells for row in ranked]
    if rest := rows[_MOST_ROWS:]:
        more = tag("details", "", tag("summary", "more", f"{len(rest):,} more"), table(_TITLES, rest))
        yield section("Quotas", table(_TITLES, rows[:_MOST_ROWS]), more)
    elif rows:
        yield section("Quotas", table(_TITLES, rows))


def _rows(quota: dict[str, Any], now: datetime) -> Iterator[_Row]:
    """One for each limit. The spec is read as it came, since one that is at fault must be shown too."""
    metadata, spec = quota["metadata"], quota["spec"]
    status = QuotaStatus.model_validate((quota.get("status") or {}) | {"holds": {}})
    most_running = spec.get("maxRunning")
    running = f"{status.running:,}" + ("" if most_running is None else f" of {most_running:,}")

    def row(share: float, *middle: Cell) -> _Row:
        scope = tag("span", "quiet", f"{shown(metadata.get('namespace', 'cluster'))} / ")
        name = tag("span", "", scope, shown(metadata["name"]))
        return _Row(share, [name, *middle, *[""] * (5 - len(middle)), running, f"{status.queued:,}"])

    if status.problem:
        yield row(2, tag("span", "badge error", f"Admits nothing: {shown(status.problem)}"))
        return
    limits = {limit["period"]: limit for limit in spec.get("limits", ())}
    if not (limits and status.limits):
        yield row(0 if most_running is None else status.running / most_running if most_running else 1)
    for count in status.limits:
        for dimension, text in _UNITS.items():
            if (most := limits.get(count.period, {}).get(dimension.name)) is not None:
                spent, reserved = dimension.of(count.spent), dimension.of(count.held)
                limit = tag("span", "", text(Decimal(most)), meter(float(spent), most, float(reserved)))
                left = _time_left(count.resets_at - now)
                share = float(spent + reserved) / most if most else 1
                yield row(share, str(count.period), text(spent), text(reserved), limit, left)


def _time_left(left: timedelta) -> str:
    return f"{left.days} days" if left.days > 1 else span_text(60_000 * max(0, round(left.total_seconds() / 60)))
