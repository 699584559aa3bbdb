"""Bare TCP for the fence and the relay: dialling, a proxy's CONNECT, and copying bytes both ways."""

import asyncio
import os
import socket
import struct
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import aiohappyeyeballs
import aiohttp
from yarl import URL

from curfew.api.text import clip, printable
from curfew.proxies import proxy_for
from curfew.rules.fence.hosts import is_public

MAX_HEAD_BYTES = 32 * 1024
HEAD_TIMEOUT = 30.0

_CHUNK_BYTES = 64 * 1024
# A NAT forgets a connection that is silent for minutes, as one is while a model thinks. macOS has the second name.
_TCP_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 6}
_END_OF_HEAD = b"\r\n\r\n"


class NoRoute(aiohttp.ClientConnectionError):
    """Nothing was sent. The text says why, and is safe to show."""

    status = HTTPStatus.BAD_GATEWAY


class Barred(NoRoute):
    status = HTTPStatus.FORBIDDEN


async def dial(url: URL, *, must_be_public: bool) -> socket.socket:
    """Through the proxy that the environment names, if any. Raises NoRoute."""
    if not (proxy := proxy_for(url)):
        return await connect(url, must_be_public=must_be_public)
    if must_be_public:
        # Behind a proxy, outside names often resolve only there.
        with suppress(socket.gaierror, UnicodeError):
            await _addresses(url, must_be_public)
    if proxy.scheme != "http":
        raise NoRoute(f"the proxy must be an http:// one, and is {proxy.scheme}://")
    login = {"Proxy-Authorization": aiohttp.encode_basic_auth(proxy.user, proxy.password or "")} if proxy.user else {}
    try:
        return await ask_for_a_tunnel(await connect(proxy), url, login)
    except NoRoute as error:
        raise NoRoute(f"the proxy gave no way there: {error}") from error


async def connect(url: URL, *, must_be_public: bool = False) -> socket.socket:
    """To the very address that was judged, so that a name cannot change in between. Raises NoRoute."""
    try:
        addresses = await _addresses(url, must_be_public)
        return await aiohappyeyeballs.start_connection(
            addresses, happy_eyeballs_delay=0.25, socket_factory=probing_socket
        )
    except (socket.gaierror, UnicodeError) as error:
        raise NoRoute("its name does not resolve") from error
    except OSError as error:
        raise NoRoute(os.strerror(error.errno).lower() if error.errno else "it takes no connection") from error


async def _addresses(url: URL, must_be_public: bool) -> list[Any]:
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    if must_be_public and not all(is_public(str(address[4][0])) for address in found):
        raise Barred("its address is private")
    return found


def probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    return _tuned(socket.socket(*address[:3]))


def _tuned(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in {"TCP_NODELAY": 1, **_TCP_KEEPALIVE}.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


async def ask_for_a_tunnel(proxy: socket.socket, url: URL, headers: Mapping[str, str]) -> socket.socket:
    """Returns the same socket, or closes it. Raises NoRoute."""
    target = f"{url.host_subcomponent}:{url.port}"
    lines = f"CONNECT {target} HTTP/1.1", f"Host: {target}", *map(": ".join, headers.items())
    try:
        await asyncio.get_running_loop().sock_sendall(proxy, "\r\n".join(lines).encode() + _END_OF_HEAD)
        _, status, reason = f"{(await read_head(proxy))[0]}  ".split(" ", 2)
        if status != "200":
            raise (Barred if status == "403" else NoRoute)(clip(printable(reason.strip()), 400))
    except BaseException as error:
        proxy.close()
        if isinstance(error, OSError):
            raise NoRoute("it closed the connection") from error
        raise
    return proxy


async def serve(
    listener: socket.socket,
    most: int,
    spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
    handle: Callable[[socket.socket], Coroutine[Any, Any, None]],
    live: set[asyncio.Task[None]],
) -> None:
    """For ever. Each connection is closed after `handle`, and is in `live` until then."""

    async def handled(connection: socket.socket) -> None:
        with connection, suppress(OSError):
            await handle(_tuned(connection))

    listener.setblocking(False)
    listener.listen(4096)
    while True:
        try:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:
            await asyncio.sleep(0.1)  # There are no descriptors to spare.
            continue
        if len(live) < most:
            live.add(task := spawn(handled(connection)))
            task.add_done_callback(live.discard)
        else:
            with connection, suppress(OSError):
                connection.send(
                    answer(HTTPStatus.SERVICE_UNAVAILABLE, f"Curfew: {most} connections are open, the limit")
                )
                connection.recv(MAX_HEAD_BYTES)


def answer(status: HTTPStatus, reason: str = "") -> bytes:
    """Of a CONNECT's answer, clients show the reason at most."""
    length = "" if status is HTTPStatus.OK else "\r\nContent-Length: 0"
    return f"HTTP/1.1 {status.value} {printable(reason) or status.phrase}{length}".encode() + _END_OF_HEAD


async def peek(connection: socket.socket, size: int = MAX_HEAD_BYTES) -> bytes:
    """What has come, left to be read. Raises OSError, also at the connection's end."""
    loop = asyncio.get_running_loop()
    while True:
        with suppress(BlockingIOError):
            if data := connection.recv(size, socket.MSG_PEEK):
                return data
            raise ConnectionResetError
        is_readable = asyncio.Event()
        loop.add_reader(connection, is_readable.set)
        try:
            await is_readable.wait()
        finally:
            loop.remove_reader(connection)


async def read_head(connection: socket.socket) -> list[str]:
    """The lines of an HTTP message's head, and not a byte more. Raises OSError."""
    head = b""
    async with asyncio.timeout(HEAD_TIMEOUT):
        while not head.endswith(_END_OF_HEAD):
            wanted, end, _ = (head + await peek(connection)).partition(_END_OF_HEAD)
            if len(wanted) > MAX_HEAD_BYTES:
                raise ConnectionAbortedError
            head += connection.recv(len(wanted + end) - len(head))
    return head.decode("latin-1").split("\r\n")[:-2]


async def splice(near: socket.socket, far: socket.socket, on_traffic: Callable[[], None] = lambda: None) -> None:
    """Until both sides have finished, or one is lost."""
    loop = asyncio.get_running_loop()

    async def copy(source: socket.socket, target: socket.socket) -> None:
        while data := await loop.sock_recv(source, _CHUNK_BYTES):
            on_traffic()
            await loop.sock_sendall(target, data)
        target.shutdown(socket.SHUT_WR)

    try:
        async with asyncio.TaskGroup() as copies:
            copies.create_task(copy(near, far))
            copies.create_task(copy(far, near))
    except BaseException as error:
        # With this, closing drops what still waits to be sent, and neither side takes it for a proper end.
        for one in near, far:
            one.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if not isinstance(error, ExceptionGroup) or error.split(OSError)[1]:
            raise
