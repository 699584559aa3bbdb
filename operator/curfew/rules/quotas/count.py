"""A quota's count.

A run reserves its whole budget before it gets a pod, and at its end the reservation becomes what it spent. Each is
one write of the quota's status.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from curfew.api.resources.quota import (
    MAX_RESERVATIONS,
    ClusterQuotaSpec,
    Fullest,
    Period,
    PeriodCount,
    QuotaSpec,
    QuotaStatus,
    Reservation,
    Spending,
)
from curfew.api.resources.status import MOST_SPENT
from curfew.api.wire.amounts import Amount, Ceilings, Dimension, Size, to_the_cent
from curfew.rules.quotas.periods import period_around

WAITING_FOR_QUOTA = "WaitingForQuota"

_NOTHING = Amount()


class QuotaId(NamedTuple):
    """Their order is the one in which a run reserves."""

    kind: str
    # Empty for a cluster's quota.
    namespace: str
    name: str
    uid: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass(frozen=True, slots=True)
class Quota:
    id: QuotaId
    version: int
    generation: int
    # With a problem, only as much of it as could be read.
    spec: ClusterQuotaSpec
    problem: str | None
    status: QuotaStatus
    # In a cluster.
    created: datetime | None = None

    @property
    def is_new(self) -> bool:
        """Whether its first count is yet to be written."""
        return self.status.observed_generation is None

    @property
    def most_running(self) -> int:
        return MAX_RESERVATIONS if self.spec.max_running is None else self.spec.max_running

    def unspent(self) -> Iterator[tuple[PeriodCount, Dimension, Size]]:
        """For each limit: the most that can be free before its period ends, since only reservations come back."""
        counts = self.status.counts
        for period, dimension, most in self.spec.caps():
            if count := counts.get(period):
                yield count, dimension, max(most - dimension.of(count.spent), 0)


class WaitingRun(NamedTuple):
    """A run that waits. The oldest sorts first."""

    created: datetime
    namespace: str
    name: str
    uid: str
    quotas: tuple[QuotaId, ...]
    budget: Ceilings


def misfit(spec: QuotaSpec, quota: str, budget: Ceilings) -> str | None:
    """Why a run could not be admitted even if it were the only one."""
    for period, dimension, most in spec.caps():
        path, own = f"spec.{dimension.label}", dimension.limit_in(budget)
        cap = f"{dimension.quantity(most)} a {period.lower()}"
        if own is None:
            return f"{path}: is required, since {quota} allows {cap}; write the most that this run may spend"
        if own > most:
            return f"{path}: {dimension.quantity(own)} can never fit in the {cap} of {quota}; write less"
    return None


@dataclass(slots=True)
class _Count:
    since: datetime
    resets_at: datetime
    spent: Amount = field(default_factory=Amount)
    reserved: Amount = field(default_factory=Amount)
    assumed: Amount = field(default_factory=Amount)


class Balance:
    """A quota's count while one round of decisions changes it."""

    def __init__(self, quota: Quota, now: datetime) -> None:
        status = quota.status
        self.quota, self.reservations, self._running = quota, dict(status.holds), len(status.holds)
        self.is_changed = (status.observed_generation, status.problem) != (quota.generation, quota.problem)
        self.has_new_period = False
        self._counts = {
            one.period: _Count(one.since, one.resets_at, *map(Amount.of, (one.spent, one.held, one.assumed)))
            for one in status.counts.values()
        }
        # Another operator's clock may be ahead, and a period that it has begun must not begin again.
        self._now = max([now.replace(microsecond=0), *(count.since for count in self._counts.values())])
        for period in Period:
            if period not in self._counts:
                self._counts[period], self.is_changed = _Count(*self._bounds(period)), True

    def settle(self, uid: str, paid: Amount, assumed: Amount) -> None:
        """`assumed` is the part of `paid` that no gateway reported."""
        reservation = self.reservations.pop(uid)
        self._running, self.is_changed = self._running - 1, True
        for period, count in self._counting(reservation):
            share = share_in_period(paid, reservation, period)
            count.spent, count.assumed = count.spent + share, count.assumed + assumed.at_most(share)
            count.reserved -= share_in_period(Amount.of(reservation), reservation, period)

    def correct(self, really_spent: Amount) -> None:
        """Swap what is assumed for what someone knows. No period's count grows by it."""
        for count in self._counts.values():
            count.spent -= count.assumed - count.assumed.at_most(really_spent)
            count.assumed, self.is_changed = Amount(), True

    def begin_periods(self, unstarted: Container[str]) -> None:
        """Begin the periods that are due. Runs that are admitted and have not started move on with them."""
        if self.quota.problem:
            return
        for period, count in self._counts.items():
            if count.resets_at <= self._now:
                start, end = self._bounds(period)
                self._counts[period] = _Count(max(start, count.resets_at), end)
                self.has_new_period = self.is_changed = True
            elif self.quota.status.observed_generation != self.quota.generation:
                _, count.resets_at = self._bounds(period)
        if self.has_new_period:
            moved = (uid for uid in self.reservations if uid in unstarted)
            self.reservations |= {uid: self.reservations[uid].model_copy(update={"time": self._now}) for uid in moved}
            self._add_up()

    def lack(self, budget: Ceilings) -> str | None:
        """Why there is no room for a run now."""
        if self._running >= self.quota.most_running:
            return f"it has {self._running} running, and allows {self.quota.most_running}"
        return self.lack_of_budget(budget)

    def lack_of_budget(
        self, budget: Ceilings, replaced: Reservation | None = None, spent: Amount = _NOTHING
    ) -> str | None:
        """For a raise, give the run's reservation and what it has spent."""
        for period, dimension, most in self.quota.spec.caps():
            count, own = self._counts[period], dimension.limit_in(budget)
            left = most - dimension.of(count.spent + count.reserved)
            covered: Size = 0
            if replaced:
                covered = dimension.of(replaced if replaced.time >= count.since else _within(spent, replaced))
                # A live run may lack a limit that was added later, and needs no room for what it has reserved.
                if own is None or own <= covered:
                    continue
            if own is None or own > (left := left + covered):
                return f"it has {dimension.quantity(max(left, 0))} left for this run until {time_text(count.resets_at)}"
        return None

    def set_aside(self, budget: Ceilings) -> None:
        """For this round only."""
        self._running += 1
        for count in self._counts.values():
            count.reserved += Amount.of(budget)

    def reserve(self, claim: WaitingRun) -> None:
        self.reservations[claim.uid] = self._reservation_of(claim.namespace, claim.name, claim.budget)
        self.is_changed = True

    def adopt(self, uid: str, namespace: str, name: str, budget: Ceilings, started: datetime | None) -> None:
        """Count a run that started without this quota, whether or not it fits."""
        reservation = self.reservations[uid] = self._reservation_of(namespace, name, budget, started)
        self._running, self.is_changed = self._running + 1, True
        for _, count in self._counting(reservation):
            count.reserved += Amount.of(budget)

    def enlarge(self, uid: str, budget: Ceilings, spent: Amount) -> None:
        """What it has not spent yet then counts in today's periods, or it could be raised past each day's limit."""
        before = self.reservations[uid]
        left_behind = (period.value for period, count in self._counts.items() if before.time < count.since)
        spent_before = (before.spent_before or {}) | dict.fromkeys(left_behind, _spending(_within(spent, before)))
        self.reservations[uid] = self._reservation_of(before.namespace, before.name, budget)
        self.reservations[uid].spent_before = spent_before or None
        self.is_changed = True
        self._add_up()

    def status(self, queued: int) -> QuotaStatus:
        self._add_up()
        counts = {
            period: PeriodCount(
                period=period,
                since=count.since,
                resets_at=count.resets_at,
                spent=_spending(count.spent),
                held=_spending(count.reserved),
                assumed=_spending(count.assumed),
            )
            for period, count in self._counts.items()
        }
        limited = [counts.pop(limit.period) for limit in self.quota.spec.limits]
        return QuotaStatus(
            running=len(self.reservations),
            queued=queued,
            problem=self.quota.problem,
            fullest=self._fullest(),
            limits=limited,
            other_periods=list(counts.values()),
            holds=self.reservations,
            observed_generation=self.quota.generation,
        )

    def _reservation_of(self, namespace: str, name: str, budget: Ceilings, time: datetime | None = None) -> Reservation:
        fields = {"namespace": namespace, "name": name, "time": time or self._now}
        return Reservation.model_validate(fields | budget.by_name())

    def _counting(self, reservation: Reservation) -> Iterator[tuple[Period, _Count]]:
        return ((period, count) for period, count in self._counts.items() if reservation.time >= count.since)

    def _bounds(self, period: Period) -> tuple[datetime, datetime]:
        return period_around(self._now, period, self.quota.spec.time_zone)

    def _add_up(self) -> None:
        for count in self._counts.values():
            count.reserved = Amount()
        for reservation in self.reservations.values():
            budget = Amount.of(reservation)
            for period, count in self._counting(reservation):
                count.reserved += share_in_period(budget, reservation, period)

    def _fullest(self) -> Fullest | None:
        shares = []
        for period, dimension, most in self.quota.spec.caps():
            count = self._counts[period]
            spent, reserved = dimension.of(count.spent), dimension.of(count.reserved)
            shown = {"spent": to_the_cent(spent), "held": to_the_cent(reserved), "limit": most}
            shown |= {"assumed": to_the_cent(assumed)} if (assumed := dimension.of(count.assumed)) else {}
            texts = {name: dimension.quantity(size) for name, size in shown.items()}
            share = float((spent + reserved) / most) if most else 1.0
            shares.append((share, Fullest(period=period, resets_at=count.resets_at, **texts)))
        return max(shares, key=lambda pair: pair[0])[1] if shares else None


def share_in_period(whole: Amount, reservation: Reservation, period: Period) -> Amount:
    """The part of a run's budget or cost that falls in the current period."""
    before = reservation.spent_before and reservation.spent_before.get(period)
    return (whole - Amount.of(before)).at_least(_NOTHING) if before else whole


def _within(spent: Amount, reservation: Reservation) -> Amount:
    """An agent could answer in its gateway's place, so an earlier period takes no more than it had reserved."""
    return Amount.of(Ceilings.of(spent).within(reservation))


def time_text(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _spending(amount: Amount) -> Spending:
    return Spending.model_validate(amount.at_most(MOST_SPENT).in_full())
