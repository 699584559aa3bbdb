"""How a run's status is filled in and concluded, in a cluster and under `curfew run` alike."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from curfew.api.codes import Phase, Reason
from curfew.api.resources.status import (
    MOST_SPENT,
    Condition,
    PendingApproval,
    Report,
    RunStatus,
    StatusWarning,
    UnresolvedCall,
    Usage,
)
from curfew.api.wire.amounts import Amount
from curfew.api.wire.state import GatewayState
from curfew.rules.run.actions import without_resolved
from curfew.rules.run.causes import true_ending, wrapped_up_message

NEAR_LIMIT, HELD, BUDGET_IN_FORCE, WRAPPING_UP = "NearLimit", "Held", "BudgetInForce", "WrappingUp"
_NOT_YET_DATED = datetime.min.replace(tzinfo=UTC)
_FAILURES = (
    Reason.AGENT_FAILED,
    Reason.GATEWAY_FAILED,
    Reason.GATEWAY_BYPASSED,
    Reason.FENCE_NOT_ENFORCED,
    Reason.POD_LOST,
    Reason.REJECTED,
)


def final_phase(reason: Reason) -> Phase:
    if reason is Reason.COMPLETED:
        return Phase.SUCCEEDED
    return Phase.FAILED if reason in _FAILURES else Phase.STOPPED


def exit_cause(exit_code: int) -> tuple[Reason, str]:
    return Reason.AGENT_FAILED if exit_code else Reason.COMPLETED, f"the agent exited with code {exit_code}"


def with_gateway_state(status: RunStatus, state: GatewayState, children: Amount | None = None) -> RunStatus:
    """Take over what the gateway knows. `children` is what the run's descendants have spent."""
    calls = [UnresolvedCall.model_validate(msgspec.to_builtins(call)) for call in state.unresolved_calls]
    # The gateway only adds to them, but a termination message may hold fewer.
    warnings = [StatusWarning(reason=one.reason, message=one.message) for one in state.warnings]
    report = state.report and Report(achieved=state.report.achieved, summary=state.report.summary)
    if wrapped_up := wrapped_up_message(state.wrapped_up_calls):
        status = with_condition(status, WRAPPING_UP, "True", Reason.WRAP_UP.value, wrapped_up)
    elif _wrapped_up(status):
        status = with_condition(status, WRAPPING_UP, "False", "Extended")
    # A termination message has neither.
    if state.tallies:
        status = _with_flag(status, NEAR_LIMIT, "WarnAt" if state.near_limits else None, "; ".join(state.near_limits))
        status = _with_flag(status, HELD, *((state.hold.reason, state.hold.message) if state.hold else (None, "")))
    waiting = [PendingApproval.model_validate(msgspec.to_builtins(call)) for call in state.pending_approvals]
    status = with_output(status, state).model_copy(
        update={
            "pending_approvals": waiting or None,
            "pending_approval_count": state.pending_approval_count or None,
            "usage": usage_of(status, state, children or Amount()),
            "unresolved_calls": calls,
            "unresolved_call_count": state.unresolved_call_count,
            "warnings": warnings if len(warnings) > len(status.warnings or ()) else status.warnings,
            "report": report or status.report,
        }
    )
    return without_resolved(status)


def usage_of(status: RunStatus, state: GatewayState, children: Amount) -> Usage:
    """Spending only grows, though a child may vanish and another operator may have heard more."""
    spent = (state.usage + children).at_least(status.spent).at_most(MOST_SPENT)
    fields = msgspec.to_builtins(state.usage) | spent.in_full() | {"incomplete": spent.incomplete or None}
    return Usage.model_construct(**fields)


def _wrapped_up(status: RunStatus) -> str | None:
    return found.message if (found := status.true_condition(WRAPPING_UP)) else None


