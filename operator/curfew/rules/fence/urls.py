"""Patterns of URLs, as policies and `network.allow` have them."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Place(NamedTuple):
    """A URL or a pattern, in parts."""

    scheme: str
    host: str
    # None is any.
    port: int | None
    path: str

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _DEFAULT_PORTS[self.scheme] else f"{host}:{self.port or '*'}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def is_glob(self) -> bool:
        return "*" in self.host

    def has_host_of(self, given: "Place") -> bool:
        return fnmatchcase(given.host, self.host) and self.port in (None, given.port)

    def has_origin_of(self, given: "Place") -> bool:
        return self.scheme == given.scheme and self.has_host_of(given)

    def covers(self, given: "Place") -> bool:
        """Part by part, so that a `*` in one part can never stand for another."""
        is_within = not self.path or (not climbs(given.path) and fnmatchcase(given.path, self.path))
        return self.has_origin_of(given) and is_within


@lru_cache(maxsize=1024)
def place_of(url: str) -> Place:
    """Raises ValueError."""
    parts = urlsplit(url)
    port = None if parts.netloc.endswith(":*") else parts.port or _DEFAULT_PORTS[parts.scheme]
    path = re.sub("//+", "/", unquote(parts.path)).rstrip("/")
    return Place(parts.scheme, (parts.hostname or "").removesuffix("."), port, path)


def climbs(path: str) -> bool:
    """Whether a server may take a part of it for a step, and so leave the path that matched."""
    steps = unquote(path).replace("\\", "/").split("/")
    return any(re.split("[;\0?#]", step)[0].strip() in (".", "..") for step in steps)
