"""The archive's tables. Every change here needs a migration.

Times are seconds since 1970. Amounts are whole numbers, dollars in billionths, but are held as doubles: so sums are
exact up to nine million dollars, and no run's absurd bill can make everyone's sum overflow.
"""

from collections.abc import Sequence
from decimal import Decimal

import msgspec
from sqlalchemy import BigInteger, ColumnElement, Double, ForeignKey, Index, Text, and_, not_, or_
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from curfew.api.wire.amounts import Amount
from curfew.api.wire.base import Wire

# Dollars are stored in billionths, so that sums are exact.
_NANO = 10**9
_QUARTER_SECONDS = 900


def quarter_of(time: float) -> int:
    """The start of its quarter of an hour. In every time zone, midnight is one."""
    return int(time) // _QUARTER_SECONDS * _QUARTER_SECONDS


def dollars(column: float) -> Decimal:
    return Decimal(round(column)) / _NANO


def to_columns(spent: Amount) -> dict[str, float]:
    return {
        "tool_calls": float(spent.tool_calls),
        "tokens": float(spent.tokens),
        "cost_usd": float(round(spent.cost_usd * _NANO)),
        "estimated_cost_usd": float(round(spent.estimated_cost_usd * _NANO)),
        "unpriced_calls": float(spent.unpriced_calls),
    }


def from_columns(values: Sequence[float | None]) -> Amount:
    """In the order of `AMOUNTS`."""
    tool_calls, tokens, cost, estimated, unpriced = (round(value or 0) for value in values)
    return Amount(
        tool_calls=tool_calls,
        tokens=tokens,
        cost_usd=dollars(cost),
        estimated_cost_usd=dollars(estimated),
        unpriced_calls=unpriced,
    )


AMOUNTS = tuple(to_columns(Amount()))


class Table(DeclarativeBase):
    type_annotation_map = {str: Text, float: Double}


class Amounts:
    tool_calls: Mapped[float] = mapped_column(default=0)
    tokens: Mapped[float] = mapped_column(default=0)
    cost_usd: Mapped[float] = mapped_column(default=0)
    estimated_cost_usd: Mapped[float] = mapped_column(default=0)
    unpriced_calls: Mapped[float] = mapped_column(default=0)


class Accounts(Wire, kw_only=True):
    """What each witness says that a run spent and wrote, and what follows from them."""

    # The run's own, by its `call.ended` lines and by its `run.ended`.
    itemised: Amount = msgspec.field(default_factory=Amount)
    final_report: Amount = msgspec.field(default_factory=Amount, name="lastWord")
    # With its descendants', by its status or its `run.ended`.
    reported: Amount = msgspec.field(default_factory=Amount)
    # How many sub-agents its lines name.
    sub_agents: int = 0
    # By call number: the writes that its `run.ended` leaves unresolved, and the calls that people have resolved.
    cut_writes: list[int] | None = None
    resolved: list[int] = []
    # The run's own that no stored line explains.
    rest: Amount = msgspec.field(default_factory=Amount)
    # With its descendants', by all of them.
    total: Amount = msgspec.field(default_factory=Amount)


