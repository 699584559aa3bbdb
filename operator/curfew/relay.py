"""The one peer of a fenced pod. It opens tunnels to the destinations in a gateway's ticket, and keeps no state."""

import asyncio
import logging
import signal
import socket
from base64 import b64decode
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path

from yarl import URL

from curfew import tunnels
from curfew.api.wire.tickets import PING, PUBLIC_ONLY_HEADER, Ticket, read_ticket
from curfew.rules.fence.urls import place_of
from curfew.serving import allow_open_files
from curfew.timeouts import wait_at_most, within
from curfew.tunnels import Barred, NoRoute

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 20_000
# An agent can connect too, and must not use up what the gateways of other runs need.
MAX_FROM_ONE_ADDRESS = 4096
_TICKET_TIMEOUT = 5.0
_DIAL_TIMEOUT = 25.0
_PRIVATE = "its address is private, and the relay reaches such a host only if the cluster's policy.allow names it"


async def relay(listener: socket.socket, probe: socket.socket, key_file: Path) -> None:
    """Until SIGTERM, and then for as long as tunnels are open."""
    allow_open_files(3 * MAX_CONNECTIONS)
    told_to_exit, live = asyncio.Event(), set[asyncio.Task[None]]()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, told_to_exit.set)
    # A pod that reaches this port is not fenced. It answers for as long as the other does.
    await asyncio.start_server(lambda _, writer: writer.close(), sock=probe, backlog=4096)
    handle = partial(_handle, key_file, Counter[str]())
    serving = asyncio.create_task(tunnels.serve(listener, MAX_CONNECTIONS, asyncio.create_task, handle, live))
    await told_to_exit.wait()
    while live:
        await asyncio.wait(live)
    serving.cancel()


async def _handle(key_file: Path, by_address: Counter[str], near: socket.socket) -> None:
    address = near.getpeername()[0]
    by_address[address] += 1
    try:
        if by_address[address] > MAX_FROM_ONE_ADDRESS:
            raise NoRoute(f"the pod has {MAX_FROM_ONE_ADDRESS} connections to the relay, which is the limit")
        await _tunnel(key_file, near)
    except NoRoute as refusal:
        await asyncio.get_running_loop().sock_sendall(near, tunnels.answer(refusal.status, str(refusal)))
    finally:
        by_address[address] -= 1
        if not by_address[address]:
            del by_address[address]


async def _tunnel(key_file: Path, near: socket.socket) -> None:
    """Raises NoRoute and OSError."""
    send = asyncio.get_running_loop().sock_sendall
    request, *lines = await within(_TICKET_TIMEOUT, tunnels.read_head(near))
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    ticket = _ticket(headers.get("proxy-authorization", ""), key_file)
    method, target, *_ = f"{request} ".split(" ")
    if target == PING:
        return await send(near, tunnels.answer(HTTPStatus.OK))
    url, is_tunnel = _url(method, target), method == "CONNECT"
    with await _dial(ticket, url, must_be_public=PUBLIC_ONLY_HEADER.lower() in headers) as far:
        if is_tunnel:
            await send(near, tunnels.answer(HTTPStatus.OK))
        else:
            # The exporter of traces asks for no tunnel to an http:// collector. One request keeps the ticket from it.
            kept = (line for line in lines if not line.lower().startswith(("proxy-", "connection:")))
            head = f"{method} {url.raw_path_qs} HTTP/1.1", *kept, "Connection: close", "", ""
            await send(far, "\r\n".join(head).encode("latin-1"))
        await wait_at_most((ticket.expires - datetime.now(UTC)).total_seconds(), tunnels.splice(near, far))
    return None


def _ticket(login: str, key_file: Path) -> Ticket:
    with suppress(ValueError):
        password = b64decode(login.removeprefix("Basic ")).decode().partition(":")[2]
        if ticket := read_ticket(password, key_file.read_bytes(), datetime.now(UTC)):
            return ticket
    raise Barred("the relay serves only a gateway with a valid ticket")


def _url(method: str, target: str) -> URL:
    with suppress(ValueError):
        if (url := URL(f"https://{target}" if method == "CONNECT" else target)).scheme in (
            "http",
            "https",
        ) and url.host:
            return url
    raise Barred("the relay cannot read that destination")


async def _dial(ticket: Ticket, url: URL, *, must_be_public: bool) -> socket.socket:
    place = place_of(str(url.origin()))
    may_be_private = any(place_of(pattern).has_host_of(place) for pattern in ticket.private)
    if not (may_be_private or any(place_of(pattern).has_host_of(place) for pattern in ticket.public)):
        log.warning("%s: %s is not among its destinations", ticket.run, place.authority)
        raise Barred(f"{place.authority} is not among the run's destinations")
    try:
        async with asyncio.timeout(_DIAL_TIMEOUT):
            return await tunnels.dial(url, must_be_public=must_be_public or not may_be_private)
    except TimeoutError:
        raise NoRoute("it does not answer the relay") from None
    except Barred as error:
        raise error if must_be_public else Barred(_PRIVATE) from None
