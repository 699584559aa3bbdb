"""A quota's count, and which of the runs that wait is next.

A run reserves its whole budget before it gets a pod, and at its end the reservation becomes what it spent. Each is
one write of the quota's status. A run under several quotas reserves in the one order that all runs share, and only
once it fits in all: so none wait for each other, and a run that cannot start keeps no room from those that can.
"""

import heapq
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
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
from curfew.api.wire.amounts import Amount, Ceilings, Size
from curfew.rules.quotas.periods import period_around

WAITING_FOR_QUOTA = "WaitingForQuota"

# Of one line in one round, since each costs a read before the quota's write.
_MAX_ADMISSIONS = 20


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
        field, own = f"spec.{dimension.label}", dimension.limit_in(budget)
        cap = f"{dimension.quantity(most)} a {period.lower()}"
        if own is None:
            return f"{field}: is required, since {quota} allows {cap}; write the most that this run may spend"
        if own > most:
            return f"{field}: {dimension.quantity(own)} can never fit in the {cap} of {quota}; write less"
    return None


@dataclass(slots=True)
class _Count:
    since: datetime
    resets_at: datetime
    spent: Amount
    reserved: Amount


class Balance:
    """A quota's count while one round of decisions changes it."""

    def __init__(self, quota: Quota, now: datetime) -> None:
        status = quota.status
        self.quota, self.reservations, self._running = quota, dict(status.holds), len(status.holds)
        self.is_changed = (status.observed_generation, status.problem) != (quota.generation, quota.problem)
        self.has_new_period = False
        self._counts = {
            one.period: _Count(one.since, one.resets_at, Amount.of(one.spent), Amount.of(one.held))
            for one in (*status.limits, *status.other_periods)
        }
        # Another operator's clock may be ahead, and a period that it has begun must not begin again.
        self._now = max([now.replace(microsecond=0), *(count.since for count in self._counts.values())])
        for period in Period:
            if period not in self._counts:
                self._counts[period], self.is_changed = _Count(*self._bounds(period), Amount(), Amount()), True

    def settle(self, uid: str, paid: Amount) -> None:
        reservation = self.reservations.pop(uid)
        self._running, self.is_changed = self._running - 1, True
        for count in self._counts.values():
            if reservation.time >= count.since:
                count.spent, count.reserved = count.spent + paid, count.reserved - Amount.of(reservation)

    def begin_periods(self, unstarted: Container[str]) -> None:
        """Begin the periods that are due. Runs that are admitted and have not started move on with them."""
        if self.quota.problem:
            return
        for period, count in self._counts.items():
            if count.resets_at <= self._now:
                start, end = self._bounds(period)
                self._counts[period] = _Count(max(start, count.resets_at), end, Amount(), Amount())
                self.has_new_period = self.is_changed = True
            elif self.quota.status.observed_generation != self.quota.generation:
                _, count.resets_at = self._bounds(period)
        if self.has_new_period:
            moved = (uid for uid in self.reservations if uid in unstarted)
            self.reservations |= {uid: self.reservations[uid].model_copy(update={"time": self._now}) for uid in moved}
            self._add_up()

    def lack(self, budget: Ceilings) -> str | None:
        """Why there is no room for a run now."""
        most_running = MAX_RESERVATIONS if self.quota.spec.max_running is None else self.quota.spec.max_running
        if self._running >= most_running:
            return f"it has {self._running} running, and allows {most_running}"
        return self.lack_of_budget(budget)

    def lack_of_budget(self, budget: Ceilings, replaced: Reservation | None = None) -> str | None:
        for period, dimension, most in self.quota.spec.caps():
            count, own = self._counts[period], dimension.limit_in(budget)
            left = most - dimension.of(count.spent + count.reserved)
            reserved = dimension.of(replaced) if replaced and replaced.time >= count.since else 0
            # A live run may lack a limit that was added later, and needs no room for what it has reserved.
            if replaced and (own is None or own <= reserved):
                continue
            if own is None or own > (left := left + reserved):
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

    def enlarge(self, uid: str, budget: Ceilings) -> None:
        """The run then counts in today's periods, or a long one could be raised past each day's limit."""
        before = self.reservations[uid]
        self.reservations[uid] = self._reservation_of(before.namespace, before.name, budget)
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

    def _reservation_of(self, namespace: str, name: str, budget: Ceilings) -> Reservation:
        return Reservation.model_validate({"namespace": namespace, "name": name, "time": self._now, **budget.by_name()})

    def _bounds(self, period: Period) -> tuple[datetime, datetime]:
        return period_around(self._now, period, self.quota.spec.time_zone)

    def _add_up(self) -> None:
        amounts = [(reservation.time, Amount.of(reservation)) for reservation in self.reservations.values()]
        for period, count in self._counts.items():
            reserved = sum((amount for time, amount in amounts if time >= count.since), Amount())
            self._counts[period] = replace(count, reserved=reserved)

    def _fullest(self) -> Fullest | None:
        shares = []
        for period, dimension, most in self.quota.spec.caps():
            count = self._counts[period]
            spent, reserved = dimension.of(count.spent), dimension.of(count.reserved)
            shown = {"spent": _rounded(spent), "held": _rounded(reserved), "limit": most}
            texts = {name: dimension.quantity(size) for name, size in shown.items()}
            share = float((spent + reserved) / most) if most else 1.0
            shares.append((share, Fullest(period=period, resets_at=count.resets_at, **texts)))
        return max(shares, key=lambda pair: pair[0])[1] if shares else None


