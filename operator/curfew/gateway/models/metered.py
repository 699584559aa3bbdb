"""A call that costs tokens."""

import aiohttp

from curfew.api.codes import Outcome, Reason
from curfew.gateway.models.billing import Billing
from curfew.gateway.models.estimate import Estimate
from curfew.gateway.models.exchange import ModelExchange, Outbound, ProviderLink
from curfew.rules.bills.caps import MOST_OUTPUT, Amendment
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.lifecycle import Ending
from curfew.rules.dialects.document import Document
from curfew.rules.dialects.reading import Reading
from curfew.rules.run.entries import Streaming
from curfew.rules.run.meter import Bill

ESTIMATED = "Estimated"
_INVALID = (400, 422)
# One for the request for usage, and two for the cap: its name, and its size.
_MAX_AMENDMENTS = 3
# The journal runs ahead of a stream by doubling, so a long one writes to it only a few times.
_FIRST_JOURNALED_BYTES = 256


class MeteredExchange(ModelExchange):
    def __init__(self, link: ProviderLink, request: CallRequest, outbound: Outbound, estimate: Estimate) -> None:
        self._estimate, self._sent_at = estimate, 0.0
        self._billing: Billing | None = None
        self._journaled_bytes, self._has_journaled_input = 0, False
        super().__init__(link, request, outbound, estimate.reading)

    async def _ask(self) -> tuple[aiohttp.ClientResponse, bytes]:
        """A request that is refused for a change of Curfew's cost nothing, and is sent again without that."""
        estimate, calls = self._estimate, self._link.calls
        assert self.call.reservation
        body = estimate.take_body(self.call.reservation, calls.ceilings)
        self._billing = Billing(estimate, self.call.reservation)
        self._sent_at, self.call.evidence.bill = calls.deadline.now(), self._bill
        self._journal(_FIRST_JOURNALED_BYTES)
        answer, complaint = await self._send(body)
        for _ in range(_MAX_AMENDMENTS):
            if answer.status not in _INVALID:
                break
            sent = Document.of_body(body)
            if estimate.amend(sent, complaint.decode(errors="replace")) is Amendment.TAKES_NO_CAP:
                self._link.capless.add(estimate.route.name)
                self._warn(f"takes no output cap, so each call reserves {MOST_OUTPUT:,} tokens or all that is left")
            if not sent.is_changed:
                break
            answer, complaint = await self._send(body := sent.encode())
        estimate.reading.tier |= self._link.dialect.tier_in(answer.headers)
        return answer, complaint

    def _rejected(self, status: int, complaint: bytes) -> None:
        if not (self._billing and self._link.dialect.bills_for(status, complaint)):
            return super()._rejected(status, complaint)
        self._billing.is_refused = True
        message = f"{self._upstream.label} filtered the prompt, and answered HTTP {status}"
        return self.call.answered(Ending(Outcome.PROTOCOL_ERROR, Reason.SERVER_ERROR, message))

    def _observe(self, reading: Reading) -> None:
        if reading.id:
            self._link.own(reading.id)
        is_news = reading.content_bytes > self._journaled_bytes or (reading.reported and not self._has_journaled_input)
        if is_news and self._journaled_bytes and not (reading.is_finished or reading.is_over):
            self._has_journaled_input = bool(reading.reported)
            self._journal(max(self._journaled_bytes, 2 * reading.content_bytes))
        super()._observe(reading)

    def _conclude(self, *, has_failed: bool) -> None:
        super()._conclude(has_failed=has_failed)
        for doubt in self._billing.doubts if self._billing else ():
            self._warn(doubt)

    def _journal(self, content_bytes: int) -> None:
        if self._billing and not self.call.ending and (if_cut := self._billing.if_cut(content_bytes)):
            self._journaled_bytes = content_bytes
            self._link.calls.recorder.write(Streaming(call=self.call.number, if_cut=if_cut))

    def _warn(self, what: str) -> None:
        self._link.calls.warn(ESTIMATED, f"{self._upstream.label} {what}")

    def _bill(self) -> Bill | None:
        assert self._billing
        reading, seconds = self._estimate.reading, self._link.calls.deadline.now() - self._sent_at
        return self._billing.bill(seconds, was_hung_up=not (reading.is_over or reading.is_finished))
