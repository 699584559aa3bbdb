"""A JSON object that is skimmed and never built: a conversation in memory is many times its size in JSON."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from curfew.api.wire.base import encode

_MAX_SETTING_BYTES = 64 * 1024
_MAX_COUNT = 2**31

_members = msgspec.json.Decoder(dict[str, Raw]).decode
_elements = msgspec.json.Decoder(list[Raw]).decode


class BadRequest(Exception):
    """The request is no call that Curfew could send. The text quotes nothing of it."""


class Document:
    """What is not an object reads as an empty one, since judging a request's shape is the provider's job."""

    def __init__(self, raw: Raw | None) -> None:
        self.members = _members(raw) if raw is not None and _begins_with(raw, b"{") else {}
        self.is_changed = False

    @classmethod
    def of_body(cls, body: bytes) -> "Document":
        document = cls(None)
        try:
            document.members = _members(body)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BadRequest(f"the body must be a JSON object ({error})") from error
        return document

    def __contains__(self, name: str) -> bool:
        """Whether it is there, and neither null nor empty."""
        raw = self.members.get(name)
        return raw is not None and (len(raw) > 4 or bytes(raw) not in (b"null", b"[]", b"{}", b'""'))

    def get(self, name: str) -> Any:
        """A setting, which is small."""
        if (raw := self.members.get(name)) is None:
            return None
        if len(raw) > _MAX_SETTING_BYTES:
            raise BadRequest(f"{name} may have {_MAX_SETTING_BYTES // 1024} KiB at most")
        try:
            return msgspec.json.decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BadRequest(f"{name} cannot be read ({error})") from error

    def text(self, name: str) -> str:
        return value if isinstance(value := self.get(name), str) else ""

    def count(self, name: str) -> int | None:
        if (value := self.get(name)) is None:
            return None
        if type(value) not in (int, float) or value % 1 or value > _MAX_COUNT:
            raise BadRequest(f"{name} must be a whole number, {_MAX_COUNT} at most")
        return int(value)

    def raw(self, name: str) -> bytes:
        return bytes(self.members.get(name) or b"")

    def object(self, name: str) -> "Document":
        return Document(self.members.get(name))

    def objects(self, name: str) -> Iterator["Document"]:
        return map(Document, elements(self.members.get(name)))

    def set(self, name: str, value: Any) -> None:
        if isinstance(value, list):
            value = [one.members if isinstance(one, Document) else one for one in value]
        raw = Raw(encode(value.members if isinstance(value, Document) else value))
        self.is_changed |= raw != self.members.get(name)
        self.members[name] = raw

    def remove(self, name: str) -> None:
        self.is_changed |= self.members.pop(name, None) is not None

    def lower(self, name: str, most: int) -> None:
        """To some servers a cap of 0 or -1 means none."""
        given = self.count(name)
        if given is None or not 0 < given <= most:
            self.set(name, most)

    def encode(self) -> bytes:
        return encode(self.members)


def _begins_with(raw: Raw, character: bytes) -> bool:
    return memoryview(raw)[:1] == character


def elements(raw: Raw | None) -> list[Raw]:
    """A list's elements. Anything else stands for a list of itself."""
    if raw is None:
        return []
    return _elements(raw) if _begins_with(raw, b"[") else [raw]
