"""What a person is shown of a call that needs approval: all of its arguments, as one line of JSON."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Raw

from curfew.api.wire.answers import MAX_SHOWN_BYTES
from curfew.api.wire.base import encode
from curfew.api.wire.plan import ApprovalPlan

# No spelling of what can be shown is longer: an escape takes six bytes. Reading more would stall the clocks.
MAX_READ_BYTES = 16 * MAX_SHOWN_BYTES
TOO_LONG = f"it is longer than the {MAX_SHOWN_BYTES} bytes that a person is shown"
# Python calls these printable, but they have no shape: fillers, joiners and variation selectors.
_INVISIBLE = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


class CannotBeShown(Exception):
    """The text says why."""


@dataclass(frozen=True, slots=True)
class Question:
    arguments: str
    timeout: float | None


def strictest(approvals: Iterable[ApprovalPlan | None]) -> ApprovalPlan | None:
    """Of the entries that match one call, any that requires approval counts."""
    return min(filter(None, approvals), key=lambda approval: approval.timeout or math.inf, default=None)


def read_json(source: bytes | Raw) -> object:
    """With each number as it is written. Raises CannotBeShown."""
    if len(source) > MAX_READ_BYTES:
        raise CannotBeShown(TOO_LONG)
    try:
        text = bytes(source).decode()
        return json.loads(text, object_pairs_hook=_without_twins, parse_int=Raw, parse_float=Raw, parse_constant=Raw)
    except (ValueError, RecursionError):
        raise CannotBeShown("it is not valid JSON") from None


def shown(value: object) -> str:
    """Whatever could hide or reorder text is spelled as JSON's escape for it. Raises CannotBeShown."""
    try:
        plain = encode(value).decode()
    except (UnicodeError, RecursionError):
        raise CannotBeShown("it is not valid text") from None
    text = "".join(char if char.isprintable() else _escaped(char) for char in plain[: MAX_SHOWN_BYTES + 1])
    text = _INVISIBLE.sub(lambda found: _escaped(found[0]), text)
    if len(text.encode()) > MAX_SHOWN_BYTES:
        raise CannotBeShown(TOO_LONG)
    return text


def _escaped(char: str) -> str:
    return json.dumps(char)[1:-1]


def _without_twins(members: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(members)) < len(members):
        raise CannotBeShown("an object in it has one key twice, and servers differ in which they take")
    return found
