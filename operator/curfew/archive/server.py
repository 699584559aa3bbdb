"""Serves the page and answers commands. It only reads, only on loopback, and only under a name of loopback."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.resources import files
from ipaddress import ip_address
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from sqlalchemy.orm import Session

from curfew.api.wire.base import encode
from curfew.archive import ArchiveError
from curfew.archive.database import Database
from curfew.archive.local_runs import LocalArchive
from curfew.archive.questions import RunsQuestion, UsageQuestion
from curfew.archive.runs import stored_runs
from curfew.archive.ui.frame import error_page
from curfew.archive.ui.overview import overview_page
from curfew.archive.ui.run import run_page
from curfew.archive.usage import usage
from curfew.local.records.quotas import quota_objects
from curfew.reports import ReportError
from curfew.rules.spec.limits import Rejection

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# Each holds its answer in memory.
_READS_AT_ONCE = 2

_Result = TypeVar("_Result")


@dataclass
class Present:
    """What the database does not hold."""

    # Why the page may be behind.
    troubles: list[str] = field(default_factory=list)
    quotas: list[dict[str, Any]] = field(default_factory=list)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


@asynccontextmanager
async def serving(
    database: Database, host: str, port: int, present: Callable[[], Awaitable[Present]] | None = None
) -> AsyncIterator[str]:
    """Yields its URL."""
    site = _Site(database, present)
    app = web.Application(middlewares=[_guard])
    app.router.add_get("/", site.overview)
    app.router.add_get("/runs/{uid}", site.run)
    app.router.add_get("/page.js", _script)
    app.router.add_post("/ask/usage", site.ask_usage)
    app.router.add_post("/ask/runs", site.ask_runs)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await (listener := web.TCPSite(runner, host, port)).start()
        yield listener.name
    finally:
        await runner.cleanup()


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    # Another site could point its own name at 127.0.0.1, and read the page as its own.
    host = request.headers.get("Host", "").lower()
    if not is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
        raise web.HTTPForbidden(text="The archive answers only as localhost or 127.0.0.1.")
    try:
        response = await handler(request)
    except (ReportError, msgspec.DecodeError) as error:
        status = 503 if isinstance(error, ArchiveError) else 400
        is_page = request.method == "GET"
        response = _page(error_page(str(error)), status) if is_page else web.Response(status=status, text=str(error))
    response.headers.update(_HEADERS)
    return response


def _page(html: str, status: int = 200) -> web.Response:
    return web.Response(text=html, status=status, content_type="text/html")


async def _script(_: web.Request) -> web.Response:
    return web.Response(text=files(__package__).joinpath("ui/page.js").read_text(), content_type="text/javascript")


def _local_quotas(archive: LocalArchive) -> Present:
    try:
        return Present(quotas=quota_objects(archive.records))
    except Rejection as rejection:
        return Present([str(rejection)])


class _Site:
    def __init__(self, database: Database, present: Callable[[], Awaitable[Present]] | None) -> None:
        self._database, self._present = database, present
        self._readers = asyncio.Semaphore(_READS_AT_ONCE)

    async def overview(self, request: web.Request) -> web.Response:
        present, now = await self._present() if self._present else Present(), datetime.now(UTC)
        if isinstance(self._database, LocalArchive):
            present = await asyncio.to_thread(_local_quotas, self._database)
        query = dict(request.query)
        return _page(await self._read(lambda db: overview_page(db, query, now, present.quotas, present.troubles)))

    async def run(self, request: web.Request) -> web.Response:
        uid, zone = request.match_info["uid"], request.query.get("zone", "")
        html = await self._read(lambda db: run_page(db, uid, datetime.now(UTC), zone))
        return _page(html) if html else _page(error_page("the archive has no such run"), 404)

    async def ask_usage(self, request: web.Request) -> web.Response:
        question = msgspec.json.decode(await request.read(), type=UsageQuestion)
        return web.json_response(body=await self._read(lambda db: encode(usage(db, question))))

    async def ask_runs(self, request: web.Request) -> web.Response:
        question = msgspec.json.decode(await request.read(), type=RunsQuestion)
        return web.json_response(body=await self._read(lambda db: encode(stored_runs(db, question))))

    async def _read(self, work: Callable[[Session], _Result]) -> _Result:
        def read() -> _Result:
            if isinstance(self._database, LocalArchive):
                self._database.catch_up()
            with self._database.reading() as session:
                return work(session)

        async with self._readers:
            return await asyncio.to_thread(read)
