"""The operator on the local cluster: a real control plane, with the chart installed.

To try it at a tenth of the size: python -m e2e.bench.cluster 0.1
"""

import asyncio
import os
import resource
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from subprocess import PIPE
from unittest.mock import patch

import psutil
import uvloop

from curfew.kube import PODS, connect
from e2e import clusters
from e2e.bench.fleet import Fleet
from e2e.bench.hollow_node import hollow_node
from e2e.bench.jobs import first_instruction, job_like
from e2e.bench.table import Row, markdown, percentile
from e2e.clusters.api import Object
from e2e.clusters.cluster import Cluster
from e2e.clusters.workloads import Run, ToolServer
from tests.support.manifests import CURFEW
from tests.support.teams import team, template_of

BATCH = 10


def measure(scale: float = 1) -> list[Row]:
    async def many_runs(fleet: Fleet) -> list[Row]:
        return await fleet.bursts(round(200 * scale)) + await fleet.live(round(500 * scale), round(5000 * scale))

    with clusters.up("local") as cluster:
        real_runs = [stop_latency(cluster, round(100 * scale)), sub_agent_latency(cluster, round(30 * scale))]
        real_runs += resume_latency(cluster, round(20 * scale)), start_latency(cluster, round(20 * scale))
        return real_runs + on_a_hollow_node(cluster, many_runs)


def stop_latency(cluster: Cluster, samples: int) -> Row:
    """From before the annotation is sent until the handler of a server on the official SDK is cancelled.

    Each sample is a run with a real gateway and agent and one call in flight. Runs start ten at a time and are stopped
    one by one. The stand-in kubelet passes an annotation on at once, so a real kubelet's share is left out.
    """
    namespace, tools, times = cluster.namespace(), ToolServer.shared(cluster), []
    for first in range(0, samples, BATCH):
        runs = [Run(namespace, f"run-{number}") for number in range(first, min(first + BATCH, samples))]
        for run in runs:
            run.create("call('hang')", toolServers=[tools.entry()])
        for run in runs:
            tools.wait("started", run)
            run.running()
        for run in runs:
            began = time.time()
            run.stop()
            time.sleep(0.25)  # so that asking for the log does not compete with the stop
            times.append(1000 * (tools.wait("cancelled", run)["time"] - began))
    for run in runs:
        run.finished()
    p99 = percentile(times, 0.99)
    measured = f"{p99:.0f} ms; median {statistics.median(times):.0f} ms, of {samples}"
    return Row("From the stop annotation to cancellation at the tool, p99", measured, "100 ms", p99 <= 100)


def sub_agent_latency(cluster: Cluster, samples: int) -> Row:
    """From before an agent calls a template until a watch shows the child's pod. It makes one call at a time."""
    namespace = cluster.namespace()
    namespace.create("agentruntemplates", template_of(Run(namespace, "helper").manifest("pass"), "helper"))
    script = f"connect('team')\nfor _ in range({samples}): sleep(1); log('asking'); call('helper', 'team', input='go')"
    root = Run(namespace, "root")

    async def first_sightings() -> list[float]:
        seen: dict[str, float] = {}
        async with connect() as kube, asyncio.timeout(60 + 10 * samples):
            root.create(script, toolServers=[team("helper")])
            async for change, pod in kube.changes(PODS, namespace.name, ""):
                if change == "ADDED":
                    seen[pod["metadata"]["name"]] = time.time()
                if len(seen) > samples:
                    break
        return list(seen.values())[1:]

    with patch.dict(os.environ, KUBECONFIG=str(cluster.kubeconfig)):
        sightings = uvloop.run(first_sightings())
    root.finished()
    times = [1000 * (at - call["time"]) for call, at in zip(root.agent_events(event="asking"), sightings, strict=True)]
    measured = f"{max(times):.0f} ms; median {statistics.median(times):.0f} ms, of {samples}"
    return Row("From a call of a template to the child's pod, slowest", measured, "1 s", max(times) < 1000)


def resume_latency(cluster: Cluster, samples: int) -> Row:
    """From before `curfew resume` is started until a watch shows the new run's pod. Each run resumes the one before."""
    namespace, times = cluster.namespace(), []
    run = Run(namespace, "first").create("pass", workspace={})

    async def resume(name: str) -> str:
        async with connect() as kube, asyncio.timeout(60):
            pods = kube.changes(PODS, namespace.name, "")
            while (await anext(pods))[0] != "LISTED":
                pass
            began = time.monotonic()
            command = await asyncio.create_subprocess_exec(*CURFEW, "resume", name, "-n", namespace.name, stdout=PIPE)
            while (await anext(pods))[0] != "ADDED":
                pass
            times.append(1000 * (time.monotonic() - began))
            await pods.aclose()
            return (await command.communicate())[0].decode().strip()

    with patch.dict(os.environ, KUBECONFIG=str(cluster.kubeconfig)):
        for _ in range(samples):
            run.finished()
            run = Run(namespace, uvloop.run(resume(run.name)))
    measured = f"{max(times):.0f} ms; median {statistics.median(times):.0f} ms, of {samples}"
    return Row("From `curfew resume` to the new pod, slowest", measured, "1 s", max(times) < 1000)


def start_latency(cluster: Cluster, samples: int) -> Row:
    """From before `kubectl apply` is started until the agent's first line. Runs and Jobs of one agent take turns."""
    namespace, tools = cluster.namespace(), ToolServer.shared(cluster)

    def seconds_to_start(manifest: Object) -> float:
        began = time.time()
        namespace.apply(manifest)
        time.sleep(3)  # so that asking for the log does not compete with the start
        return first_instruction(namespace, manifest) - began

    rounds = []
    for number in range(samples):
        run = Run(namespace, f"run-{number}").manifest("pass", toolServers=[tools.entry()])
        rounds.append((seconds_to_start(run), seconds_to_start(job_like(run, f"job-{number}"))))
    own, jobs = map(statistics.median, zip(*rounds, strict=True))
    measured = f"{own:.2f} s; a Job's {jobs:.2f} s; medians of {samples}"
    return Row("From `kubectl apply` to the agent's first instruction", measured, "a Job's and 1 s", own - jobs < 1)


def on_a_hollow_node(cluster: Cluster, trial: Callable[[Fleet], Awaitable[list[Row]]]) -> list[Row]:
    # The node has two sockets for each live run.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    namespace = cluster.namespace()
    [operator] = (one for one in psutil.Process().children(recursive=True) if _is_operator(one))

    async def play() -> list[Row]:
        async with connect() as kube, hollow_node(kube, namespace.name) as node:
            return await trial(Fleet(kube, namespace, node, operator))

    with patch.dict(os.environ, KUBECONFIG=str(cluster.kubeconfig)):
        return uvloop.run(play())


def _is_operator(process: psutil.Process) -> bool:
    try:
        return "operator" in process.cmdline() and not process.children()
    except psutil.Error:
        return False


if __name__ == "__main__":
    print(markdown(measure(*map(float, sys.argv[1:2]))))
