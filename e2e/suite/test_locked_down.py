"""Runs in namespaces with Pod Security, quotas, blocked ports and Secrets that change."""

import random
import socket

import pytest
import yaml

from e2e.clusters.standin import PUBLISHED_ADDRESS
from e2e.clusters.workloads import Run, condition, ending
from tests.support.polling import until
from tests.support.programs import REPO
from tests.support.workloads import python

SMALL = {"limits": {"cpu": "500m", "memory": "128Mi"}}
ROOMY = {"requests.cpu": "4", "requests.memory": "4Gi", "limits.cpu": "8", "limits.memory": "4Gi"}


def add_quota(namespace, hard):
    namespace.create("resourcequotas", {"metadata": {"name": "quota"}, "spec": {"hard": hard}})
    namespace.wait("resourcequotas", "quota", lambda quota: quota["status"]["used"])


def restrict(namespace):
    namespace.kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=restricted")


def with_secret_header(tools):
    header = {"name": "Authorization", "valueFrom": {"secretKeyRef": {"name": "crm", "key": "AUTH"}}}
    return [tools.entry(http={"url": tools.url, "headers": [header]})]


def test_all_that_curfew_adds_to_a_pod_passes_pod_security_and_a_quota(cluster, namespace, start):
    restrict(namespace)
    add_quota(namespace, ROOMY)
    stdio = {"image": cluster.agent_image, "command": python("stdio_server.py", escaped=False), "resources": SMALL}

    run = start(
        "assert call('echo', 'own', text='hi')['result']['content'][0]['text'] == 'hi'",
        agent={"resources": SMALL},
        toolServers=[{"name": "own", "stdio": stdio}],
    )

    assert ending(run.finished()) == ("Succeeded", "Completed")


def test_an_agent_that_pod_security_forbids_is_rejected_with_the_cause(namespace, start):
    restrict(namespace)

    status = start("", agent={"securityContext": {}}).finished()

    assert ending(status) == ("Failed", "Rejected")
    assert "PodSecurity" in status["message"] and '"agent"' in status["message"]


def test_a_run_over_the_quota_says_so_and_starts_when_there_is_room(namespace, start):
    add_quota(namespace, {"pods": "1"})
    first = start("sleep(600)", name="first")
    first.running()

    second = start("", name="second")

    assert second.wait(lambda status: "exceeded quota" in status["message"])["phase"] == "Pending"
    first.stop()
    assert ending(second.finished()) == ("Succeeded", "Completed")


def test_the_network_policy_example_is_valid_and_selects_both_ends(cluster, namespace, start):
    (policy,) = yaml.safe_load_all((REPO / "examples/network-policy.yaml").read_text())
    namespace.apply(policy)
    pod, operator = start("sleep(600)").pod(), cluster.operator.pods()[0]

    (rule,) = policy["spec"]["ingress"]
    ports = [port["containerPort"] for c in pod["spec"]["initContainers"] for port in c.get("ports", [])]
    assert policy["spec"]["podSelector"]["matchExpressions"][0]["key"] in pod["metadata"]["labels"]
    assert rule["ports"][0]["port"] in ports
    assert rule["from"][0]["podSelector"]["matchLabels"].items() <= operator["metadata"]["labels"].items()


@pytest.fixture
def behind_a_firewall(namespace, tools):
    """Starts runs whose state port swallows every request, as under a default-deny NetworkPolicy."""
    address = f"127.251.{random.SystemRandom().randrange(256)}.{random.SystemRandom().randrange(1, 255)}"

    def start(script, **spec):
        run = Run(namespace, "run")
        manifest = run.manifest(script, toolServers=[tools.entry()], **spec)
        manifest["spec"]["template"]["metadata"] = {"annotations": {PUBLISHED_ADDRESS: address}}
        namespace.create("agentruns", manifest)
        run.pod(lambda pod: pod["status"]["podIP"] == address)
        return run

    with socket.create_server((address, 7472)):
        yield start


@pytest.mark.local
def test_with_the_state_port_blocked_a_stop_still_cancels_and_is_recorded(behind_a_firewall, tools):
    run = behind_a_firewall("call('hang'); sleep(600)")
    tools.wait("started", run)

    run.stop("through the wall")

    status = run.finished()
    assert "through the wall" in tools.wait("cancelled", run)["reason"]
    assert ending(status) == ("Stopped", "StopRequested")
    assert [call["tool"] for call in status["unresolvedCalls"]] == ["hang"]
    assert condition(status, "TeardownConfirmed") == "True"


@pytest.mark.local
def test_with_the_state_port_blocked_a_finished_run_has_its_usage(behind_a_firewall):
    status = behind_a_firewall("call('echo'); call('echo')").finished()

    assert (*ending(status), status["usage"]["toolCalls"]) == ("Succeeded", "Completed", 2)


@pytest.mark.local
def test_with_the_state_port_blocked_a_spent_budget_still_ends_the_run(behind_a_firewall):
    budget = {"timeout": "10m", "toolCalls": 1, "gracePeriod": "1s"}

    status = behind_a_firewall("call('echo'); call('echo'); sleep(600)", budget=budget).finished()

    assert (*ending(status), status["usage"]["toolCalls"]) == ("Stopped", "ToolCallsExhausted", 1)


@pytest.mark.kubelet
def test_a_missing_secret_is_named_then_awaited_and_a_rotated_one_needs_no_restart(namespace, start, tools):
    run = start("while True: call('echo'); sleep(1)", toolServers=with_secret_header(tools))
    assert run.wait(lambda status: "crm" in status["message"])["phase"] == "Pending"

    namespace.create("secrets", {"metadata": {"name": "crm"}, "stringData": {"AUTH": "Bearer first"}})
    assert tools.wait("started", run)["headers"]["authorization"] == "Bearer first"
    namespace.patch("secrets", "crm", {"stringData": {"AUTH": "Bearer second"}})

    def rotated():
        return tools.events(tag=run.tag, event="started")[-1]["headers"]["authorization"] == "Bearer second"

    until(rotated, "the new Secret to be used", timeout=180)  # a kubelet refreshes Secrets about once a minute
    assert [status["restartCount"] for status in run.pod()["status"]["initContainerStatuses"]] == [0]
    assert "Bearer" not in f"{run.pod()}{run.status()}{run.ledger()}{run.agent_events()}"
