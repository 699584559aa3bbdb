"""How soon a run starts and stops on a real kubelet, beside a Job.

usage: python -m e2e.bench.real_kubelet [CLUSTER] [--samples N]

An agent in the cluster sends each request, so both ends of a sample are read from the node's clock.
"""

import argparse
import statistics

from e2e import clusters
from e2e.bench.jobs import first_instruction, job_like, pod_of_job
from e2e.clusters import api
from e2e.clusters.api import Object
from e2e.clusters.cluster import Cluster
from e2e.clusters.namespace import Namespace
from e2e.clusters.workloads import Run, ToolServer, json_lines, matching
from tests.support.polling import until

# The first request opens the connection, so that the handshake is not in the sample.
SEND = """
import http.client, ssl
account = "/var/run/secrets/kubernetes.io/serviceaccount/"
trust = ssl.create_default_context(cafile=account + "ca.crt")
api = http.client.HTTPSConnection(os.environ["KUBERNETES_SERVICE_HOST"], context=trust)
token = open(account + "token").read()
headers = {{"Authorization": "Bearer " + token, "Content-Type": {content_type!r}}}
api.request("GET", {path!r}, headers=headers); api.getresponse().read()
sleep(5)
log("sending")
api.request({method!r}, {path!r}, json.dumps({body!r}), headers); api.getresponse().read()
sleep(600)
"""
WITH_A_TOKEN = {"automountServiceAccountToken": True}


def patching(path: str, patch: Object) -> str:
    return SEND.format(method="PATCH", path=path, body=patch, content_type="application/merge-patch+json")


def start(namespace: Namespace, manifest: Object) -> dict[str, float]:
    kind, name = manifest["kind"], manifest["metadata"]["name"]
    path = api.path(f"{kind.lower()}s", "", namespace.name)
    script = SEND.format(method="POST", path=path, body=manifest, content_type="application/json")
    sender = Run(namespace, f"sender-of-{name}").create(script, pod=WITH_A_TOKEN)
    began = sender.agent_said("sending")["time"]
    seconds = first_instruction(namespace, manifest) - began
    sender.stop()
    sender.finished()
    return {f"{kind}: creation to the agent's first instruction": seconds}


def stop_a_run(namespace: Namespace, name: str, tools: ToolServer) -> dict[str, float]:
    patch = {"metadata": {"annotations": {"curfew.dev/stop": "measuring"}}}
    script = "background('hang')" + patching(api.path("agentruns", name, namespace.name), patch)
    run = Run(namespace, name).create(script, toolServers=[tools.entry()], pod=WITH_A_TOKEN)
    run.finished()
    began = run.agent_said("sending")["time"]
    return {
        "AgentRun: stop annotation to cancellation at the tool": tools.wait("cancelled", run)["time"] - began,
        "AgentRun: stop annotation to the agent's SIGTERM": run.agent_said("SIGTERM")["time"] - began,
    }


def suspend_a_job(namespace: Namespace, name: str) -> dict[str, float]:
    # It outlives SIGTERM, since a suspended Job's pod is deleted with its log.
    patch = {"spec": {"suspend": True}}
    script = "on_sigterm(None)" + patching(api.path("jobs", name, namespace.name), patch)
    namespace.create("jobs", job_like(Run(namespace, name).manifest(script), name))
    pod = pod_of_job(namespace, name)
    namespace.wait("pods", pod, lambda pod: pod["metadata"]["deletionTimestamp"])
    (end,) = until(lambda: matching(json_lines(namespace.logs(pod)), event="SIGTERM"), "SIGTERM")
    (began,) = matching(json_lines(namespace.logs(pod)), event="sending")
    namespace.delete("pods", pod, gracePeriodSeconds=1)
    namespace.wait_gone("pods", pod)
    return {"Job: suspend to the agent's SIGTERM": end["time"] - began["time"]}


def measure(cluster: Cluster, samples: int) -> None:
    namespace, tools = cluster.namespace(), ToolServer.shared(cluster)
    rights = "--verb=get,list,create,patch", "--resource=agentruns.curfew.dev,jobs.batch,pods"
    namespace.kubectl("create", "role", "self", *rights)
    namespace.kubectl("create", "rolebinding", "self", "--role=self", f"--serviceaccount={namespace.name}:default")
    rounds = []
    for n in range(samples):
        run = Run(namespace, f"quick-run-{n}").manifest("pass", toolServers=[tools.entry()])
        starts = start(namespace, run) | start(namespace, job_like(run, f"quick-job-{n}"))
        rounds.append(starts | stop_a_run(namespace, f"run-{n}", tools) | suspend_a_job(namespace, f"job-{n}"))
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
