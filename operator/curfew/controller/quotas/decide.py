"""One round: adopt runs, settle with those that have ended, begin new periods, take raises, and admit who is next."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

from curfew.api.resources.quota import MAX_RESERVATIONS, QuotaStatus, Reservation
from curfew.api.wire.amounts import Amount
from curfew.controller.facts import RunView
from curfew.controller.observe.world import World
from curfew.controller.quotas.lines import Ids, Lines
from curfew.controller.quotas.reservations import cost_on_record
from curfew.rules.quotas.admission import admit_next, take_more
from curfew.rules.quotas.count import Balance, Quota, QuotaId, WaitingRun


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
    # By namespace, "" for the cluster: quotas that do not know yet which runs they adopt.
    unsurveyed: dict[str, list[Quota]] = field(default_factory=dict)


def decide_quotas(world: World, now: datetime, *, recount: bool) -> Round:
    """Without `recount`, a quota is left as it is unless a run waits for it."""
    known, lines, decided = world.quotas, world.quotas.lines, Round(unseen_quotas=set(world.quotas.unseen))
    asking = {run.uid: run for uid in known.asking if (run := world.entries[uid].run) and not run.is_over}
    asked = {uid: known.ids_of(run) for uid, run in asking.items()}
    waited_for = {one for ids in (*lines.in_line, *asked.values()) for one in ids}
    balances: dict[QuotaId, Balance] = {}
    for identity, quota in known.by_id.items():
        if known.needs_survey(quota):
            decided.unsurveyed.setdefault(identity.namespace, []).append(quota)
        elif recount or identity in waited_for or quota.status.observed_generation != quota.generation:
            balances[identity] = Balance(quota, now)

    begun: dict[str, WaitingRun] = {}
    for balance in balances.values():
        for uid, reservation in balance.quota.status.holds.items():
            if uid not in world.entries:
                decided.unseen_runs[uid] = reservation
            elif claim := lines.claims.get(uid):
                begun[uid] = claim
            elif (ended := known.ended.get(uid)) and ended.final_cost and (ended.not_before or now) <= now:
                cost, reserved = ended.final_cost, Amount.of(reservation)
                balance.settle(uid, cost.against(reserved), cost.assumed_of(reserved))
        balance.begin_periods(unstarted=lines.claims)
        if balance.quota.is_new:
            _count_older_runs(world, balance)
    for uid, run in asking.items():
        own, facts = [balances[one] for one in asked[uid] if one in balances], known.asking[uid]
        for balance in own:
            if uid not in balance.reservations and len(balance.reservations) < MAX_RESERVATIONS:
                _adopt(balance, run)
        if facts.wanted:
            decided.raises[uid] = facts.wanted.generation, take_more(own, uid, facts.wanted.ceilings, facts.spent)

    ready = {ids for ids in lines.in_line if ids and all(one in balances or known.is_gone(one) for one in ids)}
    going_on = (claim for claim in begun.values() if claim.quotas in ready and lines.is_in_line(claim))
    decided.refusals = admit_next(balances, going_on, [_line(lines, ids, begun) for ids in ready])

    queued = _queue_lengths(lines, balances)
    for identity, balance in balances.items():
        if balance.is_changed or (recount and queued[identity] != balance.quota.status.queued):
            decided.writes.append(WriteQuota(balance.quota, balance.status(queued[identity])))
    return decided


def _count_older_runs(world: World, balance: Balance) -> None:
    """This is a quota's first write, so no run that has finished can be counted twice."""
    for entry in world.entries.values():
        run = entry.run
        if run and run.status.pod_uid and not run.gone and world.quotas.adopts(balance.quota, run):
            if cost := cost_on_record(run, entry.pod):
                _adopt(balance, run)
                balance.settle(run.uid, cost.against(Amount.of(run.claimed)), cost.assumed_of(Amount.of(run.claimed)))
            elif len(balance.reservations) < MAX_RESERVATIONS:
                _adopt(balance, run)


def _adopt(balance: Balance, run: RunView) -> None:
    balance.adopt(run.uid, run.namespace, run.name, run.claimed, run.status.start_time or run.status.completion_time)


def _line(lines: Lines, ids: Ids, begun: dict[str, WaitingRun]) -> Iterator[WaitingRun]:
    """It ends at the oldest run whose quotas are not known yet, since that may belong before the rest."""
    older: Iterable[WaitingRun] = lines.in_line[ids]
    if unsorted := lines.in_line.get(()):
        older = takewhile(lambda claim: claim < unsorted[0], older)  # pragma: no mutate, since no two claims are equal
    return (claim for claim in older if claim.uid not in begun)


def _queue_lengths(lines: Lines, balances: dict[QuotaId, Balance]) -> Counter[QuotaId]:
    lengths = lines.lengths()
    for identity, balance in balances.items():
        admitted = (lines.claims[uid] for uid in balance.reservations if uid in lines.claims)
        lengths[identity] -= sum(identity in claim.quotas for claim in admitted)
    return lengths
