"""Server-sent events, by the WHATWG rules, from bytes that arrive in any pieces."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import StreamReader

from curfew.gateway.buffers import Lease

CONTENT_TYPE = "text/event-stream"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
# A flood of small events must not keep clocks from firing.
_EVENTS_AT_ONCE = 64


@dataclass(frozen=True, slots=True)
class ServerSentEvent:
    name: bytes
    data: bytes


class Parser:
    def __init__(self) -> None:
        # Where, and after how long, the stream may be resumed.
        self.last_id: bytes | None = None
        self.retry_ms: int | None = None
        self._line = bytearray()
        self._name = b""
        self._id: bytes | None = None
        self._data: bytearray | None = None
        self._after_return = False
        self._is_first_line = True

    @property
    def buffered(self) -> int:
        """The size of the unfinished event."""
        return len(self._line) + len(self._data or b"")

    def feed(self, chunk: bytes) -> list[ServerSentEvent]:
        if self._after_return and chunk.startswith(b"\n"):
            chunk, self._after_return = chunk[1:], False
        if chunk:
            self._after_return = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            self._line += text
            if len(text) < len(piece) and (event := self._end_line()):
                events.append(event)
        return events

    def _end_line(self) -> ServerSentEvent | None:
        line, self._line = self._line, bytearray()
        if self._is_first_line and line.startswith(_BYTE_ORDER_MARK):
            del line[: len(_BYTE_ORDER_MARK)]
        self._is_first_line = False
        if not line:
            return self._end_event()
        colon = line.find(b":")
        field = bytes(line if colon < 0 else line[:colon])
        # Deleting from the front of a bytearray copies nothing, however large the value.
        del line[: len(field) + 1 + line.startswith(b" ", len(field) + 1)]
        if field == b"data":
            if self._data is None:
                self._data = line
            else:
                self._data += b"\n" + line
        elif field == b"event":
            self._name = bytes(line)
        elif field == b"id" and b"\0" not in line:
            self._id = bytes(line)
        elif field == b"retry" and line.isdigit() and len(line) < 10:
            self.retry_ms = int(line)
        return None

    def _end_event(self) -> ServerSentEvent | None:
        if self._id is not None:
            self.last_id = self._id or None
        name, data = self._name, self._data
        self._name, self._data = b"", None
        return None if data is None else ServerSentEvent(name or b"message", bytes(data))


async def read_events(stream: StreamReader, parser: Parser, lease: Lease) -> AsyncIterator[ServerSentEvent]:
    while chunk := await stream.readany():
        lease.grow_to(parser.buffered + len(chunk))
        for count, event in enumerate(parser.feed(chunk), 1):
            yield event
            if count % _EVENTS_AT_ONCE == 0:
                await asyncio.sleep(0)
        lease.set(parser.buffered)
