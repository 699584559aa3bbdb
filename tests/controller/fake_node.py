"""A scheduler, a kubelet and a gateway for one pod, which act only when a test says so."""

import msgspec

from curfew.api.codes import Reason
from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.wire.orders import (
    BUDGET_ANNOTATION,
    CHILDREN_ANNOTATION,
    STOP_ANNOTATION,
    STOP_REASON_ANNOTATION,
    BudgetOrder,
    Children,
)
from curfew.api.wire.plan import PLAN_VARIABLE, Plan
from curfew.api.wire.state import Cause, GatewayState, Totals, termination_message
from curfew.api.wire.sub_agents import SUB_AGENTS_ANNOTATION, Request, RequestedBudget, SubAgentReport
from curfew.kube import PODS
from curfew.rules.run.grants import share_out
from curfew.rules.run.run_state import RunState
from tests.controller.fake_api import stamp


class FakePod:
    def __init__(self, api, pod):
        self._api, self.name, self.uid = api, pod["metadata"]["name"], pod["metadata"]["uid"]
        variables = pod["spec"]["initContainers"][0]["env"]
        plan = next(one["value"] for one in variables if one["name"] == PLAN_VARIABLE)
        self.plan = msgspec.json.decode(plan, type=Plan)
        self.state = None
        self.is_running = False
        self._book = RunState()

    @property
    def raw(self):
        found = self._api.objects[PODS].get(self.name)
        return found if found and found["metadata"]["uid"] == self.uid else None

    @property
    def annotations(self):
        return self.raw["metadata"]["annotations"]

    @property
    def can_start(self):
        return bool(self.raw and not self.raw["spec"].get("schedulingGates") and self.state is None)

    def report(self, **status):
        if self.raw:
            self._api.change(PODS, self.name, {"status": status})

    def report_container(self, name, **status):
        key = "initContainerStatuses" if name == GATEWAY_CONTAINER else "containerStatuses"
        if self.raw:
            statuses = {one["name"]: one for one in self.raw.get("status", {}).get(key, [])}
            statuses[name] = statuses.get(name, {"name": name}) | status
            self.report(**{key: list(statuses.values())})

    def bind(self):
        self._api.change(PODS, self.name, {"spec": {"nodeName": "node"}})
        self.report(phase="Pending", podIP="127.0.0.9", startTime=stamp(self._api.now))

    def start(self):
        assert self.can_start
        self.bind()
        for container in GATEWAY_CONTAINER, "agent":
            running = {"running": {"startedAt": stamp(self._api.now)}}
            self.report_container(container, state=running, started=True, ready=True)
        self.report(phase="Running")
        self.state, self.is_running = GatewayState(pod_uid=self.uid, version=1, seq=1, usage=Totals()), True
        return self

    def say(self, **fields):
        self.state = msgspec.structs.replace(self.state, version=self.state.version + 1, **fields)

    def find_cause(self, reason, message="the gateway's words"):
        self.say(cause=self.state.cause or Cause(reason=reason, message=message, time=self._api.now))

    def close(self):
        self.say(closed_at=self.state.closed_at or self._api.now)

    @property
    def held_for_children(self):
        return sum(amount.tool_calls for amount in self._book.shares.held.values())

    def obey(self):
        order = msgspec.json.decode(self.annotations.get(BUDGET_ANNOTATION, "{}"), type=BudgetOrder)
        if order.limits and self.state and order.limits.generation > self.state.edit:
            self.plan.ceilings = order.limits.ceilings
            self.say(edit=order.limits.generation)
        if STOP_ANNOTATION in self.annotations:
            reason = Reason(self.annotations.get(STOP_REASON_ANNOTATION, "StopRequested"))
            self.find_cause(reason, self.annotations[STOP_ANNOTATION])
            self.close()
        elif CHILDREN_ANNOTATION in self.annotations:
            children = msgspec.json.decode(self.annotations[CHILDREN_ANNOTATION], type=Children)
            self._book.shares = share_out(children, self.plan.ceilings, self._book)
            self.say(grants=self._book.shares.grants)

    def call(self):
        """One tool call, if the budget has room for it beside what children hold."""
        shares, after = self._book.shares, msgspec.structs.replace(self.state.usage)
        after.tool_calls += 1
        most = self.plan.ceilings.tool_calls
        taken = sum(filter(None, [shares.spent, *shares.held.values()]), after)
        if not self.state.closed_at and (most is None or taken.tool_calls <= most):
            self._book.usage = after
            self.say(usage=after)

    def ask(self, template, task="go", **wish):
        """Asks for a sub-agent, and returns the request's number."""
        request = Request(template=template, input=task.encode(), budget=RequestedBudget(**wish))
        self.say(sub_agents=self.state.sub_agents | {self.state.version + 1: request})
        return self.state.version

    def cancel(self, number, why=""):
        request = msgspec.structs.replace(self.state.sub_agents[number], input=None, cancelled=why)
        self.say(sub_agents=self.state.sub_agents | {number: request})

    def forget(self, number):
        self.say(sub_agents={other: request for other, request in self.state.sub_agents.items() if other != number})

    @property
    def news(self):
        return msgspec.json.decode(self.annotations.get(SUB_AGENTS_ANNOTATION, "{}"), type=SubAgentReport).news

    def exit(self, code, at=None):
        end = {"exitCode": code, "startedAt": stamp(self._api.now), "finishedAt": stamp(at or self._api.now)}
        self.report_container("agent", state={"terminated": end}, started=False, ready=False)

    def end(self, code=0, *, at=None, last_word=True, **status):
        """All containers exit, and the kubelet says so in one write."""
        if last_word:
            self.close()
            self.say(final=True)
        self.is_running = False
        exited = {"finishedAt": stamp(at or self._api.now), "startedAt": stamp(self._api.now)}
        gateway = exited | {"exitCode": 0, "message": termination_message(self.state).decode() if last_word else ""}
        self.report(
            initContainerStatuses=[{"name": GATEWAY_CONTAINER, "state": {"terminated": gateway}}],
            containerStatuses=[{"name": "agent", "state": {"terminated": exited | {"exitCode": code}}}],
            **{"phase": "Failed" if code else "Succeeded", **status},
        )
        if self.raw and "deletionTimestamp" in self.raw["metadata"]:
            self._api.remove(PODS, self.name)
