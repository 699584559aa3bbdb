"""examples/teams/, as a platform team installs it and as a member with only its role meets it."""

import json
import os
import re
import subprocess
from functools import partial

import pytest

from e2e.clusters.namespace import Namespace
from e2e.clusters.workloads import Run, ending
from e2e.suite.examples import adapted, platform
from e2e.suite.members import curfew_as, said_no
from tests.support import manual, programs
from tests.support.manifests import from_secret
from tests.support.polling import until
from tests.support.teams import cluster_template, run_from_cluster, team


@pytest.fixture
def name(namespace):
    """Of the company's template, quota and role."""
    with platform(namespace) as own_name:
        yield own_name


@pytest.fixture
def curfew(cluster, tmp_path):
    return curfew_as(cluster, tmp_path)


def join(namespace, name):
    namespace.kubectl("create", "rolebinding", "team", f"--clusterrole={name}", "--user=ada")
    until(lambda: not refusal(namespace, run_from_cluster(name)), "the binding to count")


def refusal(namespace, manifest):
    return said_no(namespace, "create", "--dry-run=server", "-f-", stdin=json.dumps(manifest))


def create(namespace, manifest):
    assert not said_no(namespace, "create", "-f-", stdin=json.dumps(manifest))
    return Run(namespace, manifest["metadata"]["name"])


def agent(cluster, script):
    return {"image": cluster.agent_image, "command": ["python", "-c", script]}


def test_the_manuals_commands_give_ten_teams_a_template_and_a_cap(namespace, cluster, tmp_path, request):
    name, set_up = namespace.name, manual.script("docs/teams.md", "for team in")
    names = re.search(r"for team in (.*);", set_up)[1].split()
    teams = [Namespace(cluster, f"{name}-{team}") for team in names]

    def own(text, searcher=teams[0]):
        text = text.replace(" ".join(names), " ".join(one.name for one in teams))
        return adapted(text.replace("--namespace search", f"--namespace {searcher.name}"), namespace, name)

    (folder := tmp_path / "examples/teams").mkdir(parents=True)
    for file in (programs.REPO / "examples/teams").iterdir():
        (folder / file.name).write_text(own(file.read_text()))
    request.addfinalizer(lambda: cluster.kubectl("delete", "-f", str(folder / "company.yaml")))
    for one in teams:
        request.addfinalizer(one.remove)
    path = f"{programs.kubernetes()}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "HOME": str(tmp_path), "KUBECONFIG": str(cluster.kubeconfig)}

    subprocess.run(["bash", "-ec", own(set_up)], cwd=tmp_path, env=env, check=True)

    assert len(teams) == 10
    for one in teams:
        _, *submit = manual.command("docs/teams.md", "curfew submit", partial(own, searcher=one))
        done = curfew_as(cluster, tmp_path, groups=[one.name])(*submit)
        assert (done.returncode, done.stdout) == (0, "hello\n"), done.stderr
        [run] = one.list("agentruns")
        assert [quota["name"] for quota in run["status"]["quotas"]] == ["team", name]
    sound = run_from_cluster(name, container=agent(cluster, ""))
    join(namespace, name)
    assert "is not for this namespace" in create(namespace, sound).finished()["message"]

    cluster.kubectl(*manual.command("docs/teams.md", "kubectl patch", own)[1:])
    teams[0].create("agentruns", sound)
    Run(teams[0], "run").wait(lambda status: status["reason"] == "WaitingForQuota" and "suspended" in status["message"])


def test_a_member_submits_their_own_command_and_does_their_daily_work(namespace, cluster, name, curfew):
    join(namespace, name)
    where = "-n", namespace.name
    own = "--image", cluster.agent_image, "--cost=2", "--", "python", "-c", "import sys; print(sys.argv[1])"

    done = curfew("submit", *where, "--template", name, "--wait", *own, "$(CURFEW_RUN) $$")

    assert (done.returncode, done.stdout) == (0, "$(CURFEW_RUN) $$\n"), done.stderr
    [run] = namespace.list("agentruns")
    run_name = run["metadata"]["name"]
    assert run["status"]["budget"]["costUSD"] == 2
    assert curfew("logs", run_name, *where).stdout == done.stdout
    assert "Succeeded" in curfew("timeline", run_name, *where).stdout
    for kind in "events", "clusteragentruntemplates", "agentrunquotas":
        assert not said_no(namespace, "get", kind)
    refused = curfew("submit", *where, "--template", name, "--image", "other.test/bot", "--wait")
    assert refused.returncode == 125 and "other.test/bot is not allowed" in refused.stderr