def with_condition(
    status: RunStatus, type: str, holds: Literal["True", "False", "Unknown"], reason: str, message: str = ""
) -> RunStatus:
    """One of those that a run has only once they apply. `with_conditions` dates it."""
    old = status.condition(type)
    since = old.last_transition_time if old and old.status == holds else _NOT_YET_DATED
    generation = old.observed_generation if old else None
    new = Condition(
        type=type,
        status=holds,
        reason=reason,
        message=message,
        last_transition_time=since,
        observed_generation=generation,
    )
    conditions = [new if one is old else one for one in status.conditions] if old else [*status.conditions, new]
    return status.model_copy(update={"conditions": conditions})


def _with_flag(status: RunStatus, type: str, reason: str | None, message: str) -> RunStatus:
    """Once the run is ending nothing is held, and what was near its limit stays on record."""
    if not status.phase.is_under_way:
        return status
    if reason:
        return with_condition(status, type, "True", reason, message)
    was_true = status.true_condition(type)
    return with_condition(status, type, "False", "Resumed" if type == HELD else "Extended") if was_true else status


def with_output(status: RunStatus, state: GatewayState) -> RunStatus:
    """A termination message has room for only the start of an answer, which must not replace the whole."""
    known, heard = status.output, state.output
    if heard is None or (known and state.is_output_cut and known.startswith(heard.removesuffix("..."))):
        return status
    return status.model_copy(update={"output": heard})


def finished(status: RunStatus, reason: Reason, message: str, now: datetime, *, doubt: str | None) -> RunStatus:
    """The final status. `doubt` says what was not seen of the teardown, if anything."""
    is_achieved = bool(status.report and status.report.achieved)
    reason, message = true_ending(reason, message, _wrapped_up(status), is_achieved=is_achieved)
    update = {"phase": final_phase(reason), "reason": reason.value, "message": message, "completion_time": now}
    status = status.model_copy(update={"pending_approvals": None, "pending_approval_count": None})
    return with_conditions(status.model_copy(update=update), now, doubt=doubt)


def is_confirmed(status: RunStatus) -> bool:
    return bool(status.true_condition("TeardownConfirmed"))


def doubts_of_teardown(status: RunStatus) -> list[str]:
    return [found.message] if (found := status.condition("TeardownConfirmed")) and found.message else []


def with_conditions(status: RunStatus, now: datetime, *, doubt: str | None = None) -> RunStatus:
    """Bring the conditions in line with the phase, keeping the time of those that did not change."""
    dated = (one for one in status.conditions if one.last_transition_time != _NOT_YET_DATED)
    since = {(one.type, one.status): one.last_transition_time for one in dated}

    def condition(type: str, holds: Literal["True", "False", "Unknown"], reason: str, message: str = "") -> Condition:
        return Condition(
            type=type,
            status=holds,
            reason=reason,
            message=message,
            last_transition_time=since.get((type, holds), now),
            observed_generation=status.observed_generation,
        )

    why = (status.reason or status.phase.value, status.message or "")
    if status.phase.is_final:
        conditions = [
            condition("Finished", "True", *why),
            condition("Succeeded", "True" if status.phase is Phase.SUCCEEDED else "False", *why),
            condition("TeardownConfirmed", "False", "NotSeen", doubt)
            if doubt
            else condition("TeardownConfirmed", "True", "Confirmed"),
        ]
    else:
        conditions = [
            condition("Finished", "False", *why),
            condition("Succeeded", "Unknown", *why),
            condition("TeardownConfirmed", "Unknown", status.phase.value),
        ]
    is_ending = not status.phase.is_under_way
    for one in status.conditions:
        if is_ending and (one.type, one.status) in ((HELD, "True"), (BUDGET_IN_FORCE, "Unknown")):
            conditions.append(condition(one.type, "False", "Ended", one.message))
        elif one.type in (NEAR_LIMIT, HELD, BUDGET_IN_FORCE, WRAPPING_UP):
            conditions.append(condition(one.type, one.status, one.reason, one.message))
    return status.model_copy(update={"conditions": conditions})
