"""The most input tokens that a model request can be billed for, known without any tokenizer.

A token is at least one byte, and a message's JSON is longer than the provider's framing of it. That bound is
about four times too high for ordinary text, so what a provider has counted once is not bounded again.
"""

from collections import OrderedDict
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from curfew.api.wire import encode

# What a chat template puts around any request, and the hidden prompt that explains tools or an output format.
FRAMING_TOKENS = 96
PREAMBLE_TOKENS = 1024
MAX_REMEMBERED = 20_000

_SETTINGS = frozenset(
    {
        *("max_tokens", "max_completion_tokens", "max_output_tokens", "n", "stream", "stream_options", "background"),
        *("temperature", "top_p", "top_k", "seed", "stop", "stop_sequences", "frequency_penalty", "presence_penalty"),
        *("user", "metadata", "store", "service_tier", "cache_control", "encoding_format", "dimensions"),
    }
)
_NEEDS_PREAMBLE = ("tools", "functions", "response_format", "text", "output_config", "output_format")
# With these the provider adds tokens of its own, and other ones each time.
_OPEN_ENDED = (
    *("conversation", "prompt", "thread", "container", "compaction"),
    *("web_search_options", "mcp_servers", "prediction", "fallbacks"),
)
_DEFINED_TOOLS = (None, "function", "custom", "namespace")
# The agent runs these, but their definitions are the provider's.
_BUILT_IN_TOOLS = ("bash", "text_editor", "memory", "computer", "browser", "local_shell", "apply_patch")
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_TEXTS = (
    *(None, "message", "text", "input_text", "output_text", "refusal", "search_result"),
    *("thinking", "redacted_thinking", "reasoning", "reasoning_text", "tool_use", "tool_result"),
    *(
        f"{tool}_call{part}"
        for tool in ("function", "custom_tool", "computer", "shell", "local_shell", "apply_patch")
        for part in ("", "_output")
    ),
)


@dataclass(frozen=True, slots=True)
class Size:
    tokens: int = 0
    # Parts whose tokens the request does not show.
    images: int = 0
    unknowns: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.tokens + other.tokens, self.images + other.images, self.unknowns + other.unknowns)


@dataclass(frozen=True, slots=True)
class Prompt:
    size: Size
    # Whether any part is not text, counted before or not.
    has_media: bool
    # How many of the size's tokens the provider has counted. The others are bytes.
    counted: int = 0
    # Digests of the request, and of its beginning, under which its reported input is remembered.
    # There are none where the provider adds input of its own.
    marks: tuple[bytes, ...] = ()


class Prompts:
    """One provider's requests, and what it has reported of them."""

    def __init__(self) -> None:
        # Tokens by a digest of messages, or by the id of something that the provider stores.
        self._counted: OrderedDict[bytes | str, int] = OrderedDict()

    def measure(self, request: dict[str, Any], items_field: str) -> Prompt:
        """Raises RecursionError on content that is nested beyond reason."""
        items = request.get(items_field)
        head = {name: value for name, value in request.items() if name not in _SETTINGS and name != items_field}
        parts = [self._head(head), *map(self._item, items if isinstance(items, list) else [items])]
        size, digest, marks, known = Size(), sha256(items_field.encode()), [], 0
        for part_digest, part in parts:
            size += part
            digest.update(part_digest)
            marks.append(digest.digest())
            counted = self._counted.get(marks[-1])
            if counted is not None and (counted < size.tokens or size.images or size.unknowns):
                size, known = Size(counted), counted
        if _is_open_ended(head):
            return Prompt(size + Size(unknowns=1), has_media=True)
        has_media = any(part.images or part.unknowns for _, part in parts)
        # No beginning has more tokens than the whole. Those in between may hold thinking that was not counted.
        return Prompt(size, has_media, known, (*marks[:2], marks[-1]))

    def remember(self, prompt: Prompt, input_tokens: int) -> None:
        for mark in prompt.marks[:-1]:
            self._keep(mark, min(input_tokens, self._counted.get(mark, input_tokens)))
        if prompt.marks:
            self._keep(prompt.marks[-1], input_tokens)

    def remember_stored(self, stored_id: str, tokens: int) -> None:
        """A response, or an item of one, that a later request may name instead of repeating it."""
        self._keep(stored_id, tokens + FRAMING_TOKENS)

    def _keep(self, key: bytes | str, tokens: int) -> None:
        self._counted[key] = tokens
        self._counted.move_to_end(key)
        if len(self._counted) > MAX_REMEMBERED:
            self._counted.popitem(last=False)

    def _head(self, head: dict[str, Any]) -> tuple[bytes, Size]:
        text = encode(head)
        size = Size(len(text) + FRAMING_TOKENS + PREAMBLE_TOKENS * any(head.get(name) for name in _NEEDS_PREAMBLE))
        if previous := head.get("previous_response_id"):
            size += self._stored(previous)
        return sha256(text).digest(), size + Size(
            unknowns=any(kind not in _DEFINED_TOOLS for kind in _tool_types(head))
        )

    def _item(self, item: Any) -> tuple[bytes, Size]:
        unseen, text = self._unseen(item), encode(_without_cache_marks(item))
        return sha256(text).digest(), Size(len(text) + 1) + unseen

    def _unseen(self, part: Any) -> Size:
        """What must be added to a part's bytes, or taken off them, since it is not plain text."""
        if isinstance(part, list):
            return sum((self._unseen(one) for one in part if isinstance(one, dict)), Size())
        if not isinstance(part, dict):
            return Size()
        kind = part.get("type")
        is_reference = kind == "item_reference" or (kind is None and "id" in part and "role" not in part)
        if is_reference or (kind == "reasoning" and not part.get("encrypted_content")):
            return self._stored(part.get("id"))
        if kind in _TEXTS:
            inner = self._unseen(part.get("content")) + self._unseen(part.get("output"))
            return inner + Size(unknowns=bool(part.get("audio")))
        if kind == "document" and isinstance(source := part.get("source"), dict) and source.get("type") == "text":
            return Size(PREAMBLE_TOKENS)
        is_image = kind in _IMAGES
        return Size(-len(encode(_without_cache_marks(part))), images=is_image, unknowns=not is_image)

    def _stored(self, stored_id: Any) -> Size:
        tokens = self._counted.get(stored_id) if isinstance(stored_id, str) else None
        return Size(unknowns=1) if tokens is None else Size(tokens)


def _without_cache_marks(part: Any) -> Any:
    """Agents move these to the newest message on each turn, and they are no tokens."""
    if isinstance(part, list):
        return [_without_cache_marks(one) for one in part]
    if not isinstance(part, dict):
        return part
    kept = {name: value for name, value in part.items() if name != "cache_control"}
    return kept | {name: _without_cache_marks(kept[name]) for name in ("content", "output") if name in kept}


def _tool_types(head: dict[str, Any]) -> list[Any]:
    tools = head.get("tools")
    return [tool.get("type") for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else []


def _is_open_ended(head: dict[str, Any]) -> bool:
    return (
        any(head.get(name) is not None for name in _OPEN_ENDED)
        or any(kind not in _DEFINED_TOOLS and not str(kind).startswith(_BUILT_IN_TOOLS) for kind in _tool_types(head))
        or b"compact" in encode(head.get("context_management"))
        or "search" in str(head.get("model"))
    )
