"""Records what people do to a run, and passes their answers on to its gateway.

An answer goes into `status.actions` first, under a precondition, and the gateway's order is made from that. So the
gateway hears the one answer that is on record, whatever becomes of the annotation.
"""

from collections.abc import Iterator
from datetime import datetime

from curfew.api import people
from curfew.api.codes import ActionKind
from curfew.api.resources.status import Action, RunStatus
from curfew.api.text import clip
from curfew.api.wire.answers import Answers, Approval, Resolution
from curfew.api.wire.orders import MAX_STOP_TEXT_BYTES
from curfew.controller.facts import Facts
from curfew.controller.pod.annotations import PodNotes
from curfew.controller.steps import WritePod
from curfew.rules.run.actions import actions_in, budget_action, resolutions, with_actions


def with_their_actions(wanted: RunStatus, facts: Facts, now: datetime) -> RunStatus:
    run, now = facts.run, now.replace(microsecond=0)
    new = [] if run.status.phase.is_final else list(_orders(wanted, facts, now))
    if answers := run.answers:
        # A stop always wins.
        is_open = wanted.phase.is_under_way
        new += actions_in(answers if is_open else Answers(resolutions=answers.resolutions), wanted, now)
    named = [one.model_copy(update={"by": run.names.get(one.id or "")}) for one in new]
    return with_actions(wanted, named) if named else wanted


def pass_on_answers(facts: Facts) -> WritePod | None:
    """Only what the pod lacks is worth a write. That also drops the answers to calls that wait no longer."""
    status, pod = facts.run.status, facts.pod
    waiting = {one.id for one in status.pending_approvals or ()}
    if not pod or facts.pod_is_locked or not (waiting or status.actions):
        return None
    wanted = Answers(
        approvals={
            one.id: Approval(is_approved=one.action is ActionKind.APPROVED, reason=one.text or "", by=one.by)
            for one in status.actions or ()
            if one.id in waiting and one.id and one.action in (ActionKind.APPROVED, ActionKind.DENIED)
        },
        resolutions={
            call: Resolution(is_applied=one.action is ActionKind.APPLIED, by=one.by)
            for call, one in resolutions(status.actions).items()
        },
    )
    told = pod.notes.answers or Answers()
    is_told = wanted.approvals.keys() <= told.approvals.keys() and wanted.resolutions.keys() <= told.resolutions.keys()
    return None if is_told else WritePod(PodNotes(answers=wanted))


def _orders(wanted: RunStatus, facts: Facts, now: datetime) -> Iterator[Action]:
    run, before = facts.run, facts.run.status
    recorded = [one.id for one in before.actions or ()]
    if people.CREATED not in recorded:
        yield Action(action=ActionKind.CREATED, id=people.CREATED, time=run.created)
    was_held = next((one for one in reversed(recorded) if one in (people.HOLD, people.RELEASE)), None) == people.HOLD
    if run.hold is not None and not was_held:
        yield Action(action=ActionKind.HELD, id=people.HOLD, time=now, text=run.hold or None)
    if run.hold is None and was_held:
        yield Action(action=ActionKind.RELEASED, id=people.RELEASE, time=now)
    edit = facts.pod and facts.pod.notes.budget and facts.pod.notes.budget.limits
    is_new = edit and people.budget_act(edit.generation) not in recorded
    if edit and is_new and (action := budget_action(before.budget, wanted.budget, now)):
        yield action.model_copy(update={"id": people.budget_act(edit.generation)})
    if run.stop is not None and people.STOP not in recorded:
        text = clip(run.stop, MAX_STOP_TEXT_BYTES) or None
        yield Action(action=ActionKind.STOPPED, id=people.STOP, time=now, text=text)
