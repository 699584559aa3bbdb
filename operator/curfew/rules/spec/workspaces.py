"""The workspace of a run that begins a chain, and what every run with one must keep to."""

from dataclasses import replace

from curfew.api.resources.run import AgentRun, RunSpec
from curfew.api.resources.status import Chain, WorkspaceStatus
from curfew.rules.spec.limits import Rejection
from curfew.rules.spec.resuming import Link


def link_of(run: AgentRun, known: Link | None, *, in_pod: bool, folder: str | None) -> Link | None:
    """For a run that is merged with its template. On a laptop the workspace is `folder`. Raises Rejection."""
    spec, (name, uid) = run.spec, (str(run.metadata.name), str(run.metadata.uid))
    if known:
        link = known
    elif workspace := _in_a_pod(spec, f"{name}-{uid[:8]}") if in_pod else folder and WorkspaceStatus(path=folder):
        link = Link(workspace, Chain(first=name, first_uid=uid))
    elif spec.resume_after_disruption and in_pod:
        raise Rejection("spec.resumeAfterDisruption: needs spec.workspace, or there is nothing to go on from")
    else:
        return None
    _check_volumes(spec, link.workspace)
    if link.chain.resumes_left is None and spec.resume_after_disruption and in_pod and not spec.parent_ref:
        return replace(link, chain=link.chain.model_copy(update={"resumes_left": spec.resume_after_disruption}))
    return link


def _in_a_pod(spec: RunSpec, own_claim: str) -> WorkspaceStatus | None:
    if not (wanted := spec.workspace):
        return None
    return WorkspaceStatus(
        path=wanted.path.rstrip("/"), claim_name=wanted.claim_name or own_claim, managed=not wanted.claim_name
    )


def _check_volumes(spec: RunSpec, workspace: WorkspaceStatus) -> None:
    for index, volume in enumerate(spec.template.spec.volumes or ()):
        if workspace.claim_name and volume.as_json().get("persistentVolumeClaim", {}).get("claimName") == (
            workspace.claim_name
        ):
            raise Rejection(
                f"spec.template.spec.volumes[{index}]: is the workspace's claim, on which the gateway keeps what the "
                f"agent must not change; leave it out, since every container has the workspace at {workspace.path}"
            )
