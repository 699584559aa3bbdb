"""The gateway's way out: to declared servers only, with their credentials, and never after a redirect."""

import asyncio
import os
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property, partial
from pathlib import Path

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from aiohttp.client_proto import ResponseHandler
from multidict import CIMultiDict
from yarl import URL

from curfew import tunnels
from curfew.api.text import clip, printable
from curfew.api.wire.plan import Value
from curfew.gateway.buffers import Buffers
from curfew.gateway.faults import Fault, Rejected, Unreachable
from curfew.gateway.relay_link import RelayLink
from curfew.gateway.secrets import Secrets
from curfew.proxies import proxy_for
from curfew.tunnels import NoRoute

# Below the 2 s after which the quickest servers drop an idle connection. A request that is sent into a
# closing connection is lost, and the gateway never sends one twice.
_KEEP_ALIVE = 1.5
_MAX_COOKIES = 16
_MAX_ERROR_BODY_BYTES = 256 * 1024
# To leave in one write with its headers, a body is copied.
_MAX_JOINED_BYTES = 64 * 1024
HOP_BY_HOP = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
# Some servers take these in place of the method, the path or the host that was allowed.
OVERRIDES = frozenset(
    {
        *("x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"),
        *("x-forwarded-host", "x-forwarded-prefix", "x-host", "forwarded"),
    }
)
_NOT_FORWARDED = HOP_BY_HOP | {"host", "origin", "expect", "content-length", "content-encoding", "accept-encoding"}

# Asked just before a request's body leaves; False keeps it back.
Gate = Callable[[], bool]