def admit_next(
    balances: Mapping[QuotaId, Balance], begun: Iterable[WaitingRun], lines: Iterable[Iterator[WaitingRun]]
) -> dict[str, str]:
    """Give each run that is next its next reservation. Returns why others are refused, by UID.

    `begun` have some of their reservations, and go first. Each line has the runs that wait for the same
    quotas, oldest first, and is read only as far as its runs fit: the length of a line costs nothing.
    """
    heads: list[tuple[bool, WaitingRun, int, Iterator[WaitingRun]]] = [(False, claim, 0, iter(())) for claim in begun]
    heads += [(True, claim, 0, line) for line in lines if (claim := next(line, None))]
    heapq.heapify(heads)
    closed, refusals = set[Balance](), {}
    while heads:
        _, claim, admitted, line = heapq.heappop(heads)
        all_of_them = [balances[one] for one in claim.quotas if one in balances]
        needed = [balance for balance in all_of_them if claim.uid not in balance.reservations]
        lacks = {balance: lack for balance in needed if (lack := balance.lack(claim.budget))}
        shut = [balance for balance in needed if balance in lacks or balance in closed or balance.quota.problem]
        if admitted == _MAX_ADMISSIONS:
            closed.update(needed)
            continue
        if refuser := next((one for one in lacks if one.quota.spec.when_full == "Reject"), None):
            refusals[claim.uid] = f"{refuser.quota.id} is full, and its whenFull is Reject: {lacks[refuser]}"
        elif shut:
            # Younger runs may pass it only while it waits for another quota as well.
            closed.update(shut if len(shut) == 1 else ())
            continue
        elif needed:
            for balance in needed:
                balance.set_aside(claim.budget)
            # Its earlier reservations must first be written into the period in which it will start.
            if not any(balance.has_new_period for balance in all_of_them if balance not in needed):
                needed[0].reserve(claim)
        if following := next(line, None):
            heapq.heappush(heads, (True, following, admitted + 1, line))
    return refusals


def take_more(balances: Iterable[Balance], uid: str, budget: Ceilings) -> str | None:
    """Enlarge a live run's reservations, or say why not. A raise does not queue, and a reservation never shrinks."""
    wanted = {}
    for balance in balances:
        if (reservation := balance.reservations.get(uid)) and (larger := _at_least(reservation, budget)):
            if why := balance.quota.problem or balance.lack_of_budget(larger, reservation):
                return f"spec.budget: the raise does not fit in {balance.quota.id}: {why}"
            wanted[balance] = larger
    for balance, larger in wanted.items():
        balance.enlarge(uid, larger)
    return None


def _at_least(reservation: Reservation, budget: Ceilings) -> Ceilings | None:
    """None if the reservation covers the budget."""
    larger = Ceilings.of(reservation).raised_to(budget)
    return None if larger == Ceilings.of(reservation) else larger


def _rounded(size: Size) -> Size:
    return round(size, 2) if isinstance(size, Decimal) else size


def time_text(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _spending(amount: Amount) -> Spending:
    return Spending.model_validate(amount.at_most(MOST_SPENT).in_full())
