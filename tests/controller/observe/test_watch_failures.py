"""The operator's process, against an API server whose watches misbehave on request."""

import asyncio
import json
import signal
import sys

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer, unused_port

from curfew.kube import CLUSTER_QUOTAS, NAMESPACES, PODS, RUNS
from curfew.timeouts import within
from tests.controller.simulation import WATCHED, simulation
from tests.support.manifests import CURFEW
from tests.support.waiting import PATIENCE, until

# The real command, to which a watch looks stalled after seconds instead of minutes.
IMPATIENT = """
import runpy, curfew.controller.observe.watches as watches
watches._STALLED_SECONDS = 5
runpy.run_module("curfew", run_name="__main__")
"""


class Api:
    """Serves what a simulation holds. Its watches bring nothing but the errors that a test puts in."""

    def __init__(self, sim):
        self.sim, self.watching, self.lists_its_groups = sim, set(), True
        self.errors = {resource.plural: asyncio.Queue() for resource in WATCHED}

    async def handle(self, request):
        steps = request.path.split("/")
        resource = next((one for one in WATCHED if one.plural in steps), None)
        if request.path in ("/api", "/apis"):
            version = {"groupVersion": RUNS.api_version, "version": "v1alpha1"}
            group = {"name": "curfew.dev", "versions": [version], "preferredVersion": version}
            return web.json_response({"versions": ["v1"], "groups": [group] * self.lists_its_groups})
        if resource is None:
            about = {"singularName": "", "kind": "Thing", "verbs": ["list", "watch", "patch"]}
            served = [one for one in (*WATCHED, NAMESPACES) if request.path.endswith(f"/{one.api_version}")]
            scoped = [{"name": one.plural, "namespaced": one not in (CLUSTER_QUOTAS, NAMESPACES)} for one in served]
            return web.json_response({"resources": [about | one for one in scoped]})
        objects, name = self.sim.api.objects[resource], steps[steps.index(resource.plural) + 1 :]
        if "watch" in request.query:
            return await self._watch(request, resource.plural)
        if not name:
            return web.json_response({"items": list(objects.values()), "metadata": {"resourceVersion": "1"}})
        if request.method == "PATCH":
            self.sim.api.change(resource, name[0], await request.json())
        return web.json_response(objects.get(name[0]), status=200 if name[0] in objects else 404)

    async def _watch(self, request, plural):
        response = web.StreamResponse()
        await response.prepare(request)
        self.watching.add(plural)
        error = {"type": "ERROR", "object": {"code": await self.errors[plural].get()}}
        await response.write(json.dumps(error).encode() + b"\n")
        return response


@pytest.fixture
def curfew():
    return CURFEW


@pytest.fixture
def port():
    return unused_port()


@pytest.fixture
async def started(tmp_path, curfew, port):
    """The API server, and an operator that starts on it, with one run on a node whose port it cannot reach."""
    with simulation() as sim:
        sim.running().report(podIP=None)
    api, app = Api(sim), web.Application()
    app.router.add_route("*", "/{path:.*}", api.handle)
    async with TestServer(app, shutdown_timeout=0.1) as server:
        entries = {
            "cluster": {"server": str(server.make_url(""))},
            "user": {},
            "context": {"cluster": "x", "user": "x"},
        }
        config = {f"{kind}s": [{"name": "x", kind: entry}] for kind, entry in entries.items()}
        (tmp_path / "kubeconfig").write_text(json.dumps(config | {"current-context": "x"}))
        options = "--gateway-image=curfew", f"--listen=127.0.0.1:{port}"
        env = {"KUBECONFIG": str(tmp_path / "kubeconfig")}
        process = await asyncio.create_subprocess_exec(*curfew, "operator", *options, env=env)
        try:
            yield api, process
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()


@pytest.fixture
async def running(started, port):
    api, _ = started
    await until(lambda: len(api.watching) == len(WATCHED), "all watches")
    await until_status(port, "readyz", 200)
    return started


async def until_status(port, probe, status):
    async with asyncio.timeout(PATIENCE), aiohttp.ClientSession() as session:
        while (response := await session.get(f"http://127.0.0.1:{port}/{probe}")).status != status:
            await asyncio.sleep(0.05)
        return await response.text()


@pytest.mark.parametrize("curfew", [(sys.executable, "-c", IMPATIENT)], ids=["impatient"])
async def test_the_liveness_probe_fails_while_watches_are_stalled(running, port):
    api, _ = running
    assert "stalled" in await until_status(port, "healthz", 503)
    for errors in api.errors.values():
        errors.put_nowait(410)
    assert await until_status(port, "healthz", 200) == "ok\n"


async def test_a_pod_that_was_deleted_while_its_watch_was_broken_is_found_missing(running):
    api, _ = running
    api.sim.api.remove(PODS, api.sim.pod().name, force=True)
    api.errors["pods"].put_nowait(410)
    await until(lambda: api.sim.status()["phase"] == "Failed", "the run to fail")
    assert api.sim.ending() == ("Failed", "PodLost", "False")


async def test_a_watch_that_fails_for_good_ends_the_process_so_that_it_is_restarted(running):
    api, process = running
    api.errors["pods"].put_nowait(500)
    assert await within(PATIENCE, process.wait()) == 1


async def test_a_start_on_an_api_server_that_does_not_yet_list_its_crds_ends_the_process(started):
    api, process = started
    api.lists_its_groups = False
    assert await within(PATIENCE, process.wait()) == 1
    assert api.watching == {"pods"}


async def test_sigterm_ends_it_cleanly(running):
    _, process = running
    process.send_signal(signal.SIGTERM)
    assert await within(PATIENCE, process.wait()) == 0
