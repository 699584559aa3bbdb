"""One round for all quotas: settle with ended runs, begin new periods, take raises, and admit who is next."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

from curfew.api.resources.quota import QuotaStatus, Reservation
from curfew.api.wire.amounts import Amount
from curfew.api.wire.orders import EditedLimits
from curfew.controller.observe.world import World
from curfew.controller.quotas.known import KnownQuotas
from curfew.rules.quotas.count import Balance, Quota, QuotaId, WaitingRun, admit_next, take_more


@dataclass(frozen=True)
class WriteQuota:
    """It is right by itself, whichever other writes of its round are made."""

    quota: Quota
    status: QuotaStatus


@dataclass
class Round:
    writes: list[WriteQuota] = field(default_factory=list)
    # Why, by run UID.
    refusals: dict[str, str] = field(default_factory=dict)
    # By run UID, for each raise that waits: its generation, and why it is refused if it is.
    raises: dict[str, tuple[int, str | None]] = field(default_factory=dict)
    # What must be read live before anything is decided for it.
    unseen_quotas: set[QuotaId] = field(default_factory=set)
    unseen_runs: dict[str, Reservation] = field(default_factory=dict)


def decide_quotas(world: World, now: datetime, *, recount: bool = True) -> Round:
    """Only with `recount` is a queue's new length alone worth a write."""
    known, decided = world.quotas, Round()
    balances = {identity: Balance(quota, now) for identity, quota in known.by_id.items()}
    begun: dict[str, WaitingRun] = {}
    raised: dict[str, EditedLimits] = {}
    for balance in balances.values():
        for uid, reservation in balance.quota.status.holds.items():
            if uid not in world.entries:
                decided.unseen_runs[uid] = reservation
            elif claim := known.claims.get(uid):
                begun[uid] = claim
            elif run := known.admitted.get(uid):
                if run.wanted:
                    raised[uid] = run.wanted
                elif run.final_cost and (run.not_before or now) <= now:
                    balance.settle(uid, run.final_cost.against(Amount.of(reservation)))
        balance.begin_periods(unstarted=known.claims)
    for uid, limits in raised.items():
        decided.raises[uid] = limits.generation, take_more(balances.values(), uid, limits.ceilings)

    decided.unseen_quotas = {one for ids in known.lines for one in known.unseen(ids)}
    ready = {ids for ids in known.lines if ids and decided.unseen_quotas.isdisjoint(ids)}
    lines = [_line(known, ids, begun) for ids in ready]
    decided.refusals = admit_next(balances, (claim for claim in begun.values() if claim.quotas in ready), lines)

    queued = _queue_lengths(known, balances)
    for identity, balance in balances.items():
        if balance.is_changed or (recount and queued[identity] != balance.quota.status.queued):
            decided.writes.append(WriteQuota(balance.quota, balance.status(queued[identity])))
    return decided


def _line(known: KnownQuotas, ids: tuple[QuotaId, ...], begun: dict[str, WaitingRun]) -> Iterator[WaitingRun]:
    """It ends at the oldest run whose quotas are not known yet, since that may belong before the rest."""
    unsorted = known.lines.get(())
    older = takewhile(lambda claim: not unsorted or claim < unsorted[0], known.lines[ids])
    return (claim for claim in older if claim.uid not in begun)


def _queue_lengths(known: KnownQuotas, balances: dict[QuotaId, Balance]) -> Counter[QuotaId]:
    lengths = Counter[QuotaId]()
    for ids, line in known.lines.items():
        lengths.update(dict.fromkeys(ids, len(line)))
    for identity, balance in balances.items():
        admitted = (known.claims[uid] for uid in balance.reservations if uid in known.claims)
        lengths[identity] -= sum(identity in claim.quotas for claim in admitted)
    return lengths
