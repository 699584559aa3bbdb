"""A request as the provider saw it, and the answer that it made."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TYPE_CHECKING

from tests.support.provider.bill import MOST_OUTPUT, Price, Usage, look_up
from tests.support.provider.prompts import BYTES_PER_TOKEN, tokens_in
from tests.support.provider.turn import Turn

if TYPE_CHECKING:
    from tests.support.provider.dialects.base import Dialect

# Text that one event of a stream carries, and its tokens.
Piece = tuple[str, int]


@dataclass(eq=False)
class Seen:
    method: str
    path: str
    headers: Mapping[str, str]
    raw: bytes
    # With `model` and `stream`, where the path says them.
    body: dict
    # These are for a request that reached a model.
    dialect: "Dialect | None" = None
    price: Price = field(default_factory=Price)
    conversation: str | None = None
    # What is billed so far.
    usage: Usage = field(default_factory=Usage)
    events_sent: int = 0
    is_open: bool = True
    was_cancelled: bool = False

    @property
    def model(self) -> str | None:
        return self.body.get("model")

    @property
    def cap(self) -> int | None:
        return self.dialect.cap(self.body)

    @property
    def tokens(self) -> int:
        return self.usage.tokens

    @property
    def cost_usd(self) -> Decimal:
        return self.price.of(self.usage)


class Answer:
    """A turn as far as the request's output cap lets it go. `usage` is that of all of it."""

    def __init__(self, id: str, seen: Seen, turn: Turn, prompt: Usage) -> None:
        self.id, self.body, self.turn = id, seen.body, turn
        self.status = "in_progress" if seen.body.get("background") else "completed"
        self.choices = seen.body.get("n", 1)
        cap = (seen.cap or look_up(MOST_OUTPUT, seen.model)) if seen.dialect.writes else 0
        said = turn.output or tokens_in(turn.text)
        self.is_capped = said + sum(tokens_in(use.text) for use in turn.uses) > cap
        self.uses = {} if self.is_capped else {f"call_{id}_{index:02}": use for index, use in enumerate(turn.uses)}
        thoughts = min(seen.dialect.thoughts, turn.output, cap)
        if turn.output:
            self.pieces = [(turn.word * turn.repeat, 1)] * (min(turn.output, cap) - thoughts)
        else:
            self.pieces = pieces(turn.text.encode()[: cap * BYTES_PER_TOKEN].decode(errors="ignore"))
        arguments = [piece for use in self.uses.values() for piece in argument_pieces(use.text)]
        shown = sum(tokens for _, tokens in self.pieces + arguments)
        self.usage = replace(prompt, output=(thoughts + shown) * self.choices, thoughts=thoughts)

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)


def pieces(text: str, size: int = 400) -> list[Piece]:
    parts = (text[start : start + size] for start in range(0, len(text), size))
    return [(part, tokens_in(part)) for part in parts]


def argument_pieces(text: str) -> list[Piece]:
    """Even short arguments come in more than one event."""
    return pieces(text[:8]) + pieces(text[8:])
