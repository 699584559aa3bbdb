"""The one stop path: order the gateway, record the reason, have the kubelet end the pod, finish."""

from datetime import datetime, timedelta

from curfew.api.wire.state import Cause
from curfew.controller import causes, status
from curfew.controller.facts import Facts
from curfew.controller.observe.pod_view import PodView
from curfew.controller.pod.annotations import PodNotes
from curfew.controller.steps import Decision, DeletePod, Priority, Reread, WritePod, earliest
from curfew.rules.run.condition import EXHAUSTED

# How long the agent's SIGTERM waits for the gateway's word that its calls are cancelled.
CANCELLATION_WAIT = timedelta(seconds=2)
# How long after the grace period a pod's end may take to be reported, before its node counts as lost.
REPORT_MARGIN = timedelta(seconds=20)


def tear_down(facts: Facts, cause: Cause, now: datetime) -> Decision:
    pod = facts.pod
    if pod is None or pod.is_over:
        return _finish(facts, cause, now)
    write = status.write(facts, status.stopping(facts, cause), now)
    if _is_draining(facts, cause, now):
        return Decision(write, earliest(facts.run.status.deadline, facts.closed_at))

    stoppable = pod.node is not None and not facts.pod_is_locked
    if stoppable and not pod.notes.stop_time and not pod.deletion_deadline:
        # The order goes first, because calls are waiting. It records the cause as durably as the status does.
        order = PodNotes(stop=cause.message, stop_reason=cause.reason, stop_time=now)
        return Decision(WritePod(order, priority=Priority.STOP))
    if write and write.priority is not Priority.ROUTINE:
        return Decision(write)

    grace = timedelta(seconds=pod.limits.grace_period if pod.limits else 0)
    terminated = pod.notes.terminate_time
    if not (killed_by := earliest(pod.deletion_deadline, terminated and terminated + grace)):
        if not stoppable:
            return Decision(DeletePod(pod.uid, pod.version))
        if now < (due := _termination_time(facts, pod, grace)):
            return Decision(write, due)
        # The kubelet then ends the containers, and keeps the pod with its logs.
        expired = {"activeDeadlineSeconds": 1}
        return Decision(WritePod(PodNotes(terminate_time=now), spec=expired, priority=Priority.TEARDOWN))

    give_up = killed_by + REPORT_MARGIN
    if now < give_up:
        return Decision(write, give_up)
    return Decision(Reread()) if pod.seen_at < give_up and not facts.run.gone else _finish(facts, cause, now)


def _is_draining(facts: Facts, cause: Cause, now: datetime) -> bool:
    """A run that has spent its budget gives the calls already admitted their time. The gateway then closes."""
    is_closed = facts.closed_at is not None and facts.closed_at <= now
    return cause.reason in EXHAUSTED and not is_closed and not causes.is_stop_wanted(facts, now)


def _termination_time(facts: Facts, pod: PodView, grace: timedelta) -> datetime:
    assert pod.notes.stop_time
    if pod.agent.exit and not pod.has_stragglers:
        # The kubelet ends the sidecars unasked, and the pod keeps the phase that its agent earned.
        return pod.notes.stop_time + grace + CANCELLATION_WAIT
    return causes.AT_ONCE if facts.state and facts.state.closed_at else pod.notes.stop_time + CANCELLATION_WAIT


def _finish(facts: Facts, cause: Cause, now: datetime) -> Decision:
    return Decision(status.write(facts, status.final(facts, cause, now), now))
