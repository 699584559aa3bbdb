"""JSON keys that servers read in different ways.

Of a key that is given twice, some take the first value and some the last. Go and .NET match keys in any case, and
protobuf takes `max_tokens` and `maxTokens` alike.
"""

import re
from collections.abc import Mapping

import msgspec
from msgspec import Raw

_KEY = re.compile(rb'\s*[{,]\s*("(?:[^"\\]++|\\.)*+")\s*:\s*')
_END = re.compile(rb"\s*}\s*")
# Two quotes, a colon and a comma.
_PUNCTUATION = 4

_text = msgspec.json.Decoder(str).decode


def fold(key: str) -> str:
    """The same for all keys that some server takes for one."""
    return key.casefold().replace("_", "").replace("-", "")


def repeated_key(source: bytes | Raw, members: Mapping[str, Raw]) -> str | None:
    """`members` were decoded from `source`, which kept the last of each. No value is parsed again."""
    shortest = 1 + sum(map(len, members)) + sum(map(len, members.values())) + _PUNCTUATION * len(members)
    if len(source) - shortest <= _PUNCTUATION:
        return None
    data, unseen, at, key = bytes(source), dict(members), 0, None
    while match := _KEY.match(data, at):
        value = unseen.pop(key := _text(match[1]), None)
        if value is None or not data.startswith(value, match.end()):
            return key
        at = match.end() + len(value)
    return None if _END.fullmatch(data, at) else key
