"""Quotas, templates and the verb `use`, as a platform team and its users meet them."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from curfew.api.resources.manifest import ManifestError, validate
from curfew.api.resources.quota import AgentRunQuota
from e2e.clusters.api import Refused
from e2e.clusters.workloads import Run, ending
from tests.support.polling import until
from tests.support.teams import cluster_quota, policy, quota, run_from, template_of

TASK = 'say "it\'s $(CURFEW_RUN)"\n$$ $HOME `id` \\n\t🌙 ü'
ECHO = "call('report_result', 'curfew', achieved=True, summary='done', output=os.environ['CURFEW_INPUT'] * 200)"


@pytest.fixture
def user(namespace):
    """May create and follow runs and use the template `coder`, and nothing else. Returns the user's name."""
    namespace.apply(template_of(Run(namespace, "coder").manifest(ECHO, budget={"timeout": "5m", "costUSD": 5})))
    rules = [
        {"apiGroups": ["curfew.dev"], "resources": ["agentruns"], "verbs": ["create", "get", "watch"]},
        {"apiGroups": ["curfew.dev"], "resources": ["agentruntemplates"], "resourceNames": ["coder"], "verbs": ["use"]},
    ]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "user"}, "rules": rules}
    namespace.apply(role)
    namespace.kubectl("create", "rolebinding", "user", "--role=user", "--user=ada")
    until(lambda: not refusal(namespace, run_from("coder"), "ada"), "the binding to count")
    return "ada"


def refusal(namespace, manifest, user):
    try:
        namespace.kubectl("create", "--dry-run=server", "-f-", f"--as={user}", stdin=json.dumps(manifest))
    except Refused as error:
        return str(error)
    return ""


def test_a_templates_user_submits_a_task_and_gets_the_answer(namespace, cluster, user, tmp_path):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = user
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    command = "submit", "-n", namespace.name, "--template", "coder", "--input", TASK, "--wait"
    env = os.environ | {"KUBECONFIG": str(tmp_path / "kubeconfig")}

    done = subprocess.run([sys.executable, "-m", "curfew", *command], env=env, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, TASK * 200 + "\n"), done.stderr


def test_a_templates_user_can_change_nothing_of_it(namespace, user):
    changes = {
        "template": {"spec": {"containers": [{"name": "agent", "command": ["env"]}]}},
        "toolServers": [{"name": "crm", "http": {"url": "http://127.0.0.1:9/mcp"}}],
        "modelProviders": [{"name": "openai", "api": "OpenAI", "url": "http://127.0.0.1:9/v1"}],
        "gateway": {"env": [{"name": "HTTPS_PROXY", "value": "http://127.0.0.1:9"}]},
        "parentRef": {"name": "richer"},
        "templateRef": {"name": "coder", "exceedBudget": True},
    }
    for field, value in changes.items():
        assert "ada may not create pods" in refusal(namespace, run_from("coder", **{field: value}), user), field
    assert "ada may not use the AgentRunTemplate admin" in refusal(namespace, run_from("admin"), user)

    for name, cost in ("less", 2), ("more", 6):
        run = run_from("coder", name, input="", budget={"costUSD": cost}, ttlAfterFinished="1h")
        run["metadata"]["annotations"] = {"curfew.dev/children": "{}", "curfew.dev/agent": "other"}
        namespace.kubectl("create", "-f-", f"--as={user}", stdin=json.dumps(run))
    assert Run(namespace, "less").finished()["budget"]["costUSD"] == 2
    assert Run(namespace, "less").pod()["metadata"]["annotations"]["curfew.dev/agent"] == "agent"
    assert "$6.00 is not within the $5.00 of AgentRunTemplate coder" in Run(namespace, "more").finished()["message"]


@pytest.mark.parametrize("text", ["a\0b", "🌙" * 8193], ids=["NUL", "too long"])
def test_input_that_no_variable_can_hold_is_refused(namespace, text):
    with pytest.raises(Refused, match=r"spec\.input.*32 KiB of text at most"):
        namespace.create("agentruns", run_from("coder", input=text))


