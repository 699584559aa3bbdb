"""Why a run ends. The first cause wins, even where the controller learns of it last."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from curfew.api.codes import Phase, Reason
from curfew.api.resources.template import OWN_PREFIX
from curfew.api.wire.orders import MAX_GATEWAY_RESTARTS
from curfew.api.wire.state import Cause
from curfew.controller.facts import Facts
from curfew.controller.observe.pod_view import Exit, PodView
from curfew.controller.quotas import reservations
from curfew.controller.tree import child_budgets
from curfew.rules.run.causes import deadline_message, stop_message
from curfew.rules.run.conclusion import exit_cause, final_phase
from curfew.rules.run.condition import EXHAUSTED

AT_ONCE = datetime.min.replace(tzinfo=UTC)
# The time of a cause that carries none: whatever is known to have happened comes before it.
_UNTIMED = datetime.max.replace(tzinfo=UTC)

# A gateway that lived so long before it died is not in a crash loop.
_STEADY_LIFE = timedelta(minutes=10)
# Some kubelets never probe a sidecar again once it has crashed before its first probe (kubernetes#132826).
_RECOVERY_WAIT = timedelta(seconds=60)
# After a gateway closes by itself, the kubelet has this long to say why: an exit, or an eviction.
_EXPLANATION_WAIT = timedelta(seconds=10)


def first_cause(facts: Facts, now: datetime) -> Cause | None:
    reason, pod, state = facts.run.recorded_reason, facts.pod, facts.state
    if reason is None:
        return min(_causes(facts, now), key=lambda cause: cause.time, default=None)
    recorded = Cause(reason=reason, message=facts.run.status.message or "", time=_time_of(reason, facts))
    if reason is Reason.RUN_ENDED:
        return _explanation(facts) or recorded
    # Two witnesses can be late: the kubelet with an exit, and a gateway whose port is out of reach with its cause.
    exited = _agent_exit(pod) if pod and not pod.loss and final_phase(reason) is Phase.STOPPED else None
    closed = state.cause if state and state.cause and state.cause.reason != reason else None
    return min(filter(None, (exited, recorded, closed)), key=lambda cause: cause.time)


def is_stop_wanted(facts: Facts, now: datetime) -> bool:
    """Whether anything but the gateway's own verdict says that the run must end now."""
    own = facts.state and facts.state.cause
    return any(cause is not own for cause in _causes(facts, now))


def unexplained_close_time(facts: Facts) -> datetime | None:
    """When a gateway that has closed with no cause becomes a cause itself."""
    closed_at, state = facts.closed_at, facts.state
    return closed_at + _EXPLANATION_WAIT if closed_at and state and state.closed_at else closed_at


def stranded_time(pod: PodView | None) -> datetime | None:
    """When a gateway that crashed before its agent started, and has not come up since, has failed."""
    if pod is None or pod.agent.ever_ran or pod.gateway.started or not (crash := pod.gateway.last_exit):
        return None
    return (pod.gateway.running_since or crash.time) + _RECOVERY_WAIT


