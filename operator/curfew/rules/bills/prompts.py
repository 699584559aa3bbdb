"""The most input tokens that a model request can be billed for, known without any tokenizer.

A token is at least one byte, and a message's JSON is longer than the provider's framing of it. That bound is
about four times too high for ordinary text, so what a provider has counted once is not bounded again.
"""

from collections import OrderedDict
from collections.abc import Generator
from dataclasses import dataclass

from msgspec import Raw

from curfew.rules.dialects.base import Content, Endpoint, Intent
from curfew.rules.dialects.document import Document, elements

# What a chat template puts around any request, and the hidden prompt that explains tools or an output format.
FRAMING_TOKENS = 96
PREAMBLE_TOKENS = 1024
MAX_REMEMBERED = 20_000
_MAX_KNOWN_ITEMS = 50_000
_MAX_DEPTH = 6
_KNOWN_ITEMS_A_STEP = 64
# Agents move these to the newest message on each turn, and they are no tokens.
_CACHE_MARKS = ("cache_control", "cachePoint")


@dataclass(slots=True)
class Size:
    tokens: int = 0
    # Parts whose tokens the request does not show.
    images: int = 0
    unknowns: int = 0
    has_hosted_tool: bool = False
    # The ids of parts that the provider stores.
    stored: tuple[str, ...] = ()

    def add(self, content: Content | str, length: int) -> None:
        """`length` bytes that are counted already have turned out to be `content`."""
        if isinstance(content, str):
            self.stored += (content,)
        elif content is Content.FRAMED_TEXT:
            self.tokens += PREAMBLE_TOKENS
        elif content is Content.HOSTED_TOOL:
            self.has_hosted_tool = True
        elif content is not Content.TEXT:
            self.tokens -= length
            self.images += content is Content.IMAGE
            self.unknowns += content is Content.UNSEEN


@dataclass(frozen=True, slots=True)
class Prompt:
    size: Size
    # Whether any part is not text, counted before or not.
    has_media: bool
    # How many of the size's tokens the provider has counted. The others are bytes.
    counted: int = 0
    # Digests of the request, and of its beginning, under which its reported input is remembered.
    # There are none where the provider adds input of its own.
    marks: tuple[int, ...] = ()


