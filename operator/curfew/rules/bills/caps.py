"""Reads, lowers and takes back a request's output cap. A dialect only says where its caps are."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from curfew.rules.call.matching import best_match
from curfew.rules.dialects.base import CapPlaces
from curfew.rules.dialects.document import Document

# For a request with no cap, to a model whose maximum is not known.
DEFAULT_CAP = 4096
# The most that any current model writes, for a server that takes no cap.
MOST_OUTPUT = 128_000
# A cap above the model's maximum is an error, so none of these is.
_DEFAULT_CAPS = {
    "gpt-4o-2024-05-13": 4096,
    "gpt-4o*": 16_384,
    "gpt-*chat*": 16_384,
    "gpt-4.1*": 32_768,
    "gpt-[5-9]*": 32_768,
    "o[134]*": 32_768,
    "claude-[a-z]*-[4-9]*": 32_000,
    "gemini-1*": 8192,
    "gemini-2.0*": 8192,
    "gemma*": 8192,
    "gemini-*": 32_768,
}
_SELLERS_PREFIX = re.compile(r"^.*(/|[a-z]\.(?=[a-z]))")
_OF_A_CAP = re.compile(r"max(imum)?[ _]?([a-z]+[ _]?)?(tokens|gen_len)|maximum context length", re.IGNORECASE)
_TOO_LARGE = re.compile(r"too large|less (than )?or equal|exceed|range|at most|\d > \d|context length", re.IGNORECASE)
_UNKNOWN = re.compile(r"unsupported|unknown|unrecognized|not (supported|permitted|allowed)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Cap:
    asked: int | None
    # The lowest that the API takes.
    least: int = 1


class Amendment(Enum):
    NONE = auto()
    RENAMED = auto()
    # The server's own limit is lower than ours, so ours is not needed.
    ABOVE_THE_LIMIT = auto()
    # Nothing bounds the answer now.
    TAKES_NO_CAP = auto()


def bare_name(model: str) -> str:
    """Without what a seller or a proxy puts before it, as in `us.anthropic.` and `openai/`."""
    return _SELLERS_PREFIX.sub("", model.lower())


def default_cap(model: str) -> int | None:
    """The highest that is safe to give a request with none, where the model's maximum is known."""
    return best_match(_DEFAULT_CAPS, bare_name(model))


def read_cap(request: Document, places: CapPlaces) -> Cap:
    """It reads all that `write_cap` will, so that a bad request is refused before it is admitted. Raises BadRequest."""
    found = [cap for path in (*places.caps, *places.also) if (cap := request.count_at(path)) is not None]
    for path in places.always:
        request.count_at(path)
    thinks = any([(request.count_at(path) or 0) > 0 for path in places.thinking])  # noqa: C419
    least = places.least_thinking + 1 if thinks and places.must_fit_thinking else places.least
    # To most servers a cap of 0 or -1 means none.
    return Cap(max(found) if found and min(found) >= (0 if places.zero_is_a_cap else 1) else None, least)


def write_cap(request: Document, places: CapPlaces, cap: Cap, tokens: int) -> None:
    for name in places.spellings:
        if (name,) not in places.caps:
            request.remove(name)
    given = [path for path in places.caps if request.count_at(path) is not None] or places.caps[:1]
    also = [path for path in places.also if request.count_at(path) is not None]
    for path, least in {**dict.fromkeys((*given, *also), 0), **places.always}.items():
        if not 0 < (request.count_at(path) or 0) <= max(tokens, least):
            request.put(path, max(tokens, least))
    # A thinking budget that is not below the cap is refused, or leaves no room for the answer.
    for path in places.thinking if tokens != cap.asked else ():
        if (request.count_at(path) or 0) >= tokens > places.least_thinking:
            request.put(path, max(places.least_thinking, tokens // 2))


def amend_cap(sent: Document, places: CapPlaces, cap: Cap, tried: Collection[str], complaint: str) -> Amendment:
    """Takes back what the server complains of, if that was Curfew's doing. `tried` has the members that were sent."""
    path = next((path for path in (*places.caps, *places.also) if sent.count_at(path) is not None), None)
    if path is None or not _OF_A_CAP.search(complaint):
        return Amendment.NONE
    is_too_large = _TOO_LARGE.search(complaint)
    other_name = next((name for name in places.spellings if name not in tried), None)
    if other_name and not is_too_large and str(path[-1]) in complaint:
        sent.set(other_name, sent.count_at(path))
        sent.put(path, None)
        return Amendment.RENAMED
    if cap.asked is not None or not (is_too_large or _UNKNOWN.search(complaint)):
        return Amendment.NONE
    sent.put(path, None)
    return Amendment.ABOVE_THE_LIMIT if is_too_large else Amendment.TAKES_NO_CAP
