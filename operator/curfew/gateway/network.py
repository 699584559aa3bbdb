"""The gateway's way out: to declared servers only, with their credentials, and never after a redirect."""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable, Mapping
from pathlib import Path

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from multidict import CIMultiDict
from yarl import URL

from curfew.api.text import clip, printable
from curfew.api.wire.plan import Value
from curfew.gateway.buffers import Buffers
from curfew.gateway.faults import Fault, Rejected, Unreachable
from curfew.gateway.secrets import Secrets
from curfew.proxies import proxy_for

# Below the 2 s after which the quickest servers drop an idle connection. A request that is sent into a
# closing connection is lost, and the gateway never sends one twice.
_KEEP_ALIVE = 1.5
# A NAT forgets a connection that is silent for minutes, as one is while a model thinks. macOS has the second name.
_TCP_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 6}
_MAX_COOKIES = 16
_MAX_ERROR_BODY_BYTES = 256 * 1024
# To leave in one write with its headers, a body is copied.
_MAX_JOINED_BYTES = 64 * 1024
_NOT_FORWARDED = frozenset(
    {
        *("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "upgrade"),
        *("host", "origin", "expect", "content-length", "transfer-encoding", "content-encoding", "accept-encoding"),
    }
)

# Asked just before a request's body leaves; False keeps it back.
Gate = Callable[[], bool]


def forwardable(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """The agent's headers, less those that are about its own connection to the gateway."""
    return CIMultiDict([(name, value) for name, value in headers.items() if name.lower() not in _NOT_FORWARDED])


class Network:
    def __init__(self, secrets: Secrets, ca_bundle: Path | None = None) -> None:
        self.secrets = secrets
        self.buffers = Buffers()
        tls: ssl.SSLContext | bool = True
        if ca_bundle:
            tls = ssl.create_default_context()
            tls.load_verify_locations(ca_bundle)
        self.session = aiohttp.ClientSession(
            # No pool limit and no timeout: a call waits for nothing but its own clocks.
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEP_ALIVE, ssl=tls, socket_factory=_probing_socket
            ),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Accept-Encoding": "identity", "User-Agent": "curfew"},
        )

    async def close(self) -> None:
        await self.session.close()


class Peer:
    """One declared server."""

    def __init__(self, network: Network, label: str, url: str, headers: Mapping[str, Value]) -> None:
        self.network, self.label, self.url = network, label, URL(url)
        self._headers = headers
        self._proxy = proxy_for(self.url)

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
            raise Unreachable(f"{self.label} at {self.url.raw_authority} cannot be reached: {_cause(error)}") from error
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
        return Fault(f"the connection to {self.label} was lost: {_cause(error)}")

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
        return self.network.secrets.redact(text.encode(errors="replace")).decode(errors="replace")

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


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_KEEPALIVE.items():
        if hasattr(socket, name):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return opened


def _keep_cookies(response: aiohttp.ClientResponse, cookies: dict[str, str]) -> None:
    for name, cookie in response.cookies.items():
        cookies.pop(name, None)
        is_wanted = cookie.value and cookie["max-age"] != "0" and cookie.coded_value.isprintable()
        if is_wanted and len(cookies) < _MAX_COOKIES:
            cookies[name] = cookie.coded_value


def _cause(error: Exception) -> str:
    """Never the error's own text, which can hold a URL's query or a proxy's password."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            detail = getattr(error.certificate_error, "verify_message", "not valid")
            return f"its certificate is not trusted ({detail}); see gateway.caBundle"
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
