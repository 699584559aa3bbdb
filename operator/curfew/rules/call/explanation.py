"""What the agent's model reads when Curfew ends a call: what happened, how far it got, and what to do next."""

from collections.abc import Mapping

from curfew.api.codes import Clock, Kind, Outcome, Reason, SideEffect, Work
from curfew.api.text import duration_text
from curfew.api.wire.ledger import CallEnded
from curfew.api.wire.plan import ToolPlan
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.evidence import Evidence

_HAPPENED = {
    Outcome.TIMED_OUT: "timed out",
    Outcome.CANCELLED: "was cancelled",
    Outcome.REFUSED: "was refused",
}
_FINISH = "Make no more tool calls; finish with what you have."
_NEXT_STEPS = {
    Reason.WRAP_UP: _FINISH,
    Reason.MAX_CALLS_REACHED: "Do not call this tool again; others still work.",
    Reason.LOOPING: "Try something different, or finish with what you have: more repeats will stop the run.",
    Reason.OVERLOADED: "Try again once other calls have ended.",
    Reason.RETRY_BLOCKED: "",
    Reason.UNMETERED: "",
    Reason.NOT_ALLOWED: "",
    Reason.DENIED: "Do not try it again as it is, or in another way.",
    Reason.APPROVAL_TIMEOUT: "Go on without it, and say in your answer that it was not done.",
    Reason.CANNOT_BE_SHOWN: "Send it in a shorter or plainer form, or go on without it.",
}


def timeout_sentence(request: CallRequest, clock: Clock) -> tuple[Reason, str]:
    if clock is Clock.IDLE:
        assert request.idle_timeout
        limit = duration_text(request.idle_timeout)
        return Reason.IDLE_TIMEOUT, f"no progress came within the idle timeout of {limit}"
    source = ", which the agent asked for," if request.timeout_is_agents else ""
    return Reason.TOTAL_TIMEOUT, f"the total timeout of {duration_text(request.timeout)}{source} is over"


def advice_for(entries: list[ToolPlan], matched: list[ToolPlan]) -> dict[Reason, str]:
    """For a built-in tool, whose agent has these entries. `matched` are those for the commands of its line."""
    advice = {}
    if allowed := ", ".join(entry.name for entry in entries if entry.allow_during_wrap_up):
        advice[Reason.WRAP_UP] = f"These still run: {allowed}. Save your work, and finish with what you have."
    if any(entry.max_calls is not None for entry in matched):
        advice[Reason.MAX_CALLS_REACHED] = "No part of the line ran. Do not try what that limit covers in another way."
    return advice


def explain(
    line: CallEnded,
    evidence: Evidence,
    verify_with: str | None,
    *,
    run_is_over: bool,
    advice: Mapping[Reason, str] | None = None,
) -> str:
    happened = _HAPPENED.get(line.outcome, "failed")
    what = f"{line.method} {line.url}" if line.url else line.tool or line.model or line.method
    sentences = [f"Curfew: call {line.call} ({what}) {happened}: {line.message}."]
    if evidence.last_progress:
        sentences.append(f"Last progress: {evidence.last_progress}.")
    if evidence.phase:
        sentences.append(f"Last phase: {evidence.phase}.")
    if line.work is Work.NOT_STARTED:
        sentences.append("It was not sent, so it changed nothing.")
    elif line.tool or line.url:
        sentences.append(_effect(line.side_effect))
    if not run_is_over:
        sentences.append(_next_step(line, verify_with, {**_NEXT_STEPS, **(advice or {})}))
    else:
        sentences.append("The run takes no more model calls." if line.kind is Kind.MODEL else _FINISH)
    return " ".join(filter(None, sentences))


def _effect(effect: SideEffect) -> str:
    match effect:
        case SideEffect.NONE:
            return "It changed nothing."
        case SideEffect.APPLIED:
            return "The tool said that its change was applied."
        case SideEffect.UNKNOWN:
            return "Its effect is unknown: the change may have happened, or may still happen."


def _next_step(line: CallEnded, verify_with: str | None, advice: Mapping[Reason, str]) -> str:
    if line.reason and line.reason in advice:
        return advice[line.reason]
    if line.side_effect is SideEffect.NONE:
        return "You may try again, or go on without it."
    if line.side_effect is SideEffect.APPLIED:
        return "Do not repeat it."
    if verify_with:
        return f"Call {verify_with} to find out before you try again."
    return "Check whether it took effect before you do anything that would repeat it."
