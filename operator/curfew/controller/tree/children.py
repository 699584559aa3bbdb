"""Sub-agents as tools: makes a run for each request of a gateway's, and brings that gateway the run's status.

The gateway's word is not trusted, since its agent could answer in its place: the templates are those of the pod's
plan. A run starts only once the parent's report names it, which is written under a precondition.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import islice

import msgspec

from curfew.api.wire.sub_agents import MAX_SUB_AGENTS, Answer, Request, SubAgentReport, SubAgentStatus
from curfew.controller.facts import Facts, view_run
from curfew.controller.pod.annotations import PodNotes
from curfew.controller.steps import Decision, MakeSubAgent, WritePod
from curfew.controller.tree import child_budgets
from curfew.kube import RUNS, ApiError, Json, Kube
from curfew.rules.run.trees import never_made, sub_agent_run
from curfew.rules.spec.limits import Rejection

# Mere progress is not written more often.
_PROGRESS_GAP = timedelta(seconds=1)
# All of a pod's annotations must fit in 256 KiB. Further answers wait until the gateway has taken these.
_ROOM_FOR_ANSWERS = 66 * 1024


def next_step(parent: Facts, now: datetime) -> Decision:
    state, before = parent.polled, parent.sub_agent_report
    if not (state and parent.templates and child_budgets.is_open(parent)) or parent.pod_is_locked:
        return Decision()
    if state.version < before.version:
        return Decision()  # Another operator has heard more.
    unmade = {}
    for number, request in _requests(parent).items():
        if number in before.statuses or number in parent.sub_agents:
            continue
        if objection := _objection(parent, request):
            unmade[number] = never_made(objection)
        elif request.input is not None or request.cancelled is not None:
            return Decision(MakeSubAgent(number))
    after = report_for(parent, unmade, now)
    if after.statuses == before.statuses:
        return Decision()
    if before.time and _outline(after) == _outline(before) and now < before.time + _PROGRESS_GAP:
        return Decision(None, before.time + _PROGRESS_GAP)
    return Decision(WritePod(PodNotes(sub_agents=after)))


def report_for(parent: Facts, unmade: Mapping[int, Answer], now: datetime) -> SubAgentReport:
    assert parent.polled
    before, requests = parent.sub_agent_report, _requests(parent)
    statuses = {number: known for number, known in before.statuses.items() if number in requests and known.answer}
    room = _ROOM_FOR_ANSWERS - sum(len(known.answer.text) for known in statuses.values() if known.answer)
    for number in requests:
        if number in statuses:
            continue
        if child := parent.sub_agents.get(number):
            # Another operator may have heard more of the child's gateway.
            seen, known = child.as_sub_agent, before.statuses.get(number, SubAgentStatus())
            statuses[number] = msgspec.structs.replace(seen, activity=max(seen.activity, known.activity), answer=None)
            answer = seen.answer
        else:
            answer = unmade.get(number)
        if answer and len(answer.text) <= room:
            statuses[number] = msgspec.structs.replace(statuses.get(number, SubAgentStatus()), answer=answer)
            room -= len(answer.text)
    return SubAgentReport(statuses=statuses, version=parent.polled.version, time=now, made=_made(parent))


async def make(kube: Kube, parent: Facts, number: int) -> Json | Answer:
    """The request's run, or why there will be none. Raises KubeError."""
    above = parent.run
    assert parent.limits
    try:
        run = sub_agent_run(parent.limits, above.namespace, number, _requests(parent)[number])
    except Rejection as rejection:
        return never_made(str(rejection))
    body = run.model_dump(mode="json", exclude_unset=True)
    # Nobody else would delete it.
    owner = {"apiVersion": run.api_version, "kind": run.kind, "name": above.name, "uid": above.uid}
    body["metadata"]["ownerReferences"] = [owner]
    try:
        return await kube.create(RUNS, above.namespace, body)
    except ApiError as error:
        if error.is_refusal:
            return never_made(str(error))
        # Another operator made it, or this one did and missed the answer.
        name = body["metadata"]["name"]
        if error.reason != "AlreadyExists" or not (found := await kube.get(RUNS, above.namespace, name)):
            raise
    made = view_run(found)
    return found if (made.owner_uid, made.request) == (above.uid, number) else never_made(f"{name} exists already")


def _requests(parent: Facts) -> dict[int, Request]:
    assert parent.polled
    state = parent.polled
    last = min(state.version, 10**18)
    listed = ((number, request) for number, request in state.sub_agents.items() if 0 < number <= last)
    return dict(islice(listed, MAX_SUB_AGENTS))


def _objection(parent: Facts, request: Request) -> str | None:
    assert parent.limits
    most = parent.limits.ceilings.tool_calls
    if request.template not in parent.templates:
        return "its template is not in the parent's spec.toolServers"
    return f"the parent's budget.toolCalls of {most} is used" if most is not None and _made(parent) >= most else None


def _made(parent: Facts) -> int:
    before, requests = parent.sub_agent_report, _requests(parent)
    return before.made + sum(number in requests and number not in before.statuses for number in parent.sub_agents)


def _outline(report: SubAgentReport) -> dict[int, bool]:
    return {number: one.answer is not None for number, one in report.statuses.items()}
