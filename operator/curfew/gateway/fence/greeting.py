"""Reads which server a TLS client asks for. An address that many share would pass a tunnel on to any of them."""

import asyncio
import socket
import ssl
from contextlib import suppress

from curfew.tunnels import MAX_HEAD_BYTES


async def read_greeting(connection: socket.socket) -> tuple[bytes, str | None]:
    """What was read, and the name in it: empty if it has none, and None if it is no TLS. Raises OSError."""
    names: list[str] = []
    context, incoming, read = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO(), b""
    context.sni_callback = lambda _, name, __: names.append(name or "")
    # With no certificate, this side gives up as soon as it has heard the name.
    server = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    with suppress(ssl.SSLError):
        while len(read) < MAX_HEAD_BYTES:
            if not (data := await asyncio.get_running_loop().sock_recv(connection, MAX_HEAD_BYTES)):
                raise ConnectionResetError
            read += data
            incoming.write(data)
            with suppress(ssl.SSLWantReadError):
                server.do_handshake()
    return read, names[0].lower().removesuffix(".") if names else None
