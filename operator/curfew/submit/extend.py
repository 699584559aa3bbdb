"""`curfew extend`: adds to a live run's limits, and waits until its gateway has them."""

import asyncio
from contextlib import suppress
from http import HTTPStatus

from curfew.api.codes import Phase
from curfew.api.people import budget_act
from curfew.api.resources.budget import Budget
from curfew.api.resources.status import RunStatus
from curfew.kube import RUNS, ApiError, Json, Kube
from curfew.kube.runs import read_run
from curfew.rules.run.conclusion import BUDGET_IN_FORCE
from curfew.rules.spec.limits import Rejection, extended
from curfew.submit.signing import signed

_POLL_INTERVAL = 0.2
PATIENCE = 60
_WITH_THE_FLAG = "add less, or give `curfew extend` --exceed-template"


async def extend(kube: Kube, namespace: str, name: str, more: Budget, *, exceeds_template: bool) -> Budget:
    """The budget that is then in force. Raises Rejection, KubeError or TimeoutError."""
    async with asyncio.timeout(PATIENCE):
        run, edited = await _edit(kube, namespace, name, more, exceeds_template)
        _, status = await _settled(kube, namespace, name, edited["metadata"]["generation"])
    if refusal := _refusal(status):
        # Else the values that were refused would spoil the next edit too.
        before = {field: run["spec"].get("budget", {}).get(field) for field in edited["spec"]["budget"]}
        with suppress(ApiError):
            await kube.patch(
                RUNS, namespace, name, {"metadata": {"uid": run["metadata"]["uid"]}, "spec": {"budget": before}}
            )
        raise Rejection(refusal.replace("write less, or set spec.templateRef.exceedBudget", _WITH_THE_FLAG))
    assert status.budget
    return status.budget


async def _edit(kube: Kube, namespace: str, name: str, more: Budget, exceeds_template: bool) -> tuple[Json, Json]:
    """The run before and after. Under a precondition, so that two extensions at once both count."""
    while True:
        run, status = await _settled(kube, namespace, name, 0)
        assert status.budget
        wanted = extended(status.budget, more).as_json()
        # Only a change of the spec is an edit, and the sum may be what is written: a parent cuts 10m to 5m, say.
        corrections = _corrections(run, status, more)
        spec: Json = {"budget": corrections or {field: wanted[field] for field in more.editable}}
        if exceeds_template and "templateRef" in run["spec"] and not corrections:
            spec["templateRef"] = {"exceedBudget": True}
        try:
            by = {} if corrections else await signed(kube, budget_act(run["metadata"]["generation"] + 1))
            metadata = {"resourceVersion": run["metadata"]["resourceVersion"], "annotations": by}
            edited = await kube.patch(RUNS, namespace, name, {"metadata": metadata, "spec": spec})
            if not corrections:
                return run, edited
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise


def _corrections(run: Json, status: RunStatus, more: Budget) -> Json:
    """The limits in force, where the spec has others: of those to be extended, and of all after a refused edit."""
    assert status.budget
    written, in_force = Budget.model_validate(run["spec"].get("budget", {})).editable, status.budget.editable
    fields = written if _refusal(status) else written.keys() & more.editable
    return {field: status.budget.as_json().get(field) for field in fields if written[field] != in_force.get(field)}


async def _settled(kube: Kube, namespace: str, name: str, generation: int) -> tuple[Json, RunStatus]:
    """The run, once no edit of it is under way."""
    while True:
        run, status = await read_run(kube, namespace, name)
        verdict = status.condition(BUDGET_IN_FORCE)
        is_decided = not verdict or verdict.status != "Unknown"
        is_current = (status.observed_generation or 0) >= (generation or run["metadata"]["generation"])
        if _has_taken_effect(status, generation):
            return run, status
        # An agent may finish with what it was given before the status has said that it got it.
        if status.phase.is_final or (status.phase is Phase.STOPPING and not generation):
            raise Rejection(f"it has ended ({status.reason}: {status.message}), and an ended run stays ended")
        if is_current and status.phase is not Phase.STOPPING:
            if not status.pod_uid and status.reason:
                raise Rejection(f"it has no pod yet ({status.reason}); until it has, edit its spec.budget")
            if is_decided and status.pod_uid:
                return run, status
        await asyncio.sleep(_POLL_INTERVAL)


def _has_taken_effect(status: RunStatus, generation: int) -> bool:
    return any(one.id == budget_act(generation) for one in status.actions or ())


def _refusal(status: RunStatus) -> str | None:
    verdict = status.condition(BUDGET_IN_FORCE)
    return verdict.message if verdict and verdict.reason == "Refused" else None
