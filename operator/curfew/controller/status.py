"""The status that the facts call for, and how soon it must be written."""

from datetime import datetime
from typing import Any

from curfew.api.codes import Phase, Reason
from curfew.api.resources.budget import Budget
from curfew.api.resources.status import QuotaRef, RunStatus, Usage
from curfew.api.wire.plan import RunLimits
from curfew.api.wire.state import Cause
from curfew.controller import edits, holds, people
from curfew.controller.chains import succession
from curfew.controller.facts import Facts
from curfew.controller.observe.pod_view import Obstacle
from curfew.controller.quotas import reservations
from curfew.controller.steps import Priority, WriteStatus, earliest
from curfew.controller.tree import child_budgets
from curfew.rules.quotas.count import WAITING_FOR_QUOTA
from curfew.rules.run.chains import with_totals
from curfew.rules.run.conclusion import (
    BUDGET_IN_FORCE,
    HELD,
    finished,
    usage_of,
    with_conditions,
    with_gateway_state,
    with_output,
)
from curfew.rules.spec.resolve import budget_in_force

STARTING = Obstacle("Starting", "the pod is starting")
SUSPENDED = "Suspended"


def under_way(facts: Facts) -> RunStatus:
    status = _observed(facts)
    if status.start_time:
        hold = held.message if (held := status.true_condition(HELD)) else None
        reason = hold and HELD
        # A gateway that cannot be asked is taken to obey.
        if (quota := holds.held_for(facts)) and (not facts.polled or facts.polled.hold):
            reason, hold = SUSPENDED, holds.message(quota)
        elif (status.reason, status.message) == (SUSPENDED, hold):
            reason = SUSPENDED  # Until its gateway has heard of the end of that.
        return _changed(status, phase=Phase.RUNNING, reason=reason, message=hold)
    obstacle = _obstacle(facts)
    return _changed(status, reason=obstacle.reason, message=obstacle.message) if obstacle else status


def stopping(facts: Facts, cause: Cause) -> RunStatus:
    return _changed(_observed(facts), phase=Phase.STOPPING, reason=cause.reason.value, message=_message(facts, cause))


def final(facts: Facts, cause: Cause, now: datetime) -> RunStatus:
    reason, message = cause.reason, _message(facts, cause)
    if reason is Reason.RUN_ENDED:
        reason, message = Reason.GATEWAY_FAILED, "the gateway shut down or stopped answering before the run was over"
    status = finished(_observed(facts), reason, message, now.replace(microsecond=0), doubt=_doubt(facts))
    return succession.concluded(status, facts, now)


def after_the_end(facts: Facts) -> RunStatus:
    """Only its successor, and what descendants spent, may still be added."""
    status = succession.with_successor(facts.run.status, facts)
    if not (status.usage and facts.state and facts.pod and facts.pod.notes.children):
        return status
    status = _changed(status, usage=usage_of(status, facts.state, child_budgets.spent_below(facts)))
    return succession.with_what_is_left(status, facts)


def write(facts: Facts, wanted: RunStatus, now: datetime, priority: Priority | None = None) -> WriteStatus | None:
    """The step that brings the status to `wanted`, if it differs."""
    current = facts.run.status
    if facts.run.gone:
        return None
    wanted = _changed(
        with_totals(people.with_their_actions(wanted, facts, now)), observed_generation=facts.run.generation
    )
    if wanted.as_json() == current.as_json():
        return None
    if not wanted.phase.is_final:
        wanted = with_conditions(wanted, now.replace(microsecond=0))
    return WriteStatus(wanted, _priority(current, wanted) if priority is None else priority)


def _priority(current: RunStatus, wanted: RunStatus) -> Priority:
    # Children and the kubelet wait for the first record of an end. Nothing waits for the last.
    if current.phase.is_under_way and not wanted.phase.is_under_way:
        return Priority.TEARDOWN
    if current.phase is Phase.PENDING and wanted.phase is Phase.RUNNING:
        return Priority.STARTED
    if (wanted.phase, wanted.reason, wanted.parent_uid) != (current.phase, current.reason, current.parent_uid):
        return Priority.START
    if (bool(wanted.chain), wanted.resumed_by) != (bool(current.chain), current.resumed_by):
        return Priority.START
    # A call waits for a person, or for the record of their answer.
    if wanted.pending_approvals != current.pending_approvals or _answers(wanted) != _answers(current):
        return Priority.START
    # A notice tells of each. They are listed up to a bound, so this is rare.
    if len(wanted.unresolved_calls or ()) > len(current.unresolved_calls or ()):
        return Priority.START
    # Someone waits to hear what became of an edit.
    return Priority.START if _verdicts(wanted) != _verdicts(current) else Priority.ROUTINE