def forwardable(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """The agent's headers, less those that are about its own connection to the gateway."""
    return CIMultiDict([(name, value) for name, value in headers.items() if name.lower() not in _NOT_FORWARDED])


class Network:
    def __init__(self, secrets: Secrets, ca_bundle: Path | None = None, relay: RelayLink | None = None) -> None:
        self.secrets, self.relay, self._ca_bundle = secrets, relay, ca_bundle
        self.buffers = Buffers()
        self.dial = relay.dial if relay else tunnels.dial
        # No pool limit and no timeout: a call waits for nothing but its own clocks.
        self.session = aiohttp.ClientSession(
            connector=self.connector(must_be_public=False) if relay else self._own_connector(),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Accept-Encoding": "identity", "User-Agent": "curfew"},
        )

    @cached_property
    def trust(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self._ca_bundle:
            context.load_verify_locations(self._ca_bundle)
        return context

    def connector(self, *, must_be_public: bool) -> aiohttp.BaseConnector:
        """One whose connections are made by `dial`."""
        return _DialingConnector(partial(self.dial, must_be_public=must_be_public), self.trust)

    async def close(self) -> None:
        await self.session.close()

    def _own_connector(self) -> aiohttp.BaseConnector:
        # aiohttp has loaded the public authorities already.
        tls = self.trust if self._ca_bundle else True
        return aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_KEEP_ALIVE, ssl=tls, socket_factory=tunnels.probing_socket
        )


class _DialingConnector(aiohttp.BaseConnector):
    def __init__(self, dial: Callable[[URL], Awaitable[socket.socket]], trust: ssl.SSLContext) -> None:
        super().__init__(limit=0, keepalive_timeout=_KEEP_ALIVE)
        self._dial, self._trust = dial, trust

    async def _create_connection(self, req: aiohttp.ClientRequest, traces: object, timeout: object) -> ResponseHandler:
        tls, name = (self._trust, req.url.raw_host) if req.is_ssl() else (None, None)
        connection = await self._dial(req.url)
        try:
            return (await self._loop.create_connection(self._factory, sock=connection, ssl=tls, server_hostname=name))[
                1
            ]
        except ssl.SSLCertVerificationError as error:
            raise NoRoute(_untrusted(error)) from error
        except OSError as error:
            raise NoRoute("the TLS handshake failed") from error


class Peer:
    """One declared server."""

    def __init__(
        self, network: Network, label: str, url: str, headers: Mapping[str, Value], *, is_direct: bool = False
    ) -> None:
        """`is_direct` is for a server on the node, which no proxy could reach."""
        self.network, self.label, self.url = network, label, URL(url)
        self._headers = headers
        self._proxy = None if network.relay or is_direct else proxy_for(self.url)

    async def request(
        self,
        method: str,
        headers: CIMultiDict[str],
        body: bytes | None = None,
        *,
        url: URL | None = None,
        gate: Gate | None = None,
        cookies: dict[str, str] | None = None,
    ) -> aiohttp.ClientResponse:
        """Send once, and return when the response's headers are in. The caller releases it. Raises Fault.

        `cookies` are sent, and then brought up to date from the response.
        """
        assert url is None or url.origin() == self.url.origin()
        await self._authorize(headers)
        if cookies:
            headers["Cookie"] = "; ".join([*headers.getall("Cookie", ()), *map("=".join, cookies.items())])
        payload = None if body is None else _GatedBody(body, gate)
        try:
            response = await self.network.session.request(
                method, url or self.url, headers=headers, data=payload, proxy=self._proxy, allow_redirects=False
            )
        except (aiohttp.ClientError, OSError) as error:
            if payload and payload.was_sent:
                raise self.lost(error) from error
            raise Unreachable(
                f"{self.label} at {self.url.raw_authority} cannot be reached: {cause_of(error)}"
            ) from error
        if 300 <= response.status < 400:
            response.close()
            target = clip(printable(response.headers.get("Location", "").partition("?")[0]), 200)
            raise Rejected(
                response.status,
                f"{self.label} redirects to {self.redact(target)}, and Curfew follows no redirect; "
                "write the final URL in the manifest",
            )
        if cookies is not None and "Set-Cookie" in response.headers:
            _keep_cookies(response, cookies)
        return response

    def lost(self, error: Exception) -> Fault:
        return Fault(f"the connection to {self.label} was lost: {cause_of(error)}")

    async def error_body(self, response: aiohttp.ClientResponse) -> bytes:
        """An error's body may quote the credentials that it complains of."""
        try:
            body = await response.content.readexactly(_MAX_ERROR_BODY_BYTES)
        except asyncio.IncompleteReadError as whole:
            body = whole.partial
        except aiohttp.ClientError:
            body = b""
        return self.network.secrets.redact(body)

    def redact(self, text: str) -> str:
        return self.network.secrets.redact_text(text)

    async def _authorize(self, headers: CIMultiDict[str]) -> None:
        for name, value in self._headers.items():
            headers[name] = self.network.secrets.header(name, value)


class _GatedBody(aiohttp.BytesPayload):
    """Tells "never sent" from "maybe done": connecting takes time, and a call can end meanwhile."""

    def __init__(self, body: bytes, gate: Gate | None) -> None:
        # Given nothing, aiohttp would warn of a large body; it is written below, in one piece, on purpose.
        super().__init__(b"", content_type="application/json")
        self._value, self._size, self._gate = body, len(body), gate
        self.was_sent = False

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        if self._gate and not self._gate():
            raise ConnectionAbortedError("the call has ended")
        self.was_sent = True
        if len(self._value) > _MAX_JOINED_BYTES:
            writer.send_headers()
        await writer.write(self._value)


def _keep_cookies(response: aiohttp.ClientResponse, cookies: dict[str, str]) -> None:
    for name, cookie in response.cookies.items():
        cookies.pop(name, None)
        is_wanted = cookie.value and cookie["max-age"] != "0" and cookie.coded_value.isprintable()
        if is_wanted and len(cookies) < _MAX_COOKIES:
            cookies[name] = cookie.coded_value


def cause_of(error: Exception) -> str:
    """Never the error's own text, which can hold a URL's query or a proxy's password."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return _untrusted(error.certificate_error)
        case NoRoute():
            return str(error)
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorDNSError():
            return "its name does not resolve"
        case aiohttp.ClientProxyConnectionError():
            return "the proxy cannot be reached"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered HTTP {error.status}"
        case aiohttp.ClientResponseError():
            return "what it sent is not HTTP"
        case OSError(errno=int(code)) if code > 0:
            return os.strerror(code).lower()
    return "it closed the connection"


def _untrusted(error: Exception) -> str:
    return f"its certificate is not trusted ({getattr(error, 'verify_message', 'not valid')}); see gateway.caBundle"
