"""The agent's streams that never end by themselves: a session's GET, and 2026's `subscriptions/listen`.

They start no work, so they are no calls and have no clock. The run's end closes them.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import web

from curfew.gateway.faults import Fault
from curfew.gateway.mcp import jsonrpc
from curfew.gateway.mcp.jsonrpc import Message
from curfew.gateway.mcp.relay import Relay
from curfew.gateway.mcp.reply import Reply
from curfew.gateway.mcp.revisions import SUBSCRIPTION_KEY
from curfew.gateway.mcp.upstreams.base import Addressing, HttpRefusal, Listener, notify_cancelled

MAX_STREAMS = 1024


class Stream(Listener):
    def __init__(self, relay: Relay, route: Addressing, reply: Reply, subscription: Message | None) -> None:
        self._relay, self._route, self._reply, self._subscription = relay, route, reply, subscription

    async def serve(self, request: web.BaseRequest) -> web.StreamResponse:
        relay, reply = self._relay, self._reply
        if relay.calls.closing.is_set() or len(relay.server.streams) >= MAX_STREAMS:
            # To a GET, this is how a server says that it offers no stream.
            raise web.HTTPMethodNotAllowed(request.method, ["POST"], text="the run is over, or has too many streams")
        relay.server.streams[reply] = "" if self._subscription else self._route.session
        pump = relay.calls.tasks.spawn(self._pump())
        run_end = relay.calls.tasks.spawn(self._close_with_run())
        try:
            return await reply.serve(request)
        finally:
            del relay.server.streams[reply]
            pump.cancel()
            run_end.cancel()

    def opened(self, headers: Mapping[str, str], *, streaming: bool) -> None:
        self._reply.begin(headers, streaming=True)
        self._relay.offer_undelivered(self._reply, self._route.session)

    def hear(self, message: Message) -> None:
        if self._subscription and SUBSCRIPTION_KEY in message.meta:
            meta = {**message.meta, SUBSCRIPTION_KEY: self._subscription.id}
            message.raw = message.rewritten(params={**message.params, "_meta": meta})
        self._relay.hear(message, self._route.session, self._reply)

    async def _close_with_run(self) -> None:
        await self._relay.calls.closing.wait()
        self._reply.close()

    async def _pump(self) -> None:
        try:
            if self._subscription:
                await self._subscribe(self._subscription)
            else:
                await self._relay.upstream.listen(self._route, self)
        except HttpRefusal as refusal:
            self._reply.refuse(refusal)
        except Fault as fault:
            self._reply.refuse(bad_gateway(fault))
        self._reply.close()

    async def _subscribe(self, request: Message) -> None:
        assert request.id is not None and request.method
        upstream, route = self._relay.upstream, self._route
        wire_id = upstream.wire_id(request.id)
        await upstream.prepare(request, route)
        try:
            answer = await upstream.ask(wire_id, request.method, request.with_id(wire_id), route, self)
        except asyncio.CancelledError:
            with suppress(Fault, HttpRefusal):
                await notify_cancelled(upstream, route, wire_id, "the agent closed its stream")
            raise
        self._reply.answer(answer.with_id(request.id))


def bad_gateway(fault: Fault) -> HttpRefusal:
    body = jsonrpc.error(None, jsonrpc.ENDED_BY_CURFEW, f"Curfew: {fault}")
    return HttpRefusal(502, {"Content-Type": "application/json"}, body)
