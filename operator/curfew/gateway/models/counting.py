"""Asks the provider to count a request's input, where the bound by bytes would end the run or cut the answer."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from curfew.api.codes import Kind
from curfew.gateway.models.exchange import ModelExchange, Outbound, ProviderLink
from curfew.gateway.models.reply import ModelReply
from curfew.rules.call.admission import CallRequest
from curfew.rules.dialects.base import Count
from curfew.rules.dialects.document import BadRequest, Document

COUNT_TIMEOUT = 10.0


class Counting(ModelExchange):
    """A free call like any other, but that the gateway makes and reads. Its `reply` is never served."""

    def __init__(self, link: ProviderLink, count: Count, about: Outbound, reply: ModelReply) -> None:
        plan, route = link.dialect.provider, count.route
        timeout = min(plan.timeout, COUNT_TIMEOUT)
        request = CallRequest(kind=Kind.MODEL, server=plan.name, method=route.name, timeout=timeout, idle_timeout=None)
        headers = about.headers.copy()
        headers.popall("Idempotency-Key", None)
        url = link.upstream.url_of(route.path)
        super().__init__(link, request, replace(about, url=url, headers=headers, body=count.body, reply=reply))
        self._member, self._tokens = count.member, 0

    async def tokens(self) -> int:
        """0 if the provider does not say."""
        self.start()
        try:
            if self._pump:
                await asyncio.wait([self._pump])
        finally:
            self.hang_up()
        return self._tokens

    async def _converse(self) -> None:
        answer, _ = await self._ask()
        if not answer.ok:
            self.call.rejected(answer.status, self._upstream.label)
            return
        async with answer:
            body = await self._upstream.peer.error_body(answer)
        with suppress(BadRequest, RecursionError):
            self._tokens = max(0, Document.of_body(body).count(self._member) or 0)
        self._conclude(has_failed=not self._tokens)
