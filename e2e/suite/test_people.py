"""Approving, resolving, and the names on both, on a real API server."""

import json
import subprocess

import pytest

from e2e.clusters import control_plane
from e2e.clusters.operator import CHART
from e2e.clusters.workloads import Run, ending
from e2e.suite.members import curfew_as, said_no
from tests.support import programs
from tests.support.manifests import manifest
from tests.support.polling import until


@pytest.fixture
def people(namespace, cluster, tmp_path):
    """Ada edits, Bo approves and Cy stops. Gives each one's `curfew`."""
    roles = {"ada": "edit", "bo": "curfew-approver", "cy": "curfew-stopper"}
    for user, role in roles.items():
        namespace.kubectl("create", "rolebinding", user, f"--clusterrole={role}", f"--user={user}")
    until(lambda: not any(said_no(namespace, "get", "agentruns", user=user) for user in roles), "the bindings")
    return [curfew_as(cluster, tmp_path, user) for user in roles]


def annotate(namespace, user, *annotations):
    return said_no(namespace, "annotate", "--overwrite", "agentrun", "run", *annotations, user=user)


def who(status):
    return [(one["action"], one.get("by")) for one in status["actions"]]


def test_a_call_waits_for_its_own_answer_and_everyone_is_named(namespace, tools, people, tmp_path):
    ada, bo, cy = people
    where, run = ("-n", namespace.name), Run(namespace, "run")
    entry = tools.entry(tools=[{"name": "echo", "approval": "Required", "timeout": "30s"}])
    script = "call('echo', text='first'); call('echo', text='second'); call('echo', text='third'); sleep(600)"
    written = run.manifest(script, toolServers=[entry], budget={"timeout": "10m", "toolCalls": 5})
    (tmp_path / "run.json").write_text(json.dumps(written))
    assert ada("submit", str(tmp_path / "run.json"), *where).returncode == 0

    def waiting(text):
        return run.wait(lambda status: text in str(status.get("pendingApprovals")))["pendingApprovals"][0]

    first = waiting("first")
    answer = f"call.curfew.dev/{first['id']}"
    assert "takes the verb approve" in cy("approve", "run", *where).stderr
    assert f"These do:\n  {first['call']}: " in bo("approve", "run", "99", *where).stderr
    assert f"are [{first['id']}]" in annotate(namespace, "bo", f"call.curfew.dev/{first['call'] + 1}-later=approved")
    assert "is approved, denied" in annotate(namespace, "bo", f"{answer}=yes")
    assert "may only name bo" in annotate(namespace, "bo", f"{answer}=approved", f"by.curfew.dev/{first['id']}=ada")
    own_pod = curfew_as(namespace.cluster, tmp_path, "bo", run.status()["podUID"])
    assert "may not answer its own calls" in own_pod("approve", "run", *where).stderr
    assert not tools.events(event="started", tag=run.tag)

    assert "first" in bo("approve", "run", *where).stdout
    assert "has its answer already" in annotate(namespace, "bo", f"{answer}=denied")
    second = waiting("second")
    assert bo("deny", "run", str(second["call"]), "--reason", "not on a Friday", *where).returncode == 0
    assert not annotate(namespace, "bo", f"call.curfew.dev/{waiting('third')['id']}=approved")
    tools.wait("started", run, 2)
    assert ada("extend", "run", "--tool-calls=1", *where).returncode == 0
    assert cy("stop", "run", *where).returncode == 0

    status = run.finished()
    assert ending(status) == ("Stopped", "StopRequested") and len(tools.events(event="started", tag=run.tag)) == 2
    named = [("Created", "ada"), ("Approved", "bo"), ("Denied", "bo"), ("Approved", None), ("Extended", "ada")]
    assert who(status) == [*named, ("Stopped", "cy")]
    assert "not on a Friday" in str(run.agent_events())
    told = " ".join(ada("timeline", "run", *where).stdout.split())
    assert all(words in told for words in ("Created by ada", "Denied by bo", "not on a Friday", "Stopped by cy")), told


