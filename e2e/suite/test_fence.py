"""The fence in a cluster. In the guest a stand-in enforces NetworkPolicy; on `local`, one port is blocked."""

import json
from contextlib import contextmanager
from datetime import datetime
from urllib.request import urlopen

import pytest

from e2e.clusters.namespace import is_ready
from e2e.clusters.standin import BLOCKED_PORT
from e2e.clusters.workloads import Run, ending
from e2e.suite.test_locked_down import restrict
from tests.support.polling import until
from tests.support.workloads import python

FETCHING = """
import socket, urllib.request, urllib.error
def fetch(url):
    try: return urllib.request.urlopen(url, timeout=100).status
    except urllib.error.HTTPError as error: return f"{error.code} {error.read().decode()}"
    except OSError as error: return repr(error)
def exchange(address, data=b"GET / HTTP/1.0\\r\\n\\r\\n"):
    try:
        with socket.create_connection(address, 5) as connection:
            connection.settimeout(60)
            connection.sendall(data)
            return connection.recv(200).decode()
    except OSError: return None
"""


def relays(operator):
    pods = operator.namespace.list("pods", labelSelector="app.kubernetes.io/name=curfew-relay")
    return [pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]


def install_with_relay(operator, tools):
    origin = tools.url.removesuffix("/mcp")
    named = {"toolServerURLs": [origin], "networkURLs": [origin]}
    operator.install(relay={"enabled": True, "terminationGracePeriodSeconds": 1}, policy={"allow": named})
    until(lambda: len(relays(operator)) == 2, "two relays", 170)
    return origin


def gateway_of(pod):
    [gateway] = (one for one in pod["spec"]["initContainers"] if one["name"] == "curfew-gateway")
    return gateway


def test_without_a_relay_a_fenced_run_is_rejected_with_the_flag(start):
    status = start("pass", network={}).finished()
    assert ending(status) == ("Failed", "Rejected") and "--set relay.enabled=true" in status["message"]


@pytest.mark.disruptive
@pytest.mark.local
def test_the_chart_runs_two_relays_whose_key_outlasts_an_upgrade(operator, namespace, tools):
    origin = install_with_relay(operator, tools)
    key = operator.namespace.get("secrets", "curfew-relay")["data"]
    run, script = (
        Run(namespace, "run"),
        f"{FETCHING}log('fetched', answer=fetch('{origin}/none')); call('echo', text='hi')",
    )
    manifest = run.manifest(script, network={"allow": [{"url": origin}]}, toolServers=[tools.entry()])
    manifest["spec"]["template"]["metadata"] = {"annotations": {BLOCKED_PORT: "7475"}}
    namespace.create("agentruns", manifest)

    assert ending(run.finished()) == ("Succeeded", "Completed") and tools.events(event="finished", tag=run.tag)
    assert run.agent_said("fetched")["answer"].startswith("404") and run.ledger(event="call.ended", kind="Request")
    until(lambda: 'kind="Request"' in operator_metrics(operator), "the request in the metrics")

    # Someone widens the policy, and the next run puts it back.
    wanted = namespace.get("networkpolicies", "curfew-fence")["spec"]
    namespace.patch("networkpolicies", "curfew-fence", {"spec": {"egress": [{}]}})
    Run(namespace, "next").create("pass", network={}).pod()
    assert namespace.get("networkpolicies", "curfew-fence")["spec"] == wanted
    install_with_relay(operator, tools)
    assert operator.namespace.get("secrets", "curfew-relay")["data"] == key


def operator_metrics(operator):
    with urlopen(f"http://{operator.pods()[0]['status']['podIP']}:8080/metrics") as answer:
        return answer.read().decode()


