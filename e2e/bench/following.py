"""What it costs a stop that the archive follows hundreds of logs through the same API server."""

import asyncio
import os
import random
import resource
import ssl
import statistics
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from unittest.mock import patch

import psutil
import uvloop
from aiohttp import web
from sqlalchemy import func, select

from curfew.archive.database import Database
from curfew.archive.schema import LineRow
from curfew.kube import RUNS, Kube, Resource, connect
from e2e import clusters
from e2e.bench.fleet import SPEC, STOP
from e2e.bench.hollow_node import NAME, HollowNode, hollow_node
from e2e.bench.made_up_runs import MadeUpRun
from e2e.bench.table import Row
from e2e.clusters.cluster import Cluster
from tests.support.daemon import Daemon, free_port

LIVE_RUNS, STOPS = 500, 30
SECONDS_BETWEEN_CALLS = 5


class Logs:
    """The hollow node's logs: each gateway makes a call every few seconds."""

    def __init__(self) -> None:
        # By the run's name.
        self.uids: dict[str, str] = {}
        self.followed = self.lines = 0

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        run, response = MadeUpRun(random.Random(), datetime.now(UTC)), web.StreamResponse()
        run.uid = self.uids[request.path.split("/")[3].rpartition("-")[0]]
        await response.prepare(request)
        await response.write(run.line("run.started"))
        self.followed += 1
        with suppress(ConnectionError):
            while "follow" in request.query:
                await asyncio.sleep(2 * SECONDS_BETWEEN_CALLS * random.random())
                await response.write(b"".join(run.call()))
                self.lines += 2
        return response


def following(scale: float) -> list[Row]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with clusters.up("local") as cluster, patch.dict(os.environ, KUBECONFIG=str(cluster.kubeconfig)):
        return uvloop.run(_compare(cluster, round(LIVE_RUNS * scale)))


async def _compare(cluster: Cluster, live: int) -> list[Row]:
    """A stop is timed from before the request until the node sees the pod's annotation."""
    namespace, logs, file = cluster.namespace().name, Logs(), str(cluster.home / "archive.db")
    names = [f"run-{number}" for number in range(live + 2 * STOPS)]
    async with connect() as kube, hollow_node(kube, namespace) as node:
        server = await _serve(logs, kube, cluster)
        for name in names:
            run = {"apiVersion": RUNS.api_version, "kind": "AgentRun", "metadata": {"name": name}, "spec": SPEC}
            logs.uids[name] = (await kube.create(RUNS, namespace, run))["metadata"]["uid"]
        await _until(lambda: sum(gateway.is_polled for gateway in node.gateways.values()) == len(names))
        await asyncio.sleep(10)
        without = await _stops(kube, node, namespace, names[:STOPS])
        command = sys.executable, "-m", "curfew", "archive", "--database", file, f"--listen=127.0.0.1:{free_port()}"
        with Daemon(cluster.home / "archive.log", *command) as archive:
            await _until(lambda: logs.followed >= len(names))
            await asyncio.sleep(5)
            process = psutil.Process(archive.process.pid)
            process.cpu_percent()
            beside = await _stops(kube, node, namespace, names[STOPS : 2 * STOPS])
            cpu, memory, sent = process.cpu_percent(), process.memory_info().rss / 2**20, logs.lines
            with Database(file) as database:
                await _until(lambda: _stored(database) >= sent)
        server.close()
    times = (f"median {statistics.median(stops):.0f} ms, slowest {max(stops):.0f} ms" for stops in (beside, without))
    what = f"Following {live} live runs, each with a call every {SECONDS_BETWEEN_CALLS} s"
    return [
        Row(f"{what}: {STOPS} stops", "{}; with no archive {}".format(*times), "100 ms", max(beside) <= 100),
        Row(f"{what}: the archive", f"{memory:.0f} MiB, {cpu:.0f}% of a core", "200 MiB", memory < 200),
    ]


async def _serve(logs: Logs, kube: Kube, cluster: Cluster) -> asyncio.Server:
    tls, port = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), free_port()
    tls.load_cert_chain(cluster.home / "apiserver.crt", cluster.home / "apiserver.key")
    status = {
        "addresses": [{"type": "Hostname", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    await kube.patch(Resource("v1", "nodes"), "", NAME, {"status": status}, "status")
    return await asyncio.get_running_loop().create_server(
        web.Server(logs.answer), "127.0.0.1", port, ssl=tls, backlog=1024
    )


async def _stops(kube: Kube, node: HollowNode, namespace: str, names: list[str]) -> list[float]:
    times, ordered = [], node.seen["ordered"]
    for name in names:
        await asyncio.sleep(0.2)
        count, began = len(ordered), time.monotonic()
        await kube.patch(RUNS, namespace, name, STOP)
        await _until(lambda count=count: len(ordered) > count)
        times.append(1000 * (max(ordered.values()) - began))
    return times


def _stored(database: Database) -> int:
    with database.reading() as session:
        return session.scalar(select(func.count()).select_from(LineRow))


async def _until(holds) -> None:
    async with asyncio.timeout(120):
        while not holds():
            await asyncio.sleep(0.1)
