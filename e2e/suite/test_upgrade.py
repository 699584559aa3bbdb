"""`helm upgrade` from the last release, with that release's operator and gateways at work."""

import json
import subprocess

import pytest

from e2e.clusters.workloads import Run, condition, ending
from tests.support.programs import REPO
from tests.support.teams import quota, team, template_of

pytestmark = [pytest.mark.disruptive, pytest.mark.local]

LAST_RELEASE = "3aeb175"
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


def is_old(run):
    [gateway] = run.pod()["spec"]["initContainers"]
    return any(variable["name"] == "PYTHONPATH" for variable in gateway["env"])


def test_live_runs_a_tree_and_a_queue_go_on_under_the_new_controller(last_release, operator, namespace, start, tools):
    def spec(cost, *more_servers, **budget):
        servers = [tools.entry(tools=PAID), *more_servers]
        return {"budget": {"timeout": "10m", "costUSD": cost, **budget}, "toolServers": servers}

    hang = "call('echo'); call('hang'); sleep(600)"
    for name, script in ("helper", hang), ("quick", "call('echo')"):
        namespace.create("agentruntemplates", template_of(Run(namespace, name).manifest(script, **spec(1)), name))
    namespace.apply(quota(maxRunning=2, limits=[{"period": "Month", "costUSD": 20}]))
    done = start("call('echo')", name="done", **spec(1))
    final = done.finished()
    parent = start("call('echo'); call('helper', 'team', input='go')", name="parent", **spec(5, team("helper")))
    child = start(hang, name="child", parentRef={"name": "parent"}, **spec(1))
    script = "call('echo'); call('echo'); assert not call('quick', 'team', input='go')['result'].get('isError')"
    held = start(script, name="held", **spec(0.25, team("quick"), onExhausted="Hold"))
    held.wait(lambda status: condition(status, "Held") == "True")
    queued = start("call('echo')", name="queued", **spec(1))
    queued.wait(lambda status: status.get("reason") == "WaitingForQuota")
    for run in child, Run(namespace, "helper"):
        tools.wait("started", run, tool="hang")
    names = (run["metadata"]["name"] for run in namespace.list("agentruns"))
    [helper] = (Run(namespace, name) for name in names if name.startswith("helper-"))
    before = parent.pod()["status"]

    operator.install()

    late = start(hang, name="late", parentRef={"name": "parent"}, **spec(1))
    tools.wait("started", late, tool="hang")
    parent.wait(lambda status: status["usage"]["costUSD"] == 1)
    assert all(parent.pod()["status"][key] == before[key] for key in ("containerStatuses", "initContainerStatuses"))
    assert [tools.events(event="cancelled", tag=run.tag) for run in (child, Run(namespace, "helper"))] == [[], []]
    assert queued.status()["reason"] == "WaitingForQuota"

    namespace.patch("agentruns", held.name, {"spec": {"budget": {"costUSD": 2}}})
    assert ending(held.finished()) == ending(queued.finished()) == ("Succeeded", "Completed")

    parent.stop("after the upgrade")
    for run in child, Run(namespace, "helper"), late:
        assert "after the upgrade" in tools.wait("cancelled", run)["reason"]
    tree = parent, child, helper, late
    assert [ending(run.finished())[1] for run in tree] == ["StopRequested", *["ParentEnded"] * 3]
    assert [call["tool"] for call in child.status()["unresolvedCalls"]] == ["hang"]
    assert [run.name for run in (*tree, held, queued) if not is_old(run)] == ["late", "queued"]
    assert (ending(done.status()), done.status()["completionTime"]) == (ending(final), final["completionTime"])

    # Nine paid calls, before the upgrade and after it, are each counted once.
    namespace.wait("agentrunquotas", "team", lambda one: not one["status"].get("holds"))
    assert namespace.kubectl("get", "agentrunquotas", "--no-headers").split()[2:4] == ["$2.25", "$0.00"]