def _causes(facts: Facts, now: datetime) -> Iterator[Cause]:
    """All that hold. Of two with the same time, the one listed first wins."""
    run, pod, limits, state = facts.run, facts.pod, facts.limits, facts.state
    if pod:
        yield from filter(None, (_agent_exit(pod), state and state.cause))
        if (notes := pod.notes).stop is not None:
            reason = notes.stop_reason or Reason.STOP_REQUESTED
            yield Cause(reason=reason, message=stop_message(notes.stop), time=notes.stop_time or _UNTIMED)
    if limits and limits.deadline <= now:
        message = deadline_message(limits.timeout, facts.polled.hold if facts.polled else None)
        yield Cause(reason=Reason.DEADLINE_EXCEEDED, message=message, time=limits.deadline)
    if facts.expiry and facts.expiry.time <= now:
        yield facts.expiry
    if run.gone or run.deleting:
        # It comes before the loss of the pod, which the garbage collector deletes.
        deleted = pod.loss.time if pod and pod.loss else _UNTIMED
        yield Cause(reason=Reason.STOP_REQUESTED, message="the run was deleted", time=deleted)
    if pod and pod.loss:
        yield pod.loss
    if run.stop is not None:
        yield _untimed(Reason.STOP_REQUESTED, stop_message(run.stop))
    if ending := child_budgets.ending_from_above(facts):
        yield _untimed(*ending)
    if pod is None and (misfit := reservations.rejection(facts)):
        yield _untimed(Reason.REJECTED, misfit)
    if pod is None and facts.attempt and facts.attempt.is_rejection:
        yield _untimed(Reason.REJECTED, facts.attempt.obstacle.message)
    if pod and (failure := _pod_failure(pod, now)):
        yield failure
    if (closed := unexplained_close_time(facts)) and closed <= now:
        yield _untimed(Reason.RUN_ENDED, "the gateway has closed; its final report will say why")


def _agent_exit(pod: PodView) -> Cause | None:
    if not (end := pod.agent.exit):
        return None
    reason, message = exit_cause(end.code)
    # The time is cut to the second. Within that second, the other cause is what made the agent exit.
    time = end.time + timedelta(seconds=1)
    return Cause(reason=reason, message=_with_detail(message, end) if end.code else message, time=time)


def _pod_failure(pod: PodView, now: datetime) -> Cause | None:
    gateway = pod.gateway
    if (init := pod.failed_init) and init.exit:
        reason = Reason.GATEWAY_FAILED if init.name.startswith(OWN_PREFIX) else Reason.AGENT_FAILED
        message = _with_detail(f"the init container {init.name} exited with code {init.exit.code}", init.exit)
        return Cause(reason=reason, message=message, time=init.exit.time + timedelta(seconds=1))
    if pod.is_over:
        return _untimed(Reason.POD_LOST, "the pod is gone" if pod.gone else "the pod ended before its agent did")
    crash = gateway.last_exit
    if crash and (stranded := stranded_time(pod)) and stranded <= now:
        message = f"the gateway crashed with exit code {crash.code} and did not come up again"
        return _untimed(Reason.GATEWAY_FAILED, _with_detail(message, crash))
    if crash and gateway.restarts >= MAX_GATEWAY_RESTARTS and not gateway.started:
        lived = crash.time - (crash.started_at or crash.time)
        if lived < _STEADY_LIFE:
            message = f"the gateway keeps crashing, last with exit code {crash.code}"
            return _untimed(Reason.GATEWAY_FAILED, _with_detail(message, crash))
    return None


def _explanation(facts: Facts) -> Cause | None:
    """Why the gateway closed, for a run that was torn down without knowing."""
    if (state := facts.state) and state.cause:
        return state.cause
    pod = facts.pod
    if pod is None:
        return None
    seen = (
        cause for cause in (_agent_exit(pod), pod.loss) if cause and cause.time <= (pod.notes.stop_time or _UNTIMED)
    )
    return min(seen, key=lambda cause: cause.time, default=None)


def _time_of(reason: Reason, facts: Facts) -> datetime:
    """When the recorded cause happened. Where that is not known, nothing can be shown to come before it."""
    pod, state = facts.pod, facts.state
    if reason is Reason.DEADLINE_EXCEEDED:
        return facts.run.status.deadline or AT_ONCE
    if pod is None or reason in EXHAUSTED:
        return AT_ONCE
    # The gateway's clock is the agent's, so it is a better witness than the operator's.
    seen = (_agent_exit(pod), pod.loss, state.cause if state else None)
    return next((cause.time for cause in seen if cause and cause.reason == reason), pod.notes.stop_time or AT_ONCE)


def _untimed(reason: Reason, message: str) -> Cause:
    return Cause(reason=reason, message=message, time=_UNTIMED)


def _with_detail(message: str, end: Exit) -> str:
    return f"{message} ({end.detail})" if end.detail else message
