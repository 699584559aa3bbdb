"""Follows an answer, whole or streamed, for its usage, its tool calls and its end."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, auto
from hashlib import sha256
from typing import Any, ClassVar, TypeVar

import msgspec

from curfew.rules.dialects.usage import BilledUsage, Usage, UsageFields, sift

Shape = TypeVar("Shape", bound=msgspec.Struct)

# What a member of the type Raw is where it is absent.
NOTHING = msgspec.Raw()
_NULL = msgspec.Raw(b"null")
# Past so much of an answer, a tool call's arguments are kept only as a digest.
_MAX_KEPT_BYTES = 4 * 1024 * 1024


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


@dataclass(slots=True)
class ToolUse:
    call_id: str
    name: str
    arguments: bytearray = field(default_factory=bytearray)


class Reading(ABC):
    fields: ClassVar[UsageFields]

    def __init__(self) -> None:
        # The usage block as it came, and whether that is the final one and not only what is known so far.
        self.reported: dict[str, Any] = {}
        self.has_final_usage = False
        self.stated_cost: Decimal | None = None
        self.tier: dict[str, str] = {}
        # The model that answered, where an alias or a deployment may hide it.
        self.served_by: str | None = None
        self.content_bytes = 0
        self.used_hosted_tool = False
        # How often the provider's own tools were used, of those that are not free.
        self.paid_tools: Counter[str] = Counter()
        # A filter has kept the prompt from the model.
        self.is_blocked = False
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
    def whole(self, data: bytes) -> None: ...

    @abstractmethod
    def frame(self, name: bytes, data: bytes) -> Step: ...

    @abstractmethod
    def parts(self, counts: dict[str, Any]) -> list[BilledUsage]:
        """`counts` is `reported`, with nothing in it that is no count where one is due."""

    def usage(self) -> Usage:
        fields, usage = self.fields, Usage()
        counts = sift(self.reported, fields, usage)
        usage.parts = self.parts(counts)
        first = usage.parts[0].counts
        # A server that does not count sends zeros.
        usage.has_input = fields.input in counts and usage.total("input_tokens") > 0
        usage.has_output = fields.output in counts or fields.total in counts
        if usage.has_input:
            # Some servers count reasoning in the total alone.
            first["output_tokens"] = max(first["output_tokens"], counts.get(fields.total, 0) - first["input_tokens"])
        return usage

    def add_arguments(self, use: ToolUse | None, piece: bytes) -> None:
        self.content_bytes += len(piece)
        if use:
            use.arguments += piece
            if self.content_bytes > _MAX_KEPT_BYTES:
                use.arguments = bytearray(b'{"sha256":"%b"}' % sha256(use.arguments).hexdigest().encode())

    def note_paid(self, tool: str, uses: int) -> None:
        """For a count that the answer may give in more than one place."""
        if uses > self.paid_tools[tool]:
            self.paid_tools[tool] = uses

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


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def text_bytes(*texts: msgspec.Raw) -> int:
    """The size of JSON strings, without their quotes."""
    return sum(len(text) - 2 for text in texts if len(text) and text != _NULL)
