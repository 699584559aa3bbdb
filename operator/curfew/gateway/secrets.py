"""Reads Secrets from their files or from memory, and keeps their values out of text that others see."""

from collections import deque
from collections.abc import Mapping
from pathlib import Path

from curfew.api.wire.plan import SecretKey, Value
from curfew.gateway.faults import Unreachable

_REDACTED = b"[redacted]"
# Anything shorter would be found in ordinary words.
_SHORTEST_SECRET = 6


class Secrets:
    def __init__(self, source: Path | Mapping[str, bytes] | None) -> None:
        """A folder or a mapping, which has each as NAME/KEY."""
        self._source = source or {}
        self._known: deque[bytes] = deque(maxlen=512)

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

    def header(self, name: str, value: Value) -> str:
        text = self.read(value).strip()
        if not text.replace("\t", " ").isprintable():
            raise Unreachable(f"the value for the header {name} is not one line of text")
        return text

    def remember(self, secret: str) -> None:
        # A server that quotes `Bearer abc` back may quote only the `abc`.
        for form in (secret.encode(), secret.rpartition(" ")[2].encode()):
            if len(form) >= _SHORTEST_SECRET and form not in self._known:
                self._known.append(form)

    def redact(self, text: bytes) -> bytes:
        for secret in self._known:
            text = text.replace(secret, _REDACTED)
        return text
