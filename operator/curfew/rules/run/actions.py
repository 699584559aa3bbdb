"""`status.actions`: what people did to a run, and what follows from their word on a cut call."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from curfew.api.codes import ActionKind
from curfew.api.resources.budget import Budget
from curfew.api.resources.status import Action, PendingApproval, RunStatus, UnresolvedCall
from curfew.api.text import printable
from curfew.api.wire.answers import Answers
from curfew.api.wire.ledger import CallAnswered, CallResolved
from curfew.rules.spec.limits import WRITTEN, Limit, Rejection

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
    answered = {one.id for one in status.actions or ()}
    for waiting in status.pending_approvals or ():
        if waiting.id not in answered and (approval := answers.approvals.get(waiting.id)):
            kind = ActionKind.APPROVED if approval.is_approved else ActionKind.DENIED
            text = approval.reason or None
            yield Action(action=kind, time=now, by=approval.by, id=waiting.id, call=waiting.call, text=text)
    for cut in without_resolved(status).unresolved_calls or ():
        if resolution := answers.resolutions.get(cut.call):
            kind = ActionKind.APPLIED if resolution.is_applied else ActionKind.NOT_APPLIED
            yield Action(action=kind, time=now, by=resolution.by, id=str(cut.call), call=cut.call)


def action_of(line: CallAnswered | CallResolved) -> Action:
    if isinstance(line, CallResolved):
        kind, text = ActionKind.APPLIED if line.applied else ActionKind.NOT_APPLIED, None
    else:
        kind, text = ActionKind.APPROVED if line.approved else ActionKind.DENIED, line.message
    return Action(action=kind, time=line.time, by=line.by, call=line.call, text=text)


def budget_action(before: Budget | None, after: Budget | None, now: datetime) -> Action | None:
    old, new = (budget.editable if budget else {} for budget in (before, after))
    if not (changed := {name: size for name, size in new.items() if old and size != old.get(name)}):
        return None
    is_raise = any(name in old and size > old[name] for name, size in changed.items())
    text = ", ".join(f"{name} {Limit(size, WRITTEN)}" for name, size in changed.items())
    return Action(action=ActionKind.EXTENDED if is_raise else ActionKind.LOWERED, time=now, text=text)


def waiting_call(status: RunStatus, call: int | None) -> PendingApproval:
    """With no number, the only one. Raises Rejection."""
    answered = {one.id for one in status.actions or ()}
    waiting = [one for one in status.pending_approvals or () if one.id not in answered]
    if len(found := [one for one in waiting if call in (None, one.call)]) == 1:
        return found[0]
    if not waiting:
        raise Rejection("no call waits for approval")
    problem = f"call {call} does not wait for approval" if call else "several calls wait, so give the number of one"
    more = (status.pending_approval_count or 0) - len(status.pending_approvals or ())
    rest = [f"  and {more} more, which are listed as these are answered"] if more > 0 else []
    raise Rejection("\n".join([f"{problem}. These do:" if call else f"{problem}:", *map(_line, waiting), *rest]))


def cut_write(status: RunStatus, call: int | None) -> UnresolvedCall:
    """Raises Rejection."""
    listed = status.unresolved_calls or []
    if found := next((one for one in listed if one.call == call), None):
        return found
    if call and (said := resolutions(status.actions).get(call)):
        raise Rejection(f"call {call} is already resolved as {said.action}")
    others = [f"call {call} is not unresolved. These are:", *map(_line, listed)]
    raise Rejection("\n".join(others) if listed else "it has no unresolved call")


def _line(call: PendingApproval | UnresolvedCall) -> str:
    return printable(f"  {call.call}: {call.summary}")


def resolutions(actions: Iterable[Action] | None) -> dict[int, Action]:
    """By call."""
    said = (one for one in actions or () if one.action in (ActionKind.APPLIED, ActionKind.NOT_APPLIED))
    return {one.call: one for one in said if one.call is not None}


def without_resolved(status: RunStatus) -> RunStatus:
    """A live gateway leaves them out itself, once it has heard."""
    resolved, listed = resolutions(status.actions), status.unresolved_calls or []
    if len(left := [one for one in listed if one.call not in resolved]) == len(listed):
        return status
    count = max(len(left), (status.unresolved_call_count or 0) - len(listed) + len(left))
    return status.model_copy(update={"unresolved_calls": left, "unresolved_call_count": count})
