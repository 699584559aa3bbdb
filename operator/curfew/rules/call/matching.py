"""Which entry of a manifest applies to a name."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

Item = TypeVar("Item")


def best_match(entries: Mapping[str, Item], name: str) -> Item | None:
    """The entry of that exact name, else the first whose glob matches."""
    if name in entries:
        return entries[name]
    return next((entry for pattern, entry in entries.items() if fnmatchcase(name, pattern)), None)
