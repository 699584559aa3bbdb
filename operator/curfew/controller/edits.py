"""Edits of a live run's budget: whether they are allowed, and how they reach its gateway.

1. Someone changes `spec.budget`, and the run's generation grows.
2. `JudgeEdit` reads the policies and the template. `judged` then refuses the edit, accepts it, or leaves a raise
   pending. The verdict is one write to the pod's budget annotation, under a precondition, so an edit is judged once.
3. A pending raise waits for room: a child's until its parent's gateway grants the larger claim, and a root's until its
   quotas have reserved more. A second write then accepts or refuses it. Later edits wait for that.
4. The gateway finds the accepted limits in its orders, journals them, and gives their generation in its state.
5. Only then does the condition `BudgetInForce` become true.
"""

from typing import Any

import msgspec
from msgspec.structs import replace

from curfew.api.resources.budget import Budget
from curfew.api.resources.status import RunStatus
from curfew.api.text import duration_text
from curfew.api.wire.amounts import Ceilings
from curfew.api.wire.orders import EditedLimits
from curfew.api.wire.plan import RunLimits
from curfew.api.wire.state import Verdict
from curfew.controller import holds
from curfew.controller.facts import Facts
from curfew.controller.pod.annotations import AskedLimits, Edits, PodNotes
from curfew.controller.quotas import reservations
from curfew.controller.steps import JudgeEdit, Step, WritePod
from curfew.controller.tree import child_budgets
from curfew.rules.run.conclusion import BUDGET_IN_FORCE, with_condition
from curfew.rules.spec.limits import Policies, Rejection


def next_step(facts: Facts) -> Step | None:
    """For a run whose pod is recorded. An edit waits until the pod may start."""
    run, pod = facts.run, facts.pod
    if not (pod and pod.limits) or facts.pod_is_locked:
        return None
    if pod.is_gated or (run.parent_name and not (facts.parent and facts.parent.limits)):
        return None
    if pending := (edits := _edits(facts)).pending:
        answered = (_parents_answer if run.parent_name else _quotas_answer)(facts, edits, pending)
        return WritePod(PodNotes(budget=answered)) if answered else None
    return JudgeEdit() if _is_unjudged(facts) else None


def raises(facts: Facts) -> Budget:
    """What the edit asks for beyond the limits in force."""
    before, wanted = _values(_limits(facts)), _values(_wanted(facts))
    return Budget.model_construct(**{name: wanted[name] for name, old in before.items() if wanted[name] > old})


def judged(facts: Facts, policies: Policies, objection: str | None) -> Edits:
    """The annotation that answers the run's newest edit. `objection` is its template's."""
    edits = replace(_edits(facts), seen=facts.run.asked, generation=facts.run.generation, refusal=None)
    wanted, limits = _wanted(facts), _limits(facts)
    if _values(wanted) == _values(limits):
        return replace(edits, accepted=edits.seen)
    try:
        _check(facts, wanted, policies)
    except Rejection as rejection:
        objection = str(rejection)
    if objection:
        return replace(edits, refusal=objection)
    if child_budgets.needs_larger_claim(facts, wanted.ceilings) or not reservations.cover(wanted.ceilings, facts):
        return replace(edits, pending=wanted)
    return _accepted(edits, wanted, limits)


def with_edits(status: RunStatus, facts: Facts) -> RunStatus:
    """Says what became of the last edit."""
    if not (facts.pod and facts.pod.limits):
        return status
    edits = _edits(facts)
    if _is_unjudged(facts) or edits.pending or (not edits.refusal and not is_obeyed(facts)):
        return with_condition(status, BUDGET_IN_FORCE, "Unknown", "Pending", "the edit has not reached the gateway yet")
    if edits.refusal:
        return with_condition(status, BUDGET_IN_FORCE, "False", "Refused", f"the edit changed nothing: {edits.refusal}")
    return with_condition(status, BUDGET_IN_FORCE, "True", "InForce") if edits.generation else status


