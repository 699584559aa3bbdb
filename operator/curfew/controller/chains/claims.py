"""A workspace's PersistentVolumeClaim: who owns it, and which run may mount it."""

from curfew.api.codes import Reason
from curfew.api.resources.base import API_VERSION
from curfew.api.resources.run import RunSpec
from curfew.api.resources.status import RunStatus
from curfew.api.resources.workspace import Workspace
from curfew.controller.facts import RunView
from curfew.controller.observe.pod_view import Obstacle
from curfew.controller.pod.annotations import RUN_UID_LABEL
from curfew.kube import CLAIMS, PODS, RUNS, Json, Kube
from curfew.rules.run.conclusion import is_confirmed
from curfew.rules.spec.resuming import CannotResume, Link

# As NAME/UID.
HOLDER_ANNOTATION = "curfew.dev/holder"
WAITING_FOR_WORKSPACE = "WaitingForWorkspace"

_DEFAULT_SIZE = "10Gi"


async def share(kube: Kube, run: RunView, link: Link) -> None:
    """For a run that resumes another. Raises CannotResume and KubeError."""
    assert link.chain.previous
    if not (claim := await _claim(kube, run, link)):
        raise CannotResume(link.chain.previous.name, _lost(link))
    owners = claim["metadata"].get("ownerReferences", [])
    if link.workspace.managed and all(owner["uid"] != run.uid for owner in owners):
        await _patch(kube, claim, ownerReferences=[*owners, _as_owner(run)])


async def hold(kube: Kube, run: RunView, link: Link, spec: RunSpec) -> Obstacle | None:
    """Why the run cannot have its workspace, if so. Raises KubeError."""
    name, holding = link.workspace.claim_name, {HOLDER_ANNOTATION: f"{run.name}/{run.uid}"}
    if not (claim := await _claim(kube, run, link)):
        if link.chain.previous:
            return Obstacle(Reason.REJECTED, str(CannotResume(link.chain.previous.name, _lost(link))))
        if not link.workspace.managed:
            return Obstacle(WAITING_FOR_WORKSPACE, f"the PersistentVolumeClaim {name} does not exist yet")
        metadata = {"name": name, "annotations": holding, "ownerReferences": [_as_owner(run)]}
        await kube.create(CLAIMS, run.namespace, {"metadata": metadata, "spec": _spec(spec.workspace or Workspace())})
        return None
    holder, _, uid = claim["metadata"].get("annotations", {}).get(HOLDER_ANNOTATION, "").partition("/")
    if uid == run.uid:
        return None
    forced = link.chain.first_uid if spec.resume_from and spec.resume_from.force else None
    if uid and (why := await _may_still_write(kube, run.namespace, holder, uid, forced)):
        return Obstacle(WAITING_FOR_WORKSPACE, f"the run {holder} has the PersistentVolumeClaim {name}, and {why}")
    await _patch(kube, claim, annotations=holding)
    return None


async def _may_still_write(kube: Kube, namespace: str, name: str, uid: str, forced_chain: str | None) -> str | None:
    """`forced_chain` is one whose finished runs a person has vouched for."""
    found = await kube.get(RUNS, namespace, name)
    if not found or found["metadata"]["uid"] != uid:
        pods = [pod async for pod in kube.list(PODS, namespace, f"{RUN_UID_LABEL}={uid}")]
        return "its pod is not gone yet" if pods and not forced_chain else None
    status = RunStatus.of(found)
    if not status.phase.is_final:
        return "has not finished"
    # Whoever resumed it has vouched for it.
    if is_confirmed(status) or (status.chain and status.chain.first_uid == forced_chain) or status.resumed_by:
        return None
    return "its teardown was not seen; delete that run once nothing of it can still be running"


async def _claim(kube: Kube, run: RunView, link: Link) -> Json | None:
    assert link.workspace.claim_name
    claim = await kube.get(CLAIMS, run.namespace, link.workspace.claim_name)
    return claim if claim and "deletionTimestamp" not in claim["metadata"] else None


def _lost(link: Link) -> str:
    return f"has lost its workspace: the PersistentVolumeClaim {link.workspace.claim_name} is gone"


def _spec(workspace: Workspace) -> Json:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": workspace.size or _DEFAULT_SIZE}}}
    return spec | ({"storageClassName": workspace.storage_class_name} if workspace.storage_class_name else {})


def _as_owner(run: RunView) -> Json:
    return {"apiVersion": API_VERSION, "kind": "AgentRun", "name": run.name, "uid": run.uid}


async def _patch(kube: Kube, claim: Json, **changes: object) -> None:
    metadata = claim["metadata"]
    body = {"metadata": {"resourceVersion": metadata["resourceVersion"], **changes}}
    await kube.patch(CLAIMS, metadata["namespace"], metadata["name"], body)
