"""`curfew operator`: puts the parts together, and serves probes and metrics."""

import asyncio
import logging
import os
from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from typing import NoReturn

from aiohttp import web

from curfew.controller.admission import exceeds_template
from curfew.controller.config import Config
from curfew.controller.metrics.runs import CONTENT_TYPE, Metrics
from curfew.controller.notices import Notices
from curfew.controller.observe.listener import gateway_session
from curfew.controller.observe.watches import Watches
from curfew.controller.reconciler import Reconciler
from curfew.kube import CLUSTER_QUOTAS, QUOTAS, RUNS, ApiError, Kube, KubeError, connect
from curfew.notifier import Receiver
from curfew.serving import allow_open_files

log = logging.getLogger(__name__)


async def operate(
    config: Config, namespaces: Sequence[str], listen: tuple[str, int] | None, receiver: Receiver | None
) -> NoReturn:
    """Runs until SIGTERM or SIGINT, and then ends the process. Raises KubeError or OSError where it cannot start."""
    # Each live run takes a socket.
    allow_open_files()
    async with connect() as kube, gateway_session() as gateways:
        await _check_access(kube, namespaces[0] if namespaces else None)
        reconciler = Reconciler(kube, config, gateways, is_cluster_wide=not namespaces)
        watches = Watches(kube, namespaces, reconciler)
        notices = receiver and Notices(receiver, reconciler.world, partial(exceeds_template, kube, config))
        if notices:
            reconciler.announcer.on_written, reconciler.quotas.on_written = notices.run_written, notices.quota_written
        if listen:
            await _serve(*listen, watches, reconciler.metrics)

        async def reconcile() -> None:
            await watches.synced.wait()
            log.info("watching runs in %s", ", ".join(namespaces) or "all namespaces")
            await asyncio.gather(reconciler.run(), *([notices.run()] if notices else []))

        async def mind_watches() -> None:
            await asyncio.gather(watches.check_discovery(), watches.find_missed_deletions())

        tasks = [*await watches.start(), *map(asyncio.create_task, (reconcile(), mind_watches()))]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if error := done.pop().exception():
            log.error("the operator cannot go on", exc_info=error)
        # Nothing needs saving, and kopf's own shutdown can hang for ever once one of its watches has failed.
        os._exit(1 if error else 0)


async def _check_access(kube: Kube, namespace: str | None) -> None:
    """kopf would wait in silence for a resource that does not exist."""
    for watched in (RUNS, QUOTAS) if namespace else (RUNS, QUOTAS, CLUSTER_QUOTAS):
        try:
            async for _ in kube.list(watched, namespace, labels="curfew.dev/none"):
                pass
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                raise KubeError(f"the cluster has no {watched.plural}; install the chart, or apply crds/") from error
            raise


async def _serve(host: str, port: int, watches: Watches, metrics: Metrics) -> None:
    async def health(_: web.Request) -> web.Response:
        if stalled := watches.stalled:
            raise web.HTTPServiceUnavailable(text=f"these watches have stalled: {', '.join(stalled)}\n")
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        if not watches.synced.is_set():
            raise web.HTTPServiceUnavailable(text="runs, pods and quotas are still being listed\n")
        return await health(request)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=await asyncio.to_thread(metrics.render), headers={"Content-Type": CONTENT_TYPE})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", scrape)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, host, port).start()
