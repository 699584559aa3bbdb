"""Bounds the bytes that the gateway holds: for one message, and for all together."""

from io import BytesIO
from types import TracebackType

from aiohttp import StreamReader

from curfew.gateway.faults import Overloaded, TooLarge

MIB = 1024 * 1024
MAX_MESSAGE_BYTES = 32 * MIB
MAX_BUFFERED_BYTES = 128 * MIB


def check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise TooLarge(f"the message is larger than the limit of {MAX_MESSAGE_BYTES // MIB} MiB")


class Buffers:
    def __init__(self) -> None:
        self.buffered = 0

    def lease(self) -> "Lease":
        return Lease(self)


class Lease:
    """One reader's part of the total, given back when its `with` ends."""

    def __init__(self, buffers: Buffers) -> None:
        self._buffers = buffers
        self.size = 0

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.set(0)

    def set(self, size: int) -> None:
        """For bytes that are in memory already, and cannot be turned away."""
        self._buffers.buffered += size - self.size
        self.size = size

    def grow_to(self, message_size: int) -> None:
        """For a message that is being read. Small ones always pass, so that a cancellation does."""
        check_size(message_size)
        self.set(message_size)
        if self._buffers.buffered > MAX_BUFFERED_BYTES and message_size > 16 * 1024:
            raise Overloaded(f"the gateway holds its limit of {MAX_BUFFERED_BYTES // MIB} MiB of messages")

    async def read(self, stream: StreamReader, declared_size: int | None) -> bytes:
        if stream.is_eof():
            self.grow_to(len(whole := stream.read_nowait()))
            return whole
        check_size(declared_size or 0)
        # It grows in place and hands its bytes over uncopied. Joining a large message would stall the clocks.
        body = BytesIO()
        while chunk := await stream.readany():
            self.grow_to(body.tell() + len(chunk))
            body.write(chunk)
        return body.getvalue()
