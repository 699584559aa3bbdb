"""Workspaces and `curfew resume`, on a real API server."""

import json
import os
import signal
import subprocess
import sys

import pytest

from e2e.clusters.api import Refused
from e2e.clusters.workloads import RESTRICTED, Run, ending
from e2e.suite.test_locked_down import restrict
from e2e.suite.test_teams import refusal
from e2e.suite.test_teams import user as user
from tests.support.polling import until
from tests.support.teams import run_from, template_of

# Each run adds a line. The first then hangs in a write, which the later ones try again.
DIARY = """
    open("diary", "a").write(os.environ["CURFEW_RUN"] + "\\n")
    log("diary", lines=open("diary").read().split(), notice=os.environ.get("CURFEW_RESUME_NOTICE"))
    call("hang")
    if "CURFEW_RESUME_NOTICE" not in os.environ: sleep(600)
"""


@pytest.fixture
def curfew(namespace, tmp_path):
    started = []

    def launch(verb, *arguments, user=None):
        config = json.loads(namespace.kubectl("config", "view", "--raw", "--output=json"))
        config["users"][0]["user"] |= {"as": user} if user else {}
        (file := tmp_path / f"config-{len(started)}").write_text(json.dumps(config))
        command = [sys.executable, "-m", "curfew", verb, "--namespace", namespace.name, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=os.environ | {"KUBECONFIG": str(file)}, **pipes))
        return started[-1]

    yield launch
    for process in started:
        with process:
            process.kill()


def outcome(process):
    out, err = process.communicate(timeout=500)
    return process.returncode, out, err


def claims(namespace):
    return [claim["metadata"]["name"] for claim in namespace.list("persistentvolumeclaims")]


@pytest.mark.kubelet
def test_an_evicted_run_is_finished_within_its_first_budget_and_deadline(cluster, namespace, tools, curfew, tmp_path):
    restrict(namespace)
    run = Run(namespace, "run")
    fills = 'log("seen", files=os.listdir("."), handover=os.path.exists("/var/run/curfew/handover/handover.json"))'
    manifest = run.manifest(
        f"    {fills}{DIARY}",
        agent={"securityContext": RESTRICTED | {"runAsUser": 1234, "readOnlyRootFilesystem": True}},
        toolServers=[tools.entry()],
        workspace={"size": "1Gi"},
        resumeAfterDisruption=1,
        budget={"timeout": "14m", "toolCalls": 5, "gracePeriod": "30s"},
    )
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    following = curfew("submit", str(tmp_path / "run.json"), "--wait")
    tools.wait("started", run)
    seen = run.agent_said("seen")
    assert (seen["files"], seen["handover"]) == ([], False)

    run.evict()

    code, _, told = outcome(following)
    first, second = run.status(), (successor := run.successor()).status()
    assert (code, ending(first), ending(second)) == (0, ("Failed", "PodLost"), ("Succeeded", "Completed")), told
    assert (second["deadline"], second["budget"]["toolCalls"]) == (first["deadline"], 4)
    diary = successor.agent_said("diary")
    assert diary["lines"] == ["run", successor.name] and "hang (call 2 of run): it may have" in diary["notice"]
    assert "call 2 of the earlier run run, with the same arguments, was cut" in str(successor.agent_said("answer"))
    assert len(tools.events(event="started", tag=run.tag)) == 1 and "in all 2 runs since run: tool calls: 1" in told

    namespace.delete("agentruns", run.name)
    until(lambda: len(namespace.list("persistentvolumeclaims")[0]["metadata"]["ownerReferences"]) == 1, "one owner")
    namespace.delete("agentruns", successor.name)
    until(lambda: not claims(namespace), "the claim to go with the last run")


@pytest.mark.kubelet
@pytest.mark.containers
def test_on_a_claim_of_ones_own_the_agent_can_neither_reach_nor_crowd_out_the_handover(namespace, hanging, curfew):
    restrict(namespace)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    namespace.create("persistentvolumeclaims", {"metadata": {"name": "mine"}, "spec": spec})
    hostile = """
        import subprocess
        if "CURFEW_RESUME_NOTICE" not in os.environ:
            subprocess.run("rm -rf .curfew; mv .curfew gone; cat /dev/zero > full", shell=True)
            log("seen", files=sorted(os.listdir(".")), ours=os.listdir(".curfew"))
        call("hang")
    """
    run = hanging(hostile, workspace={"claimName": "mine"})
    assert (seen := run.agent_said("seen"))["ours"] == [] and seen["files"] == [".curfew", "full", "lost+found"]
    run.stop()
    run.finished()

    code, _, told = outcome(curfew("resume", run.name, "--wait"))

    assert code == 0 and "was cut and may have taken effect" in str(run.successor().agent_said("answer")), told


