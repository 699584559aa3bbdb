"""What a test tells the provider to say, and what it finds out afterwards."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class Use:
    """A tool call. Text for `arguments` makes it a call of one of OpenAI's custom tools."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    namespace: str | None = None

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Turn:
    text: str = ""
    uses: Sequence[Use] = ()
    # Seconds of silence before the response's headers, and after its text.
    delay: float = 0
    stall: float = 0
    # The type of an error event that ends the stream after its text, such as `overloaded_error`.
    error: str | None = None
    # Refuses the request, at no charge.
    status: int = 200


@dataclass
class Seen:
    """One request, and its bill so far. `input` leaves out what was read from the cache or written to it."""

    path: str
    headers: Mapping[str, str]
    raw: bytes
    body: dict
    conversation: str | None = None
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cost_usd: Decimal = Decimal(0)
    is_open: bool = True

    @property
    def tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output


@dataclass(frozen=True)
class Answer:
    """A turn as far as the request's output cap lets it go."""

    id: str
    text: str
    uses: dict[str, Use]
    is_capped: bool
    error: str | None


def tokens_in(text: str) -> int:
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def pieces(text: str, size: int = 400) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def text_of(content: str | list | None) -> str:
    """The text in a message's or a result's content."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""