@contextmanager
def enforcing(cluster):
    helpers = cluster.namespace()
    account = f"--serviceaccount={helpers.name}:default"
    helpers.kubectl("create", "clusterrolebinding", helpers.name, "--clusterrole=view", account)
    container = {
        "name": "enforcer",
        "image": cluster.agent_image,
        "command": python("enforcer.py"),
        "env": [{"name": "NODE_ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}],
        "securityContext": {"privileged": True, "runAsUser": 0},
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
    }
    spec = {"hostNetwork": True, "containers": [container], "volumes": [{"name": "host", "hostPath": {"path": "/"}}]}
    helpers.create("pods", {"metadata": {"name": "enforcer"}, "spec": spec})
    try:
        helpers.wait("pods", "enforcer", is_ready)
        until(lambda: "enforcing" in helpers.logs("enforcer"), lambda: helpers.logs("enforcer"), 30)
        yield
    finally:
        helpers.remove()


@pytest.mark.disruptive
@pytest.mark.kubelet
@pytest.mark.containers
def test_in_the_guest(cluster, operator, namespace, tools):
    """One test, since the relays take a minute to start there."""
    if cluster.lane != "vm":
        pytest.skip("its enforcer changes the node's firewall")
    origin = install_with_relay(operator, tools)
    with enforcing(cluster):
        no_agent_starts_before_its_pod_is_fenced(cluster, tools)
        a_fenced_pod_reaches_only_what_is_listed_and_outlasts_a_relay(cluster, namespace, tools, origin)


def no_agent_starts_before_its_pod_is_fenced(cluster, tools):
    runs = {}
    for delay in "inf", "20":
        namespace = cluster.namespace()
        namespace.kubectl("annotate", "namespace", namespace.name, f"enforce-after={delay}")
        address = tools.url.split("/")[2].split(":")
        runs[delay] = Run(namespace, "run").create(
            f"{FETCHING}log('tried', answer=exchange({tuple(address)}))", network={}
        )

    late, never = runs["20"].finished(), runs["inf"].finished()

    assert ending(never) == ("Failed", "FenceNotEnforced") and "enforces no NetworkPolicy" in never["message"]
    assert "startTime" not in never
    assert ending(late) == ("Succeeded", "Completed") and runs["20"].agent_said("tried")["answer"] is None
    gateway = runs["20"].pod()["status"]["initContainerStatuses"][0]["state"]["terminated"]
    assert (datetime.fromisoformat(late["startTime"]) - datetime.fromisoformat(gateway["startedAt"])).seconds >= 20


def a_fenced_pod_reaches_only_what_is_listed_and_outlasts_a_relay(cluster, namespace, tools, origin):
    restrict(namespace)
    operator, (host, port) = cluster.operator, tools.url.split("/")[2].split(":")
    relay, metrics = (
        operator.namespace.get("services", "curfew-relay")["spec"]["clusterIP"],
        operator.pods()[0]["status"]["podIP"],
    )
    other = Run(cluster.namespace(), "other").create("pass", network={})
    [others_ticket] = (one["value"] for one in gateway_of(other.pod())["env"] if one["name"] == "CURFEW_RELAY_TICKET")
    script = f"""{FETCHING}
import base64
def tunnel(ticket):
    login = base64.b64encode(f"gateway:{{ticket}}".encode()).decode()
    head = f"CONNECT {host}:{port} HTTP/1.1\\r\\nProxy-Authorization: Basic {{login}}\\r\\n\\r\\n"
    return exchange(("{relay}", 7474), head.encode())
others = ("{host}", {port}), ("{metrics}", 8080), ("10.96.0.1", 443), ("10.0.2.100", 6443), ("kubernetes", 443)
log("tried",
    listed=fetch("{origin}/open/a"), unlisted=fetch("{origin}/mcp"), elsewhere=fetch("http://10.0.2.100:6443/"),
    direct=list(map(exchange, others)), has_own="CURFEW_RELAY_TICKET" in os.environ,
    with_no_ticket=tunnel(""), with_anothers=tunnel("{others_ticket}"), tool=call("echo", text="hi"))
while True:
    log("again", answer=fetch("{origin}/open/a")); sleep(1)
"""
    run = Run(namespace, "run").create(
        script, network={"allow": [{"url": f"{origin}/open/*"}]}, toolServers=[tools.entry()]
    )

    tried = run.agent_said("tried")
    assert tried["listed"].startswith("404") and "no entry of spec.network.allow" in tried["unlisted"]
    assert "is not in spec.network.allow" in tried["elsewhere"] and tried["direct"] == [None] * 5
    assert "valid ticket" in tried["with_no_ticket"] and "not among the run's destinations" in tried["with_anothers"]
    assert not tried["has_own"] and "hi" in json.dumps(tried["tool"])

    operator.scale(0)
    operator.namespace.delete("pods", relays(operator)[0]["metadata"]["name"], gracePeriodSeconds=0)
    before = len(run.agent_events(event="again"))
    until(lambda: len(run.agent_events(event="again")) > before + 15, "more requests")
    broken = [one for one in run.agent_events(event="again") if not one["answer"].startswith("404")]
    assert len(broken) <= 1, "only a request that was under way may fail"
