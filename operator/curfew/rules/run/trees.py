"""What holds between a run and its children, in a cluster and under `curfew run` alike."""

from pydantic import ValidationError

from curfew.api.codes import Phase, Reason, TemplateKind
from curfew.api.resources.base import API_VERSION
from curfew.api.resources.manifest import problems
from curfew.api.resources.run import AgentRun
from curfew.api.resources.status import RunStatus
from curfew.api.text import clip
from curfew.api.wire.ledger import CallEnded
from curfew.api.wire.plan import RunLimits
from curfew.api.wire.sub_agents import REQUEST_ANNOTATION, Answer, Request, SubAgentOutcome
from curfew.rules.run.causes import stop_message
from curfew.rules.run.conclusion import is_confirmed
from curfew.rules.run.exit_codes import summary_lines, usage_line
from curfew.rules.spec.limits import Rejection

MAX_LEVELS = 8
TOO_DEEP = f"spec.parentRef: a tree has {MAX_LEVELS} levels at most, and this run would be one below the last"


def ancestor_ended(name: str, reason: Reason, message: str) -> str:
    return message if reason is Reason.PARENT_ENDED else f"the ancestor {name} ended ({reason}): {message}"


def call_ended(parent: str, request: Request | None) -> str:
    """Why a sub-agent is stopped while its parent goes on."""
    why = f": {stop_message(request.cancelled)}" if request and request.cancelled else ""
    return f"the parent {parent} no longer waits for this run{why}"


def sub_agent_run(parent: RunLimits, namespace: str | None, number: int, request: Request) -> AgentRun:
    """Its name follows from the request, so that a second try makes no second run. Raises Rejection."""
    if request.cancelled is not None:
        raise Rejection("the call was cancelled")
    name = f"{request.template[:30].rstrip('-')}{_mark_of(parent.run_uid)}-{number}"
    kind = {"kind": TemplateKind.CLUSTER} if request.template in parent.cluster_templates else {}
    spec = {
        "templateRef": {"name": request.template, **kind},
        "parentRef": {"name": parent.run},
        "input": (request.input or b"").decode(errors="replace"),
        "budget": {"timeout": request.budget.timeout, **request.budget.by_name()},
    }
    metadata = {"name": name, "namespace": namespace, "annotations": {REQUEST_ANNOTATION: str(number)}}
    try:
        return AgentRun.model_validate(
            {"apiVersion": API_VERSION, "kind": "AgentRun", "metadata": metadata, "spec": spec}
        )
    except ValidationError as error:
        raise Rejection("; ".join(problems(error))) from error


def progress_of(status: RunStatus) -> str:
    detail = usage_line(status.usage) if status.usage else status.reason
    return clip(f"{status.phase}: {detail}" if detail else status.phase, 120)


def sub_agent_of(line: CallEnded) -> str | None:
    """The name of the run that was made for the call, if any."""
    start, _, number = (line.task_id or "").rpartition("-")
    return line.task_id if number.isdecimal() and start.endswith(_mark_of(line.run_uid)) else None


def _mark_of(parent_uid: str) -> str:
    return f"-{parent_uid.replace('-', '')[:12]}"


def answer_of(name: str, status: RunStatus) -> Answer:
    """What the agent that called reads of a run that is over."""
    if status.phase is Phase.SUCCEEDED and (status.report is None or status.report.achieved):
        said = status.report.summary if status.report else f"Curfew: the run {name} succeeded, and gave no output."
        return Answer(
            outcome=SubAgentOutcome.SUCCEEDED, text=(said if status.output is None else status.output).encode()
        )
    lines = [f"Curfew: the run {name} ended as {status.phase} ({status.reason}): {clip(status.message or '', 2000)}"]
    lines += summary_lines(status)
    if status.output:
        lines += ["its output:", status.output]
    outcome = SubAgentOutcome.STOPPED if status.phase is Phase.STOPPED else SubAgentOutcome.FAILED
    return Answer(
        outcome=outcome if is_confirmed(status) else SubAgentOutcome.UNCONFIRMED, text="\n".join(lines).encode()
    )


def never_made(why: str) -> Answer:
    return Answer(outcome=SubAgentOutcome.NEVER_MADE, text=f"Curfew: no run was started: {clip(why, 2000)}".encode())
