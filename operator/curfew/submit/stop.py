"""`curfew stop`, in a cluster."""

from curfew.api.resources.status import RunStatus
from curfew.api.wire.orders import STOP_ANNOTATION
from curfew.kube import RUNS, Kube, KubeError


async def stop(kube: Kube, namespace: str, name: str, reason: str) -> bool:
    """Whether the run was live. Raises KubeError."""
    if not (run := await kube.get(RUNS, namespace, name)):
        raise KubeError(f"there is no such AgentRun in the namespace {namespace}")
    if RunStatus.model_validate(run.get("status", {})).phase.is_final:
        return False
    # The first cause wins.
    if STOP_ANNOTATION not in run["metadata"].get("annotations", {}):
        metadata = {"uid": run["metadata"]["uid"], "annotations": {STOP_ANNOTATION: reason}}
        await kube.patch(RUNS, namespace, name, {"metadata": metadata})
    return True
