"""Follows an answer, whole or streamed, for its usage, its tool calls and its end."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, auto
from typing import Any, TypeVar

import msgspec

Shape = TypeVar("Shape", bound=msgspec.Struct)

# What a member of the type Raw is where it is absent.
NOTHING = msgspec.Raw()
_NULL = msgspec.Raw(b"null")
_MAX_COUNT = 2**40


@dataclass(frozen=True, slots=True)
class Frame:
    """One event of a stream, and the bytes that carried it."""

    raw: bytes
    name: bytes = b""
    # None for a comment.
    data: bytes | None = None


class Splitter(ABC):
    """Cuts a stream into frames, from bytes that arrive in any pieces."""

    # The unfinished frame.
    rest: bytearray

    @abstractmethod
    def feed(self, chunk: bytes) -> Iterator[Frame]:
        """Raises ValueError where the bytes are no such stream."""


class Step(Enum):
    """What becomes of a frame."""

    SEND = auto()
    # Sent, but no sign of progress.
    PING = auto()
    # Only Curfew asked for it.
    HIDE = auto()


@dataclass(frozen=True, slots=True)
class BilledUsage:
    """One part of a bill, in genai-prices' units: other counts of tokens are parts of input or output."""

    counts: Counter[str]
    # Where it is not the model that was asked for.
    model: str | None = None


@dataclass(slots=True)
class ToolUse:
    call_id: str
    name: str
    arguments: bytearray = field(default_factory=bytearray)


class Reading(ABC):
    def __init__(self) -> None:
        # Whether `usage` is the final one, and not only what is known so far.
        self.has_final_usage = False
        self.stated_cost: Decimal | None = None
        self.tier: dict[str, str] = {}
        # The model that answered, where an alias or a deployment may hide it.
        self.served_by: str | None = None
        self.content_bytes = 0
        self.used_hosted_tool = False
        # The model has had its say, though its usage may be yet to come.
        self.is_finished = False
        self.is_over = False
        self.has_failed = False
        # Those that are complete, until they are taken.
        self.tool_uses: list[ToolUse] = []
        # Where the provider stores the answer: its id and status, and the ids of its items.
        self.id: str | None = None
        self.status: str | None = None
        self.item_ids: list[str] = []

    @abstractmethod
    def whole(self, data: bytes, headers: Mapping[str, str]) -> None: ...

    @abstractmethod
    def frame(self, name: bytes, data: bytes) -> Step: ...

    @abstractmethod
    def usage(self) -> list[BilledUsage]: ...

    def fail(self) -> None:
        self.is_over = self.has_failed = True


def reader(shape: type[Shape]) -> Callable[[bytes | msgspec.Raw], Shape]:
    """Reads the members that `shape` names. What is not of that shape says nothing."""
    decode = msgspec.json.Decoder(shape).decode

    def read(data: bytes | msgspec.Raw) -> Shape:
        try:
            return decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return shape()

    return read


def extract(seller: str, flavor: str, answer: dict[str, Any]) -> Counter[str]:
    """The counts in an answer of that seller's shape, as genai-prices reads them."""
    # Not at the top: the controller imports dialects too, and the price list is large.
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, usage = get_snapshot().find_provider(None, seller, None).extract_usage(answer, api_flavor=flavor)
    except (ValueError, TypeError):
        return Counter()
    return Counter({name: count_at(count) for name, count in vars(usage).items() if count})


def count_at(value: Any, *path: str) -> int:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return int(value) if isinstance(value, int | float) and 0 < value < _MAX_COUNT else 0


def text_bytes(*texts: msgspec.Raw) -> int:
    """The size of JSON strings, without their quotes."""
    return sum(len(text) - 2 for text in texts if len(text) and text != _NULL)
