"""`curfew operator`: puts the parts together, and serves probes and metrics."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from http import HTTPStatus

import aiohttp
from aiohttp import web

from curfew.controller.config import Config
from curfew.controller.metrics import CONTENT_TYPE, Metrics
from curfew.controller.reconciler import Reconciler
from curfew.controller.watches import Watches
from curfew.kube import RUNS, ApiError, Kube, KubeError, connect

log = logging.getLogger(__name__)


async def operate(config: Config, namespaces: Sequence[str], listen: tuple[str, int] | None) -> None:
    """Runs until SIGTERM or SIGINT. Raises KubeError or OSError where it cannot start."""
    # Each live run takes a socket.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    async with AsyncExitStack() as stack:
        kube = await stack.enter_async_context(connect())
        await _check_access(kube, namespaces[0] if namespaces else None)
        gateways = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False
        )
        reconciler = Reconciler(kube, config, await stack.enter_async_context(gateways))
        watches = Watches(kube, namespaces, reconciler)
        if listen:
            await stack.enter_async_context(_serving(*listen, watches, reconciler.metrics))

        async def reconcile() -> None:
            await watches.synced.wait()
            log.info("watching runs in %s", ", ".join(namespaces) or "all namespaces")
            await reconciler.run()

        async with asyncio.TaskGroup() as group:
            await watches.run([group.create_task(reconcile()), group.create_task(watches.find_missed_deletions())])


async def _check_access(kube: Kube, namespace: str | None) -> None:
    """kopf would wait in silence for a resource that does not exist."""
    try:
        async for _ in kube.list(RUNS, namespace, labels="curfew.dev/none"):
            pass
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise KubeError("the cluster has no AgentRun resource; install the chart, or apply crds/") from error
        raise


@asynccontextmanager
async def _serving(host: str, port: int, watches: Watches, metrics: Metrics) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        if stalled := watches.stalled:
            raise web.HTTPServiceUnavailable(text=f"these watches have stalled: {', '.join(stalled)}\n")
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        if not watches.synced.is_set():
            raise web.HTTPServiceUnavailable(text="runs and pods are still being listed\n")
        return await health(request)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=await asyncio.to_thread(metrics.render), headers={"Content-Type": CONTENT_TYPE})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", scrape)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()
