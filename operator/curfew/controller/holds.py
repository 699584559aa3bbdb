"""Holds that people and quotas ask for. They need no verdict, and are in place before the pod starts.

The pod has one hold annotation, which a gateway of any release obeys. It is copied from the run, unless a quota of the
run or of its tree's root is suspended. That covers any other hold, and only the quota's edit or deletion lifts it.
"""

from msgspec.structs import replace

from curfew.api.codes import Reason
from curfew.api.wire.state import GatewayState
from curfew.controller.facts import Facts
from curfew.controller.pod.annotations import HoldCopy, PodNotes
from curfew.controller.steps import Priority, WritePod
from curfew.rules.quotas.count import QuotaId
from curfew.rules.run.causes import hold_message
from curfew.rules.run.conclusion import HELD


def next_step(facts: Facts) -> WritePod | None:
    """For a run whose pod is recorded."""
    run, pod, seen = facts.run, facts.pod, facts.suspension.generations
    if not (pod and pod.limits) or facts.pod_is_locked:
        return None
    held, copy = pod.notes.hold, pod.notes.hold_copy or HoldCopy()
    is_behind = any(seen.get(uid, generation) < generation for uid, generation in copy.generations.items())
    if is_behind or run.version < copy.version:
        return None
    own = copy.covered if copy.suspended_by and held in (None, message(copy.suspended_by)) else held
    if own is None or run.hold != copy.text:
        own = run.hold
    quota = suspended_by(facts)
    hold, covered = (message(quota), own) if quota else (own, None)
    if (hold, run.hold, quota, covered) == (held, copy.text, copy.suspended_by, copy.covered):
        return None
    generations = copy.generations | seen
    copy = HoldCopy(version=run.version, text=run.hold, suspended_by=quota, covered=covered, generations=generations)
    priority = Priority.START if hold is None else Priority.HOLD
    return WritePod(PodNotes(hold=hold, hold_copy=copy), replaced=PodNotes(hold=held), priority=priority)


def suspended_by(facts: Facts) -> QuotaId | None:
    """The quota that holds the run. It goes on doing so while this operator does not know what has become of it."""
    last = held_for(facts)
    return facts.suspension.by or (last if last and last.uid not in facts.suspension.generations else None)


def held_for(facts: Facts) -> QuotaId | None:
    """The same, as far as the pod has been told."""
    return facts.pod.notes.hold_copy.suspended_by if facts.pod and facts.pod.notes.hold_copy else None


def message(quota: QuotaId) -> str:
    return f"{quota} is suspended"


def with_reason(state: GatewayState, facts: Facts) -> GatewayState:
    """A gateway keeps the words of the order that began its hold, though another has taken its place."""
    if not (facts.pod and state.hold and state.hold.reason is Reason.HOLD_REQUESTED):
        return state
    if (text := facts.pod.notes.hold) is None:
        text = (facts.run.status.true_condition(HELD) or state.hold).message
    elif not held_for(facts):
        text = hold_message(text)
    return replace(state, hold=replace(state.hold, message=text))
