"""What the gateway needs of a way to an MCP server."""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Protocol
from uuid import uuid4

from multidict import CIMultiDict

from curfew.api.text import clip, printable
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.jsonrpc import Message, RequestId
from curfew.gateway.mcp.revisions import (
    CAPABILITIES_KEY,
    REVISION_HEADER,
    REVISION_KEY,
    SESSION_HEADER,
    TASKS_EXTENSION,
    Era,
    era_of,
)

# Starts the gateway's own request ids and progress tokens. It differs after a restart, so that nothing
# meant for the gateway before is taken for an answer.
OWN_PREFIX = f"curfew-{uuid4().hex[:8]}-"
_serial = count(1)


def own_id() -> str:
    return f"{OWN_PREFIX}{next(_serial)}"


@dataclass(slots=True)
class Addressing:
    """Whose a message is, and in which revision."""

    session: str | None = None
    revision: str | None = None
    # The agent's, to pass on.
    headers: CIMultiDict[str] = field(default_factory=CIMultiDict)

    @property
    def era(self) -> Era:
        return era_of(self.revision)

    def for_own(self, method: str, name: str | None = None) -> "Addressing":
        """The route for a message of the gateway's own on behalf of this one."""
        headers = CIMultiDict([item for item in self.headers.items() if not _describes_one_request(item[0])])
        if self.session:
            headers[SESSION_HEADER] = self.session
        if self.revision:
            headers[REVISION_HEADER] = self.revision
        if not self.era.has_handshake:
            headers["Mcp-Method"] = method
            if name:
                headers["Mcp-Name"] = _header_text(name)
        return Addressing(self.session, self.revision, headers)

    def own_params(self, **params: Any) -> dict[str, Any]:
        if self.era.has_handshake:
            return params
        capabilities: dict[str, Any] = {"extensions": {TASKS_EXTENSION: {}}}
        return params | {"_meta": {REVISION_KEY: self.revision, CAPABILITIES_KEY: capabilities}}


def _describes_one_request(header: str) -> bool:
    return header.lower().startswith(("mcp-method", "mcp-name", "mcp-param-", "curfew-"))


def text_of_header(value: str) -> str:
    if value.startswith("=?base64?") and value.endswith("?="):
        with suppress(ValueError):
            return base64.b64decode(value[9:-2], validate=True).decode()
    return value


def _header_text(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


@dataclass
class HttpRefusal(Exception):
    """A 4xx. Clients read the server's revision and their session's fate from it, so it is passed on as it is."""

    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def quote(self) -> str:
        return printable(clip(self.body.decode(errors="replace"), 200))


class Listener:
    """Hears what comes back for one request before its answer. This one ignores it all."""

    @property
    def is_awaited(self) -> bool:
        """Whether a call of the agent's waits for the answer."""
        return False

    def sending(self) -> bool:
        """The request is about to leave. False keeps it back."""
        return True

    def opened(self, headers: Mapping[str, str], *, streaming: bool) -> None:
        """The server has begun to answer."""

    def hear(self, message: Message) -> None:
        """A notification or request on the request's own stream."""


# Hears a message that came on no request's stream, with the session that it came in, if that is known.
Stray = Callable[[Message, str | None], None]


class Upstream(Protocol):
    # Whether all of the agent's sessions talk to one process, which takes time to start.
    is_process: bool
    # Whether the server's sessions, and so its work, go on when the gateway dies.
    outlives_gateway: bool

    def start(self) -> None:
        """Let the server start while the agent does."""

    def wire_id(self, agents_id: RequestId) -> RequestId:
        """The id under which the server gets a request."""

    def hears_cancellation(self, route: Addressing) -> bool:
        """Whether the server obeys the notification, and so can say how it ended. If not, it obeys a disconnect."""

    def is_prepared(self, request: Message, route: Addressing) -> bool:
        """Whether `prepare` would have nothing to wait for."""

    async def prepare(self, request: Message, route: Addressing) -> None:
        """Make the server ready for this request. Raises Fault."""

    async def ask(
        self, request_id: RequestId, method: str, body: bytes, route: Addressing, listener: Listener
    ) -> Message:
        """Send a request, once, and return its answer. Raises Fault or HttpRefusal."""

    async def tell(self, method: str | None, body: bytes, route: Addressing) -> None:
        """Send a notification, or an answer to the server. Raises Fault or HttpRefusal."""

    async def listen(self, route: Addressing, listener: Listener) -> None:
        """Hold a session's GET stream open. Raises Fault or HttpRefusal."""

    async def end_session(self, route: Addressing) -> None:
        """Raises Fault or HttpRefusal."""

    async def close(self) -> None:
        """The run is over."""


async def ask_about_task(upstream: Upstream, route: Addressing, method: str, task_id: str) -> Message:
    request_id = own_id()
    body = jsonrpc.request(request_id, method, route.own_params(taskId=task_id))
    return await upstream.ask(request_id, method, body, route.for_own(method, task_id), Listener())


async def notify_cancelled(upstream: Upstream, route: Addressing, request_id: RequestId, reason: str) -> None:
    if upstream.is_process or route.era.notifies_on_http:
        method = "notifications/cancelled"
        body = jsonrpc.notification(method, {"requestId": request_id, "reason": reason})
        await upstream.tell(method, body, route.for_own(method))
