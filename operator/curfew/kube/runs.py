"""Reads runs, and what they go by."""

from curfew.api.resources.run import AgentRun
from curfew.api.resources.status import RunStatus
from curfew.kube.client import NAMESPACES, RUNS, Json, Kube
from curfew.kube.errors import KubeError
from curfew.rules.spec.resuming import CannotResume


async def read_run(kube: Kube, namespace: str, name: str) -> tuple[Json, RunStatus]:
    """Raises KubeError, also if there is none."""
    if not (run := await kube.get(RUNS, namespace, name)):
        raise KubeError(f"there is no such AgentRun in the namespace {namespace}")
    return run, RunStatus.of(run)


async def namespace_labels(kube: Kube, name: str) -> dict[str, str]:
    """Raises KubeError."""
    found = await kube.get(NAMESPACES, "", name)
    return dict(found["metadata"].get("labels", {})) if found else {}


async def read_with_successor(kube: Kube, namespace: str, name: str) -> tuple[AgentRun, RunStatus | None]:
    """With the status of the run that has resumed it, if that exists. Raises CannotResume and KubeError."""
    found = await kube.get(RUNS, namespace, name)
    if not found or "deletionTimestamp" in found["metadata"]:
        raise CannotResume(name, f"is not in the namespace {namespace}; a run that was deleted cannot be resumed")
    run = AgentRun.model_validate(found)
    taken = run.status.resumed_by if run.status else None
    successor = await kube.get(RUNS, namespace, taken.name) if taken else None
    if not (taken and successor and taken.uid in (None, successor["metadata"]["uid"])):
        return run, None
    return run, RunStatus.of(successor)
