"""Reads Secrets from their files or from memory, and keeps their values out of text that others see."""

import re
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path

from curfew.api.wire.plan import SecretKey, Value
from curfew.gateway.faults import Unreachable

_REDACTED = b"[redacted]"
# Anything shorter would be found in ordinary words.
_SHORTEST_SECRET = 6
# A Secret may also hold a user's name, a URL or an id, which a tool's result must keep. So both must fit.
_CREDENTIAL_NAME = re.compile(r".*(key|token|secret|password|auth|authorization|_pat)", re.IGNORECASE)
_CREDENTIAL = re.compile(r"(?!\d+$|/)[!#-\[\]-~]{16,}")


class Secrets:
    def __init__(self, source: Path | Mapping[str, bytes] | None) -> None:
        """A folder or a mapping, which has each as NAME/KEY."""
        self._source = source or {}
        self._known: deque[bytes] = deque(maxlen=512)
        self._credentials: deque[bytes] = deque(maxlen=64)

    def read(self, value: Value) -> str:
        """A Secret is read anew each time, so that a rotated one is used at once."""
        if not isinstance(value, SecretKey):
            return value
        try:
            source, name = self._source, f"{value.name}/{value.key}"
            content = (source / name).read_bytes() if isinstance(source, Path) else source[name]
            # Secrets made with `echo` or `--from-file` end in a newline that nobody means.
            text = content.decode().rstrip("\r\n")
        except (OSError, KeyError, UnicodeDecodeError) as error:
            raise Unreachable(f"the key {value.key} of the Secret {value.name} cannot be read as text") from error
        self.remember(text)
        return text

    def read_as(self, name: str, value: Value) -> str:
        """For a variable or a header, whose name tells whether it is a credential."""
        text = self.read(value)
        word = text.strip().rpartition(" ")[2]
        if _CREDENTIAL_NAME.fullmatch(name) and _CREDENTIAL.fullmatch(word) and word.encode() not in self._credentials:
            self._credentials.append(word.encode())
        return text

    def header(self, name: str, value: Value) -> str:
        text = self.read_as(name, value).strip()
        if not text.replace("\t", " ").isprintable():
            raise Unreachable(f"the value for the header {name} is not one line of text")
        return text

    def remember(self, secret: str) -> None:
        # A server that quotes `Bearer abc` back may quote only the `abc`.
        for form in (secret.encode(), secret.rpartition(" ")[2].encode()):
            if len(form) >= _SHORTEST_SECRET and form not in self._known:
                self._known.append(form)

    def redact(self, text: bytes) -> bytes:
        """For an error or a log, which can spare any Secret."""
        return _without(self._known, text)

    def redact_text(self, text: str) -> str:
        return self.redact(text.encode(errors="replace")).decode(errors="replace")

    def redact_credentials(self, message: bytes) -> bytes:
        """For a tool's message, which stays valid JSON."""
        return _without(self._credentials, message)


def _without(secrets: Iterable[bytes], text: bytes) -> bytes:
    for secret in secrets:
        if secret in text:
            text = text.replace(secret, _REDACTED)
    return text
