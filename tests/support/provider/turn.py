"""What a test tells the provider to say, and how to misbehave."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

HEADER = "Mock-Behaviour"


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
    # In place of a text: so many tokens, if no cap stops the model. Each is `word`, `repeat` times.
    output: int = 0
    word: str = " word"
    repeat: int = 1

    # Seconds of silence before the response's headers, between a stream's events, and after the text.
    delay: float = 0
    pace: float = 0
    stall: float = 0
    # Any other status refuses the request, at no charge unless `billed`.
    status: int = 200
    billed: bool = False
    # Answers 400 with the text, where the request has the member.
    rejects: dict[str, str] = field(default_factory=dict)
    # The type of an error event that ends the stream after its text, such as `overloaded_error`.
    error: str | None = None
    # After so many events (0: before any answer): wait for `release`; drop the connection; end it; send an error.
    hang_after: int | None = None
    drop_after: int | None = None
    end_after: int | None = None
    error_after: int | None = None
    # Whether a stream is billed in full although its reader leaves.
    bills_after_hang_up: bool = False

    # What the answer reports in place of its true usage, in the API's own words. The bill stays true.
    usage: dict | None = None
    # Members that replace those of a whole answer.
    says: dict = field(default_factory=dict)
    # The code of the error, with `status`.
    code: str | None = None
    # What a stream of server-sent events has before each event, such as a comment.
    padding: str = ""


FIVE_WORDS = Turn(output=5)


def behaviour(**fields) -> dict[str, str]:
    """The header that steers one request. Its fields are a Turn's."""
    return {HEADER: msgspec.json.encode(Turn(**vars(FIVE_WORDS) | fields)).decode()}


def turn_in(headers) -> Turn | None:
    return msgspec.json.decode(headers[HEADER], type=Turn) if HEADER in headers else None
