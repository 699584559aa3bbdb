"""Each session's cookies, by which a load balancer finds the replica that knows the session."""

from contextlib import suppress
from pathlib import Path

import msgspec

from curfew.files import replace_file

MAX_SESSIONS = 1024


class SessionCookies:
    def __init__(self, path: Path) -> None:
        """In a file too, since sessions outlive a restart of the gateway."""
        self._path = path
        self._sessions = msgspec.json.decode(path.read_bytes(), type=dict[str, dict[str, str]]) if path.exists() else {}

    def of(self, session: str | None) -> dict[str, str]:
        return dict(self._sessions.get(session or "", ()))

    def keep(self, session: str | None, cookies: dict[str, str]) -> None:
        before = self._sessions.pop(session or "", {})
        if cookies and (session or "").isascii():
            self._sessions[session or ""] = cookies
        if len(self._sessions) > MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        # Some balancers give a new value with each answer. Any of them leads to the same replica.
        if cookies.keys() != before.keys():
            with suppress(OSError):
                replace_file(self._path, self._sessions)
