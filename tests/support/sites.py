"""Web servers for a fenced agent to reach, which keep a record of what reached them."""

import asyncio
import ssl
from contextlib import asynccontextmanager
from dataclasses import dataclass

import trustme
from aiohttp import web

AUTHORITY = trustme.CA()


@dataclass
class Visit:
    method: str
    target: str
    headers: dict
    body: bytes = b""
    was_cut: bool = False


class Site:
    """On localhost. Under `/hang` it never answers, and under `/status/N` it answers N. `answer` is for the rest."""

    def __init__(self, answer=None, *, has_tls=True):
        self.visits, self._answer, self.tls = [], answer, None
        if has_tls:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            AUTHORITY.issue_cert("localhost").configure_cert(self.tls)

    @asynccontextmanager
    async def serving(self):
        runner = web.ServerRunner(
            web.Server(self, handler_cancellation=True, auto_decompress=False), shutdown_timeout=0.01
        )
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=self.tls, backlog=4096).start()
        self.port = runner.addresses[0][1]
        self.url = f"{'https' if self.tls else 'http'}://localhost:{self.port}"
        try:
            yield self
        finally:
            await runner.cleanup()

    async def __call__(self, request):
        self.visits.append(visit := Visit(request.method, request.raw_path, dict(request.headers)))
        try:
            visit.body = await request.content.read()
            if "/hang" in request.path:
                await asyncio.Event().wait()
            if "/status/" in request.path:
                return web.Response(status=int(request.path[-3:]), text="its own words", headers=request.query)
            return await self._answer(request, visit) if self._answer else web.Response(text="hello")
        except asyncio.CancelledError:
            visit.was_cut = True
            raise


class EgressProxy:
    """A company's: it takes only CONNECT, and only with its password."""

    def __init__(self):
        self.targets = []

    @asynccontextmanager
    async def serving(self):
        async with await asyncio.start_server(self._handle, "127.0.0.1", 0) as server:
            self.url = f"http://ada:secret@127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield self

    async def _handle(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        if "Basic YWRhOnNlY3JldA==" not in head:
            return writer.close()
        self.targets.append(target := head.split()[1])
        # Whatever the name, so that a test can use one which only a proxy knows.
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target.rpartition(":")[2])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer), return_exceptions=True)
        return None


async def _copy(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
    finally:
        writer.close()
