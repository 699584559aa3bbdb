import os
from contextlib import suppress
from pathlib import Path

import pytest

from e2e.clusters.api import Refused
from e2e.clusters.cluster import HOME_VARIABLE, Cluster
from e2e.clusters.workloads import Run, ToolServer

MARKERS = {
    "disruptive": "disturbs the operator or the release, so it runs alone, after the others",
    "kubelet": "rests on what a kubelet does, so the slow `vm` lane runs it too",
    "local": "needs the stand-in, or dials a pod from the test",
    "containers": "needs real containers, so not the stand-in",
}


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


@pytest.fixture(scope="session")
def cluster():
    if HOME_VARIABLE not in os.environ:
        pytest.exit("This suite needs a cluster. Run it as: python -m e2e.run local [pytest arguments]")
    return Cluster.attach(Path(os.environ[HOME_VARIABLE]))


@pytest.fixture(scope="session")
def tools(cluster):
    return ToolServer.shared(cluster)


@pytest.fixture
def namespace(cluster):
    fresh = cluster.namespace()
    yield fresh
    with suppress(Refused):  # the test deleted it
        fresh.remove()


@pytest.fixture
def start(namespace):
    """`start(script, name=..., **spec)` creates an AgentRun and returns its `Run`."""
    return lambda script, name="run", **spec: Run(namespace, name).create(script, **spec)


@pytest.fixture
def hanging(start, tools):
    """Like `start`, and returns once the agent is in a call that the tool will never answer."""

    def run_until_it_hangs(script="call('hang'); sleep(600)", server=None, **spec):
        run = start(script, toolServers=[tools.entry(**server or {})], **spec)
        tools.wait("started", run)
        return run

    return run_until_it_hangs


@pytest.fixture
def short_timeout(cluster):
    """Enough for a pod to start on a busy machine, and little more."""
    return "90s" if cluster.lane == "vm" else "25s"


@pytest.fixture
def operator(cluster, request):
    """The operator, to disturb. It is put back as the chart's defaults have it."""
    assert request.node.get_closest_marker("disruptive"), "mark this test as disruptive"
    yield cluster.operator
    cluster.operator.install()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure comes with what the cluster knew, since the cluster will be gone."""
    report = yield
    if report.failed and call.when == "call" and (namespace := item.funcargs.get("namespace")):
        with suppress(Refused):
            report.sections.append(("cluster", namespace.kubectl("get", "agentruns,pods,events")))
        for pod in namespace.list("pods")[:5]:
            for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
                names = pod["metadata"]["name"], container["name"]
                with suppress(Refused):
                    report.sections.append(("/".join(names), namespace.logs(*names)[-3000:]))
        report.sections.append(("operator", namespace.cluster.operator.logs()[-3000:]))
    return report
