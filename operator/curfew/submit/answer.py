"""`curfew approve`, `deny` and `resolve`, in a cluster."""

import asyncio
from collections.abc import Callable

from curfew.api import people
from curfew.api.resources.status import RunStatus
from curfew.api.wire.answers import Approval, Resolution
from curfew.kube import RUNS, Json, Kube
from curfew.kube.runs import read_run
from curfew.rules.spec.limits import Rejection
from curfew.submit.signing import signed

_POLL_INTERVAL = 0.1
_PATIENCE = 30


async def answer(
    kube: Kube, namespace: str, name: str, choose: Callable[[RunStatus], str], word: Approval | Resolution
) -> None:
    """`choose` gives the key of the call. Returns once it is on record. Raises Rejection and KubeError."""
    run, status = await read_run(kube, namespace, name)
    key = choose(status)
    annotations = _outdated(run, status) | {people.ANSWER_PREFIX + key: people.answer_text(word)}
    metadata = {"uid": run["metadata"]["uid"], "annotations": annotations | await signed(kube, key)}
    await kube.patch(RUNS, namespace, name, {"metadata": metadata})
    for _ in range(round(_PATIENCE / _POLL_INTERVAL)):
        _, status = await read_run(kube, namespace, name)
        if any(one.id == key for one in status.actions or ()):
            return
        if key not in _open_keys(status):
            raise Rejection("the call ended before the answer reached it")
        await asyncio.sleep(_POLL_INTERVAL)
    raise Rejection(f"the answer is written, but was not taken up within {_PATIENCE} s. Is the operator running?")


def _open_keys(status: RunStatus) -> set[str]:
    return {one.id for one in status.pending_approvals or ()} | {str(one.call) for one in status.unresolved_calls or ()}


def _outdated(run: Json, status: RunStatus) -> dict[str, str | None]:
    """Earlier answers are removed, or a run with thousands would have no room for more."""
    written = (key for key in run["metadata"].get("annotations", {}) if key.startswith(people.ANSWER_PREFIX))
    done = {key.removeprefix(people.ANSWER_PREFIX) for key in written} - _open_keys(status)
    return dict.fromkeys(prefix + key for key in done for prefix in (people.ANSWER_PREFIX, people.NAME_PREFIX))
