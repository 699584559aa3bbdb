"""Holding a run and editing its budget, with kubectl and with `curfew extend`."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from e2e.clusters.api import Refused
from e2e.clusters.workloads import condition, ending
from tests.support.polling import until


@pytest.fixture
def extend(namespace, cluster):
    def run(*options, name="run"):
        command = [sys.executable, "-m", "curfew", "extend", name, "--namespace", namespace.name, *options]
        done = subprocess.run(
            command, env=os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return run


def is_held(status):
    return condition(status, "Held") == "True"


def test_a_held_run_goes_on_after_each_raise_that_policy_allows(namespace, start, tools, extend):
    policy = {"metadata": {"name": "team"}, "spec": {"max": {"budget": {"toolCalls": 4}}}}
    namespace.apply({"apiVersion": "curfew.dev/v1alpha1", "kind": "AgentRunPolicy", **policy})
    budget = {"timeout": "10m", "toolCalls": 1, "onExhausted": "Hold", "warnAt": 100}
    run = start("for n in 'abcd': call('echo', text=n)", toolServers=[tools.entry()], budget=budget)
    assert condition(run.wait(is_held), "NearLimit") == "True"
    assert namespace.kubectl("get", "agentruns", "--no-headers").split()[1:3] == ["Running", "Held"]

    code, said = extend("--tool-calls=9")
    assert code == 1 and "10 is over the maximum of 4" in said
    assert namespace.get("agentruns", "run")["spec"]["budget"] == budget
    assert extend("--tool-calls=1") == (0, "run: budget.toolCalls is now 2\n")
    tools.wait("finished", run, 2)
    namespace.kubectl("annotate", "agentrun", "run", "curfew.dev/hold=review")
    namespace.kubectl("patch", "agentrun", "run", "--type=merge", '--patch={"spec": {"budget": {"toolCalls": 4}}}')
    run.wait(lambda status: status["budget"]["toolCalls"] == 4 and "review" in status["message"])
    assert len(tools.events(event="started", tag=run.tag)) == 2
    namespace.kubectl("annotate", "agentrun", "run", "curfew.dev/hold-")

    assert ending(run.finished()) == ("Succeeded", "Completed")
    assert [line["budget"] for line in run.ledger(event="budget.changed")] == [{"toolCalls": 2}, {"toolCalls": 4}]
    wanted = {"NearLimit", "Held", "EditRefused", "BudgetChanged"}
    until(lambda: wanted <= {event["reason"] for event in namespace.list("events")}, "the Events")
    assert "an ended run stays ended" in extend("--timeout=1m")[1]


def test_a_stopper_may_hold_but_not_edit_and_no_run_may_edit_itself(namespace, start, tmp_path):
    run = start("sleep(600)", budget={"timeout": "10m", "tokens": 5})
    namespace.kubectl("create", "rolebinding", "on-call", "--clusterrole=curfew-stopper", "--user=on-call")
    namespace.kubectl(
        "create", "rolebinding", "agents", "--clusterrole=edit", f"--serviceaccount={namespace.name}:default"
    )
    run.running()
    more = "patch", "agentrun", "run", "--type=merge", '--patch={"spec": {"budget": {"tokens": 6}}}'

    def from_pod(uid):
        """As the API server sees the token of a pod's service account."""
        config = yaml.safe_load(namespace.kubectl("config", "view", "--minify", "--flatten"))
        config["users"][0]["user"] |= {
            "as": f"system:serviceaccount:{namespace.name}:default",
            "as-user-extra": {"authentication.kubernetes.io/pod-uid": [uid]},
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        return f"--kubeconfig={tmp_path / 'kubeconfig'}"

    namespace.kubectl("annotate", "agentrun", "run", "curfew.dev/hold=paged", "--as=on-call")
    with pytest.raises(Refused, match="on-call may not edit a budget"):
        namespace.kubectl(*more, "--as=on-call")
    with pytest.raises(Refused, match="may not edit its own budget"):
        namespace.kubectl(*more, from_pod(run.status()["podUID"]))
    namespace.kubectl(*more, from_pod("another-pod"))

    run.wait(lambda status: is_held(status) and status["budget"]["tokens"] == 6)
    run.stop()
    assert ending(run.finished()) == ("Stopped", "StopRequested")


@pytest.mark.kubelet
def test_a_run_outlives_its_first_deadline_once_its_timeout_is_extended(start, extend, short_timeout):
    run = start("sleep(600)", budget={"timeout": short_timeout, "maxTimeout": "20m", "gracePeriod": "1s"})
    first = datetime.fromisoformat(run.running()["deadline"])
    assert extend("--timeout=10m")[0] == 0
    assert "maxTimeout of 20m" in extend("--timeout=10m")[1]

    until(lambda: datetime.now(UTC) > first + timedelta(seconds=8), "the first deadline to pass", timeout=120)
    assert datetime.fromisoformat(run.status()["deadline"]) == first + timedelta(minutes=10)
    assert (run.status()["phase"], run.pod()["status"]["phase"]) == ("Running", "Running")
    assert not run.agent_events(event="SIGTERM")
    run.namespace.patch("agentruns", "run", {"spec": {"budget": {"timeout": short_timeout}}})
    assert ending(run.finished()) == ("Stopped", "DeadlineExceeded")