class Prompts:
    """One provider's requests, and what it has reported of them. Digests are Python's keyed hashes."""

    def __init__(self) -> None:
        # Tokens by a digest of messages, or by the id of something that the provider stores.
        self._counted: OrderedDict[int | str, int] = OrderedDict()
        # By the hash of an item's bytes. Each turn repeats all earlier items, and they are not read again.
        self._items: dict[int, tuple[int, Size]] = {}

    def measure(
        self, endpoint: Endpoint, request: Document, items: list[Raw], intent: Intent
    ) -> Generator[None, None, Prompt]:
        """Yields often, so that its caller can let clocks fire."""
        salt, total, known, marks = hash(type(endpoint)), Size(), 0, list[int]()
        mark, has_media, head = salt, False, (yield from self._read_head(endpoint, request, intent))
        for position in range(-1, len(items)):
            if position % _KNOWN_ITEMS_A_STEP == 0:
                yield
            if position < 0:
                digest, size = head
            elif item := self._items.get(key := hash(bytes(items[position])) ^ salt):
                digest, size = item
            else:
                digest, size = yield from self._read_item(endpoint, items[position], key)
            total.tokens += size.tokens
            if size.images or size.unknowns or size.stored or size.has_hosted_tool:
                has_media |= self._add_unseen(total, size)
            mark = hash((mark, digest))
            if position < 1:
                marks.append(mark)
            counted = self._counted.get(mark)
            if counted is not None and (counted < total.tokens or total.images or total.unknowns):
                total, known = Size(counted, has_hosted_tool=total.has_hosted_tool), counted
        if intent.is_open_ended:
            total.unknowns += 1
            return Prompt(total, has_media=True)
        # No beginning has more tokens than the whole. Those in between may hold thinking that was not counted.
        return Prompt(total, has_media, known, (*marks, mark))

    def remember(self, prompt: Prompt, input_tokens: int) -> None:
        for mark in prompt.marks[:-1]:
            self._keep(mark, min(input_tokens, self._counted.get(mark, input_tokens)))
        if prompt.marks:
            self._keep(prompt.marks[-1], input_tokens)

    def remember_stored(self, stored_id: str, tokens: int) -> None:
        """A response, or an item of one, that a later request may name instead of repeating it."""
        self._keep(stored_id, tokens + FRAMING_TOKENS)

    def _keep(self, key: int | str, tokens: int) -> None:
        self._counted[key] = tokens
        self._counted.move_to_end(key)
        if len(self._counted) > MAX_REMEMBERED:
            self._counted.popitem(last=False)

    def _read_head(
        self, endpoint: Endpoint, request: Document, intent: Intent
    ) -> Generator[None, None, tuple[int, Size]]:
        """All of the request but its conversation."""
        request.check_spelling((endpoint.items, *endpoint.nested))
        left_out = (endpoint.items, *endpoint.settings)
        head = {name: raw for name, raw in request.members.items() if name not in left_out}
        size = Size(FRAMING_TOKENS + sum(len(name) + len(raw) + 4 for name, raw in head.items()))
        if any(name in request for name in endpoint.framed):
            size.add(Content.FRAMED_TEXT, 0)
        if intent.continues:
            size.add(intent.continues, 0)
        for tool in endpoint.tools(request):
            size.add(endpoint.classify_tool(tool), 0)
            if deferred := endpoint.deferred_id(tool):
                # The provider's counts leave it out until it is loaded.
                self.remember_stored(deferred, sum(len(name) + len(raw) + 4 for name, raw in tool.members.items()))
            yield
        return hash((intent.model, (yield from _read_members(endpoint, head, size, depth=0)))), size

    def _read_item(self, endpoint: Endpoint, raw: Raw, key: int) -> Generator[None, None, tuple[int, Size]]:
        size = Size(len(raw) + 1)
        digest = yield from _read(endpoint, raw, size, depth=0)
        if len(self._items) >= _MAX_KNOWN_ITEMS:
            self._items.clear()
        self._items[key] = digest, size
        return digest, size

    def _add_unseen(self, total: Size, size: Size) -> bool:
        """Whether any of it is of an unknown size."""
        stored = [self._counted.get(stored_id) for stored_id in size.stored]
        unknowns = size.unknowns + stored.count(None)
        total.tokens += sum(filter(None, stored))
        total.images += size.images
        total.unknowns += unknowns
        total.has_hosted_tool |= size.has_hosted_tool
        return bool(size.images or unknowns)


def _read(endpoint: Endpoint, raw: Raw, size: Size, depth: int) -> Generator[None, None, int]:
    """Corrects `size`, which has the bytes of `raw`, for what is not text. Returns a digest of the tokens."""
    yield
    first = memoryview(raw)[0]
    if depth > _MAX_DEPTH or first not in b"{[":
        return hash(bytes(raw))
    if first in b"[":
        digests = []
        for element in elements(raw):
            digests.append((yield from _read(endpoint, element, size, depth + 1)))
        digests = list(filter(None, digests))
        return digests[0] if len(digests) == 1 else hash(tuple(digests))
    part = Document(raw)
    part.check_spelling(endpoint.nested)
    size.add(content := endpoint.classify(part), len(raw))
    members = {name: value for name, value in part.members.items() if name not in _CACHE_MARKS}
    if members.keys() == {"type", "text"}:
        # An agent turns a text into a block of text to put a cache mark on it, and back again.
        return hash(bytes(members["text"]))
    if content is not Content.TEXT:
        depth = _MAX_DEPTH
    return (yield from _read_members(endpoint, members, size, depth)) if members else 0


def _read_members(endpoint: Endpoint, members: dict[str, Raw], size: Size, depth: int) -> Generator[None, None, int]:
    digest = 0
    for name, raw in members.items():
        inner = (yield from _read(endpoint, raw, size, depth + 1)) if name in endpoint.nested else hash(bytes(raw))
        digest += hash((name, inner))
    return hash(digest)
