"""A quota's emergency brake, and the correction of what it has assumed."""

import os
import subprocess

import yaml

from e2e.clusters.workloads import condition, ending
from tests.support.manifests import CURFEW
from tests.support.teams import quota

LIMITS = [{"period": "Month", "costUSD": 20}]
SUSPENDED = "AgentRunQuota team is suspended"


def test_a_new_quota_holds_a_live_tree_against_a_members_will_and_lifting_it_loses_nothing(namespace, start, tools):
    def caller(name, cost, **spec):
        script = "while True: assert not call('echo')['result'].get('isError'); sleep(0.3)"
        return start(script, name=name, toolServers=[tools.entry()], budget={"timeout": "10m", "costUSD": cost}, **spec)

    def calls(run):
        return len(tools.events(event="started", tag=run.tag))

    tree = caller("root", 5), caller("child", 1, parentRef={"name": "root"})
    for run in tree:
        tools.wait("finished", run)

    namespace.apply(quota(limits=LIMITS, suspend=True))
    for run in tree:
        status = run.wait(lambda status: condition(status, "Held") == "True" and status["usage"]["inFlight"])
        assert (status["reason"], status["message"]) == ("Suspended", SUSPENDED)
    namespace.kubectl("annotate", "agentruns", "--all", "curfew.dev/hold=mine")
    namespace.kubectl("annotate", "agentruns", "--all", "curfew.dev/hold-")
    queued = start("pass", name="queued", budget={"timeout": "10m", "costUSD": 1})
    queued.wait(lambda status: status["message"] == SUSPENDED)
    assert namespace.kubectl("get", "agentrun", "root", "--no-headers").split()[1:3] == ["Running", "Suspended"]
    namespace.wait("agentrunquotas", "team", lambda one: one["status"]["fullest"]["held"] == "$5.00")
    assert namespace.kubectl("get", "agentrunquotas", "--no-headers").split()[-1] == "true"
    for run in tree:
        assert not run.ledger(event="run.resumed") and calls(run) <= run.status()["usage"]["toolCalls"]

    made = list(map(calls, tree))
    namespace.patch("agentrunquotas", "team", {"spec": {"suspend": False}})
    assert ending(queued.finished()) == ("Succeeded", "Completed")
    for run, count in zip(tree, made, strict=True):
        tools.wait("finished", run, count + 2)
        assert run.wait(lambda status: "reason" not in status)["phase"] == "Running"


def test_an_admin_and_no_member_corrects_what_was_assumed_of_a_lost_run(namespace, cluster, hanging, tmp_path):
    def correct(kubeconfig):
        command, env = (*CURFEW, "correct", "team", "-n", namespace.name), os.environ | {"KUBECONFIG": str(kubeconfig)}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    namespace.apply(quota(limits=LIMITS))
    namespace.kubectl("create", "rolebinding", "lead", "--clusterrole=admin", "--user=lead")
    # The agent outlives its pod, and so does the gateway, whose final report then comes too late.
    script, paid = "on_sigterm(None); call('hang'); sleep(600)", {"tools": [{"name": "hang", "costPerCallUSD": 0.3}]}
    run = hanging(script, paid, budget={"timeout": "10m", "gracePeriod": "30s", "costUSD": 5})
    run.wait(lambda status: status["usage"]["costUSD"])
    namespace.delete("pods", run.pod_name, gracePeriodSeconds=0)
    namespace.wait("agentrunquotas", "team", lambda one: one["status"]["fullest"]["assumed"])
    assert namespace.kubectl("get", "agentrunquotas", "--no-headers").split()[-1] == "$4.70"

    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "lead"
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    assert "forbidden" in correct(tmp_path / "kubeconfig").stderr
    assert (
        correct(cluster.kubeconfig).stdout == "team: the month now counts $0.30; it counted $5.00, with $4.70 assumed\n"
    )
    shown = namespace.get("agentrunquotas", "team")["status"]["fullest"]
    assert shown["spent"] == "$0.30" and "assumed" not in shown
