"""`curfew timeline` and `curfew suggest` on runs in the cluster."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from curfew.api.labels import GATEWAY_CONTAINER
from tests.support.polling import until


@pytest.fixture
def curfew(namespace):
    def run(*args):
        command = [sys.executable, "-m", "curfew", *args, "--namespace", namespace.name]
        env = os.environ | {"KUBECONFIG": str(namespace.cluster.kubeconfig)}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


def test_a_tree_is_drawn_while_it_lives_after_it_ends_and_once_its_pod_is_gone(curfew, start, tools, namespace):
    parent = start("call('echo'); call('hang')", name="parent", toolServers=[tools.entry()])
    child = start("call('hang')", name="child", toolServers=[tools.entry()], parentRef={"name": "parent"})
    tools.wait("started", parent, tool="hang")
    tools.wait("started", child)
    until(lambda: parent.ledger(tool="hang") and child.ledger(tool="hang"), "both calls in the ledgers")
    live = curfew("timeline", "parent")
    assert all(word in live.stdout for word in ("tools/echo", "In flight", "child"))
    assert "Unresolved" not in live.stdout
    assert live.stderr == ""

    parent.stop("wrong dataset")
    parent.finished()
    child.finished()
    document = json.loads(curfew("timeline", "parent", "-o", "json").stdout)
    assert (document["reason"], document["message"], document["warnings"]) == ("StopRequested", "wrong dataset", [])
    [descendant] = document["descendants"]
    assert [(cut["tool"], cut["reason"]) for cut in descendant["unresolvedCalls"]] == [("hang", "ParentEnded")]

    namespace.delete("pods", parent.pod_name)
    namespace.wait_gone("pods", parent.pod_name)
    gone = curfew("timeline", "parent")
    assert "tools/hang  may have written" in gone.stdout
    assert "parent: cannot read the ledger" in gone.stderr
    assert "--ledger" in curfew("timeline", "absent").stderr


def test_the_ledger_is_whole_across_a_restart_of_the_gateway(curfew, start, tools, cluster):
    run = start("call('echo'); call('hang'); sleep(600)", toolServers=[tools.entry()])
    tools.wait("started", run, tool="hang")
    until(lambda: run.ledger(tool="hang"), "the call in the ledger")
    cluster.kill_container(run.pod(), GATEWAY_CONTAINER)
    until(lambda: run.ledger(reason="GatewayRestarted"), "the restarted gateway")
    document = json.loads(curfew("timeline", run.name, "-o", "json").stdout)
    endings = [(call["tool"], call["outcome"]) for call in document["calls"] if "tool" in call]
    assert endings == [("echo", "Completed"), ("hang", "UpstreamLost")]
    assert document["warnings"] == []


def test_runs_are_measured_by_name_and_by_label(curfew, start, tools, namespace):
    runs = [start("for _ in range(10): call('echo')", name=name, toolServers=[tools.entry()]) for name in "abc"]
    namespace.kubectl("label", "agentruns", "a", "b", "job=nightly")
    for run in runs:
        run.finished()
    [server] = yaml.safe_load(curfew("suggest", "-l", "job=nightly").stdout)["toolServers"]
    assert [(tool["name"], "timeout" in tool) for tool in server["tools"]] == [("echo", True)]
    document = json.loads(curfew("suggest", "a", "c", "-l", "job=nightly", "-o", "json").stdout)
    assert (document["runs"], document["suggestions"][0]["outcomes"][0]["count"]) == (3, 30)
    assert "no run in namespace" in curfew("suggest", "-l", "job=other").stderr
