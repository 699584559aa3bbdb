"""The annotations by which people answer a run's calls, and put their names to what they do.

`call.curfew.dev/KEY` answers a call: KEY is the id of one that waits, or the number of a cut write.
`by.curfew.dev/ACT` names who did it: ACT is such a KEY, `created`, `stop`, `hold`, `release`, or `budget-` and the
generation that an edit made. The chart's admission policy lets a name in only with its act, and only the writer's own.
"""

from collections.abc import Mapping

from curfew.api.text import clip
from curfew.api.wire.answers import Answers, Approval, Resolution
from curfew.api.wire.orders import MAX_STOP_TEXT_BYTES

ANSWER_PREFIX, NAME_PREFIX = "call.curfew.dev/", "by.curfew.dev/"
CREATED, STOP, HOLD, RELEASE = "created", "stop", "hold", "release"

_APPROVALS, _RESOLUTIONS = {"approved": True, "denied": False}, {"applied": True, "not-applied": False}


def budget_act(generation: int) -> str:
    return f"budget-{generation}"


def names_in(annotations: Mapping[str, str]) -> dict[str, str]:
    """By act."""
    return _under(NAME_PREFIX, annotations)


def answers_in(annotations: Mapping[str, str]) -> Answers | None:
    """With no names. Any other value is no answer."""
    answers = Answers()
    for key, value in _under(ANSWER_PREFIX, annotations).items():
        word, _, reason = value.partition(":")
        if value in _RESOLUTIONS and key.isascii() and key.isdigit():
            answers.resolutions[int(key)] = Resolution(is_applied=_RESOLUTIONS[value])
        elif value in _APPROVALS or word == "denied":
            reason = clip(reason.strip(), MAX_STOP_TEXT_BYTES)
            answers.approvals[key] = Approval(is_approved=_APPROVALS[word], reason=reason)
    return answers if answers.approvals or answers.resolutions else None


def answer_text(answer: Approval | Resolution) -> str:
    if isinstance(answer, Resolution):
        return "applied" if answer.is_applied else "not-applied"
    return "approved" if answer.is_approved else f"denied: {answer.reason}".removesuffix(": ")


def _under(prefix: str, annotations: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): value for key, value in annotations.items() if key.startswith(prefix)}
