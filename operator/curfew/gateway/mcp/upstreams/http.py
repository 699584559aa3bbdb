"""A Streamable HTTP server. Its sessions and the agent's ids pass through unchanged."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, closing

import aiohttp
from multidict import CIMultiDict

from curfew.gateway import sse
from curfew.gateway.buffers import Lease
from curfew.gateway.faults import BadAnswer, Fault, Rejected
from curfew.gateway.mcp.jsonrpc import PARSE_ERROR, Malformed, Message, RequestId, parse_all
from curfew.gateway.mcp.revisions import SESSION_HEADER
from curfew.gateway.mcp.upstreams.base import Addressing, HttpRefusal, Listener
from curfew.gateway.mcp.upstreams.cookies import SessionCookies
from curfew.gateway.network import Gate, Peer

_JSON = "application/json"
_JSON_LINES = ("application/x-ndjson", "application/jsonl")
_PASSED_BACK = ("mcp-", "retry-after", "www-authenticate", "allow")
_LEAST_RESUME_DELAY = 0.05
# A stream that ends this soon after its answer leaves a connection that can be used again.
_STREAM_END_TIMEOUT = 1.0


class HttpUpstream:
    is_process = False
    outlives_gateway = True

    def __init__(self, peer: Peer, cookies: SessionCookies) -> None:
        self._peer, self._cookies = peer, cookies

    def start(self) -> None:
        pass

    def wire_id(self, agents_id: RequestId) -> RequestId:
        return agents_id

    def hears_cancellation(self, route: Addressing) -> bool:
        return route.session is not None and route.era.notifies_on_http

    def is_prepared(self, request: Message, route: Addressing) -> bool:
        return True

    async def prepare(self, request: Message, route: Addressing) -> None:
        pass

    async def ask(
        self, request_id: RequestId, method: str, body: bytes, route: Addressing, listener: Listener
    ) -> Message:
        response = await self._send("POST", route, body, listener.sending)
        streaming = response.content_type == sse.CONTENT_TYPE
        listener.opened(_passed_back(response), streaming=streaming)
        if not streaming and (method == "subscriptions/listen" or response.content_type in _JSON_LINES):
            return await self._read_lines(response, request_id, listener)
        if not streaming:
            return await self._read_json(response, request_id, listener)
        while True:
            parser = sse.Parser()
            try:
                if answer := await self._read_stream(response, parser, request_id, listener):
                    return answer
                lost = Fault(f"{self._peer.label} ended its stream with no answer")
            except aiohttp.ClientError as error:
                lost = self._peer.lost(error)
            route = _resuming(route, parser, lost)
            response = await self._resume(route, parser, lost)

    async def tell(self, method: str | None, body: bytes, route: Addressing) -> None:
        _release_soon(await self._send("POST", route, body))

    async def listen(self, route: Addressing, listener: Listener) -> None:
        response = await self._send("GET", route)
        listener.opened(_passed_back(response), streaming=True)
        try:
            await self._read_stream(response, sse.Parser(), None, listener)
        except aiohttp.ClientError as error:
            raise self._peer.lost(error) from error

    async def end_session(self, route: Addressing) -> None:
        _release_soon(await self._send("DELETE", route))

    async def close(self) -> None:
        pass

    async def _send(
        self, verb: str, route: Addressing, body: bytes | None = None, gate: Gate | None = None
    ) -> aiohttp.ClientResponse:
        headers = route.headers.copy()
        headers["Accept"] = sse.CONTENT_TYPE if verb == "GET" else f"{_JSON}, {sse.CONTENT_TYPE}"
        cookies = self._cookies.of(route.session)
        response = await self._peer.request(verb, headers, body, gate=gate, cookies=cookies)
        if cookies or "Set-Cookie" in response.headers:
            self._cookies.keep(route.session or response.headers.get(SESSION_HEADER), cookies)
        await raise_for_status(self._peer, response)
        return response

    async def _read_json(self, response: aiohttp.ClientResponse, request_id: RequestId, listener: Listener) -> Message:
        try:
            with self._peer.network.buffers.lease() as lease:
                body = await lease.read(response.content, response.content_length)
        except aiohttp.ClientError as error:
            raise self._peer.lost(error) from error
        finally:
            response.release()
        if answer := _answer_among(read_messages(body, self._peer), request_id, listener):
            return answer
        raise BadAnswer(f"{self._peer.label} sent no answer with the request's id")

    async def _read_lines(self, response: aiohttp.ClientResponse, request_id: RequestId, listener: Listener) -> Message:
        """Some servers stream as JSON lines, and not as events."""
        try:
            with closing(response), self._peer.network.buffers.lease() as lease:
                async for line in _json_lines(response.content, lease):
                    if answer := _answer_among(read_event(line, self._peer), request_id, listener):
                        return answer
                    await asyncio.sleep(0)
        except aiohttp.ClientError as error:
            raise self._peer.lost(error) from error
        raise Fault(f"{self._peer.label} ended its stream with no answer")

    async def _read_stream(
        self, response: aiohttp.ClientResponse, parser: sse.Parser, request_id: RequestId | None, listener: Listener
    ) -> Message | None:
        try:
            async with aclosing(stream_messages(self._peer, response, parser)) as messages:
                async for message in messages:
                    if request_id is not None and _answers(message, request_id):
                        _release_soon(response)
                        return message
                    listener.hear(message)
        except BaseException:
            # Closing the stream is how a server without a session is cancelled.
            response.close()
            raise
        return None

    async def _resume(self, route: Addressing, parser: sse.Parser, lost: Fault) -> aiohttp.ClientResponse:
        await asyncio.sleep(max((parser.retry_ms or 0) / 1000, _LEAST_RESUME_DELAY))
        try:
            return await self._send("GET", route)
        except (Fault, HttpRefusal) as error:
            raise lost from error


def _resuming(route: Addressing, parser: sse.Parser, lost: Fault) -> Addressing:
    """A server that gave its events ids may close the stream, and answer on one that is resumed."""
    last_id = parser.last_id.decode(errors="replace") if parser.last_id else route.headers.get("Last-Event-ID")
    if not last_id or not last_id.isprintable() or not route.era.has_handshake:
        raise lost
    resumed = route.for_own("")
    resumed.headers["Last-Event-ID"] = last_id
    return resumed


async def raise_for_status(peer: Peer, response: aiohttp.ClientResponse) -> None:
    if response.status < 400:
        return
    async with response:
        body = await peer.error_body(response)
    headers = _passed_back(response)
    headers["Content-Type"] = response.headers.get("Content-Type", "text/plain")
    refusal = HttpRefusal(response.status, headers, body)
    if response.status < 500:
        raise refusal
    # Passing a 5xx on would crash some clients' whole session.
    raise Rejected(response.status, f"{peer.label} answered HTTP {response.status}", refusal.quote)


async def stream_messages(
    peer: Peer, response: aiohttp.ClientResponse, parser: sse.Parser
) -> AsyncGenerator[Message, None]:
    with peer.network.buffers.lease() as lease:
        async for event in sse.read_events(response.content, parser, lease):
            if event.name == b"message" and event.data:
                for message in read_event(event.data, peer):
                    yield message


def read_messages(data: bytes, peer: Peer) -> list[Message]:
    try:
        return parse_all(peer.network.secrets.redact_credentials(data))
    except Malformed as error:
        raise BadAnswer(f"{peer.label} sent something that is not JSON-RPC: {error}") from error


def read_event(data: bytes, peer: Peer) -> list[Message]:
    """A heartbeat, in JSON or as a word, holds no message. JSON that is broken may have been the answer."""
    try:
        return parse_all(peer.network.secrets.redact_credentials(data))
    except Malformed as error:
        is_broken = error.code == PARSE_ERROR and data.lstrip().startswith((b"{", b"["))
        return read_messages(data, peer) if is_broken else []


async def _json_lines(stream: aiohttp.StreamReader, lease: Lease) -> AsyncIterator[bytes]:
    pending = bytearray()
    while chunk := await stream.readany():
        pending += chunk
        lease.grow_to(len(pending))
        # One answer that is laid out over many lines is read whole.
        if b"\n" in chunk and not pending.startswith((b"{\n", b"{\r")):
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield bytes(line)
    yield bytes(pending)


def _answer_among(messages: list[Message], request_id: RequestId, listener: Listener) -> Message | None:
    for message in messages:
        if _answers(message, request_id):
            return message
        listener.hear(message)
    return None


def _answers(message: Message, request_id: RequestId) -> bool:
    """A server that could not read a request answers it with no id."""
    return message.is_answer and message.id in (request_id, None)


def _passed_back(response: aiohttp.ClientResponse) -> CIMultiDict[str]:
    return CIMultiDict([item for item in response.headers.items() if item[0].lower().startswith(_PASSED_BACK)])


def _release_soon(response: aiohttp.ClientResponse) -> None:
    if response.content.is_eof():
        response.release()
    else:
        asyncio.get_running_loop().call_later(_STREAM_END_TIMEOUT, response.release)
