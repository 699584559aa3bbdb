"""A plain Job with a run's agent, to compare the run with."""

from e2e.clusters.api import Object
from e2e.clusters.namespace import Namespace
from e2e.clusters.workloads import Run, json_lines
from tests.support.polling import until


def job_like(run: Object, name: str) -> Object:
    pod = run["spec"]["template"]["spec"] | {"restartPolicy": "Never"}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}}


def pod_of_job(namespace: Namespace, name: str) -> str:
    (pod,) = until(lambda: namespace.list("pods", labelSelector=f"job-name={name}"), "the Job's pod")
    return pod["metadata"]["name"]


def first_instruction(namespace: Namespace, manifest: Object) -> float:
    """When the agent of this run or Job logged its start, by its node's clock. It waits for the pod to end."""
    name = manifest["metadata"]["name"]
    pod = pod_of_job(namespace, name) if manifest["kind"] == "Job" else Run(namespace, name).pod_name
    namespace.wait("pods", pod, lambda pod: pod["status"]["phase"] == "Succeeded")
    return json_lines(namespace.logs(pod, "agent"))[0]["time"]
