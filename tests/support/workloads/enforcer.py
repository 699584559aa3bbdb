"""Stands for kube-proxy and a network plugin, in the guest alone: it turns Services and egress rules into iptables.

A namespace's annotation `enforce-after` gives the seconds for which its new pods stay open.
"""

import json
import os
import ssl
import subprocess
import time
from http.client import HTTPSConnection
from pathlib import Path

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
assert os.environ["NODE_ADDRESS"] == "10.0.2.15", "this changes its node's firewall, and so runs only in the guest"
api = HTTPSConnection("10.0.2.100", 6443, context=ssl._create_unverified_context())
first_seen = {}


def listed(path):
    api.request("GET", path, headers={"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"})
    return json.load(api.getresponse())["items"]


def selects(labels, item):
    return labels.items() <= item["metadata"].get("labels", {}).items()


def selected(pods, namespace, labels):
    return [pod for pod in pods if pod["metadata"]["namespace"] == namespace and selects(labels, pod)]


def service_rules(pods):
    for service in listed("/api/v1/services"):
        spec = service["spec"]
        own = selected(pods, service["metadata"]["namespace"], spec["selector"]) if "selector" in spec else []
        ready = [pod for pod in own if pod["status"]["containerStatuses"][0]["ready"]]
        for port in spec["ports"]:
            for number, pod in enumerate(ready):
                share = f"-m statistic --mode random --probability {1 / (len(ready) - number)}"
                target = f"-j DNAT --to-destination {pod['status']['podIP']}"
                yield f"-A SERVICES -d {spec['clusterIP']} -p tcp --dport {port['port']} {share} {target}"


def egress_rules(pods):
    namespaces = {one["metadata"]["name"]: one for one in listed("/api/v1/namespaces")}
    for policy in listed("/apis/networking.k8s.io/v1/networkpolicies"):
        spec, namespace = policy["spec"], policy["metadata"]["namespace"]
        delay = float(namespaces[namespace]["metadata"].get("annotations", {}).get("enforce-after", 0))
        for pod in selected(pods, namespace, spec["podSelector"]["matchLabels"]) * ("Egress" in spec["policyTypes"]):
            if "running" in pod["status"]["initContainerStatuses"][0]["state"]:
                first_seen.setdefault(pod["metadata"]["uid"], time.time())
            if time.time() - first_seen.get(pod["metadata"]["uid"], time.time()) < delay:
                continue
            for rule in spec["egress"]:
                for peer in rule["to"]:
                    places = [
                        name
                        for name, one in namespaces.items()
                        if selects(peer["namespaceSelector"]["matchLabels"], one)
                    ]
                    for target in (
                        one for name in places for one in selected(pods, name, peer["podSelector"]["matchLabels"])
                    ):
                        ends = f"-s {pod['status']['podIP']} -d {target['status']['podIP']}"
                        yield from (
                            f"-A EGRESS {ends} -p tcp --dport {port['port']} -j ACCEPT" for port in rule["ports"]
                        )
            yield f"-A EGRESS -s {pod['status']['podIP']} -j DROP"


def apply(*lines):
    command = "/usr/sbin/iptables-restore", "--noflush"
    subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True, preexec_fn=lambda: os.chroot("/host"))


apply("*nat", ":SERVICES -", "-A PREROUTING -j SERVICES", "COMMIT")
ANSWERS = "-m conntrack --ctdir REPLY -j ACCEPT"
apply(
    "*filter",
    ":EGRESS -",
    *(f"-A {chain} {rule}" for chain in ("FORWARD", "INPUT") for rule in (ANSWERS, "-j EGRESS")),
    "COMMIT",
)
print("enforcing", flush=True)
in_force = None
while True:
    live = [
        pod
        for pod in listed("/api/v1/pods?fieldSelector=status.phase!=Succeeded,status.phase!=Failed")
        if "podIP" in pod["status"]
    ]
    wanted = (
        "*nat",
        ":SERVICES -",
        *service_rules(live),
        "COMMIT",
        "*filter",
        ":EGRESS -",
        *egress_rules(live),
        "COMMIT",
    )
    if wanted != in_force:
        apply(*(in_force := wanted))
    time.sleep(2)
