"""A run's side of its quotas: whether it waits, what it may spend, and what it pays at its end."""

from collections.abc import Iterable
from datetime import timedelta
from functools import reduce

from curfew.api.resources.quota import Reservation
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.controller.facts import Facts, FinalCost, QuotaFacts
from curfew.controller.observe.pod_view import Obstacle
from curfew.controller.tree import child_budgets
from curfew.rules.quotas.count import WAITING_FOR_QUOTA, Quota, misfit, time_text

# For the watch to bring the last view of a run that a read has found missing.
_LAST_VIEW_WAIT = timedelta(seconds=5)


def is_queued(facts: Facts) -> bool:
    """Whether one of its reservations has not been seen."""
    return any(quota is None or facts.run.uid not in quota.status.holds for quota in facts.quotas)


def has_reservations(facts: Facts) -> bool:
    return bool(_reservations(facts))


def obstacle(quotas: Iterable[Quota]) -> Obstacle:
    """It names no amount that is left, or each change of a quota would be a write to every run in its queue."""
    return Obstacle(WAITING_FOR_QUOTA, "queued under " + " and ".join(map(_describe, quotas)))


def wait_for_quota(facts: Facts) -> Obstacle | None:
    known = list(filter(None, facts.quotas))
    return obstacle(known) if is_queued(facts) and len(known) == len(facts.quotas) else None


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
    """None while it asks for no raise, and may spend more or more may be learned of it."""
    run, pod, not_before = facts.run, facts.pod, None
    if not child_budgets.has_ended(facts):
        wanted = pod.notes.budget.pending if pod and pod.notes.budget and not run.gone else None
        return QuotaFacts(wanted=wanted) if wanted else None
    if run.status.pod_uid is None:
        if run.status.phase.is_final or run.missing_since is None:
            return QuotaFacts(final_cost=FinalCost(Amount(), is_proven=True))
        not_before = run.missing_since + _LAST_VIEW_WAIT
        if pod is None or pod.never_ran:
            # Another operator may have made and recorded a pod that this one never saw.
            return QuotaFacts(final_cost=FinalCost(Amount(), is_proven=False), not_before=not_before)
    is_confirmed = any(one.type == "TeardownConfirmed" and one.status == "True" for one in run.status.conditions)
    if pod and is_confirmed and not pod.is_over:
        return None  # Another operator has seen the pod's end, and the watch is about to bring it.
    if pod and facts.child_budgets.let_start and not (run.gone or run.deleting or pod.gone or facts.pod_is_locked):
        return None  # Its children are about to settle with it.
    return QuotaFacts(final_cost=child_budgets.final_cost(facts), not_before=not_before)


def _reservations(facts: Facts) -> list[Reservation]:
    return [one for quota in facts.quotas if quota and (one := quota.status.holds.get(facts.run.uid))]


def _describe(quota: Quota) -> str:
    if quota.problem:
        return f"{quota.id} (it admits nothing: {quota.problem})"
    resets = {count.period: f", reset at {time_text(count.resets_at)}" for count in quota.status.limits}
    caps = [] if quota.spec.max_running is None else [f"{quota.spec.max_running} at once"]
    for period, dimension, most in quota.spec.caps():
        caps.append(f"{dimension.quantity(most)} a {period.lower()}{resets.get(period, '')}")
    return f"{quota.id} ({'; '.join(caps)})" if caps else str(quota.id)
