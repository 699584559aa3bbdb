"""Which notices a change of a run's or a quota's status calls for.

They are made of names, codes and numbers. No message, reason for a stop, URL or argument is copied, since a user or
an agent may have written it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from curfew.api.codes import Reason, SideEffect
from curfew.api.resources.budget import Budget
from curfew.api.resources.quota import QuotaSpec, QuotaStatus
from curfew.api.resources.status import PendingApproval, RunStatus, UnresolvedCall
from curfew.api.text import dollar_text
from curfew.api.wire.amounts import Dimension, to_the_cent
from curfew.rules.notices.notice import Notice, Topic, notice_id, plain, quoted
from curfew.rules.quotas.count import QuotaId
from curfew.rules.run.chains import resume_command
from curfew.rules.run.conclusion import HELD
from curfew.rules.run.next_commands import RunCommands, addition, spent_dimension

# As in the alert CurfewQuotaNearlySpent.
_NEARLY_SPENT_PERCENT = 80
_WANTED_ENDINGS = (Reason.COMPLETED, Reason.STOP_REQUESTED, Reason.PARENT_ENDED)
_LONGEST_TOOL_NAME = 64


@dataclass(frozen=True, slots=True)
class NamedRun:
    name: str
    uid: str
    commands: RunCommands


class Changes(NamedTuple):
    new: list[Notice]
    # The IDs of those that no longer hold, and need not be sent if they still wait.
    over: set[str]


def run_changes(run: NamedRun, before: RunStatus, after: RunStatus) -> Changes:
    return _changes(_of_run(run, before), _of_run(run, after))


def quota_changes(quota: QuotaId, spec: QuotaSpec, before: QuotaStatus, after: QuotaStatus, command: str) -> Changes:
    """`command` shows the quota."""
    return _changes(_of_quota(quota, spec, before, command), _of_quota(quota, spec, after, command))


def suggested_raise(status: RunStatus) -> Budget | None:
    """The limit that the command in a held run's notice asks for."""
    if not (status.budget and (hold := _spent_hold(status))):
        return None
    return Budget.model_validate({hold[0].name: hold[0].of(status.budget) + addition(hold[0], status.budget)})


def past_the_template(notice: Notice) -> Notice:
    """For a held run whose template does not allow the suggested raise."""
    return replace(notice, commands=[f"{command} --exceed-template" for command in notice.commands])


def _changes(before: Iterator[Notice], after: Iterator[Notice]) -> Changes:
    known, standing = {notice.id for notice in before}, list(after)
    return Changes([one for one in standing if one.id not in known], known - {one.id for one in standing})


def _of_run(run: NamedRun, status: RunStatus) -> Iterator[Notice]:
    commands, name = run.commands, quoted(run.commands.namespace, run.name)

    def notice(topic: Topic, key: object, sentence: str, *answers: str, **data: object) -> Notice:
        data = {"namespace": commands.namespace, "name": run.name, "uid": run.uid, **data}
        return Notice(notice_id(topic, run.uid, key), topic, run.uid, f"The run {name} {sentence}", answers, data)

    waiting_count = status.pending_approval_count or 0
    for waiting in status.pending_approvals or ():
        sentence = f"waits for approval of call {waiting.call}, to {_target(waiting)}."
        sentence += f" {waiting_count:,} of its calls wait." if waiting_count > 1 else ""
        sentence += " Read its arguments, and answer:"
        steps = commands.timeline(), commands.approve(waiting.call), commands.deny(waiting.call)
        yield notice(Topic.APPROVAL, waiting.id, sentence, *steps, **_call_data(waiting))
    if status.budget and (hold := _spent_hold(status)):
        dimension, message = hold
        sentence = f"is held, since its budget of {dimension.quantity(dimension.of(status.budget))} is spent."
        # The message has the limit that the gateway held it to, and so tells one hold from the next.
        extend = commands.extend(dimension, status.budget)
        yield notice(Topic.HELD, message, sentence, extend, reason=dimension.exhausted.value)
    # A parent hears of its child's ending, and the operator resumes what a disruption has ended.
    if status.phase.is_final and not (status.reason in _WANTED_ENDINGS or status.parent_uid or status.resumed_by):
        cost, reason = dollar_text(round(status.spent.cost_usd, 2)), plain(status.reason)
        sentence = f"has ended as {status.phase} ({reason}), and spent {cost}."
        next_steps = filter(None, (commands.timeline(), resume_command(status)))
        yield notice(Topic.ENDED, "", sentence, *next_steps, phase=status.phase.value, reason=reason)
    for cut in status.unresolved_calls or ():
        if cut.side_effect != SideEffect.NONE:
            doubt = "wrote" if cut.side_effect == SideEffect.APPLIED else "may have written"
            sentence = f"got no answer to call {cut.call}, to {_target(cut)}, which {doubt}. Check it, and say which:"
            answers = commands.resolve(cut.call, is_applied=True), commands.resolve(cut.call, is_applied=False)
            yield notice(Topic.UNRESOLVED, cut.call, sentence, *answers, **_call_data(cut))


def _spent_hold(status: RunStatus) -> tuple[Dimension, str] | None:
    held = status.true_condition(HELD)
    return (dimension, held.message) if held and (dimension := spent_dimension(held.reason)) else None


def _tool(call: PendingApproval | UnresolvedCall) -> str | None:
    return plain(call.tool) if len(call.tool or "") <= _LONGEST_TOOL_NAME else None


def _target(call: PendingApproval | UnresolvedCall) -> str:
    return quoted(call.server, _tool(call))


def _call_data(call: PendingApproval | UnresolvedCall) -> dict[str, object]:
    return {"call": call.call, "server": plain(call.server), "tool": _tool(call)}


def _of_quota(quota: QuotaId, spec: QuotaSpec, status: QuotaStatus, command: str) -> Iterator[Notice]:
    counts = {count.period: count for count in status.limits}
    for period, dimension, most in spec.caps():
        count = counts.get(period)
        if not (count and most) or (spent := dimension.of(count.spent)) * 100 < most * _NEARLY_SPENT_PERCENT:
            continue
        sentence = (
            f"The quota {quoted(quota.namespace, quota.name)} has spent {dimension.quantity(to_the_cent(spent))} "
            f"of its {dimension.quantity(most)} for the {period.lower()}. "
            f"It resets on {count.resets_at:%Y-%m-%d at %H:%M %Z}."
        )
        data = {"kind": quota.kind, "namespace": quota.namespace or None, "name": quota.name}
        data |= {"period": period.value, "budget": dimension.name}
        identity = notice_id(Topic.QUOTA, *quota, period, int(count.since.timestamp()), dimension.name, float(most))
        yield Notice(identity, Topic.QUOTA, quota.uid, sentence, [command], data)