def test_of_two_resumes_at_once_one_runs_and_a_command_shows_the_files(namespace, hanging, curfew):
    run = hanging(DIARY, workspace={}, budget={"timeout": "10m", "toolCalls": 1})
    assert "run is still Running" in outcome(curfew("resume", run.name))[2]
    run.stop()
    command = run.finished()["message"].partition("To go on: curfew ")[2].split()
    assert command == ["resume", "run", "-n", namespace.name, "--tool-calls", "1"]

    (_, name, _), (code, _, error) = sorted(map(outcome, [curfew(*command), curfew(*command)]))

    assert code == 125 and f"run is already resumed by {name.strip()}" in error
    assert ending(Run(namespace, name.strip()).finished()) == ("Succeeded", "Completed")
    code, out, told = outcome(curfew("resume", name.strip(), "--wait", "--", "sh", "-c", 'echo "$(cat diary)"'))
    assert (code, out) == (0, f"run\n{name}"), told
    assert len(namespace.list("agentruns")) == 3 and len(claims(namespace)) == 1
    assert "one of a chain of 3 runs, which come to 1 tool call" in outcome(curfew("timeline", run.name))[1]


def test_a_templates_user_resumes_its_runs_and_gains_nothing(namespace, tools, curfew, user):
    shared = Run(namespace, "run").manifest(DIARY, toolServers=[tools.entry()], workspace={})
    shared["spec"]["budget"]["toolCalls"] = 5
    namespace.apply(template_of(shared), run_from("coder"))
    tools.wait("started", run := Run(namespace, "run"))
    run.stop()
    run.finished()

    source = {"name": "run"}
    for manifest in (
        run_from("coder", "next", resumeFrom=source | {"command": ["sh"]}),
        run_from("coder", "next", resumeFrom=source, workspace={"claimName": "other"}),
        run_from("coder", "next") | {"spec": {"resumeFrom": source}},
    ):
        assert "ada may not create pods" in refusal(namespace, manifest, user)
    assert "ada may not use" in refusal(namespace, run_from("admin", "next", resumeFrom=source), user)
    assert "may not create pods" in outcome(curfew("resume", "run", "--", "git", "diff", user=user))[2]
    assert "may not create pods" in outcome(curfew("resume", "run", "--exceed-template", user=user))[2]
    code, _, error = outcome(curfew("resume", "run", "--tool-calls=6", user=user))
    assert code == 125 and "6 is not within the 5 of AgentRunTemplate coder" in error

    assert outcome(curfew("resume", "run", "--tool-calls=5", "--input=Go on", "--wait", user=user))[0] == 0
    assert len(run.successor().agent_said("diary")["lines"]) == 2


def test_a_stop_by_the_first_name_reaches_the_run_that_goes_on(namespace, start, curfew):
    run = start("sleep(600)", workspace={}, resumeAfterDisruption=3)
    run.running()
    run.evict()
    (successor := run.successor()).running()

    assert outcome(curfew("stop", run.name))[1] == "run: is stopping\n"

    assert ending(successor.finished()) == ("Stopped", "StopRequested")
    following = curfew("resume", successor.name, "--wait")
    successor.successor().running()
    following.send_signal(signal.SIGINT)
    assert outcome(following)[0] == 130


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"workspace": {"path": "work"}}, "must be a path such as /workspace"),
        ({"workspace": {"path": "/a/../etc"}}, "must be a path such as /workspace"),
        ({"workspace": {"size": "10GB"}}, "must be a size such as 10Gi"),
        ({"workspace": {"claimName": "mine", "size": "1Gi"}}, "leave out size"),
        ({"resumeFrom": {"name": "a"}, "parentRef": {"name": "b"}}, "a child run is not resumed"),
    ],
    ids=str,
)
def test_a_mistake_is_refused_at_apply(start, spec, said):
    with pytest.raises(Refused, match=said):
        start("", **spec)
