"""The script of a stdio server's container, between real FIFOs and a real gateway."""

import asyncio
import os
import shutil
import subprocess
import sys

import psutil
import pytest

from curfew.api.wire.plan import PipesPlan
from curfew.controller.pod.stdio_containers import SUPERVISE
from tests.support.client import Client, ending_of, text_of
from tests.support.gateway import Gateway
from tests.support.manifests import ROOT
from tests.support.processes import is_gone
from tests.support.waiting import PATIENCE, until

# Without a busybox, the machine's own sh and tools stand in for its applets.
BUSYBOX = shutil.which("busybox") or ROOT / "tests/support/workloads/busybox"


@pytest.fixture
def supervisor(tmp_path):
    folder = tmp_path / "pipes/tools"
    folder.mkdir(parents=True)
    shutil.copy(BUSYBOX, folder / "busybox")
    for name in "in", "out":
        os.mkfifo(folder / name)
    server = [sys.executable, "-S", ROOT / "tests/support/stdio_server.py", tmp_path / "a name; with $(words)"]
    # The wrapper outlives its input, as some servers do.
    wrapper = ["sh", "-c", '"$@" || exit; sleep 600', "wrapper", *server]
    with subprocess.Popen([folder / "busybox", "sh", "-c", SUPERVISE, "supervise", folder, *wrapper]) as process:
        yield process
        process.terminate()


@pytest.fixture
async def gateway(tmp_path, supervisor):
    spec = {"toolServers": [{"name": "tools", "stdio": {"command": ["unused"]}}]}
    gateway = Gateway(tmp_path / "gateway", spec, options=[f"--pipes={tmp_path / 'pipes'}"])
    gateway.plan.servers[0].link = PipesPlan()
    yield await gateway.start()
    await gateway.close()


@pytest.fixture
async def agent(gateway):
    client = await Client(gateway.url()).open()
    yield client
    await client.close()


async def server_and_child(agent):
    return [psutil.Process(int(text_of(await agent.call(tool)))) for tool in ("pid", "spawn")]


async def test_a_server_that_dies_takes_its_group_along_and_starts_again(agent, tmp_path):
    for life in range(2):
        processes = await server_and_child(agent)
        assert ending_of(await agent.call("die", {"life": life}))["outcome"] == "UpstreamLost"
        await until(lambda processes=processes: all(map(is_gone, processes)), "the group to end")
    assert len(text_of(await agent.call("big", {"size": 5_000_000}))) == 5_000_000
    assert (tmp_path / "a name; with $(words)").exists()


async def test_a_gateway_that_restarts_gets_a_fresh_server(gateway, agent, supervisor):
    await agent.call("pid")
    old = psutil.Process(supervisor.pid).children(recursive=True)
    await gateway.restart()
    client = await Client(gateway.url()).open()
    assert int(text_of(await client.call("pid"))) not in [one.pid for one in old]
    await client.close()
    await until(lambda: all(map(is_gone, old)), "the old group to end")


async def test_sigterm_ends_the_script_and_the_whole_group(agent, supervisor):
    processes = await server_and_child(agent)
    supervisor.terminate()
    assert await asyncio.to_thread(supervisor.wait, PATIENCE) == 0
    await until(lambda: all(map(is_gone, processes)), "the group to end")
