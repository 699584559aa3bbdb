"""One call to a model provider, from the agent's request until nothing more can be learned of it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from curfew.api.codes import Outcome, Reason
from curfew.gateway.buffers import Lease
from curfew.gateway.call import Calls
from curfew.gateway.faults import BadAnswer, Fault
from curfew.gateway.models.frames import EventSplitter
from curfew.gateway.models.reply import PROVIDER_FAILED, ModelReply, status_of
from curfew.gateway.models.traffic import ToolObserver, report_uses
from curfew.gateway.models.upstream import ProviderUpstream
from curfew.rules.bills.prompts import MAX_REMEMBERED
from curfew.rules.call.admission import CallRequest
from curfew.rules.call.credentials import is_refusal
from curfew.rules.call.lifecycle import COMPLETED, Ending
from curfew.rules.dialects.base import Dialect
from curfew.rules.dialects.reading import Reading, Step

_STREAM_TYPES = ("text/event-stream", "application/vnd.amazon.eventstream")


@dataclass(frozen=True, slots=True)
class ProviderLink:
    """What all calls to one provider share."""

    dialect: Dialect
    upstream: ProviderUpstream
    calls: Calls
    observer: ToolObserver | None
    # The ids of the responses that this run has made, oldest first.
    responses: dict[str, None] = field(default_factory=dict)
    # The routes on which the server has turned out to take no output cap.
    capless: set[str] = field(default_factory=set)

    def own(self, response_id: str) -> None:
        self.responses[response_id] = None
        if len(self.responses) > MAX_REMEMBERED:
            del self.responses[next(iter(self.responses))]


@dataclass(slots=True)
class Outbound:
    method: str
    url: URL
    headers: CIMultiDict[str]
    reply: ModelReply
    # Covers the request until it is sent, and then a whole answer until the agent has it.
    lease: Lease
    on_sent: Callable[[], None]
    body: bytes | None = None
    is_streamed: bool = False


class ModelExchange:
    """Relays the answer. With a `reading` it knows where the answer ends; without, it passes bytes on."""

    def __init__(
        self, link: ProviderLink, request: CallRequest, outbound: Outbound, reading: Reading | None = None
    ) -> None:
        self._link, self._upstream = link, link.upstream
        self._outbound, self._reply, self._reading = outbound, outbound.reply, reading
        self._pump: asyncio.Task[None] | None = None
        self.call = link.calls.open(request, self._on_cut)

    def start(self) -> None:
        if self.call.ending:
            self._tell_ending()
        else:
            self._pump = self._link.calls.tasks.spawn(self._run())

    def hang_up(self) -> None:
        if self._pump and self._reading and self._reading.is_finished:
            # The agent has all of its answer, and only the usage is yet to come.
            self._link.calls.keep_listening(self._pump)
        else:
            self.call.cut(Ending(Outcome.CANCELLED, Reason.AGENT_CANCELLED, "the agent closed its connection"))

    async def _run(self) -> None:
        fault = Fault(f"no answer came from {self._upstream.label}")
        try:
            if await self.call.admitted():
                await self._converse()
        except (aiohttp.ClientError, OSError) as error:
            fault = self._upstream.peer.lost(error)
        except Fault as error:
            fault = error
        finally:
            self._pump = None
            self.call.lost(fault)
            self._reply.fail(PROVIDER_FAILED, f"Curfew: {fault}.")

    async def _converse(self) -> None:
        answer, complaint = await self._ask()
        self._outbound.on_sent()
        try:
            if not answer.ok:
                self._reply.finish_whole(answer, complaint)
                self.call.evidence.is_credential_refused = is_refusal(answer.status, answer.headers, complaint)
                self._upstream.note_error(answer.status, complaint)
                self._rejected(answer.status, complaint)
            elif self._reading is None:
                await self._relay_bytes(answer)
            elif answer.content_type in _STREAM_TYPES or (
                self._outbound.is_streamed and answer.content_type != "application/json"
            ):
                await self._relay_frames(answer, self._reading)
            else:
                await self._relay_whole(answer, self._reading)
        finally:
            # Closing the connection is how a model call is cancelled. One that is read to its end is kept.
            answer.release()

    def _rejected(self, status: int, complaint: bytes) -> None:
        self.call.rejected(status, self._upstream.label)

    async def _ask(self) -> tuple[aiohttp.ClientResponse, bytes]:
        body, self._outbound.body = self._outbound.body, None
        return await self._send(body)

    async def _send(self, body: bytes | None) -> tuple[aiohttp.ClientResponse, bytes]:
        """The response, and its body if it is an error."""
        outbound, call = self._outbound, self.call
        if call.span:
            outbound.headers.update(call.span.context)
        if body is None:
            call.sending()
        answer = await self._upstream.request(outbound.method, outbound.url, outbound.headers, body, call.sending)
        if answer.ok:
            return answer, b""
        async with answer:
            return answer, await self._upstream.peer.error_body(answer)

    async def _relay_bytes(self, answer: aiohttp.ClientResponse) -> None:
        await self._reply.open(answer, has_frames=False)
        while chunk := await answer.content.readany():
            await self._pass_on(chunk)
        self._conclude(has_failed=False)
        self._reply.finish()

    async def _relay_whole(self, answer: aiohttp.ClientResponse, reading: Reading) -> None:
        with self._upstream.network.buffers.lease() as while_read:
            body = await while_read.read(answer.content, answer.content_length)
        reading.whole(body)
        self._observe(reading)
        self._conclude(has_failed=reading.has_failed)
        if not self._reply.is_decided:
            self._outbound.lease.set(len(body))
            self._reply.finish_whole(answer, self._screened(body, reading))

    async def _relay_frames(self, answer: aiohttp.ClientResponse, reading: Reading) -> None:
        """Only whole frames go on, so that an error of Curfew's can follow any of them."""
        await self._reply.open(answer, has_frames=True)
        splitter, data = (self._link.dialect.splitter or EventSplitter)(), b""
        with self._upstream.network.buffers.lease() as lease:
            while not reading.is_over and (chunk := await answer.content.read(64 * 1024)):
                lease.grow_to(len(splitter.rest) + len(chunk))
                frames, is_progress = [], False
                try:
                    for frame in splitter.feed(chunk):
                        is_mute = frame.data is None or reading.is_over
                        step = Step.PING if is_mute else reading.frame(frame.name, frame.data or b"")
                        is_progress |= step is Step.SEND
                        frames.append(b"" if step is Step.HIDE else frame.raw)
                except ValueError as error:
                    raise BadAnswer(f"the stream from {self._upstream.label} cannot be read: {error}") from error
                self._observe(reading)
                data = self._screened(b"".join(frames), reading)
                if data and not reading.is_over:
                    await (self._pass_on(data) if is_progress else self._reply.write(data))
                    data = b""
                    # A flood that is there to be read at once must not keep clocks from firing.
                    await asyncio.sleep(0)
        # Gemini and some compatible servers mark the end of an answer by nothing but the end of the stream.
        if not (reading.is_over or reading.is_finished):
            reading.fail()
            raise Fault(f"the stream from {self._upstream.label} ended before its answer did")
        self._conclude(has_failed=reading.has_failed)
        self._reply.finish(data + self._screened(bytes(splitter.rest), reading))

    async def _pass_on(self, data: bytes) -> None:
        """Nothing more is read until the agent keeps up, and that wait is not the provider's silence."""
        self.call.progress()
        self.call.pause()
        try:
            await self._reply.write(data)
        finally:
            self.call.resume()

    def _screened(self, data: bytes, reading: Reading) -> bytes:
        """An error may quote the key."""
        if not reading.has_failed or (clean := self._upstream.network.secrets.redact(data)) == data:
            return data
        if self._link.dialect.splitter and self._outbound.is_streamed:
            # A binary frame has checksums, so it is replaced whole.
            message = f"Curfew: {self._upstream.label} sent an error that quotes its credentials: [redacted]."
            return self._link.dialect.error(PROVIDER_FAILED, message, Reason.SERVER_ERROR).frame
        return clean

    def _observe(self, reading: Reading) -> None:
        """More of the answer has been read, and none of that has gone to the agent yet."""
        if reading.tool_uses:
            report_uses(reading, self._link.observer)

    def _conclude(self, *, has_failed: bool) -> None:
        failure = Ending(Outcome.PROTOCOL_ERROR, Reason.SERVER_ERROR, f"{self._upstream.label} sent an error")
        self.call.answered(failure if has_failed else COMPLETED)

    def _on_cut(self) -> None:
        self._tell_ending()
        if self._pump:
            self._pump.cancel()

    def _tell_ending(self) -> None:
        assert self.call.ending
        self._reply.fail(status_of(self.call.ending), self.call.explanation, self.call.ending.reason)
