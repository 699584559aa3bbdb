"""The cluster's quotas, as they stand now: the fullest first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from curfew.api.resources.quota import QuotaStatus
from curfew.api.wire.amounts import COST, TOKENS, TOOL_CALLS, Amount, Dimension, Size
from curfew.archive.bulk import is_among
from curfew.archive.schema import RunRow
from curfew.reports.wording import cents_text, span_text
from curfew.rules.quotas.count import share_in_period

_UNITS: dict[Dimension, Callable[[Any], str]] = {
    COST: cents_text,
    TOKENS: "{:,} tokens".format,
    TOOL_CALLS: "{:,} tool calls".format,
}


@dataclass(frozen=True)
class QuotaLimit:
    period: str
    resets_in: str
    text: Callable[[Any], str]
    most: Size
    # With `live`, which the quota itself counts as reserved until those runs end.
    spent: Size
    live: Size
    # What live runs may still spend.
    reserved: Size


@dataclass(frozen=True)
class QuotaRow:
    """The spec is as it came, since one that is at fault must be shown too."""

    metadata: dict[str, Any]
    spec: dict[str, Any]
    status: QuotaStatus
    limit: QuotaLimit | None = None

    @property
    def fullness(self) -> float:
        if self.status.problem or self.spec.get("suspend"):
            return 2
        limit = self.limit
        used, most = (limit.spent + limit.reserved, limit.most) if limit else (self.status.running, self.most_running)
        return 0 if most is None else float(used) / float(most) if most else 1

    @property
    def most_running(self) -> int | None:
        return self.spec.get("maxRunning")


def quota_rows(session: Session, quotas: list[dict[str, Any]], namespace: str | None, now: datetime) -> list[QuotaRow]:
    """One for each limit. A ClusterAgentRunQuota is shown for every namespace."""
    chosen = [
        QuotaRow(quota["metadata"], quota["spec"], QuotaStatus.model_validate(quota.get("status") or {}))
        for quota in quotas
        if not namespace or quota["metadata"].get("namespace") in (None, namespace)
    ]
    is_reserved = is_among(session, RunRow.uid, {uid for quota in chosen for uid in quota.status.holds})
    spent = {run.uid: run.accounts.total for run in session.scalars(select(RunRow).where(is_reserved))}
    rows: list[QuotaRow] = []
    for quota in chosen:
        rows += [replace(quota, limit=limit) for limit in _limits(quota, spent, now)] or [quota]
    return sorted(rows, key=lambda row: -row.fullness)


def _limits(quota: QuotaRow, spent: dict[str, Amount], now: datetime) -> Iterator[QuotaLimit]:
    written = {} if quota.status.problem else {limit["period"]: limit for limit in quota.spec.get("limits", ())}
    for count in quota.status.limits:
        # A run counts in the period that admitted it, or that last raised it.
        counted = {uid: one for uid, one in quota.status.holds.items() if uid in spent and one.time >= count.since}
        shares = (share_in_period(spent[uid], one, count.period) for uid, one in counted.items())
        live, left = sum(shares, Amount()), _time_left(count.resets_at - now)
        whole, reserved = Amount.of(count.spent) + live, (Amount.of(count.held) - live).at_least(Amount())
        for dimension, text in _UNITS.items():
            if (most := written.get(count.period, {}).get(dimension.name)) is not None:
                yield QuotaLimit(str(count.period), left, text, most, *map(dimension.of, (whole, live, reserved)))


def _time_left(left: timedelta) -> str:
    return f"{left.days} days" if left.days > 1 else span_text(60_000 * max(0, round(left.total_seconds() / 60)))
