"""What a person is shown of an HTTP request that needs approval."""

import re
from collections.abc import Iterable
from hashlib import sha256

from curfew.rules.call.questions import MAX_READ_BYTES, TOO_LONG, CannotBeShown, read_json
from curfew.rules.fence.urls import Place

# Git sends this before a large push, to learn whether it must log in. It names no ref, so the gateway answers it.
EMPTY_PUSH = b"0000"

# These say only who asks, and in what form the answer should come.
_ROUTINE = {"accept", "accept-encoding", "accept-language", "content-length", "git-protocol", "user-agent"}
_SECRET = re.compile("auth|cookie|credential|key|password|secret|signature|token")
_LENGTH = re.compile(rb"[0-9a-f]{4}")


def is_push(method: str, url: Place) -> bool:
    return method == "POST" and url.path.endswith("/git-receive-pack")


def describe(url: str, headers: Iterable[tuple[str, str]], body: bytes, *, is_a_push: bool) -> dict[str, object]:
    """`url` has its query. Raises CannotBeShown."""
    lines, is_json = [], False
    for name, value in headers:
        is_json |= name.lower() == "content-type" and "json" in value.lower()
        if name.lower() not in _ROUTINE:
            lines.append(f"{name}: {'(hidden)' if _SECRET.search(name.lower()) else value}")
    description: dict[str, object] = {"url": url, "headers": lines} if lines else {"url": url}
    if is_a_push:
        return description | _push(body)
    if body:
        description["body"] = read_json(body) if is_json else _text(body)
    return description


def _push(body: bytes) -> dict[str, object]:
    """Git's lines, each after its length, and then a pack. The commits' ids in the lines vouch for what that holds."""
    lines, capabilities, at = list[str](), list[str](), 0
    while at < len(body) and not body.startswith(b"PACK", at):
        if at > MAX_READ_BYTES:
            raise CannotBeShown(TOO_LONG)
        size = int(body[at : at + 4], 16) if _LENGTH.match(body, at) else -1
        if size and not 4 < size <= len(body) - at:
            raise CannotBeShown("its body is no git push")
        if size:
            line, *wanted = _text(body[at + 4 : at + size]).removesuffix("\n").split("\0")
            lines.append(line)
            capabilities += map(str.strip, wanted)
        at += size or 4
    pack = memoryview(body)[at:]
    digest = {"pack": {"bytes": len(pack), "sha256": sha256(pack).hexdigest()}} if pack else {}
    return {"updates": lines, "capabilities": " ".join(capabilities), **digest}


def _text(body: bytes) -> str:
    if len(body) > MAX_READ_BYTES:
        raise CannotBeShown(TOO_LONG)
    try:
        return body.decode()
    except UnicodeDecodeError:
        raise CannotBeShown("its body is not text") from None
