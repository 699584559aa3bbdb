"""Holds the quotas' counts against the calls that the archive has, and splits each difference by its causes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from sqlalchemy import and_, case, func, or_, select
from sqlalchemy.orm import Session, aliased

from curfew.archive.questions import QuotaDifference, Scope
from curfew.archive.schema import Charge, QuotaCount, RunQuota, RunRow, dollars
from curfew.archive.scopes import labelled

# Gateways, statuses and the archive round in different places.
_NEGLIGIBLE = dollars(100_000)


def quota_differences(session: Session, scope: Scope) -> list[QuotaDifference]:
    """The largest first. A cluster's quota counts other namespaces too, so one namespace's report leaves it out."""
    by_period = defaultdict(list)
    for count in _counts(session, scope):
        by_period[count.since, count.until].append(count)
    found = [one for counts in by_period.values() for one in _differences(session, counts, scope)]
    return sorted(found, key=lambda one: (-abs(one.counted_usd - one.billed_usd), one.since, one.quota))


def _counts(session: Session, scope: Scope) -> Iterator[QuotaCount]:
    """For each quota, as few as cover the scope: its whole months, then whole weeks, then any day that it touches."""
    since = int(scope.since.timestamp()) if scope.since else 0
    until = int(scope.until.timestamp()) if scope.until else 2**62
    is_within = and_(QuotaCount.since >= since, QuotaCount.until <= until)
    is_touched = and_(QuotaCount.period == "Day", QuotaCount.until > since, QuotaCount.since < until)
    query = select(*QuotaCount.__table__.c).where(or_(is_within, is_touched))
    query = query.where(QuotaCount.namespace == scope.namespace) if scope.namespace else query
    taken: defaultdict[tuple[str, str], list[QuotaCount]] = defaultdict(list)
    for row in session.execute(query.order_by(QuotaCount.since - QuotaCount.until)):
        others = taken[row.namespace, row.name]
        if not any(row.since < other.until and other.since < row.until for other in others):
            others.append(count := QuotaCount(**row._asdict()))
            yield count


def _differences(session: Session, counts: Sequence[QuotaCount], scope: Scope) -> Iterator[QuotaDifference]:
    """The counts are of one period."""
    since, until, root = counts[0].since, counts[0].until, aliased(RunRow)
    is_open = or_(root.is_live, root.last_time >= until)
    parts = is_open, and_(~is_open, root.booked < since), and_(True, *labelled(scope.selector, root.id))
    query = (
        select(RunQuota.namespace, RunQuota.name, func.sum(Charge.cost_usd))
        .add_columns(*(func.sum(case((part, Charge.cost_usd), else_=0)) for part in parts))
        .select_from(Charge)
        .join(RunRow, RunRow.id == Charge.run_id)
        .join(root, root.id == RunRow.root_id)
        .join(RunQuota, RunQuota.run_id == root.id)
        .where(Charge.quarter >= since, Charge.quarter < until, Charge.cost_usd != 0)
        .where(*[RunRow.namespace == scope.namespace] if scope.namespace else [])
        .group_by(RunQuota.namespace, RunQuota.name)
    )
    sums = {(namespace, name): amounts for namespace, name, *amounts in session.execute(query)}
    for count in counts:
        billed, unfinished, earlier, selected = map(dollars, sums.get((count.namespace, count.name), [0] * 4))
        counted, assumed = dollars(count.cost_usd), dollars(count.assumed_cost_usd)
        if abs(counted - billed) < _NEGLIGIBLE or (scope.selector and not selected):
            continue
        excess = billed - unfinished - (counted - assumed)
        # A raise moves an earlier run into this period, so the quota may have some or all of what it spent here.
        earlier = min(earlier, max(excess, dollars(0)))
        yield QuotaDifference(
            namespace=count.namespace,
            name=count.name,
            since=datetime.fromtimestamp(since, UTC),
            until=datetime.fromtimestamp(until, UTC),
            counted_usd=counted,
            billed_usd=billed,
            assumed_usd=assumed,
            unfinished_usd=unfinished,
            earlier_usd=earlier,
            unexplained_usd=earlier - excess,
        )
