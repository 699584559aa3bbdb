"""OpenAI's responses with `background: true`, which outlive their connection."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from curfew.api.codes import Outcome, Reason, Work
from curfew.api.wire.base import encode
from curfew.gateway.faults import Fault
from curfew.gateway.models.estimate import Estimate
from curfew.gateway.models.exchange import ModelExchange, Outbound, ProviderLink
from curfew.gateway.models.metered import MeteredExchange
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.lifecycle import Ending
from curfew.rules.dialects.openai.responses import FINAL_STATUSES, ResponsesReading
from curfew.rules.dialects.reading import Reading
from curfew.rules.run.run_state import Cut

logger = logging.getLogger(__name__)

_FIRST_POLL_INTERVAL = 0.25
_LONGEST_POLL_INTERVAL = 2.0
# The agent's headers without which a key cannot see what was created with them.
_SCOPE_HEADERS = ("OpenAI-Organization", "OpenAI-Project")


class ResponseGone(Fault):
    """The provider no longer has the response."""


class Stored:
    """The gateway's own requests about one response."""

    def __init__(
        self,
        link: ProviderLink,
        response_id: str,
        scope: dict[str, str],
        blank: Callable[[], Reading] = ResponsesReading,
    ) -> None:
        self.id, self._link, self._scope, self._blank = response_id, link, scope, blank

    async def poll(self) -> Reading | None:
        """The response as it is now, or None if the provider cannot say just now. Raises ResponseGone."""
        try:
            return await self._ask("GET", "")
        except ResponseGone:
            raise
        except Fault:
            return None

    async def cancel(self) -> Reading | None:
        try:
            return await self._ask("POST", "/cancel")
        except Fault as fault:
            logger.warning("a background response was not cancelled: %s", fault)
            return None

    async def _ask(self, method: str, action: str) -> Reading:
        upstream, reading = self._link.upstream, self._blank()
        url = upstream.url_of(f"{self._link.dialect.root}/responses/{quote(self.id, safe='')}{action}")
        async with await upstream.request(method, url, CIMultiDict(self._scope)) as answer:
            if not answer.ok:
                raise (ResponseGone if answer.status == 404 else Fault)(
                    f"{upstream.label} answered HTTP {answer.status}"
                )
            try:
                with upstream.network.buffers.lease() as lease:
                    reading.whole(await lease.read(answer.content, answer.content_length))
            except (aiohttp.ClientError, OSError) as error:
                raise upstream.peer.lost(error) from error
        return reading


class BackgroundExchange(MeteredExchange):
    """It is in flight until the response ends, whether the agent asks or not. `in_flight` has it meanwhile, by id."""

    def __init__(
        self,
        link: ProviderLink,
        request: CallRequest,
        outbound: Outbound,
        estimate: Estimate,
        in_flight: dict[str, "BackgroundExchange"],
    ) -> None:
        self.onlookers: set[ModelExchange] = set()
        self._in_flight = in_flight
        self._stored: Stored | None = None
        self._scope = {name: outbound.headers[name] for name in _SCOPE_HEADERS if name in outbound.headers}
        super().__init__(link, request, outbound, estimate)

    def hang_up(self) -> None:
        """An agent that has the id may come back for the rest."""
        if not self._stored:
            super().hang_up()

    def blank_reading(self) -> Reading:
        assert isinstance(self._reading, ResponsesReading)
        return self._reading.blank()

    def hear(self, reading: Reading) -> None:
        """What is learned of the response, from any request."""
        if self.call.ending or reading.status not in FINAL_STATUSES:
            return
        super()._observe(reading)
        self._estimate.reading = reading
        self._report(reading)
        self._in_flight.pop(self._stored.id if self._stored else "", None)
        if self._pump:
            # What is left of its stream has lost the call's clocks.
            self._link.calls.keep_listening(self._pump)

    async def _converse(self) -> None:
        await super()._converse()
        # The provider shows no progress here, so its silence says nothing.
        self.call.pause()
        interval = _FIRST_POLL_INTERVAL
        while self._stored and not self.call.ending:
            await asyncio.sleep(interval)
            interval = min(interval * 1.5, _LONGEST_POLL_INTERVAL)
            if not self.call.ending and (reading := await self._stored.poll()):
                self.hear(reading)

    def _observe(self, reading: Reading) -> None:
        if reading.id and not self._stored:
            self._link.own(reading.id)
            self._stored = Stored(self._link, reading.id, self._scope, self.blank_reading)
            self.call.accepted(reading.id, {"response": reading.id, "scope": self._scope})
            if self.call.ending:
                self._cancel(self._stored)
                return
            self._in_flight[reading.id] = self
        self.hear(reading)

    def _conclude(self, *, has_failed: bool) -> None:
        """The answer's end is the call's only where there is nothing to follow."""
        if not self._stored:
            super()._conclude(has_failed=has_failed)

    def _report(self, reading: Reading) -> None:
        self.call.evidence.task_status = reading.status
        if reading.status == "cancelled":
            self.call.stopped(
                Ending(Outcome.CANCELLED, Reason.AGENT_CANCELLED, "the background response was cancelled")
            )
        else:
            super()._conclude(has_failed=reading.has_failed)

    def _on_cut(self) -> None:
        ending = self.call.ending
        assert ending
        self._tell_ending()
        for onlooker in list(self.onlookers):
            onlooker.call.cut(Ending(ending.outcome, ending.reason, ending.message, ending.clock))
        if self._stored:
            self._cancel(self._stored)
        elif self._pump and self.call.work is Work.UNKNOWN:
            # Hanging up would leave it running under an id that nobody knows.
            self._link.calls.keep_listening(self._pump)
        elif self._pump:
            self._pump.cancel()

    def _cancel(self, stored: Stored) -> None:
        self._in_flight.pop(stored.id, None)
        if self._pump:
            self._pump.cancel()
        self._link.calls.send_cancellation(self._deliver_cancellation(stored))

    async def _deliver_cancellation(self, stored: Stored) -> None:
        reading = await stored.cancel()
        # A response that has ended cannot be cancelled, and a provider that was busy may not be now.
        with suppress(ResponseGone):
            while not (reading and reading.status in FINAL_STATUSES):
                await asyncio.sleep(_FIRST_POLL_INTERVAL)
                reading = await stored.poll()
                if not (reading and reading.status in FINAL_STATUSES):
                    await asyncio.sleep(_LONGEST_POLL_INTERVAL)
                    reading = await stored.cancel()
            self._report(reading)


class Onlooker(ModelExchange):
    """The agent reads or cancels a background response that is in flight. This ends if that is cut."""

    def __init__(
        self, link: ProviderLink, request: CallRequest, outbound: Outbound, subject: BackgroundExchange
    ) -> None:
        self._subject = subject
        super().__init__(link, request, outbound, subject.blank_reading())

    def start(self) -> None:
        super().start()
        if self._pump:
            self._subject.onlookers.add(self)
            self._pump.add_done_callback(lambda _: self._subject.onlookers.discard(self))

    def _observe(self, reading: Reading) -> None:
        self._subject.hear(reading)


def response_that_was(cut: Cut) -> web.Response:
    """A response that was cut stays so, whatever has become of it at the provider."""
    line = cut.line
    response: dict[str, object] = {
        "id": line.task_id,
        "object": "response",
        "model": line.model,
        "background": True,
        "status": "cancelled" if line.outcome is Outcome.CANCELLED else "failed",
        "error": {"code": line.reason, "message": cut.explanation},
        "output": [],
    }
    return web.Response(body=encode(response), content_type="application/json")
