"""Hosts all that runs call, on loopback, in a thread of this process."""

import asyncio
import random
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from curfew.controller.pod.annotations import STATE_PORT
from e2e.chaos.http_servers import HttpServers
from e2e.chaos.jobs import Visit
from e2e.chaos.processes import serve_process
from e2e.chaos.providers import Providers


@dataclass
class Servers:
    visits: list[Visit]
    url: str
    providers: Providers
    process_port: int
    # An address whose state port swallows every request, as under a default-deny NetworkPolicy.
    wall: str


async def _host(started: Future[Servers], closing: asyncio.Event) -> None:
    visits: list[Visit] = []
    runner = web.ServerRunner(web.Server(HttpServers(visits).handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    processes = await asyncio.start_server(partial(serve_process, visits), "127.0.0.1", backlog=4096)
    wall = f"127.252.{random.randrange(256)}.{random.randrange(1, 255)}"
    with socket.create_server((wall, STATE_PORT)):
        async with Providers(visits) as providers:
            url, port = f"http://127.0.0.1:{runner.addresses[0][1]}", processes.sockets[0].getsockname()[1]
            started.set_result(Servers(visits, url, providers, port, wall))
            await closing.wait()
    processes.close()
    await runner.cleanup()


@contextmanager
def serving() -> Iterator[Servers]:
    loop, started, closing = asyncio.new_event_loop(), Future[Servers](), asyncio.Event()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(_host(started, closing))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield started.result(timeout=60)
    finally:
        loop.call_soon_threadsafe(closing.set)
        thread.join()