class RunRow(Amounts, Table):
    """Its amounts are its own, so that a sum over runs counts a tree once."""

    __tablename__ = "runs"

    id: Mapped[int] = mapped_column(primary_key=True)
    uid: Mapped[str] = mapped_column(unique=True)
    namespace: Mapped[str]
    name: Mapped[str] = mapped_column(index=True)
    template: Mapped[str] = mapped_column(default="")
    parent_uid: Mapped[str | None] = mapped_column(index=True)
    # If it resumes a run: the first of its chain.
    chain_uid: Mapped[str | None] = mapped_column(index=True)
    # If the operator made it after a disruption: the run that it follows.
    disrupted_uid: Mapped[str | None] = mapped_column(index=True)
    # Who made it, or the run that it follows so. Empty for a child, and where no name was vouched for.
    creator: Mapped[str] = mapped_column(default="")
    # Its highest ancestor that the archive has, or itself.
    root_id: Mapped[int] = mapped_column(default=0, index=True)
    created: Mapped[float]
    started: Mapped[float | None]
    last_time: Mapped[float]
    # When its root started.
    booked: Mapped[int] = mapped_column(BigInteger, default=0)
    phase: Mapped[str] = mapped_column(default="")
    reason: Mapped[str] = mapped_column(default="")
    has_status: Mapped[bool] = mapped_column(default=False)
    is_in_cluster: Mapped[bool] = mapped_column(default=False)
    is_live: Mapped[bool] = mapped_column(default=False, index=True)
    # Why it is held, if it is.
    hold: Mapped[str] = mapped_column(default="")
    # For approval.
    waiting_calls: Mapped[int] = mapped_column(default=0)
    unresolved_writes: Mapped[int] = mapped_column(default=0)
    line_count: Mapped[int] = mapped_column(BigInteger, default=0)
    last_seq: Mapped[int] = mapped_column(BigInteger, default=0)
    has_final_report: Mapped[bool] = mapped_column("has_last_word", default=False)
    # Its log has nothing more to give.
    is_read: Mapped[bool] = mapped_column(default=False)
    is_pruned: Mapped[bool] = mapped_column(default=False)
    # It started sub-agents that the archive lacks, and has no status that counts them.
    lacks_children: Mapped[bool] = mapped_column(default=False)
    # `Accounts.total`, to sort by.
    total_cost_usd: Mapped[float] = mapped_column(default=0)
    cost_limit_usd: Mapped[float | None]
    accounts_json: Mapped[str] = mapped_column(default="{}")

    @property
    def accounts(self) -> Accounts:
        return msgspec.json.decode(self.accounts_json, type=Accounts)

    @hybrid_property
    def lacks_lines(self) -> bool:
        ran = self.started is not None or self.line_count > 0
        return self.line_count < self.last_seq or (ran and not self.is_live and not self.has_final_report)

    @lacks_lines.inplace.expression
    @classmethod
    def _lacks_lines(cls) -> ColumnElement[bool]:
        ran = or_(cls.started.is_not(None), cls.line_count > 0)
        return or_(cls.line_count < cls.last_seq, and_(ran, not_(cls.is_live), not_(cls.has_final_report)))


Index("ix_runs_booked", RunRow.booked, RunRow.root_id, RunRow.namespace, RunRow.template)


class Status(Table):
    """A run's last status, as JSON."""

    __tablename__ = "statuses"

    run_id: Mapped[int] = mapped_column(ForeignKey(RunRow.id), primary_key=True)
    body: Mapped[str]


class Label(Table):
    __tablename__ = "labels"
    __table_args__ = ({"sqlite_with_rowid": False},)

    key: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey(RunRow.id), primary_key=True, index=True)
    value: Mapped[str]


class LineRow(Table):
    __tablename__ = "lines"

    run_id: Mapped[int] = mapped_column(ForeignKey(RunRow.id), primary_key=True)
    seq: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    time: Mapped[float]
    cost_usd: Mapped[float]
    body: Mapped[str]


# Gives the rate of spend without reading any line.
Index("ix_lines_spending", LineRow.time, LineRow.run_id, LineRow.cost_usd)


class Charge(Amounts, Table):
    """What a run spent on one model or tool in a quarter of an hour.

    With no server, model or tool, it is `Accounts.rest`, which counts when the run is `booked`.
    """

    __tablename__ = "charges"
    __table_args__ = ({"sqlite_with_rowid": False},)

    quarter: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey(RunRow.id), primary_key=True)
    server: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)
    tool: Mapped[str] = mapped_column(primary_key=True)


class RunQuota(Table):
    """A quota that counts a run. A cluster's quota has an empty namespace."""

    __tablename__ = "run_quotas"
    __table_args__ = ({"sqlite_with_rowid": False},)

    run_id: Mapped[int] = mapped_column(ForeignKey(RunRow.id), primary_key=True)
    namespace: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)


class QuotaCount(Table):
    """The last that a quota said of one period. The quota itself forgets a period at its end."""

    __tablename__ = "quota_counts"
    __table_args__ = ({"sqlite_with_rowid": False},)

    since: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    namespace: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    period: Mapped[str] = mapped_column(primary_key=True)
    until: Mapped[int] = mapped_column(BigInteger)
    cost_usd: Mapped[float]
    assumed_cost_usd: Mapped[float]
