"""How one run takes over from another, and how a disrupted run gets its successor."""

from datetime import datetime

from curfew.api.codes import Reason
from curfew.api.resources.run import AgentRun
from curfew.api.resources.status import RunStatus, StatusWarning, Successor
from curfew.api.wire.orders import HOLD_ANNOTATION
from curfew.controller.chains import claims
from curfew.controller.facts import Facts, RunView
from curfew.controller.tree import child_budgets
from curfew.kube import RUNS, ApiError, Json, Kube
from curfew.kube.runs import read_with_successor
from curfew.rules.run import chains
from curfew.rules.spec.resuming import Link, Resumption, link_to


async def read_link(kube: Kube, run: AgentRun) -> tuple[AgentRun, Link]:
    """The run that this one resumes, and what follows from it. Raises Rejection and KubeError."""
    assert run.spec.resume_from and run.metadata.namespace
    earlier, successor = await read_with_successor(kube, run.metadata.namespace, run.spec.resume_from.name)
    return earlier, link_to(earlier, run, successor)


async def take_over(kube: Kube, run: RunView, earlier: AgentRun, link: Link) -> None:
    """Raises Rejection and KubeError."""
    assert earlier.status and earlier.metadata.name
    taken = earlier.status.resumed_by
    # The UID of one that follows a disruption is written once the earlier run is no longer needed.
    if not (taken and taken.name == run.name and taken.uid in (None, run.uid)):
        status = chains.resumed_by(earlier.status, Successor(name=run.name, uid=run.uid)).as_json()
        change = {field: status[field] for field in ("resumedBy", "message")}
        body = {"metadata": {"resourceVersion": earlier.metadata.resource_version}, "status": change}
        await kube.patch(RUNS, run.namespace, earlier.metadata.name, body, "status")
    await claims.share(kube, run, link)


def concluded(status: RunStatus, facts: Facts, now: datetime) -> RunStatus:
    """A final status, with how the run goes on."""
    run, status = facts.run, with_what_is_left(status, facts)
    is_disrupted = status.reason == Reason.POD_LOST and facts.pod and facts.pod.is_disrupted
    is_wanted = run.stop is None and not (run.gone or run.deleting or (facts.pod and facts.pod.notes.stop_reason))
    if status.chain and is_disrupted and is_wanted and chains.goes_on_by_itself(status, now):
        name = chains.successor_name(status.chain.first, status.chain.runs + 1, run.uid)
        return chains.resumed_by(status, Successor(name=name))
    return _left_to_a_person(status, run)


def with_what_is_left(status: RunStatus, facts: Facts) -> RunStatus:
    return chains.with_what_is_left(status, child_budgets.final_cost(facts).spent) if status.chain else status


def is_awaited(run: RunView) -> bool:
    """Whether a successor has yet to take over from it."""
    return bool(run.status.resumed_by and not run.status.resumed_by.uid)


def with_successor(status: RunStatus, facts: Facts) -> RunStatus:
    """Once that has taken over, or has ended without."""
    if not (facts.successor and status.resumed_by and facts.successor.is_settled):
        return status
    return status.model_copy(update={"resumed_by": Successor(name=status.resumed_by.name, uid=facts.successor.uid)})


async def make_successor(kube: Kube, run: RunView) -> Json | RunStatus | None:
    """The new run; or the earlier one's status, if it is refused. None if that has changed. Raises KubeError."""
    found = await kube.get(RUNS, run.namespace, run.name)
    if not found or int(found["metadata"]["resourceVersion"]) != run.version:
        return None
    earlier = AgentRun.model_validate(found)
    spec, source = earlier.spec, earlier.spec.resume_from
    body = Resumption(
        input=spec.input if source else None,
        command=source.command if source else None,
        exceeds_template=bool(spec.template_ref and spec.template_ref.exceed_budget),
        after_disruption=True,
    ).of(earlier)
    if run.hold is not None:
        body["metadata"]["annotations"] = {HOLD_ANNOTATION: run.hold}
    try:
        return await kube.create(RUNS, run.namespace, body)
    except ApiError as error:
        if error.reason == "AlreadyExists":
            return await kube.get(RUNS, run.namespace, body["metadata"]["name"])
        if not error.is_refusal:
            raise
        warning = StatusWarning(reason="NotResumed", message=f"the run that was to resume it was refused: {error}")
        update = {"resumed_by": None, "warnings": [*(run.status.warnings or ()), warning]}
        return _left_to_a_person(run.status.model_copy(update=update), run)


def _left_to_a_person(status: RunStatus, run: RunView) -> RunStatus:
    return chains.with_resume_command(status, [run.name, "-n", run.namespace])
