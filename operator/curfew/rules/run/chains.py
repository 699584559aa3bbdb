"""A chain is a run with a workspace, and the runs that resume it one after another. This keeps `status.chain`."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime

from curfew.api.codes import Reason
from curfew.api.resources.status import Left, RunStatus, Spending, Successor
from curfew.api.text import clip, duration_text, printable
from curfew.api.wire.amounts import Amount, Ceilings, Size
from curfew.rules.run.conclusion import is_confirmed
from curfew.rules.run.next_commands import FLAGS, limit_words

# The command that is suggested renews each limit of which less is left.
_LOW = 0.25
_TO_GO_ON = ". To go on"
_NOT_EARLY = (Reason.COMPLETED, Reason.AGENT_FAILED, Reason.REJECTED)


def with_totals(status: RunStatus) -> RunStatus:
    if not (chain := status.chain):
        return status
    total = status.spent + (chain.previous.usage.spent if chain.previous else Amount())
    return status.model_copy(update={"chain": chain.model_copy(update={"usage": Spending.of(total)})})


def with_what_is_left(status: RunStatus, committed: Amount) -> RunStatus:
    """For a final status. `committed` counts all that its children may still spend."""
    if not (status.chain and status.budget and status.deadline and status.completion_time):
        return status
    rest = (Ceilings.of(status.budget) - committed.at_least(status.spent)).raised_to(Amount())
    seconds = min(float(int((status.deadline - status.completion_time).total_seconds())), status.budget.timeout or 0)
    left = Left.model_validate({"timeout": duration_text(max(seconds, 0.0)), **rest.by_name()})
    return with_totals(status.model_copy(update={"chain": status.chain.model_copy(update={"left": left})}))


def left_by(status: RunStatus) -> Left:
    assert status.chain and status.chain.left
    return status.chain.left


def spent_limits(status: RunStatus) -> list[str]:
    """The fields of the budget that a finished run left too little of to go on with."""
    left = left_by(status)
    assert status.budget
    counted = Ceilings.of(left).limited
    spent = [
        dimension.name
        for dimension, rest in counted.items()
        if status.reason == dimension.exhausted or (not rest and dimension.of(status.budget))
    ]
    is_late = left.timeout <= (status.budget.wrap_up or 0)
    return list(dict.fromkeys([*["timeout"] * is_late, *spent, *_unrenewed(status)]))


def full_sizes(status: RunStatus) -> dict[str, float | Size]:
    """Of the limits that its agent had. A command such as `git diff` gets by with what was left of them."""
    assert status.budget
    return status.budget.editable | _unrenewed(status)


def has_own_command(status: RunStatus) -> bool:
    return bool(status.chain and status.chain.previous and status.chain.previous.unrenewed)


def _unrenewed(status: RunStatus) -> dict[str, float | Size]:
    previous = status.chain.previous if status.chain else None
    return previous.unrenewed.editable if previous and previous.unrenewed else {}


def goes_on_by_itself(status: RunStatus, now: datetime) -> bool:
    """For the final status of a run that a disruption has ended."""
    chain = status.chain
    is_allowed = chain and chain.resumes_left and chain.left and status.deadline and now < status.deadline
    return bool(is_allowed and is_confirmed(status) and not spent_limits(status))


def successor_name(first: str, number: int, after_uid: str) -> str:
    """It follows from the run before, so that two resumes at once make one run."""
    return f"{first[:50].rstrip('.-')}-{number}-{after_uid[:5]}"


def resumed_by(status: RunStatus, successor: Successor) -> RunStatus:
    message = f"{ending_of(status)}; it is resumed by {successor.name}"
    return status.model_copy(update={"resumed_by": successor, "message": message})


def with_resume_command(status: RunStatus, which: Sequence[str]) -> RunStatus:
    """For a final status. `which` are the words that name the run to `curfew resume`."""
    if (status.reason in _NOT_EARLY and not has_own_command(status)) or status.parent_uid or not has_work(status):
        return status
    command = shlex.join(["curfew", "resume", *which, *_renewals(status), *["--force"] * (not is_confirmed(status))])
    condition = "" if is_confirmed(status) else " once nothing of it can still be running"
    return status.model_copy(update={"message": f"{ending_of(status)}{_TO_GO_ON}{condition}: {command}"})


def resume_command(status: RunStatus) -> str | None:
    """The one in its message. What comes before it may be anybody's text."""
    added = (status.message or "").removeprefix(ending_of(status))
    return added.partition(": ")[2] if status.chain and added.startswith(_TO_GO_ON) else None


def has_work(status: RunStatus) -> bool:
    """Whether a finished run has anything to go on from."""
    chain = status.chain
    return bool(chain and chain.left and (chain.previous or status.pod_uid or status.start_time or status.usage))


def ending_of(status: RunStatus) -> str:
    """A finished run's message, without what was added on resuming it."""
    return found.message if (found := status.condition("Finished")) else ""


def ending_sentence(name: str, status: RunStatus) -> str:
    told = f"{name} ended ({status.reason}): {clip(printable(ending_of(status)), 600)}"
    return told if is_confirmed(status) else f"{told}; the calls that it had in flight are not all known"


def _renewals(status: RunStatus) -> Iterator[str]:
    left = left_by(status)
    rests, spent = {"timeout": left.timeout, **Ceilings.of(left).by_name()}, spent_limits(status)
    for name, size in full_sizes(status).items():
        if size and (name in spent or float(rests[name]) < float(size) * _LOW):
            yield from (FLAGS[name], duration_text(size)) if isinstance(size, float) else limit_words(name, size)
