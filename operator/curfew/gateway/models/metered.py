"""A call that costs tokens."""

import aiohttp

from curfew.gateway.models.estimate import Estimate
from curfew.gateway.models.exchange import ModelExchange, Outbound, ProviderLink
from curfew.rules.call.admission import CallRequest
from curfew.rules.dialects.document import Document
from curfew.rules.dialects.reading import Reading
from curfew.rules.run.meter import Bill

_INVALID = (400, 422)
# One for the request for usage, and two for the cap: its name, and its size.
_MAX_AMENDMENTS = 3


class MeteredExchange(ModelExchange):
    def __init__(self, link: ProviderLink, request: CallRequest, outbound: Outbound, estimate: Estimate) -> None:
        self._estimate, self._sent_at = estimate, 0.0
        super().__init__(link, request, outbound, estimate.reading)

    async def _ask(self) -> tuple[aiohttp.ClientResponse, bytes]:
        """A request that is refused for a change of Curfew's cost nothing, and is sent again without that."""
        estimate, calls = self._estimate, self._link.calls
        assert self.call.reservation
        body = estimate.take_body(self.call.reservation, calls.ceilings)
        self._sent_at, self.call.evidence.bill = calls.deadline.now(), self._bill
        answer, complaint = await self._send(body)
        for _ in range(_MAX_AMENDMENTS):
            if answer.status not in _INVALID:
                break
            sent = Document.of_body(body)
            estimate.endpoint.amend(sent, estimate.asked_members, complaint.decode(errors="replace"))
            if not sent.is_changed:
                break
            answer, complaint = await self._send(body := sent.encode())
        return answer, complaint

    def _observe(self, reading: Reading) -> None:
        if reading.id:
            self._link.own(reading.id)
        super()._observe(reading)

    def _bill(self) -> Bill | None:
        assert self.call.reservation
        reading, seconds = self._estimate.reading, self._link.calls.deadline.now() - self._sent_at
        return self._estimate.bill(
            self.call.reservation, seconds, was_hung_up=not (reading.is_over or reading.is_finished)
        )
