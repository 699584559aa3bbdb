"""A JSON object that is skimmed and never built: a conversation in memory is many times its size in JSON."""

import json
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.text import clip
from curfew.api.wire.base import encode
from curfew.rules.dialects.keys import fold, repeated_key

_MAX_SETTING_BYTES = 64 * 1024
_MAX_COUNT = 2**31
_MAX_KEYS = 1000

# The way to a member: names of objects' members, and positions in lists.
Path = tuple[str | int, ...]

_members = msgspec.json.Decoder(dict[str, Raw]).decode
_elements = msgspec.json.Decoder(list[Raw]).decode
_value = msgspec.json.Decoder().decode
# For the names that dialects ask for, which are few.
_folded = cache(fold)


class BadRequest(Exception):
    """The request is no call that Curfew could send. The text quotes no value of it."""


class Document:
    """What is not an object reads as an empty one, since judging a request's shape is the provider's job.

    It raises BadRequest wherever a server could read something else: for a key that is given twice, in one spelling
    or two, and for a name that is asked for and is there in another spelling.
    """

    __slots__ = ("_keys", "is_changed", "members")

    def __init__(self, raw: Raw | None) -> None:
        self.members: dict[str, Raw] = {}
        self.is_changed = False
        # As they were sent, by their folded form.
        self._keys: dict[str, str] = {}
        if raw is not None and _begins_with(raw, b"{"):
            self._read(raw)

    @classmethod
    def of_body(cls, body: bytes) -> "Document":
        document = cls(None)
        try:
            document._read(body)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BadRequest(f"the body must be a JSON object ({error})") from error
        return document

    def _read(self, source: bytes | Raw) -> None:
        self.members = members = _members(source)
        if len(members) > _MAX_KEYS:
            raise BadRequest(f"the body, and each of its messages and tools, may have {_MAX_KEYS} keys at most")
        for key in members:
            if (first := self._keys.setdefault(fold(key), key)) is not key:
                raise BadRequest(f"{quoted(first)} is given twice, as {quoted(key)} too. Send one of them")
        if (repeated := repeated_key(source, members)) is not None:
            raise BadRequest(f"{quoted(repeated)} is given twice. Send it once")

    def check_spelling(self, names: Collection[str]) -> None:
        """For those who read `members` themselves."""
        for name in names:
            if (key := self._keys.get(_folded(name))) is not None and key not in names:
                raise BadRequest(f"some servers take {quoted(key)} for {quoted(name)}. Write that, or leave it out")

    def _find(self, name: str) -> Raw | None:
        if (raw := self.members.get(name)) is None and _folded(name) in self._keys:
            self.check_spelling((name,))
        return raw

    def __contains__(self, name: str) -> bool:
        """Whether it is there, and neither null nor empty."""
        raw = self._find(name)
        return raw is not None and (len(raw) > 4 or bytes(raw) not in (b"null", b"[]", b"{}", b'""'))

    def get(self, name: str) -> Any:
        """A setting, which is small."""
        if (raw := self._find(name)) is None:
            return None
        if len(raw) > _MAX_SETTING_BYTES:
            raise BadRequest(f"{name} may have {_MAX_SETTING_BYTES // 1024} KiB at most")
        try:
            return _value(raw)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BadRequest(f"{name} cannot be read ({error})") from error

    def text(self, name: str) -> str:
        return value if isinstance(value := self.get(name), str) else ""

    def flag(self, name: str) -> bool:
        """Servers disagree on what `"false"` or `1` means."""
        if not isinstance(value := self.get(name), bool | None):
            raise BadRequest(f"{name} must be true or false")
        return bool(value)

    def count(self, name: str) -> int | None:
        if (value := self.get(name)) is None:
            return None
        if type(value) not in (int, float) or value % 1 or value > _MAX_COUNT:
            raise BadRequest(f"{name} must be a whole number, {_MAX_COUNT} at most")
        return int(value)

    def raw(self, name: str) -> bytes:
        return bytes(self._find(name) or b"")

    def object(self, name: str) -> "Document":
        return Document(self._find(name))

    def objects(self, name: str) -> Iterator["Document"]:
        return map(Document, elements(self._find(name)))

    def keys_of(self, name: str) -> Collection[str]:
        """For an object of the user's own, which may have any keys."""
        return _members(raw) if (raw := self._find(name)) is not None and _begins_with(raw, b"{") else ()

    def set(self, name: str, value: Any) -> None:
        if isinstance(value, list):
            value = [one.members if isinstance(one, Document) else one for one in value]
        raw = Raw(encode(value.members if isinstance(value, Document) else value))
        self.is_changed |= raw != self.members.get(name)
        self.members[name] = raw

    def remove(self, name: str) -> None:
        self.is_changed |= self.members.pop(name, None) is not None

    def count_at(self, path: Path) -> int | None:
        inner, rest = self, path
        while len(rest) > 1:
            if inner._find(str(rest[0])) is None:
                return None
            inner, rest = inner._step(rest)
        return inner.count(str(rest[0]))

    def put(self, path: Path, count: int | None) -> None:
        """None removes it."""
        name = str(path[0])
        if len(path) == 1:
            return self.remove(name) if count is None else self.set(name, count)
        inner, rest = self._step(path)
        inner.put(rest, count)
        if isinstance(position := path[1], int):
            siblings = elements(self._find(name))
            return self.set(name, [*siblings[:position], inner, *siblings[position + 1 :]])
        return self.set(name, inner)

    def _step(self, path: Path) -> tuple["Document", Path]:
        if isinstance(position := path[1], int):
            return Document(elements(self._find(str(path[0])))[position]), path[2:]
        return self.object(str(path[0])), path[1:]

    def encode(self) -> bytes:
        return encode(self.members)


def quoted(key: str) -> str:
    return json.dumps(clip(key, 64))


def _begins_with(raw: Raw, character: bytes) -> bool:
    return memoryview(raw)[:1] == character


def elements(raw: Raw | None) -> list[Raw]:
    """A list's elements. Anything else stands for a list of itself."""
    if raw is None:
        return []
    return _elements(raw) if _begins_with(raw, b"[") else [raw]
