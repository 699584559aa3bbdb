"""The examples of policies, trees, teams and pipelines, applied as their comments say."""

import json
import sys
from urllib.request import urlopen

import pytest

from e2e.clusters.api import Refused
from e2e.clusters.workloads import Run
from e2e.suite.examples import example, platform
from tests.support.daemon import Daemon, free_port
from tests.support.polling import until
from tests.support.programs import REPO


@pytest.fixture
def confined(namespace, cluster):
    namespace.apply(*example(namespace, "trees/admission.yaml"))
    yield
    cluster.kubectl("delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", namespace.name)


def test_with_the_policy_a_template_is_enough(namespace):
    namespace.apply(*example(namespace, "policy.yaml"))
    status = Run(namespace, "hello").finished()
    assert (status["phase"], status["budget"]["timeout"]) == ("Succeeded", "15m")


def test_the_planner_runs_its_sub_agents(namespace, confined):
    namespace.apply(*example(namespace, "trees/planner.yaml"))
    assert Run(namespace, "planner").finished(timeout=170)["phase"] == "Succeeded"
    children = [run for run in namespace.list("agentruns") if "parentRef" in run["spec"]]
    assert [run["status"]["phase"] for run in children] == ["Succeeded"] * 3


def test_the_admission_rule_keeps_a_planner_inside_its_tree(namespace, confined, start, tmp_path):
    *rights, _ = example(namespace, "trees/planner.yaml")
    namespace.apply(*rights)
    pod = start("pass", name="planner", pod={"serviceAccountName": "planner"}).pod_name
    token = namespace.kubectl("create", "token", "planner", "--bound-object-kind=Pod", f"--bound-object-name={pod}")

    # A kubeconfig of its own: beside a client certificate, as on kind, a token counts for nothing.
    config = json.loads(namespace.kubectl("config", "view", "--raw", "--minify", "--flatten", "--output=json"))
    config["users"][0]["user"] = {"token": token.strip()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    as_planner = f"--kubeconfig={tmp_path / 'kubeconfig'}"
    assert f"serviceaccount:{namespace.name}:planner" in namespace.kubectl("auth", "whoami", as_planner)

    def refusal(manifest):
        try:
            namespace.kubectl("create", "--dry-run=server", "-f-", as_planner, stdin=json.dumps(manifest))
        except Refused as error:
            return str(error)
        return ""

    child, own = Run(namespace, "child"), {"name": "planner"}
    until(lambda: "spec.parentRef.name must be" in refusal(child.manifest("pass")), "the rule to be in force")
    assert refusal(child.manifest("pass", parentRef=own)) == ""
    assert "spec.parentRef.name must be" in refusal(child.manifest("pass", parentRef={"name": "richer"}))
    for field in "serviceAccountName", "serviceAccount":
        assert "service account" in refusal(child.manifest("pass", parentRef=own, pod={field: "admin"}))
    bare = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "bare"},
        **child.manifest("pass")["spec"]["template"],
    }
    assert "may not create pods" in refusal(bare)


@pytest.fixture
def company(namespace):
    with platform(namespace) as name:
        yield name


def test_the_nightly_job_gets_its_answer_under_the_teams_and_the_companys_quota(namespace, company):
    namespace.apply(*example(namespace, "pipelines/nightly.yaml", company))
    namespace.kubectl("create", "job", "tonight", "--from=cronjob/nightly")
    job = namespace.wait("jobs", "tonight", lambda job: {"succeeded", "failed"} & job["status"].keys(), timeout=170)
    assert job["status"].get("succeeded") == 1
    [run] = namespace.list("agentruns")
    assert [quota["name"] for quota in run["status"]["quotas"]] == ["team", company]
    assert "You asked: Is all in order?" in namespace.kubectl("logs", "job/tonight")


@pytest.mark.local
def test_the_backend_starts_a_run_and_stops_it_as_a_member(namespace, cluster, company, tmp_path, monkeypatch):
    config = json.loads(namespace.kubectl("config", "view", "--raw", "--minify", "--flatten", "--output=json"))
    config["users"][0]["user"] = {"token": namespace.kubectl("create", "token", "submitter").strip()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("HOME", str(tmp_path))
    port = free_port()

    def ask(path, body=None):
        with urlopen(f"http://127.0.0.1:{port}{path}", body, timeout=60) as response:
            return json.loads(response.read() or "{}")

    script = tmp_path / "backend.py"
    text = (REPO / "examples/pipelines/backend.py").read_text()
    script.write_text(text.replace("standard", company).replace("python:3.12-slim", cluster.agent_image))
    with Daemon(tmp_path / "backend.log", sys.executable, "-u", script, namespace.name, port) as backend:
        backend.until(lambda: "Running on" in backend.log.read_text(), "the backend")
        run = Run(namespace, ask("/runs", b"what is $(CURFEW_RUN)?")["name"])
        run.running()
        until(lambda: "what is $(CURFEW_RUN)?" in namespace.logs(run.pod_name, "agent"), "the question")
        ask(f"/runs/{run.name}/stop", b"the user closed the tab")
        run.finished()
        assert ask(f"/runs/{run.name}")["message"] == "the user closed the tab"
