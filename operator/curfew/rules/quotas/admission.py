"""Which of the runs that wait is next, and whether a raise fits.

A run under several quotas reserves in the one order that all runs share, and only once it fits in all, so none wait
for each other. The oldest run goes first. It is passed only where its waiting would help nobody: while it cannot start
before a reset or an edit, or while it waits for a narrower quota, such as its own team's.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from curfew.api.resources.quota import Reservation
from curfew.api.wire.amounts import Amount, Ceilings, Size
from curfew.rules.quotas.count import Balance, Quota, QuotaId, WaitingRun

# Of one line in one round, since each may cost a read before the quota's write.
_MAX_ADMISSIONS = 20


def reach(quota: Quota) -> Ceilings:
    """The largest budget that may keep its place in line. One that is over it waits for a reset, and blocks nobody."""
    least: dict[str, Size] = {}
    if quota.spec.when_full == "Queue":
        for _, dimension, left in quota.unspent():
            least[dimension.name] = min(left, least.get(dimension.name, left))
    return msgspec.convert(least, Ceilings)


def admit_next(
    balances: Mapping[QuotaId, Balance], begun: Iterable[WaitingRun], lines: Iterable[Iterator[WaitingRun]]
) -> dict[str, str]:
    """Give each run that is next its next reservation. Returns why others are refused, by UID.

    `begun` have some of their reservations, and go first. Each line has the runs that wait for the same quotas and are
    within their `reach`, oldest first. It is read only as far as its runs fit: the length of a line costs nothing.
    """
    heads: list[tuple[bool, WaitingRun, int, Iterator[WaitingRun]]] = [(False, claim, 0, iter(())) for claim in begun]
    heads += [(True, claim, 0, line) for line in lines if (claim := next(line, None))]
    heapq.heapify(heads)
    # Once a new period is written, the runs that waited for it are back in line, and may be the oldest.
    closed, refusals = {balance for balance in balances.values() if balance.has_new_period}, {}
    while heads:
        _, claim, admitted, line = heapq.heappop(heads)
        all_of_them = [balances[one] for one in claim.quotas if one in balances]
        if any(balance.quota.spec.suspend for balance in all_of_them):
            continue
        needed = [balance for balance in all_of_them if claim.uid not in balance.reservations]
        lacks = {balance: lack for balance in needed if (lack := balance.lack(claim.budget))}
        shut = [balance for balance in needed if balance in lacks or balance in closed or balance.quota.problem]
        if admitted == _MAX_ADMISSIONS:
            closed.update(needed)
            continue
        if refuser := next((one for one in lacks if one.quota.spec.when_full == "Reject"), None):
            refusals[claim.uid] = f"{refuser.quota.id} is full, and its whenFull is Reject: {lacks[refuser]}"
        elif shut:
            for balance in _to_keep_room_in(needed, shut):
                if balance in shut:
                    closed.add(balance)
                elif balance.quota.spec.when_full == "Queue":
                    balance.set_aside(claim.budget)
            continue
        elif needed:
            for balance in needed:
                balance.set_aside(claim.budget)
            # Its earlier reservations must first be written into the period in which it will start.
            if not any(balance.has_new_period for balance in all_of_them):
                needed[0].reserve(claim)
        if following := next(line, None):
            heapq.heappush(heads, (True, following, admitted + 1, line))
    return refusals


def _to_keep_room_in(needed: list[Balance], shut: list[Balance]) -> list[Balance]:
    """Newer runs could else fill two overlapping quotas by turns, and the run would never fit in both at once.

    A quota that has all the runs of a narrower one gets room back whenever that does, so none is kept there.
    """
    if any(balance.quota.problem or not balance.quota.most_running for balance in shut):
        return []
    return [
        wider
        for wider in needed
        if not any(one is not wider and one.reservations.keys() <= wider.reservations.keys() for one in shut)
    ]


def take_more(balances: Iterable[Balance], uid: str, budget: Ceilings, spent: Amount) -> str | None:
    """Enlarge a live run's reservations, or say why not. A raise does not queue, and a reservation never shrinks."""
    wanted = {}
    for balance in balances:
        if (reservation := balance.reservations.get(uid)) and (larger := _at_least(reservation, budget)):
            quota = balance.quota
            why = "it is suspended" if quota.spec.suspend else quota.problem
            if why := why or balance.lack_of_budget(larger, reservation, spent):
                return f"spec.budget: the raise does not fit in {quota.id}: {why}"
            wanted[balance] = larger
    for balance, larger in wanted.items():
        balance.enlarge(uid, larger, spent)
    return None


def _at_least(reservation: Reservation, budget: Ceilings) -> Ceilings | None:
    """None if the reservation covers the budget."""
    larger = Ceilings.of(reservation).raised_to(budget)
    return None if larger == Ceilings.of(reservation) else larger