def test_runs_queue_under_two_quotas_and_kubectl_shows_why(namespace, cluster, tools, request):
    ours = {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}}
    request.addfinalizer(lambda: cluster.kubectl("delete", "clusteragentrunquota", namespace.name))
    monthly = [{"period": "Month", "costUSD": 1.75}]
    namespace.apply(quota(limits=monthly), cluster_quota(namespace.name, namespaceSelector=ours, maxRunning=1))
    paid = tools.entry(tools=[{"name": "echo", "costPerCallUSD": 0.5}])
    spec = {"budget": {"timeout": "10m", "costUSD": 1}, "toolServers": [paid]}
    first, second, third = (Run(namespace, f"run-{number}").create("call('echo')", **spec) for number in range(3))

    assert first.finished()["completionTime"] <= second.finished()["startTime"]
    namespace.wait("agentrunquotas", "team", lambda one: (one["status"]["running"], one["status"]["queued"]) == (0, 1))
    table = [line.split() for line in namespace.kubectl("get", "agentrunquotas").splitlines()]
    assert table[0][:6] == ["NAME", "PERIOD", "SPENT", "HELD", "LIMIT", "RUNNING"]
    assert table[1][:7] == ["team", "Month", "$1.00", "$0.00", "$1.75", "0", "1"]
    third.wait(
        lambda status: (
            f"until {table[1][7]} the month of AgentRunQuota team has at most $0.75 left" in status["message"]
        )
    )

    namespace.delete("agentrunquotas", "team")
    assert ending(third.finished()) == ("Succeeded", "Completed")


def test_a_raise_takes_from_the_quota_or_is_refused(namespace, start):
    namespace.apply(quota(limits=[{"period": "Month", "costUSD": 3}]))
    run = start("sleep(600)", budget={"timeout": "10m", "costUSD": 1})
    run.running()

    namespace.patch("agentruns", run.name, {"spec": {"budget": {"costUSD": 2}}})
    run.wait(lambda status: status["budget"]["costUSD"] == 2)
    namespace.patch("agentruns", run.name, {"spec": {"budget": {"costUSD": 4}}})
    status = run.wait(lambda status: "does not fit in AgentRunQuota team" in str(status["conditions"]))

    assert status["budget"]["costUSD"] == 2
    assert namespace.get("agentrunquotas", "team")["status"]["fullest"]["held"] == "$2.00"


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"limits": [{"period": "Day", "costUSD": -1}]}, r"spec\.limits\[0\]\.costUSD"),
        ({"limits": [{"period": "Day", "costUSD": 1}, {"period": "Day", "tokens": 1}]}, r"spec\.limits"),
        ({"limits": [{"period": "Day"}]}, r"spec\.limits\[0\]"),
        ({"maxRunning": -1}, r"spec\.maxRunning"),
        ({"maxRunning": 2001}, r"spec\.maxRunning"),
        ({"selector": {"matchExpressions": [{"key": "team", "operator": "In"}]}}, r"matchExpressions\[0\]\.values"),
    ],
)
def test_a_mistake_in_a_quota_is_refused_alike_by_kubectl_and_check(namespace, spec, field):
    with pytest.raises(ManifestError, match=field):
        validate(AgentRunQuota, quota(**spec), "quota.yaml")
    with pytest.raises(Refused, match=field):
        namespace.create("agentrunquotas", quota(**spec))


def test_an_unknown_time_zone_is_shown_and_the_team_can_read_its_quota_but_not_write_it(namespace):
    namespace.apply(quota(timeZone="Mars/Olympus"))
    namespace.kubectl("create", "rolebinding", "lead", "--clusterrole=admin", "--user=lead")
    namespace.wait("agentrunquotas", "team", lambda one: one["status"]["problem"])

    assert "spec.timeZone: is not a known time zone" in namespace.kubectl("get", "agentrunquotas", "--as=lead")
    for action in ("delete",), ("patch", "--type=merge", "-p={}", "--subresource=status"):
        with pytest.raises(Refused, match="Forbidden"):
            namespace.kubectl(action[0], "agentrunquota", "team", *action[1:], "--as=lead")


def test_a_policy_rejects_a_server_that_it_does_not_allow(namespace, start, tools):
    with pytest.raises(Refused, match=r"toolServerURLs\[0\].*must be a URL such as"):
        namespace.apply(policy(allow={"toolServerURLs": ["https://corp.test*"]}))
    namespace.apply(policy(allow={"toolServerURLs": ["https://*.corp.test", "stdio"]}))

    status = start("pass", toolServers=[tools.entry()]).finished()

    assert status["message"].startswith("spec.toolServers[0].http.url: is not allowed by AgentRunPolicy team")
