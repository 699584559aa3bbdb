"""What a run's agent has printed. Unlike `kubectl logs` it does not read the pod, which has the relay's ticket."""

from curfew.api.resources.status import RunStatus
from curfew.kube import Kube, KubeError
from curfew.submit.follow import show_answer, tell


async def show_log(kube: Kube, namespace: str, status: RunStatus) -> None:
    """Raises KubeError."""
    if not (status.pod_name and status.start_time):
        raise KubeError(f"its agent has not started ({status.reason or status.phase})")
    if log := b"".join([chunk async for chunk in kube.log(namespace, status.pod_name, status.container_name or "")]):
        show_answer(log.decode(errors="surrogateescape"))


async def show_what_was_printed(kube: Kube, namespace: str, status: RunStatus) -> None:
    """After a command such as `git diff`, whose exit code stands even if its log cannot be read."""
    try:
        if status.start_time and status.phase.is_final:
            await show_log(kube, namespace, status)
    except KubeError as error:
        tell(f"Warning: what the command printed cannot be read: {error}")
