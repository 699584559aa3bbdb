"""Forwards one HTTP request as a call. Only headers are changed, and bodies stream unless a person must see them."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from hashlib import blake2b
from types import SimpleNamespace

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from curfew.api.codes import Kind, Outcome, Reason, Semantics
from curfew.api.wire.plan import NetworkEntryPlan
from curfew.gateway.buffers import Lease
from curfew.gateway.call import Calls
from curfew.gateway.call.call import Call
from curfew.gateway.faults import Fault, Unreachable
from curfew.gateway.fence.passage import carry, explanation, unreachable
from curfew.gateway.network import HOP_BY_HOP, OVERRIDES, Network, cause_of
from curfew.rules.call import lifecycle
from curfew.rules.call.admission import CallRequest, Refusal
from curfew.rules.call.lifecycle import COMPLETED, TOOL_ERROR, Ending, Event
from curfew.rules.call.questions import CannotBeShown
from curfew.rules.fence.entries import Fence, Match, request_for
from curfew.rules.fence.shown_requests import EMPTY_PUSH, describe, is_push
from curfew.rules.fence.urls import Place, place_of
from curfew.tunnels import MAX_HEAD_BYTES, NoRoute

# Up to this size, a write's body is read first, so that the retry guard knows it again.
MAX_GUARDED_BYTES = 256 * 1024
_NOT_SENT = HOP_BY_HOP | OVERRIDES | {"host", "expect"}
_AUTOMATIC = "Accept", "Accept-Encoding", "Content-Type", "User-Agent"


class Requests:
    def __init__(self, fence: Fence, calls: Calls, network: Network) -> None:
        self._fence, self._calls, self._secrets = fence, calls, network.secrets
        self._buffers = network.buffers
        gate = aiohttp.TraceConfig()
        gate.on_request_headers_sent.append(_ask_before_sending)
        # Apart, so that a glob never gets a connection that was made to a private address.
        self._sessions = {
            must_be_public: aiohttp.ClientSession(
                connector=network.connector(must_be_public=must_be_public),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=_AUTOMATIC,
                auto_decompress=False,
                requote_redirect_url=False,
                max_field_size=MAX_HEAD_BYTES,
                trace_configs=[gate],
            )
            for must_be_public in (True, False)
        }

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def handle(self, origin: Place | None, request: web.BaseRequest) -> web.StreamResponse:
        """`origin` is what its connection was opened for. With none, the request has the whole URL."""
        try:
            url, place, host = _destination(origin, request)
        except (ValueError, KeyError):
            raise web.HTTPBadRequest(
                text="Curfew: this is a proxy, and the request names no http or https URL"
            ) from None
        verdict = self._fence.for_request(request.method, place)
        if host != place._replace(path="") and isinstance(verdict, Match):
            verdict = Refusal(Reason.NOT_ALLOWED, f"its Host header does not name {place.authority}")
        if "Expect" in request.headers and isinstance(verdict, Match):
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        wanted = request_for(request.method, place, verdict)
        with self._buffers.lease() as lease:
            if isinstance(verdict, Match) and verdict.approval:
                body = await _read_to_show(request, url, place, verdict.entry, wanted, lease)
                if body == EMPTY_PUSH and is_push(request.method, place):
                    return web.Response(content_type="application/x-git-receive-pack-result")
            else:
                body = await _read_to_guard(request, wanted)
            if body is not None and len(body) <= MAX_GUARDED_BYTES and wanted.semantics is Semantics.NON_IDEMPOTENT:
                wanted.fingerprint = blake2b(f"{request.method} {url}\n".encode() + body, digest_size=16).hexdigest()
            return await self._carry(request, wanted, url, verdict, body)

    async def _carry(
        self, request: web.BaseRequest, wanted: CallRequest, url: URL, verdict: Match | Refusal, body: bytes | None
    ) -> web.StreamResponse:
        response = web.StreamResponse()
        wanted.trace = request.headers
        call = await carry(self._calls, wanted, partial(self._forward, request, url, verdict, body, response))
        if not response.prepared:
            return explanation(call)
        if call.explanation and not response.get("is_whole") and request.transport:
            request.transport.abort()  # Else the client might take the part for the whole.
        return response

    async def _forward(
        self,
        request: web.BaseRequest,
        url: URL,
        match: Match | Refusal,
        body: bytes | None,
        response: web.StreamResponse,
        call: Call,
    ) -> None:
        assert isinstance(match, Match)
        headers = _without(request.headers, _NOT_SENT)
        headers.update(self._credentials(match.entry))
        data: AsyncIterator[bytes] | bytes | None = body or None
        if body is None and request.body_exists:
            data = _upload(request.content.iter_any(), call)
        elif body and len(body) > MAX_GUARDED_BYTES:
            data = _upload(_slices(body), call)
        try:
            async with self._sessions[match.must_be_public].request(
                request.method, url, headers=headers, data=data, allow_redirects=False, trace_request_ctx={"call": call}
            ) as answer:
                await self._pass_on(answer, request, response, call)
        except NoRoute as error:
            raise unreachable(str(url), match, error) from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if call.evidence.state is lifecycle.State.UNSENT:
                raise Unreachable(f"{url.raw_authority} cannot be reached: {cause_of(error)}") from error
            raise Fault(f"the connection to {url.raw_authority} was lost: {cause_of(error)}") from error

    async def _pass_on(
        self, answer: aiohttp.ClientResponse, request: web.BaseRequest, response: web.StreamResponse, call: Call
    ) -> None:
        response.set_status(answer.status, self._secrets.redact_text(answer.reason or ""))
        for name, value in _without(answer.headers, HOP_BY_HOP).items():
            response.headers.add(name, self._secrets.redact_text(value))
        await response.prepare(request)
        call.traffic()
        chunk = b""
        while not answer.content.at_eof():
            await response.write(chunk)
            chunk = await answer.content.readany()
            call.traffic()
        # Before the last bytes, on which the client may hang up.
        response["is_whole"] = True
        _conclude(call, answer.status)
        await response.write_eof(chunk)

    def _credentials(self, entry: NetworkEntryPlan) -> dict[str, str]:
        headers = {name: self._secrets.header(name, value) for name, value in entry.headers.items()}
        if entry.password:
            headers["Authorization"] = aiohttp.encode_basic_auth(
                entry.username or "", self._secrets.read(entry.password)
            )
            self._secrets.remember(headers["Authorization"])
        return headers


def _destination(origin: Place | None, request: web.BaseRequest) -> tuple[URL, Place, Place]:
    """The URL that is sent and its parts, which are judged; and what the Host header names. Raises ValueError."""
    target = request.raw_path
    if not target.isascii() or (origin and not target.startswith("/")):
        raise ValueError
    given = URL(f"{origin.origin}{target}" if origin else target, encoded=True)
    place = place_of(str(given))
    if not (place.host and place.port):
        raise ValueError
    host = place_of(f"{place.scheme}://{request.headers.get('Host', place.authority)}")
    return URL(place.origin + given.raw_path_qs, encoded=True), place, host


async def _read_to_guard(request: web.BaseRequest, wanted: CallRequest) -> bytes | None:
    """The body, if it is a write that must not be repeated."""
    size = request.content_length if request.body_exists else 0
    if wanted.refusal or wanted.semantics is not Semantics.NON_IDEMPOTENT or size is None or size > MAX_GUARDED_BYTES:
        return None
    return await request.content.read()


async def _read_to_show(
    request: web.BaseRequest, url: URL, place: Place, entry: NetworkEntryPlan, wanted: CallRequest, lease: Lease
) -> bytes | None:
    """The whole body, so that the agent can change none of it once a person has seen it."""
    headers = _without(request.headers, _NOT_SENT | {name.lower() for name in entry.headers}).items()
    try:
        body = await lease.read(request.content, request.content_length)
        # In a thread, since the digest of a large pack would stall the clocks.
        seen = await asyncio.to_thread(describe, str(url), headers, body, is_a_push=is_push(request.method, place))
    except (Fault, CannotBeShown) as why:
        wanted.cannot_be_shown(str(why))
        return None
    wanted.show(lambda: seen)
    return body


async def _slices(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), MAX_GUARDED_BYTES):
        yield body[start : start + MAX_GUARDED_BYTES]


async def _upload(chunks: AsyncIterator[bytes], call: Call) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        call.traffic()
        yield chunk


async def _ask_before_sending(_: object, context: SimpleNamespace, __: object) -> None:
    """On a connection that it finds closed, aiohttp would send some writes again."""
    call: Call = context.trace_request_ctx["call"]
    is_again = call.evidence.state is not lifecycle.State.UNSENT and call.request.semantics is not Semantics.READ_ONLY
    if is_again or not call.sending():
        raise aiohttp.ClientConnectionError


def _without(headers: MultiMapping[str], names: frozenset[str]) -> CIMultiDict[str]:
    return CIMultiDict([(name, value) for name, value in headers.items() if name.lower() not in names])


def _conclude(call: Call, status: int) -> None:
    """The agent gets every answer as it is. A form is answered with 302 or 303 once it is taken."""
    if call.request.semantics is Semantics.READ_ONLY or status < 300 or status in (302, 303):
        return call.answered(COMPLETED if status < 400 else TOOL_ERROR)
    event = lifecycle.rejection(Kind.REQUEST, status)
    outcome = Outcome.UPSTREAM_LOST if event is Event.CUT else Outcome.PROTOCOL_ERROR
    return call.report(event, Ending(outcome, Reason.SERVER_ERROR, f"the server answered HTTP {status}"))
