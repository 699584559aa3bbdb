"""An operator may die at any step, and two may run at once."""

import asyncio
from contextlib import suppress

import aiohttp
import msgspec
import pytest

from curfew.api.codes import Phase
from curfew.api.wire.state import KEY_HEADER, GatewayState
from curfew.controller.actions import Actions, now
from curfew.controller.config import Config, GatewayDefaults
from curfew.controller.decide import decide
from curfew.controller.events import Announcer
from curfew.controller.observe.world import World
from curfew.controller.pod.annotations import STATE_PORT
from curfew.controller.quotas.keeper import QuotaKeeper
from curfew.kube import PODS, RUNS, ApiError, connect
from e2e.clusters.workloads import Run

pytestmark = pytest.mark.disruptive


@pytest.mark.local
async def test_a_tree_keeps_its_budget_with_the_operator_killed_after_every_step(
    start, namespace, cluster, tools, operator, monkeypatch
):
    """Each step is taken by a new operator that knows only what it can read, as after a SIGKILL."""
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    operator.kill()
    root = start("sleep(600)", name="root", budget={"timeout": "10m", "toolCalls": 5})
    spec = {"budget": {"timeout": "10m", "toolCalls": 3}, "toolServers": [tools.entry()], "parentRef": {"name": "root"}}
    children = [start("call('echo'); call('echo')", name=f"child-{number}", **spec) for number in range(3)]

    taken = set()
    async with connect() as kube, asyncio.timeout(150):
        while not all(Phase(child.status().get("phase", "Pending")).is_final for child in children):
            for run in (*children, root):
                taken.add(await one_step(kube, run))
            await asyncio.sleep(0.1)

    assert {"Admit", "WriteStatus", "WritePod", "DeletePod"} <= taken
    assert sorted(child.status()["reason"] for child in children) == ["Completed", "Completed", "Rejected"]
    assert sum(len(tools.events(event="started", tag=child.tag)) for child in children) == 4
    assert len(namespace.list("pods")) == 3
    operator.start()
    root.wait(lambda status: status["usage"]["toolCalls"] == 4)


async def one_step(kube, run):
    world, namespace = World(), run.namespace
    config = Config(gateway=GatewayDefaults(image=namespace.cluster.image))
    actions = Actions(kube, config, world, Announcer(kube), QuotaKeeper(kube, world, now))
    runs = {one["metadata"]["name"]: world.run_seen(one) async for one in kube.list(RUNS, namespace.name)}
    async for pod in kube.list(PODS, namespace.name):
        world.pod_seen(pod, now())
    entry = runs[run.name]
    while unknown := world.unknown_relatives(entry):
        await actions.read(unknown[0])
    await hear(runs["root"])
    facts = world.facts(entry, now())
    if step := decide(facts, now()).step:
        with suppress(ApiError):  # it lost a race with the kubelet
            await actions.take(step, entry, facts)
    return type(step).__name__


async def hear(entry):
    if entry.pod and entry.pod.gateway.started:
        headers = {KEY_HEADER: entry.pod.limits.state_key}
        async with aiohttp.request("GET", f"http://{entry.pod.ip}:{STATE_PORT}/state", headers=headers) as response:
            entry.polled, entry.polled_at = msgspec.json.decode(await response.read(), type=GatewayState), now()


def test_two_operators_start_each_agent_once_and_grant_a_budget_once(namespace, tools, operator):
    operator.scale(2)
    root = Run(namespace, "root").create("sleep(600)", budget={"timeout": "10m", "toolCalls": 4})
    spec = {"budget": {"timeout": "10m", "toolCalls": 1}, "toolServers": [tools.entry()], "parentRef": {"name": "root"}}
    children = [Run(namespace, f"child-{number}").create("call('echo')", **spec) for number in range(8)]
    assert sorted(child.finished()["reason"] for child in children) == ["Completed"] * 4 + ["Rejected"] * 4
    assert sorted(len(tools.events(event="started", tag=child.tag)) for child in children) == [0] * 4 + [1] * 4
    root.stop()
    assert root.finished()["usage"]["toolCalls"] == 4
    assert "Traceback" not in operator.logs()


def test_a_pod_that_went_while_no_operator_ran_is_not_made_again(start, namespace, operator):
    run = start("sleep(600)")
    pod = run.running()["podName"]
    with operator.down():
        namespace.delete("pods", pod)
        namespace.wait_gone("pods", pod)
    assert run.finished()["reason"] == "PodLost"
    assert namespace.list("pods") == []