def _answers(status: RunStatus) -> list[str | None]:
    return [one.id for one in status.actions or () if one.call]


def _verdicts(status: RunStatus) -> list[tuple[str, str]]:
    return [(one.status, one.message) for one in status.conditions if one.type == BUDGET_IN_FORCE]


def _observed(facts: Facts) -> RunStatus:
    status, pod, limits = facts.run.status, facts.pod, facts.limits
    if status.pod_uid is None:
        if limits:
            status = _changed(status, deadline=limits.deadline, budget=_budget(limits, facts))
        if pod:
            status = _changed(status, pod_name=pod.name, pod_uid=pod.uid, ttl_after_finished=pod.notes.ttl)
            status = _changed(status, container_name=pod.notes.agent)
        elif attempt := facts.attempt:
            ttl = status.ttl_after_finished if attempt.ttl is None else attempt.ttl
            status = _changed(status, quotas=status.quotas or attempt.quotas, ttl_after_finished=ttl)
            status = attempt.link.put_in(status) if attempt.link and not status.chain else status
        if status.labels is None and (source := pod.notes.counted if pod else facts.attempt):
            status = _changed(status, labels=source.labels)
        if facts.parent:
            status = _changed(status, parent_uid=facts.parent.run.uid)
    elif limits and pod and pod.notes.budget and pod.notes.budget.limits:
        if edits.is_obeyed(facts):
            status = _changed(status, deadline=limits.deadline, budget=_budget(limits, facts))
        else:
            # The controller holds a run to an earlier deadline whether or not its gateway has heard.
            status = _changed(status, deadline=earliest(status.deadline, limits.deadline))
    named = {one.uid for one in status.quotas or ()}
    if ids := [quota.id for quota in facts.quotas if quota and quota.id.uid not in named]:
        younger = (QuotaRef(kind=one.kind, name=one.name, uid=one.uid) for one in ids)
        status = _changed(status, quotas=[*(status.quotas or ()), *younger])
    if pod and pod.agent.ever_ran:
        end = pod.agent.exit
        start_time = status.start_time or pod.agent.running_since or (end and end.started_at)
        status = _changed(status, start_time=start_time, exit_code=end.code if end else None)
    if state := facts.state:
        state = holds.with_reason(state, facts)
        status = with_gateway_state(with_output(status, facts.polled or state), state, child_budgets.spent_below(facts))
        if not (state.unresolved_call_count or state.final):
            status.unresolved_calls = status.unresolved_call_count = None
    elif status.start_time and not status.usage:
        # As the gateway's first answer will have it, which then needs no write.
        status = _changed(status, usage=Usage())
    return edits.with_edits(status, facts) if status.phase.is_under_way else status


def _budget(limits: RunLimits, facts: Facts) -> Budget:
    planned = (facts.pod and facts.pod.planned) or limits
    return budget_in_force(limits, planned.timeout)


def _obstacle(facts: Facts) -> Obstacle | None:
    if facts.pod is None:
        return reservations.wait_for_quota(facts) or (facts.attempt.obstacle if facts.attempt else None)
    if facts.pod.is_gated and (quota := holds.suspended_by(facts)):
        return Obstacle(WAITING_FOR_QUOTA, holds.message(quota))
    if facts.pod.is_gated and not child_budgets.may_start(facts):
        return child_budgets.wait_for_grant(facts)
    return facts.pod.obstacle or STARTING


def _message(facts: Facts, cause: Cause) -> str:
    """A run that ran out of time before it started keeps the reason why it waited."""
    status = facts.run.status
    if cause.reason is not Reason.DEADLINE_EXCEEDED or not facts.run.is_pending:
        return status.message if status.reason == cause.reason and status.message else cause.message
    obstacle = None if facts.pod and facts.pod.agent.ever_ran else _obstacle(facts)
    if (
        obstacle in (None, STARTING)
        and status.reason not in (None, STARTING.reason)
        and facts.pod
        and facts.pod.is_over
    ):
        obstacle = Obstacle(str(status.reason), str(status.message))
    if obstacle is None:
        return cause.message
    return f"{cause.message}, and the agent never started ({obstacle.reason}: {obstacle.message})"


def _doubt(facts: Facts) -> str | None:
    """What was not seen of the teardown."""
    pod, state = facts.pod, facts.state
    if pod is None or (pod.is_over and pod.never_ran):
        return None
    if not pod.ended:
        if pod.gone:
            return "the pod was removed before its end was seen; its containers may have run on"
        return f"the node {pod.node} did not report the pod's end; its containers may still run"
    if not (state and state.final):
        return "the gateway left no final report; calls that were in flight may not have been cancelled"
    return None


def _changed(status: RunStatus, **fields: Any) -> RunStatus:
    return status.model_copy(update=fields)
