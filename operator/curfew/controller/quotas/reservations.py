"""A run's side of its quotas: whether it waits, what it may spend, and what it pays at its end."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import reduce

from curfew.api.resources.quota import Reservation
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.controller import holds
from curfew.controller.facts import Facts, FinalCost, QuotaFacts, RunView
from curfew.controller.observe.pod_view import Obstacle, PodView
from curfew.controller.tree import child_budgets
from curfew.rules.quotas.count import WAITING_FOR_QUOTA, Quota, misfit, time_text
from curfew.rules.run.conclusion import is_confirmed

# For the watch to bring the last view of a run that a read has found missing.
_LAST_VIEW_WAIT = timedelta(seconds=5)
_QUEUED = "queued under "


def is_queued(facts: Facts) -> bool:
    """Whether one of its reservations has not been seen."""
    return any(quota is None or facts.run.uid not in quota.status.holds for quota in facts.quotas)


def has_reservations(facts: Facts) -> bool:
    return bool(_reservations(facts))


def obstacle(quotas: Sequence[Quota], budget: Ceilings, said: str = "") -> Obstacle:
    """What was `said` before stays while it is true, or each change of a quota would be a write to its whole queue."""
    for quota in quotas:
        if quota.spec.suspend:
            return Obstacle(WAITING_FOR_QUOTA, holds.message(quota.id))
    if stopped := [quota for quota in quotas if quota.problem or not quota.most_running]:
        return _queued_under(stopped)
    if shortfalls := sorted(_shortfalls(quotas, budget)):
        _, start, left = shortfalls[-1]
        is_still_true = any(said.startswith(one) for _, one, _ in shortfalls)
        return Obstacle(WAITING_FOR_QUOTA, said if is_still_true else f"{start} {left} left")
    if set(said.removeprefix(_QUEUED).split(" and ")) <= set(map(_describe, quotas)):
        return Obstacle(WAITING_FOR_QUOTA, said)
    return _queued_under([quota for quota in quotas if _is_full(quota, budget)] or quotas)


def wait_for_quota(facts: Facts) -> Obstacle | None:
    known, status = list(filter(None, facts.quotas)), facts.run.status
    said = status.message or "" if status.reason == WAITING_FOR_QUOTA else ""
    if len(known) < len(facts.quotas):
        return Obstacle(WAITING_FOR_QUOTA, said) if said else None
    return obstacle(known, facts.run.claimed, said) if is_queued(facts) else None


def rejection(facts: Facts) -> str | None:
    """Why a run that waits can never be admitted."""
    waited_for = (quota for quota in facts.quotas if quota and facts.run.uid not in quota.status.holds)
    return next(filter(None, (misfit(quota.spec, str(quota.id), facts.run.claimed) for quota in waited_for)), None)


def within_reserved(budget: Ceilings, facts: Facts) -> Ceilings:
    """A template or a policy may have been raised while the run waited."""
    return reduce(Ceilings.within, _reservations(facts), budget)


def cover(budget: Ceilings, facts: Facts) -> bool:
    """Whether a live run's reservations are known to be large enough for a budget."""
    return not is_queued(facts) and within_reserved(budget, facts) == budget


def for_quotas(facts: Facts) -> QuotaFacts | None:
    """None while it asks for no room, and may spend more or more may be learned of it."""
    run, pod, not_before = facts.run, facts.pod, None
    if not child_budgets.has_ended(facts):
        wanted = pod.notes.budget.pending if pod and pod.notes.budget and not run.gone else None
        if wanted:
            reported = facts.state.usage + child_budgets.spent_below(facts) if facts.state else Amount()
            return QuotaFacts(wanted=wanted, spent=run.status.spent.at_least(reported))
        is_uncounted = any(quota and run.uid not in quota.status.holds for quota in facts.quotas)
        return QuotaFacts() if is_uncounted and run.status.pod_uid and not run.gone else None
    if run.status.pod_uid is None:
        if run.status.phase.is_final or run.missing_since is None:
            return QuotaFacts(final_cost=FinalCost(Amount(), is_proven=True))
        not_before = run.missing_since + _LAST_VIEW_WAIT
        if pod is None or pod.never_ran:
            # Another operator may have made and recorded a pod that this one never saw.
            return QuotaFacts(final_cost=FinalCost(Amount(), is_proven=False), not_before=not_before)
    if pod and is_confirmed(run.status) and not pod.is_over:
        return None  # Another operator has seen the pod's end, and the watch is about to bring it.
    if pod and pod.vanished and is_confirmed(run.status) and not run.status.usage:
        return QuotaFacts(final_cost=FinalCost(Amount(), is_proven=True))  # Another has seen that it never ran.
    if pod and facts.child_budgets.let_start and not (run.gone or run.deleting or pod.gone or facts.pod_is_locked):
        return None  # Its children are about to settle with it.
    return QuotaFacts(final_cost=child_budgets.final_cost(facts), not_before=not_before)


def cost_on_record(run: RunView, pod: PodView | None) -> FinalCost | None:
    """For a run that finished before its quota was made, and whose pod may be long gone. None while it may grow."""
    below = pod.notes.children if pod and not pod.gone else None
    if not run.status.phase.is_final or (below and below.let_start):
        return None
    return FinalCost(run.status.spent, is_confirmed(run.status), below.assumed if below else None)


def _reservations(facts: Facts) -> list[Reservation]:
    return [one for quota in facts.quotas if quota and (one := quota.status.holds.get(facts.run.uid))]


def _shortfalls(quotas: Iterable[Quota], budget: Ceilings) -> Iterator[tuple[datetime, str, str]]:
    """The limits that leave too little until they reset: when that is, how the message starts, and what is left."""
    for quota in quotas:
        for count, dimension, left in quota.unspent():
            if (own := dimension.of(budget)) > left:
                needs = f"the run needs {dimension.quantity(own)}, and until {time_text(count.resets_at)}"
                start = f"{needs} the {count.period.lower()} of {quota.id} has at most"
                yield count.resets_at, start, dimension.quantity(left)


def _is_full(quota: Quota, budget: Ceilings) -> bool:
    free = ((dimension, left - dimension.of(count.held)) for count, dimension, left in quota.unspent())
    return quota.status.running >= quota.most_running or any(one.of(budget) > size for one, size in free)


def _queued_under(quotas: Iterable[Quota]) -> Obstacle:
    return Obstacle(WAITING_FOR_QUOTA, _QUEUED + " and ".join(map(_describe, quotas)))


def _describe(quota: Quota) -> str:
    if quota.problem:
        return f"{quota.id} (it admits nothing: {quota.problem})"
    resets = {count.period: f", reset at {time_text(count.resets_at)}" for count in quota.status.limits}
    caps = [] if quota.spec.max_running is None else [f"{quota.spec.max_running} at once"]
    for period, dimension, most in quota.spec.caps():
        caps.append(f"{dimension.quantity(most)} a {period.lower()}{resets.get(period, '')}")
    return f"{quota.id} ({'; '.join(caps)})" if caps else str(quota.id)
