"""How many tokens a prompt has, and which of them come from the cache."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from tests.support.provider.bill import Usage

BYTES_PER_TOKEN = 4
IMAGE_TOKENS, TOOL_PREAMBLE_TOKENS, MESSAGE_TOKENS, FRAMING_TOKENS = 1500, 530, 4, 3
_LEAST_AUTOMATICALLY_CACHED = 1024
_TOKEN = re.compile(rb" ?[A-Za-z]{1,8}|.", re.DOTALL)

# A part of a prompt, and its tokens.
Counted = tuple[object, int]


def tokens_in(text: str) -> int:
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def typical(tools: list, parts: list) -> Iterator[Counted]:
    """A tokenizer that gives a real agent's prompt about its real size."""
    return ((part, tokens_in(_canonical(part))) for part in (*tools, *parts))


def harsh(tools: list, parts: list) -> Iterator[Counted]:
    """A tokenizer that tries the gateway's bounds: it adds hidden tokens, and may take one for each byte."""
    yield tools, FRAMING_TOKENS + (TOOL_PREAMBLE_TOKENS + count_tokens(json.dumps(tools)) if tools else 0)
    yield from ((part, count_tokens(part)) for part in parts)


def count_tokens(part) -> int:
    """About five bytes a token for English, and one for anything that is not a letter."""
    if isinstance(part, str):
        return len(_TOKEN.findall(part.encode()))
    if isinstance(part, list):
        return sum(map(count_tokens, part))
    if not isinstance(part, dict):
        return int(part is not None)
    if "image" in part.get("type", ""):
        return IMAGE_TOKENS
    return MESSAGE_TOKENS * ("role" in part) + count_tokens([part.get(name) for name in ("content", "parts", "text")])


class Caching(Enum):
    NONE = auto()
    # Of any long prompt, and writing is free.
    AUTOMATIC = auto()
    # The request asks for it, and pays for writing.
    MARKED = auto()


class PromptCache:
    def __init__(self) -> None:
        self._prefixes: set[bytes] = set()

    def read(self, model: str, prompt: Iterable[Counted], caching: Caching) -> Usage:
        """The longest run of leading parts that an earlier request had comes from the cache."""
        usage, prefix = Usage(), hashlib.sha256(model.encode())
        for part, tokens in prompt:
            usage.input += tokens
            if caching is Caching.NONE:
                continue
            prefix.update(_canonical(part).encode())
            if prefix.digest() in self._prefixes:
                usage.cache_read = usage.input
            elif caching is Caching.MARKED or usage.input >= _LEAST_AUTOMATICALLY_CACHED:
                self._prefixes.add(prefix.digest())
        if caching is Caching.MARKED:
            usage.cache_write = usage.input - usage.cache_read
        return usage


def _canonical(part: object) -> str:
    if isinstance(part, dict):
        part = {name: value for name, value in part.items() if name != "cache_control"}
    return json.dumps(part, ensure_ascii=False)
