"""`curfew stop`, in a cluster."""

from curfew.api.people import STOP
from curfew.api.wire.orders import STOP_ANNOTATION
from curfew.kube import RUNS, ApiError, Json, Kube
from curfew.kube.runs import read_run
from curfew.submit.signing import signed


async def stop(kube: Kube, namespace: str, name: str, reason: str) -> bool:
    """Whether the run, or one that has resumed it, was live. Raises KubeError."""
    run, status = await read_run(kube, namespace, name)
    if status.phase.is_final and not status.resumed_by:
        return False
    # The first cause wins.
    if STOP_ANNOTATION not in run["metadata"].get("annotations", {}):
        await annotate_stop(kube, run, reason)
    if not (later := status.resumed_by):
        return True
    # One that is not made yet reads the annotation on this one.
    found = await kube.get(RUNS, namespace, later.name)
    is_there = found and later.uid in (None, found["metadata"]["uid"])
    return await stop(kube, namespace, later.name, reason) if is_there else later.uid is None


async def annotate_stop(kube: Kube, run: Json, reason: str) -> None:
    """Raises KubeError."""
    namespace, name, uid = (run["metadata"][key] for key in ("namespace", "name", "uid"))

    async def annotate(more: dict[str, str]) -> None:
        await kube.patch(
            RUNS, namespace, name, {"metadata": {"uid": uid, "annotations": {STOP_ANNOTATION: reason} | more}}
        )

    try:
        await annotate(await signed(kube, STOP))
    except ApiError:
        # Someone else has stopped it first, and the name is theirs.
        await annotate({})
