"""One message, and how other people's words may appear in it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from hashlib import sha256

_PLAIN_WORD = re.compile(r"[A-Za-z0-9_.*-]{1,253}")
# Chats make a link of anything like example.com, in code too.
_DOMAIN_DOT = re.compile(r"\.(?=[A-Za-z])")


class Topic(StrEnum):
    APPROVAL = "run.awaits_approval"
    HELD = "run.held"
    UNRESOLVED = "run.unresolved_write"
    ENDED = "run.ended_badly"
    QUOTA = "quota.nearly_spent"
    FOLDED = "notices.folded"


@dataclass(frozen=True, slots=True)
class Notice:
    id: str
    topic: Topic
    # The UID of its run or quota.
    about: str
    sentence: str
    commands: Sequence[str]
    data: Mapping[str, object] = field(default_factory=dict)

    @property
    def is_urgent(self) -> bool:
        """A run stands still until somebody answers."""
        return self.topic in (Topic.APPROVAL, Topic.HELD)

    @property
    def text(self) -> str:
        # A shell drops these quotes, so each command still works.
        commands = (_DOMAIN_DOT.sub("'.'", command) for command in self.commands)
        return "\n".join([self.sentence, *(f"`{command}`" for command in commands)])


def notice_id(*facts: object) -> str:
    """From facts alone, so that it is the same whoever sends it, and whenever."""
    return f"msg_{sha256(' '.join(map(str, facts)).encode()).hexdigest()[:32]}"


def plain(word: str | None) -> str | None:
    """Chats differ in how they escape, so a word that might need it is left out."""
    return word if word and _PLAIN_WORD.fullmatch(word) else None


def quoted(*names: str | None) -> str:
    """Names as a path, in a form in which no chat finds a mention, a link or markup."""
    path = "/".join(filter(None, map(plain, names)))
    return f"`{_DOMAIN_DOT.sub('[.]', path) or '?'}`"