def test_a_finished_runs_write_is_resolved_and_what_was_seen_stays(namespace, hanging, people):
    ada, bo, _ = people
    where, run = ("-n", namespace.name), hanging()
    run.stop()
    [cut] = run.finished()["unresolvedCalls"]
    number = str(cut["call"])

    assert f"These are:\n  {number}: " in bo("resolve", "run", "99", "--applied", *where).stderr
    assert bo("resolve", "run", number, "--not-applied", *where).returncode == 0

    status = run.status()
    assert (status["unresolvedCalls"], who(status)[-1]) == ([], ("NotApplied", "bo"))
    assert "already resolved as NotApplied" in bo("resolve", "run", number, "--applied", *where).stderr
    told = " ".join(ada("timeline", "run", *where).stdout.split())
    assert "Cancelled (StopRequested) after" in told and "bo found that it changed nothing" in told, told


def test_nobody_writes_anothers_name_or_claims_what_they_did_not_do(namespace, start, people):
    forged = Run(namespace, "run").manifest("sleep(600)")
    forged["metadata"]["annotations"] = {"by.curfew.dev/created": "bo"}
    assert "may only name ada" in said_no(namespace, "create", "-f-", stdin=json.dumps(forged))
    run = start("sleep(600)")

    for names in ("created=cy",), ("stop=cy",), ("budget-2=cy",):
        assert "may only name cy" in annotate(namespace, "cy", *(f"by.curfew.dev/{name}" for name in names))
    assert "may only name cy" in annotate(namespace, "cy", "curfew.dev/hold=wait", "by.curfew.dev/hold=ada")
    assert not annotate(namespace, "cy", "curfew.dev/hold=wait", "by.curfew.dev/hold=cy")
    run.wait(lambda status: ("Held", "cy") in who({"actions": []} | status))
    assert "by.curfew.dev/hold" in annotate(namespace, "ada", "curfew.dev/hold-")
    assert not annotate(namespace, "ada", "curfew.dev/hold-", "by.curfew.dev/hold-")
    assert not annotate(namespace, "ada", "curfew.dev/stop=done")

    assert who(run.finished()) == [("Created", None), ("Held", "cy"), ("Released", None), ("Stopped", None)]


@pytest.mark.local
def test_a_cluster_that_can_stamps_the_name_for_plain_kubectl(tmp_path):
    """On a control plane of its own, since most clusters do not serve the policy that does it."""
    flags = "--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"

    def tool(name, *words, stdin=None):
        command = [programs.kubernetes() / name, f"--kubeconfig={tmp_path / 'kubeconfig'}", *words]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, env={"HOME": str(tmp_path)})

    def names_after(user, *words, stdin=None):
        done = tool("kubectl", *words, f"--as={user}", "--as-group=system:masters", "--output=json", stdin=stdin)
        annotations = json.loads(done.stdout or '{"metadata": {}}')["metadata"].get("annotations", {})
        return {key.partition("/")[2]: name for key, name in annotations.items() if key.startswith("by.")}

    with control_plane.up(tmp_path, node_grace="40s", api_flags=flags):
        installed = tool("helm", "install", "curfew", str(CHART), "--set=image.repository=curfew")
        assert installed.returncode == 0, installed.stderr
        run = json.dumps(manifest("run"))
        until(lambda: names_after("ada", "create", "--dry-run=server", "-f-", stdin=run), "the policy", 120)

        assert names_after("ada", "create", "-f-", stdin=run) == {"created": "ada"}
        held = names_after("bo", "annotate", "agentrun/run", "curfew.dev/hold=", "by.curfew.dev/hold=ada")
        assert held == {"created": "ada", "hold": "bo"}
        names_after("cy", "annotate", "agentrun/run", "curfew.dev/hold-")
        names_after("di", "patch", "agentrun/run", "--type=merge", '--patch={"spec": {"budget": {"tokens": 5}}}')
        stopped = names_after("ed", "annotate", "agentrun/run", "curfew.dev/stop=")
        assert stopped == {"created": "ada", "release": "cy", "budget-2": "di", "stop": "ed"}
