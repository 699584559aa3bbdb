"""The provider's models and prices, as their makers publish them."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase

GPT, EMBEDDER, DEPLOYMENT = "gpt-4o", "text-embedding-3-small", "our-deployment"
CLAUDE, OPUS = "claude-sonnet-4-5", "claude-opus-4-6"
GEMINI, GEMINI_EMBEDDER = "gemini-2.5-flash", "gemini-embedding-001"
BEDROCK = "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-sonnet-4-5-20250929-v1:0"


@dataclass
class Usage:
    """All that a request is billed for. Each dialect's `usage` words it, and `Price.of` prices it."""

    input: int = 0
    output: int = 0
    # Parts of the input.
    cache_read: int = 0
    cache_write: int = 0
    # The part of the output that is not shown.
    thoughts: int = 0

    @property
    def uncached(self) -> int:
        return self.input - self.cache_read - self.cache_write

    @property
    def tokens(self) -> int:
        return self.input + self.output


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens."""

    input: float = 3
    output: float = 15
    cache_read: float = 0.3
    cache_write: float = 3.75

    def of(self, usage: Usage) -> Decimal:
        items = (
            (usage.uncached, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read),
            (usage.cache_write, self.cache_write),
        )
        return sum(tokens * Decimal(str(rate)) for tokens, rate in items) / 1_000_000


# Both by a model's name or glob.
LIST_PRICES = {
    GPT: Price(2.5, 10, 1.25),
    DEPLOYMENT: Price(2.5, 10, 1.25),
    f"{CLAUDE}*": Price(3, 15, 0.3, 3.75),
    OPUS: Price(5, 25, 0.5, 6.25),
    BEDROCK: Price(3.3, 16.5, 0.33, 4.125),
    GEMINI: Price(0.3, 2.5, 0.03),
    EMBEDDER: Price(0.02),
    GEMINI_EMBEDDER: Price(0.15),
    "*": Price(1, 2, 0.1, 1.25),
}
MOST_OUTPUT = {
    GPT: 16_384,
    DEPLOYMENT: 16_384,
    CLAUDE: 64_000,
    BEDROCK: 64_000,
    GEMINI: 65_536,
    "my-*": 4096,
    "*-small": 2048,
    "*": 128_000,
}


def look_up(table: Mapping, model: str):
    return next(value for glob, value in table.items() if fnmatchcase(model, glob))
