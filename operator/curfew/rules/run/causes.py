"""The sentences for why a run is stopped. Controller and gateway must agree on them, whichever is first."""

from curfew.api.codes import Reason
from curfew.api.text import clip, duration_text, printable
from curfew.api.wire.orders import HOLD_ANNOTATION, MAX_STOP_TEXT_BYTES
from curfew.api.wire.state import Cause


def stop_message(annotation: str) -> str:
    """A stop's message is the annotation's value, made fit for a log line."""
    text = printable(annotation.strip()[: MAX_STOP_TEXT_BYTES + 1])  # pragma: no mutate, since any excess is clipped
    return clip(text, MAX_STOP_TEXT_BYTES) or "no reason was given"


def hold_message(annotation: str) -> str:
    return f"{HOLD_ANNOTATION} is set: {stop_message(annotation)}"


def deadline_message(timeout: float, hold: Cause | None = None) -> str:
    message = f"the run's timeout of {duration_text(timeout)} (budget.timeout) is over"
    return clip(f"{message}, while it was held because {hold.message}", MAX_STOP_TEXT_BYTES) if hold else message


def idle_message(timeout: float) -> str:
    return f"the agent made no call for {duration_text(timeout)} (budget.idleTimeout)"


def stop_sentence(cause: Cause | None) -> tuple[Reason, str]:
    """What a run's calls are cancelled or refused with."""
    if cause is None:
        return Reason.RUN_ENDED, "the run is ending: its agent exited, or its pod is being removed"
    if cause.reason in (Reason.COMPLETED, Reason.AGENT_FAILED):
        return cause.reason, f"the run has ended: {cause.message}"
    return cause.reason, f"the run was stopped: {cause.message}"


def wrapped_up_message(calls: int) -> str | None:
    if not calls:
        return None
    some = "1 tool call was" if calls == 1 else f"{calls} tool calls were"
    return f"{some} cut or refused so that the agent would finish (budget.wrapUp or budget.onExhausted)"


def true_ending(reason: Reason, message: str, wrapped_up: str | None, *, is_achieved: bool) -> tuple[Reason, str]:
    """An agent that is told to finish exits 0 however far it got, so only its own report makes that a success."""
    if reason is Reason.COMPLETED and wrapped_up and not is_achieved:
        return Reason.WRAPPED_UP, f"{wrapped_up}, and {message} without reporting success"
    return reason, message
