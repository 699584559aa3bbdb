"""What a parent and a child read of each other. Each function is given the runs' own facts, with no relatives."""

from collections.abc import Sequence
from datetime import datetime

from curfew.api.codes import Reason
from curfew.api.wire.amounts import Ceilings
from curfew.api.wire.plan import Parent
from curfew.api.wire.sub_agents import Answer, SubAgentOutcome, SubAgentStatus
from curfew.controller import causes, status
from curfew.controller.facts import ChildFacts, Facts, ParentFacts, RunView, Suspension
from curfew.controller.tree import child_budgets
from curfew.rules.run import trees


def as_parent(parent: Facts, child: RunView, lineage: Sequence[str], suspension: Suspension) -> ParentFacts:
    run, is_open = parent.run, child_budgets.is_open(parent)
    ending, awaits_answer = None, False
    if reason := run.recorded_reason:
        ending = Reason.PARENT_ENDED, trees.ancestor_ended(run.name, reason, run.status.message or "")
    elif run.gone or run.deleting:
        ending = Reason.PARENT_ENDED, f"the ancestor {run.name} was deleted"
    if child.request and is_open:
        request = parent.polled.sub_agents.get(child.request) if parent.polled else None
        known, is_unwanted = parent.sub_agent_report.statuses.get(child.request), _is_passed_over(child, parent)
        awaits_answer = not (is_unwanted or (known and known.answer))
        if is_unwanted or (request and request.cancelled is not None):
            ending = ending or (Reason.STOP_REQUESTED, trees.call_ended(run.name, request))
    return ParentFacts(
        run=Parent(name=run.name, uid=run.uid),
        limits=parent.limits if run.status.pod_uid else None,
        lineage=lineage,
        ending=ending,
        is_open=is_open,
        grant=child_budgets.grant_to(parent, child.uid),
        lets_start=child.uid in parent.child_budgets.let_start,
        awaits_answer=awaits_answer,
        suspension=suspension,
    )


def as_child(child: Facts, now: datetime) -> ChildFacts:
    run, pod = child.run, child.pod
    return ChildFacts(
        name=run.name,
        created=run.created,
        request=run.request,
        is_pending=run.is_pending,
        is_at_gate=bool(run.status.pod_uid and pod and pod.is_gated and pod.limits),
        ceilings=child.limits.ceilings if child.limits else Ceilings(),
        edits=pod.notes.budget if pod else None,
        spent=run.status.spent,
        final_cost=child_budgets.final_cost(child) if child_budgets.has_ended(child) else None,
        as_sub_agent=SubAgentStatus(
            name=run.name,
            uid=run.uid,
            activity=child.polled.version if child.polled and run.request else 0,
            progress=trees.progress_of(run.status) if run.request else "",
            answer=_answer_of(child, now),
        ),
    )


def _is_passed_over(sub_agent: RunView, parent: Facts) -> bool:
    """Whether its request is over, or belongs to another run."""
    number, state = sub_agent.request, parent.polled
    assert number
    if (known := parent.sub_agent_report.statuses.get(number)) and known.uid != sub_agent.uid:
        return True
    return bool(state and state.version >= number and number not in state.sub_agents)


def _answer_of(child: Facts, now: datetime) -> Answer | None:
    if child.run.status.phase.is_final:
        return trees.answer_of(child.run.name, child.run.status)
    if not child_budgets.has_ended(child):
        return None
    # A run that is deleted in flight gets no final status.
    cause = causes.first_cause(child, now)
    assert cause
    answer = trees.answer_of(child.run.name, status.final(child, cause, now))
    is_unseen = child.run.missing_since and not child.pod
    return Answer(outcome=SubAgentOutcome.UNCONFIRMED, text=answer.text) if is_unseen else answer