def test_a_member_gets_their_own_secret_and_no_credential_of_the_companys(namespace, cluster, name):
    join(namespace, name)
    for secret in "team-db", "company":
        namespace.kubectl("create", "secret", "generic", secret, f"--from-literal=KEY={secret}-value")

    def start(secret):
        env = [{"name": "KEY", "valueFrom": from_secret(secret, "KEY")}]
        own = agent(cluster, "import os; print(os.environ['KEY'])") | {"env": env}
        return create(namespace, run_from_cluster(name, secret, container=own))

    mine, theirs = start("team-db"), start("company")

    assert ending(mine.finished()) == ("Succeeded", "Completed")
    assert namespace.logs(mine.pod_name, "agent") == "team-db-value\n"
    spec = mine.pod()["spec"]
    tokens = {volume["name"] for volume in spec["volumes"] if "serviceAccountToken" in json.dumps(volume)}
    assert tokens and tokens.isdisjoint(mount["name"] for mount in spec["containers"][0].get("volumeMounts", ()))
    assert "the Secret company is not allowed" in theirs.finished()["message"]
    for words in ("get", "secret", "company"), ("get", "pod", mine.pod_name), ("create", "token", "agents"):
        assert "forbidden" in said_no(namespace, *words), words


def test_a_member_changes_nothing_else_by_any_field(namespace, cluster, name):
    join(namespace, name)
    fields = {
        "template": {"spec": {"containers": [{"name": "agent"}]}},
        "modelProviders": [{"name": "bedrock", "api": "Bedrock", "url": "http://127.0.0.1:9"}],
        "network": {"allow": [{"url": "https://example.com"}]},
        "gateway": {"env": [{"name": "HTTPS_PROXY", "value": "http://127.0.0.1:9"}]},
        "workspace": {"claimName": "theirs"},
        "agent": {},
        "parentRef": {"name": "richer"},
        "resumeFrom": {"name": "theirs", "command": ["env"]},
    }
    for field, value in fields.items():
        assert "ada may not create pods" in refusal(namespace, run_from_cluster(name, **{field: value})), field
    for field in "volumeMounts", "envFrom", "securityContext":
        assert f"spec.container.{field}" in refusal(namespace, run_from_cluster(name, container={field: []}))
    assert "may not use the ClusterAgentRunTemplate other" in refusal(namespace, run_from_cluster("other"))
    namesake = run_from_cluster(name)
    del namesake["spec"]["templateRef"]["kind"]
    assert f"may not use the AgentRunTemplate {name}" in refusal(namespace, namesake)

    run = create(namespace, run_from_cluster(name, container=agent(cluster, "")))
    run.finished()
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "0"}
    for patch, why in [
        ({"spec": {"ttlAfterFinished": "0s"}}, "takes the right to delete"),
        ({"metadata": {"ownerReferences": [owner]}}, "delete"),
        ({"spec": {"container": {"image": "other"}}}, "cannot be changed"),
    ]:
        assert why in said_no(namespace, "patch", "agentrun", "run", "--type=merge", f"--patch={json.dumps(patch)}")


def test_a_member_extends_a_held_child_of_a_cluster_template(namespace, cluster, name, curfew, tools):
    script = "call('echo'); call('echo')"
    budget = {"timeout": "5m", "toolCalls": 3, "costUSD": 1, "onExhausted": "Hold"}
    child = Run(namespace, "child").manifest(script, budget=budget, toolServers=[tools.entry()])
    cluster.kubectl("replace", "--force", "-f-", stdin=json.dumps(cluster_template(child, name)))
    join(namespace, name)
    sub_agents = team() | {"runs": {"kind": "ClusterAgentRunTemplate", "templates": [name]}}
    script = f"call({name!r}, 'team', input='go', budget={{'toolCalls': 1}})"
    parent = Run(namespace, "parent").create(script, toolServers=[sub_agents], budget={"timeout": "10m", "costUSD": 2})

    [held] = until(lambda: namespace.list("agentruns", fieldSelector="status.reason=Held"), "the child's hold", 120)
    extended = curfew("extend", held["metadata"]["name"], "-n", namespace.name, "--tool-calls=1")

    assert extended.returncode == 0, extended.stderr
    assert parent.finished()["usage"]["toolCalls"] == 3


def test_on_call_stops_all_runs_with_a_label_that_only_their_namespace_has(namespace, cluster, name, curfew, start):
    join(namespace, name)
    sleeper = agent(cluster, "import time; time.sleep(600)")
    runs = [create(namespace, run_from_cluster(name, one, container=sleeper)) for one in ("a", "b")]
    other = start("sleep(600)", name="other", budget={"timeout": "10m", "costUSD": 1})
    for run in *runs, other:
        run.pod()
        run.wait(lambda status: "labels" in status)

    done = curfew("stop", "--all", "-n", namespace.name, "--selector", f"agents in (x, {name}),!other")

    assert sorted(done.stdout.splitlines()) == ["a: is stopping", "b: is stopping"], done.stderr
    assert [ending(run.finished()) for run in runs] == [("Stopped", "StopRequested")] * 2
    assert curfew("stop", "--all", "-n", namespace.name).stdout == "other: is stopping\n"
