"""`helm upgrade` from the last release, with that release's operator and gateways at work."""

import json
import subprocess

import pytest

from e2e.clusters.workloads import ending
from tests.support.programs import REPO

pytestmark = [pytest.mark.disruptive, pytest.mark.local]

LAST_RELEASE = "786b5df"
PAID = [{"name": "echo", "costPerCallUSD": 0.25}]


@pytest.fixture
def last_release(cluster, operator, tmp_path):
    """Its chart, CRDs and source. The stand-in has no images, so its pods get that source by PYTHONPATH."""
    files = subprocess.run(["git", "archive", LAST_RELEASE, "charts", "operator"], cwd=REPO, capture_output=True)
    if files.returncode:
        pytest.skip(f"this checkout has no commit {LAST_RELEASE}")
    subprocess.run(["tar", "-x"], input=files.stdout, cwd=tmp_path, check=True)
    operator.uninstall()
    chart, (repository, _, tag) = tmp_path / "charts/curfew", cluster.image.rpartition(":")
    for crd in (REPO / "crds").iterdir():
        if not (chart / f"templates/crd-{crd.name}").exists():
            cluster.kubectl("delete", f"--filename={crd}")
    env = [{"name": "PYTHONPATH", "value": str(tmp_path / "operator")}]
    values = {"image": {"repository": repository, "tag": tag}, "env": env, "gateway": {"env": env}}
    install = "install", "curfew", str(chart), "--namespace", operator.namespace.name, "--force-conflicts"
    cluster.helm(*install, "--values=-", stdin=json.dumps(values))
    operator.wait_ready()


def test_no_run_is_lost_and_old_gateways_work_under_the_new_controller(last_release, operator, start, tools):
    def paying(name, cost, **spec):
        budget, servers = {"timeout": "10m", "costUSD": cost}, [tools.entry(tools=PAID)]
        return start("call('echo'); call('hang'); sleep(600)", name=name, budget=budget, toolServers=servers, **spec)

    done = start("", name="done")
    parent, child = paying("parent", 5), paying("child", 1, parentRef={"name": "parent"})
    for run in parent, child:
        tools.wait("started", run, tool="hang")
    final, before = done.finished(), parent.pod()["status"]
    assert "estimatedCostUSD" not in final["usage"]

    operator.install()

    late = paying("late", 1, parentRef={"name": "parent"})
    tools.wait("started", late, tool="hang")
    parent.wait(lambda status: status["usage"]["costUSD"] == 0.75)
    assert all(parent.pod()["status"][key] == before[key] for key in ("containerStatuses", "initContainerStatuses"))
    assert tools.events(event="cancelled", tag=parent.tag) == tools.events(event="cancelled", tag=child.tag) == []

    parent.stop("after the upgrade")
    for run in parent, child, late:
        assert "after the upgrade" in tools.wait("cancelled", run)["reason"]
    assert [ending(run.finished())[1] for run in (parent, child, late)] == ["StopRequested", *["ParentEnded"] * 2]
    assert [call["tool"] for call in child.status()["unresolvedCalls"]] == ["hang"]
    is_new = ["estimatedCostUSD" in run.ledger(event="run.ended")[0]["usage"] for run in (parent, child, late)]
    assert is_new == [False, False, True]
    assert (ending(done.status()), done.status()["completionTime"]) == (ending(final), final["completionTime"])
