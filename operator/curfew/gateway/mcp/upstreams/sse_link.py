"""The HTTP transport of 2024-11-05: a GET stream, whose first event names the URL to POST to."""

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from curfew.gateway import sse
from curfew.gateway.faults import Fault, Unreachable
from curfew.gateway.mcp.jsonrpc import Message
from curfew.gateway.mcp.upstreams.base import HttpRefusal
from curfew.gateway.mcp.upstreams.http import raise_for_status, read_event
from curfew.gateway.network import Gate, Peer


class SseLink:
    def __init__(self, peer: Peer, response: aiohttp.ClientResponse, cookies: dict[str, str]) -> None:
        self._peer, self._response, self._cookies = peer, response, cookies
        self._lease = peer.network.buffers.lease()
        self._events = sse.read_events(response.content, sse.Parser(), self._lease)
        self._endpoint = peer.url
        self._unread: list[Message] = []

    @classmethod
    async def open(cls, peer: Peer) -> "SseLink":
        cookies: dict[str, str] = {}
        response = await peer.request("GET", CIMultiDict(Accept=sse.CONTENT_TYPE), cookies=cookies)
        try:
            await raise_for_status(peer, response)
        except HttpRefusal as refusal:
            raise Unreachable(f"{peer.label} answered HTTP {refusal.status} when asked for its SSE stream") from None
        link = cls(peer, response, cookies)
        try:
            await link._learn_endpoint()
        except BaseException:
            await link.close()
            raise
        return link

    async def send(self, body: bytes, gate: Gate | None = None) -> None:
        peer, url = self._peer, self._endpoint
        async with await peer.request(
            "POST", CIMultiDict(), body, url=url, gate=gate, cookies=self._cookies
        ) as response:
            await raise_for_status(peer, response)

    async def receive(self) -> Message:
        while not self._unread:
            if data := await self._next(b"message"):
                self._unread = read_event(data, self._peer)
        return self._unread.pop(0)

    async def close(self) -> None:
        self._response.close()
        self._lease.set(0)

    async def _learn_endpoint(self) -> None:
        named = (await self._next(b"endpoint")).decode(errors="replace")
        try:
            self._endpoint = self._peer.url.join(URL(named))
            is_same_server = self._endpoint.origin() == self._peer.url.origin()
        except ValueError:
            is_same_server = False
        if not is_same_server:
            raise Unreachable(f"{self._peer.label} names an endpoint on another server, which Curfew will not call")

    async def _next(self, name: bytes) -> bytes:
        try:
            async for event in self._events:
                if event.name == name:
                    return event.data
        except aiohttp.ClientError as error:
            raise self._peer.lost(error) from error
        raise Fault(f"{self._peer.label} ended its stream")
