"""Many runs at once, on a hollow node: bursts beside the Job controller, and thousands of live runs."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

import psutil

from curfew.api.wire.orders import STOP_ANNOTATION
from curfew.kube import RUNS, Json, Kube, Resource
from e2e.bench.hollow_node import PLACEMENT, HollowNode
from e2e.bench.table import Row
from e2e.clusters.namespace import Namespace

JOBS = Resource("batch/v1", "jobs")
STOP = {"metadata": {"annotations": {STOP_ANNOTATION: "measuring"}}}
TEMPLATE = {"spec": {**PLACEMENT, "restartPolicy": "Never", "containers": [{"name": "agent", "image": "none"}]}}
SPEC = {
    "budget": {"timeout": "2h", "toolCalls": 200, "costUSD": 5},
    "toolServers": [{"name": "crm", "http": {"url": "http://127.0.0.1:9/mcp"}, "timeout": "30s"}],
    "template": TEMPLATE,
}
# As (verb, resource, subresource). Nothing else makes these requests while runs are measured.
OPERATOR_WRITES = {
    ("POST", "pods", ""): "pod created",
    ("PATCH", "pods", ""): "pod patches",
    ("PATCH", "agentruns", "status"): "status writes",
    ("PATCH", "agentrunquotas", "status"): "quota writes",
    ("POST", "events", ""): "Events",
}
IDLE_SECONDS = 15
MIB = 1024 * 1024


@dataclass
class Fleet:
    kube: Kube
    namespace: Namespace
    node: HollowNode
    operator: psutil.Process
    labels_for: Callable[[str], dict[str, str]] = lambda name: {}

    async def bursts(self, count: int) -> list[Row]:
        """Times run from the first request, with 8 at once, until the node has seen the last pod.

        A start ends when the pod may be scheduled. A stop ends when the kubelet is told to end it: for a run, that is
        after its gateway was ordered and has answered. The Job controller has its default of 20 requests a second.
        """
        names, before, cpu = [f"burst-{number}" for number in range(count)], self._writes(), self._cpu()
        run_start = await self.timed("ready", map(self.create_run, names))
        await self.rest()
        run_stop = await self.timed("end", (self.patch(RUNS, name, STOP) for name in names))
        await self.rest()
        writes, cpu = self._writes() - before, self._cpu() - cpu
        job_start = await self.timed("ready", map(self._create_job, names))
        await self.rest()
        job_stop = await self.timed("end", (self.patch(JOBS, name, {"spec": {"suspend": True}}) for name in names))
        kinds = ", ".join(f"{number / count:.1f} {kind}" for kind, number in writes.items())
        return [
            _beside_jobs(f"Starting {count} runs", run_start, job_start, "half", 1 / 2),
            _beside_jobs(f"Stopping {count} runs", run_stop, job_stop, "a quarter", 1 / 4),
            Row("API writes for a run that is started and stopped", f"{writes.total() / count:.1f}: {kinds}"),
            Row("The operator's CPU time for such a run", f"{1000 * cpu / count:.0f} ms"),
        ]

    async def live(self, few: int, many: int) -> list[Row]:
        """The operator's resident memory and CPU time, with a long poll open to each run's state port.

        Idle CPU is taken over IDLE_SECONDS, with the polls' renewals spread evenly. A stop is timed from before the
        request until the node sees the pod's annotation; the slowest of 10 counts. Cost is linear if the CPU time and
        the memory that a run adds up to `many` are at most 1.5 times what one added up to `few`.
        """
        rows, costs, size = [], [], 0
        for goal in few, many:
            cpu, memory = self._cpu(), self.operator.memory_info().rss
            await self.timed("running", (self.create_run(f"live-{number}") for number in range(size, goal)))
            await self.rest()
            grown = self.operator.memory_info().rss
            costs.append((1000 * (self._cpu() - cpu) / (goal - size), (grown - memory) / 1024 / (goal - size)))
            cpu, size = self._cpu(), goal
            await asyncio.sleep(IDLE_SECONDS)
            idle = 100 * (self._cpu() - cpu) / IDLE_SECONDS
            stop = 1000 * max([await self._one_stop(f"live-{goal - 1 - number}") for number in range(10)])
            rows += [
                Row(f"{goal:,} live runs: memory", f"{grown / MIB:.0f} MiB", "400 MiB", grown < 400 * MIB),
                Row(f"{goal:,} live runs: idle CPU", f"{idle:.1f}% of a core", "5%", idle < 5),
                Row(f"{goal:,} live runs: one stop, until its pod is told", f"{stop:.0f} ms", "100 ms", stop <= 100),
            ]
        figures = (
            f"{cpu:.1f} ms of CPU and {kib:.0f} KiB up to {n:,}"
            for (cpu, kib), n in zip(costs, (few, many), strict=True)
        )
        is_linear = all(later <= 1.5 * first for first, later in zip(*costs, strict=True))
        return [*rows, Row("What each live run adds", "; ".join(figures), "linear", is_linear)]

    async def _one_stop(self, name: str) -> float:
        await asyncio.sleep(0.3)
        return await self.timed("ordered", [self.patch(RUNS, name, STOP)])

    async def timed(self, event: str, requests: Iterable[Awaitable[Json]], pods_each: int = 1) -> float:
        seen, pending, began = self.node.seen[event], iter(requests), time.monotonic()
        expected = len(seen)

        async def send() -> None:
            nonlocal expected
            for request in pending:
                expected += pods_each
                await request

        await asyncio.gather(*(send() for _ in range(8)))
        async with asyncio.timeout(900):
            while len(seen) < expected:
                await asyncio.sleep(0.05)
        return max(seen.values()) - began

    async def rest(self) -> None:
        """Until every pod runs, every live gateway is polled, and the operator is quiet or has had 5 minutes for it."""
        seen, gateways = self.node.seen, self.node.gateways.values()
        async with asyncio.timeout(900):
            while len(seen["running"]) < len(seen["ready"]) or not all(
                gateway.is_polled or gateway.state.final for gateway in gateways
            ):
                await asyncio.sleep(0.5)
        before, until = -1.0, time.monotonic() + 300
        while self._cpu() - before > 0.15 and time.monotonic() < until:
            before = self._cpu()
            await asyncio.sleep(2.5)

    def create_run(self, name: str, **spec: object) -> Awaitable[Json]:
        metadata = {"name": name, "labels": self.labels_for(name)}
        run = {"apiVersion": RUNS.api_version, "kind": "AgentRun", "metadata": metadata, "spec": SPEC | spec}
        return self.kube.create(RUNS, self.namespace.name, run)

    def _create_job(self, name: str) -> Awaitable[Json]:
        return self.kube.create(JOBS, self.namespace.name, {"metadata": {"name": name}, "spec": {"template": TEMPLATE}})

    def patch(self, resource: Resource, name: str, patch: Json) -> Awaitable[Json]:
        return self.kube.patch(resource, self.namespace.name, name, patch)

    def _cpu(self) -> float:
        return sum(self.operator.cpu_times()[:2])

    def _writes(self) -> Counter[str]:
        """By the API server's own count, so refused and repeated ones are included."""
        counts = Counter[str]()
        metrics = self.namespace.cluster.request("GET", "/metrics")
        for labels, count in re.findall(r"^apiserver_request_total\{(.*)\} (\S+)$", metrics, re.MULTILINE):
            found = dict(re.findall(r'(\w+)="([^"]*)"', labels))
            if kind := OPERATOR_WRITES.get((found["verb"], found["resource"], found["subresource"])):
                counts[kind] += int(float(count))
        return counts


def _beside_jobs(what: str, ours: float, jobs: float, words: str, share: float) -> Row:
    return Row(what, f"{ours:.1f} s; as many Jobs {jobs:.1f} s", f"{words} of the Jobs' time", ours <= share * jobs)
