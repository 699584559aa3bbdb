"""From a stop to its cancellation at the tool, on a real kubelet, beside a Job's SIGTERM on suspend.

usage: python -m e2e.bench.real_kubelet [CLUSTER] [--samples N]

Each agent sends the patch itself, so both ends of a sample are read from the node's clock.
"""

import argparse
import statistics

from e2e import clusters
from e2e.clusters import api
from e2e.clusters.cluster import Cluster
from e2e.clusters.namespace import Namespace
from e2e.clusters.workloads import Run, ToolServer, json_lines, matching
from tests.support.polling import until

# The first request opens the connection, so that the handshake is not in the sample.
PATCH_ITSELF = """
import http.client, ssl
account = "/var/run/secrets/kubernetes.io/serviceaccount/"
trust = ssl.create_default_context(cafile=account + "ca.crt")
api = http.client.HTTPSConnection(os.environ["KUBERNETES_SERVICE_HOST"], context=trust)
token = open(account + "token").read()
headers = {{"Authorization": "Bearer " + token, "Content-Type": "application/merge-patch+json"}}
api.request("GET", {path!r}, headers=headers); api.getresponse().read()
sleep(5)
log("patching")
api.request("PATCH", {path!r}, json.dumps({patch!r}), headers); api.getresponse().read()
sleep(600)
"""


def stop_a_run(namespace: Namespace, name: str, tools: ToolServer) -> dict[str, float]:
    patch = {"metadata": {"annotations": {"curfew.dev/stop": "measuring"}}}
    script = "background('hang')" + PATCH_ITSELF.format(path=api.path("agentruns", name, namespace.name), patch=patch)
    run = Run(namespace, name).create(script, toolServers=[tools.entry()], pod={"automountServiceAccountToken": True})
    run.finished()
    began = run.agent_said("patching")["time"]
    return {
        "AgentRun: stop annotation to cancellation at the tool": tools.wait("cancelled", run)["time"] - began,
        "AgentRun: stop annotation to the agent's SIGTERM": run.agent_said("SIGTERM")["time"] - began,
    }


def suspend_a_job(namespace: Namespace, name: str) -> dict[str, float]:
    # It outlives SIGTERM, since a suspended Job's pod is deleted with its log.
    patch = {"spec": {"suspend": True}}
    script = "on_sigterm(None)" + PATCH_ITSELF.format(path=api.path("jobs", name, namespace.name), patch=patch)
    template = Run(namespace, name).manifest(script, pod={"restartPolicy": "Never"})["spec"]["template"]
    namespace.create("jobs", {"metadata": {"name": name}, "spec": {"template": template}})
    (pod,) = until(lambda: namespace.list("pods", labelSelector=f"job-name={name}"), "the Job's pod")
    pod = pod["metadata"]["name"]
    namespace.wait("pods", pod, lambda pod: pod["metadata"]["deletionTimestamp"])
    (end,) = until(lambda: matching(json_lines(namespace.logs(pod)), event="SIGTERM"), "SIGTERM")
    (began,) = matching(json_lines(namespace.logs(pod)), event="patching")
    namespace.delete("pods", pod, gracePeriodSeconds=1)
    namespace.wait_gone("pods", pod)
    return {"Job: suspend to the agent's SIGTERM": end["time"] - began["time"]}


def measure(cluster: Cluster, samples: int) -> None:
    namespace, tools = cluster.namespace(), ToolServer.shared(cluster)
    namespace.kubectl("create", "role", "self", "--verb=get,patch", "--resource=agentruns.curfew.dev,jobs.batch")
    namespace.kubectl("create", "rolebinding", "self", "--role=self", f"--serviceaccount={namespace.name}:default")
    rounds = [stop_a_run(namespace, f"run-{n}", tools) | suspend_a_job(namespace, f"job-{n}") for n in range(samples)]
    namespace.remove()
    print(f"| {samples} samples, ms | Least | Median | Most |\n|---|---|---|---|")
    for what in rounds[0]:
        times = [1000 * sample[what] for sample in rounds]
        print(f"| {what} | {min(times):.0f} | {statistics.median(times):.0f} | {max(times):.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cluster", nargs="?", default="vm", help="vm, kind, or the folder that `make cluster` printed")
    parser.add_argument("--samples", type=int, default=7)
    args = parser.parse_args()
    with clusters.up(args.cluster) as cluster:
        measure(cluster, args.samples)