def is_obeyed(facts: Facts) -> bool:
    """Whether the gateway has the last limits that it was ordered. One that cannot be asked is taken to."""
    limits = _edits(facts).limits
    return not (limits and facts.state and facts.state.edit < limits.generation)


def _check(facts: Facts, wanted: EditedLimits, policies: Policies) -> None:
    """Raises Rejection."""
    limits, raised, parent = _limits(facts), raises(facts), facts.parent
    for name, value in raised.editable.items():
        policies.resolve(Budget.field_named(name), value, f"spec.budget.{name}")
    # More time spends nothing, and may be what a held run needs.
    if (quota := holds.suspended_by(facts)) and Ceilings.of(raised).limited:
        raise Rejection(f"spec.budget: only the timeout can be raised while {holds.message(quota)}")
    timeout = f"spec.budget.timeout: {duration_text(wanted.timeout)}"
    if raised.timeout and parent and parent.limits and limits.deadline_for(wanted.timeout) > parent.limits.deadline:
        raise Rejection(f"{timeout} would outlast the parent {parent.run.name}; extend that first")
    if wanted.timeout > limits.max_timeout:
        raise Rejection(
            f"{timeout} is over the run's maxTimeout of {duration_text(limits.max_timeout)}, which is fixed"
        )
    if wanted.timeout != limits.timeout and wanted.timeout <= limits.wrap_up:
        raise Rejection(f"{timeout} must be longer than the wrapUp of {duration_text(limits.wrap_up)}")
    if facts.children and wanted.ceilings.limited.keys() != limits.ceilings.limited.keys():
        raise Rejection("spec.budget: a new limit cannot be added while the run has children, which would not obey it")


def _parents_answer(facts: Facts, edits: Edits, pending: EditedLimits) -> Edits | None:
    grant = facts.parent and facts.parent.grant
    if not grant or grant.edit != pending.generation:
        return None
    if grant.verdict is Verdict.GRANTED:
        return _accepted(edits, pending, _limits(facts))
    return replace(edits, pending=None, refusal=grant.message)


def _quotas_answer(facts: Facts, edits: Edits, pending: EditedLimits) -> Edits | None:
    if reservations.cover(pending.ceilings, facts):
        return _accepted(edits, pending, _limits(facts))
    generation, refusal = facts.refused_raise or (None, None)
    return replace(edits, pending=None, refusal=refusal) if generation == pending.generation else None


def _accepted(edits: Edits, limits: EditedLimits, before: RunLimits) -> Edits:
    most = (edits.most or before.ceilings).raised_to(limits.ceilings).or_else(limits.ceilings)
    return replace(edits, limits=limits, pending=None, accepted=edits.seen, most=most)


def _wanted(facts: Facts) -> EditedLimits:
    """Those in force, with each value that was written anew. One that was removed stays as it is."""
    asked, accepted = facts.run.asked, _edits(facts).accepted
    limits = _limits(facts)
    timeout = asked.timeout if asked.timeout and asked.timeout != accepted.timeout else limits.timeout
    anew = msgspec.convert(dict(asked.by_name().items() - accepted.by_name().items()), Ceilings)
    return EditedLimits(generation=facts.run.generation, timeout=timeout, ceilings=anew.or_else(limits.ceilings))


def _is_unjudged(facts: Facts) -> bool:
    run, edits = facts.run, _edits(facts)
    return run.generation > max(edits.generation, 1) and run.asked != edits.seen


def _edits(facts: Facts) -> Edits:
    """Every pod is made with the annotation, but a person may have removed it."""
    return (facts.pod and facts.pod.notes.budget) or Edits(accepted=AskedLimits(), seen=AskedLimits())


def _limits(facts: Facts) -> RunLimits:
    assert facts.limits
    return facts.limits


def _values(limits: RunLimits | EditedLimits) -> dict[str, Any]:
    return {"timeout": limits.timeout, **limits.ceilings.by_name()}
