"""A run's life, in order of precedence."""

from datetime import datetime, timedelta
from math import ceil

from curfew.controller import causes, edits, holds, people, status
from curfew.controller.chains import succession
from curfew.controller.facts import Facts
from curfew.controller.pod.annotations import GATE
from curfew.controller.quotas import reservations
from curfew.controller.steps import (
    Admit,
    Decision,
    DeletePod,
    DeleteRun,
    MakeSuccessor,
    Priority,
    Step,
    WritePod,
    earliest,
)
from curfew.controller.teardown import CANCELLATION_WAIT, tear_down
from curfew.controller.tree import child_budgets, children

# A shorter wait for a node is not worth a write.
_QUEUEING_SLACK_SECONDS = 3
_RETRY_LEAST, _RETRY_MOST = timedelta(seconds=1), timedelta(seconds=15)


def decide(facts: Facts, now: datetime, least_ttl: timedelta = timedelta()) -> Decision:
    run, pod, stray = facts.run, facts.pod, facts.stray
    if stray:
        return Decision(DeletePod(stray.uid, stray.version))
    if run.status.phase.is_final:
        return _after_the_end(facts, now, least_ttl)
    if cause := causes.first_cause(facts, now):
        return tear_down(facts, cause, now)

    wanted = status.under_way(facts)
    wake_at = earliest(
        facts.limits.deadline if facts.limits else wanted.deadline,
        causes.unexplained_close_time(facts),
        causes.stranded_time(pod),
    )
    if pod is None:
        wake_at, retry_at = earliest(wake_at, facts.expiry.time if facts.expiry else None), _next_attempt(facts)
        if retry_at and retry_at <= now:
            return Decision(Admit(), wake_at)
        return Decision(status.write(facts, wanted, now), earliest(wake_at, retry_at))
    if run.status.pod_uid is None:
        # An operator that was behind may have made the pod without regard to the run's quotas.
        if reservations.is_queued(facts):
            return Decision(None, wake_at)
        if pod.limits and pod.limits.ceilings != reservations.within_reserved(pod.limits.ceilings, facts):
            return Decision(DeletePod(pod.uid, pod.version))
        # At most once: the precondition on this write lets one pod be recorded, and only that one loses its gate.
        return Decision(status.write(facts, wanted, now, Priority.START), wake_at)
    if step := holds.next_step(facts) or edits.next_step(facts) or people.pass_on_answers(facts):
        return Decision(step, wake_at)
    if pod.is_gated and child_budgets.may_start(facts) and not holds.suspended_by(facts):
        others = [{"name": gate} for gate in pod.gates if gate != GATE]
        return Decision(WritePod(spec={"schedulingGates": others or None}), wake_at)
    # The children's budgets go first, so that a sub-agent's answer finds what it left unspent given back.
    if step := _discount_queueing(facts) or child_budgets.write(facts):
        return Decision(step, wake_at)
    step, report_due = children.next_step(facts, now)
    return Decision(step or status.write(facts, wanted, now), earliest(wake_at, report_due))


def active_deadline_seconds(start: datetime, deadline: datetime) -> int:
    """The ceiling that holds with no operator. It leaves the gateway time to cancel before the agent's SIGTERM."""
    return max(1, ceil((deadline + CANCELLATION_WAIT - start).total_seconds()))


def _discount_queueing(facts: Facts) -> Step | None:
    """Takes the time that the pod waited for a node off its activeDeadlineSeconds."""
    pod, deadline = facts.pod, facts.limits.last_deadline if facts.limits else None
    if not (pod and pod.start_time and pod.active_deadline_seconds and deadline) or facts.pod_is_locked:
        return None
    seconds = active_deadline_seconds(pod.start_time, deadline)
    is_worth_it = pod.active_deadline_seconds - seconds > _QUEUEING_SLACK_SECONDS
    return WritePod(spec={"activeDeadlineSeconds": seconds}, priority=Priority.STARTED) if is_worth_it else None


def _next_attempt(facts: Facts) -> datetime | None:
    attempt, created = facts.attempt, facts.run.created
    if attempt is None or attempt.generation != facts.run.generation:
        return causes.AT_ONCE
    if attempt.still_waits:
        return None if attempt.still_waits(facts) else causes.AT_ONCE
    return attempt.time + min(max((attempt.time - created) / 4, _RETRY_LEAST), _RETRY_MOST)


def _after_the_end(facts: Facts, now: datetime, least_ttl: timedelta) -> Decision:
    run, pod = facts.run, facts.pod
    if pod and pod.is_gated and not pod.is_over:
        return Decision(DeletePod(pod.uid, pod.version))
    if run.gone or run.deleting:
        return Decision()
    if (is_awaited := succession.is_awaited(run)) and not facts.successor:
        return Decision(MakeSuccessor())
    # Its quotas must first have read what it spent, its parent what it answered, and its successor all of it.
    is_needed = reservations.has_reservations(facts) or (facts.parent and facts.parent.awaits_answer) or is_awaited
    expiry = run.expiry and max(run.expiry, (run.status.completion_time or run.expiry) + least_ttl)
    if expiry and expiry <= now and not is_needed:
        return Decision(DeleteRun())
    # Its children end after it, and what they spent still counts as its own.
    return Decision(child_budgets.write(facts) or status.write(facts, status.after_the_end(facts), now), expiry)
