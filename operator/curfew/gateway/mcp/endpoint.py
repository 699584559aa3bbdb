"""The Streamable HTTP endpoint that stands for one MCP server."""

import asyncio
from collections.abc import Awaitable

from aiohttp import web

from curfew.gateway import sse
from curfew.gateway.buffers import Buffers, Lease
from curfew.gateway.faults import Fault, TooLarge
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.jsonrpc import MAX_NAME_LENGTH, Malformed, Message, RequestId, read
from curfew.gateway.mcp.relay import Relay
from curfew.gateway.mcp.reply import Reply
from curfew.gateway.mcp.revisions import REVISION_HEADER, REVISION_KEY, SESSION_HEADER
from curfew.gateway.mcp.streams import Stream, bad_gateway
from curfew.gateway.mcp.upstreams.base import Addressing, HttpRefusal
from curfew.gateway.network import forwardable

_MAX_SESSION_LENGTH = 4096
# A server may act on one of these that has no id, though no clock or budget could then apply to it.
_REQUESTS = ("initialize", "tools/", "resources/", "prompts/", "completion/", "tasks/", "subscriptions/")


class McpEndpoint:
    def __init__(self, relay: Relay, buffers: Buffers) -> None:
        self._relay, self._buffers = relay, buffers

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        with self._buffers.lease() as lease:
            match request.method:
                case "POST":
                    return await self._post(request, lease)
                case "GET":
                    reply = Reply(lease, answers=1, may_stream=True)
                    return await Stream(self._relay, _route(request), reply, None).serve(request)
                case "DELETE":
                    return await self._unless_failed(self._relay.end_session(_route(request))) or web.Response()
        raise web.HTTPMethodNotAllowed(request.method, ["POST", "GET", "DELETE"])

    async def _post(self, request: web.BaseRequest, lease: Lease) -> web.StreamResponse:
        parsed = await read_body(request, lease)
        messages = parsed if isinstance(parsed, list) else [parsed]
        if any(message.id is None and (message.method or "").startswith(_REQUESTS) for message in messages):
            raise http_error(400, jsonrpc.INVALID_REQUEST, "a request needs an id; only a notification has none")
        asking = [message for message in messages if message.is_request]
        accepted = request.headers.get("Accept", "")
        may_stream = sse.CONTENT_TYPE in accepted
        reply = Reply(lease, answers=len(asking), may_stream=may_stream, is_batch=isinstance(parsed, list))
        if isinstance(parsed, Message) and parsed.is_request and parsed.method == "subscriptions/listen":
            return await Stream(self._relay, _route(request, parsed), reply, parsed).serve(request)
        for message in messages:
            if not message.is_request and (
                failure := await self._unless_failed(self._relay.tell(message, _route(request, message)))
            ):
                return failure
        if not asking:
            return web.Response(status=202)
        for message in asking:
            self._relay.request(message, _route(request, message), reply)
        # The session's id comes with the server's headers, so those of this reply cannot go before them.
        return await reply.serve(request, keep_alive=asking[0].method != "initialize")

    async def _unless_failed(self, delivery: Awaitable[None]) -> web.Response | None:
        try:
            async with asyncio.timeout(self._relay.plan.timeout):
                await delivery
            return None
        except HttpRefusal as error:
            refusal = error
        except Fault as fault:
            refusal = bad_gateway(fault)
        except TimeoutError:
            refusal = bad_gateway(Fault(f"{self._relay.label} did not take the message within its timeout"))
        return web.Response(status=refusal.status, headers=refusal.headers, body=refusal.body)


async def read_body(request: web.BaseRequest, lease: Lease) -> Message | list[Message]:
    try:
        return jsonrpc.parse(await lease.read(request.content, request.content_length))
    except Malformed as error:
        raise http_error(400, error.code, str(error)) from None
    except Fault as fault:
        raise http_error(413 if isinstance(fault, TooLarge) else 503, jsonrpc.INVALID_REQUEST, str(fault)) from None


def _route(request: web.BaseRequest, message: Message | None = None) -> Addressing:
    headers = forwardable(request.headers)
    session, revision = headers.get(SESSION_HEADER), headers.get(REVISION_HEADER)
    if message:
        headers["Content-Type"] = "application/json"
        headers.popall("Last-Event-ID", None)
        # `initialize` is of the older era, whatever revision it offers.
        revision = None if message.method == "initialize" else revision or read(message.meta, REVISION_KEY, str)
    if len(session or "") > _MAX_SESSION_LENGTH or len(revision or "") > MAX_NAME_LENGTH:
        raise http_error(400, jsonrpc.INVALID_REQUEST, "the session id or the protocol version is too long")
    if not f"{session}{revision}".isprintable():
        raise http_error(400, jsonrpc.INVALID_REQUEST, "the session id and the protocol version must be plain text")
    return Addressing(session, revision, headers)


def http_error(
    status: int, code: int, text: str, request_id: RequestId | None = None, data: object = None
) -> web.HTTPException:
    error = web.HTTPBadRequest(
        text=jsonrpc.error(request_id, code, f"Curfew: {text}", data).decode(), content_type="application/json"
    )
    error.set_status(status)
    return error
