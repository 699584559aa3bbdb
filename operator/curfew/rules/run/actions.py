"""`status.actions`: what people did to a run, and what follows from their word on a cut call."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from curfew.api.codes import ActionKind
from curfew.api.resources.status import Action, RunStatus
from curfew.api.wire.answers import Answers

# Beyond these, the oldest are dropped. The ledger has every approval.
_MOST_ORDINARY = 100
_KEPT = (ActionKind.CREATED, ActionKind.STOPPED, ActionKind.APPLIED, ActionKind.NOT_APPLIED)


def with_actions(status: RunStatus, new: Iterable[Action]) -> RunStatus:
    actions = [*(status.actions or ()), *new]
    dropped = {id(one) for one in [one for one in actions if one.action not in _KEPT][:-_MOST_ORDINARY]}
    kept = [one for one in actions if id(one) not in dropped]
    return without_resolved(status.model_copy(update={"actions": kept or None}))


def actions_in(answers: Answers, status: RunStatus, now: datetime) -> Iterator[Action]:
    """For those of the answers that fit a call which the status lists, and that it has no answer to yet."""
    answered = {one.call for one in status.actions or () if one.action in (ActionKind.APPROVED, ActionKind.DENIED)}
    for waiting in status.pending_approvals or ():
        if waiting.call not in answered and (approval := answers.approvals.get(waiting.id)):
            kind = ActionKind.APPROVED if approval.is_approved else ActionKind.DENIED
            yield Action(action=kind, time=now, by=approval.by, call=waiting.call, text=approval.reason or None)
    for cut in without_resolved(status).unresolved_calls or ():
        if resolution := answers.resolutions.get(cut.call):
            kind = ActionKind.APPLIED if resolution.is_applied else ActionKind.NOT_APPLIED
            yield Action(action=kind, time=now, by=resolution.by, call=cut.call)


def resolutions(status: RunStatus) -> dict[int, Action]:
    """By call."""
    said = (one for one in status.actions or () if one.action in (ActionKind.APPLIED, ActionKind.NOT_APPLIED))
    return {one.call: one for one in said if one.call is not None}


def without_resolved(status: RunStatus) -> RunStatus:
    """A live gateway leaves them out itself, once it has heard."""
    resolved, listed = resolutions(status), status.unresolved_calls or []
    if len(left := [one for one in listed if one.call not in resolved]) == len(listed):
        return status
    count = max(len(left), (status.unresolved_call_count or 0) - len(listed) + len(left))
    return status.model_copy(update={"unresolved_calls": left, "unresolved_call_count": count})
