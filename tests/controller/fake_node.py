"""A scheduler, a kubelet and a gateway for one pod, which act only when a test says so.

What the gateway makes of an order or a call is decided by the real rules.
"""

import msgspec

from curfew.api.codes import Kind, Reason
from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.wire.ledger import BudgetChanged, RunHeld, RunResumed
from curfew.api.wire.orders import Orders
from curfew.api.wire.plan import PLAN_VARIABLE, Plan, ToolPlan
from curfew.api.wire.state import Cause, GatewayState, Totals, termination_message
from curfew.api.wire.sub_agents import Request, RequestedBudget, SubAgentReport
from curfew.kube import PODS
from curfew.rules.call.admission import CallRequest, admit
from curfew.rules.run.causes import hold_message
from curfew.rules.run.entries import Caused, Charges, Closed, Closing
from curfew.rules.run.grants import share_out
from curfew.rules.run.orders import obey
from curfew.rules.run.run_state import RunState
from tests.controller.fake_api import stamp

CALL = CallRequest(
    kind=Kind.TOOL,
    server="tools",
    method="tools/call",
    timeout=1,
    idle_timeout=None,
    tool="echo",
    entry=ToolPlan(name="echo"),
)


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
        self._move(Caused(cause=Cause(reason=reason, message=message, time=self._api.now)))

    def close(self):
        self._move(Closing())
        self._move(Closed(time=self._api.now))

    def _move(self, move):
        if (condition := self._book.condition).allows(type(move)):
            condition.apply(move)
            self.say(cause=condition.cause, closed_at=condition.closed_at, hold=condition.hold)

    @property
    def reserved_for_children(self):
        return sum(amount.tool_calls for amount in self._book.shares.reserved.values())

    def obey(self):
        obey(Orders.read(self.annotations), self)

    def stop(self, reason, message):
        self.find_cause(reason, message)
        self.close()

    def hold(self, annotation):
        line = {
            "v": 1,
            "seq": 0,
            "time": self._api.now,
            "reason": Reason.HOLD_REQUESTED,
            "run": self.plan.run,
            "run_uid": self.plan.run_uid,
            "namespace": "",
        }
        if (annotation is None) == (Reason.HOLD_REQUESTED in self._book.condition.holds):
            self._move(RunResumed(**line) if annotation is None else RunHeld(**line, message=hold_message(annotation)))

    def change_budget(self, limits):
        if self._book.condition.allows(BudgetChanged) and limits.generation > self.state.edit:
            self.plan = msgspec.structs.replace(self.plan, ceilings=limits.ceilings)
            self.say(edit=limits.generation)

    def share_with(self, children):
        self._book.shares = share_out(children, self.plan.ceilings, self._book)
        self.say(grants=self._book.shares.grants)

    def call(self):
        """One tool call, if it is admitted."""
        if isinstance(admit(CALL, self.plan, self._book, in_flight=0, wrapping_up=False), Charges):
            self._book.usage = msgspec.structs.replace(self.state.usage, tool_calls=self.state.usage.tool_calls + 1)
            self.say(usage=self._book.usage)

    def ask(self, template, task="go", **budget):
        """Asks for a sub-agent, and returns the request's number."""
        request = Request(template=template, input=task.encode(), budget=RequestedBudget(**budget))
        self.say(sub_agents=self.state.sub_agents | {self.state.version + 1: request})
        return self.state.version

    def cancel(self, number, why=""):
        request = msgspec.structs.replace(self.state.sub_agents[number], input=None, cancelled=why)
        self.say(sub_agents=self.state.sub_agents | {number: request})

    def forget(self, number):
        self.say(sub_agents={other: request for other, request in self.state.sub_agents.items() if other != number})

    @property
    def statuses(self):
        return (Orders.read(self.annotations).sub_agents or SubAgentReport()).statuses

    def evict(self):
        self.report(conditions=[{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}])
        self._api.remove(PODS, self.name)

    def exit(self, code, at=None):
        end = {"exitCode": code, "startedAt": stamp(self._api.now), "finishedAt": stamp(at or self._api.now)}
        self.report_container("agent", state={"terminated": end}, started=False, ready=False)

    def end(self, code=0, *, at=None, final_report=True, **status):
        """All containers exit, and the kubelet says so in one write."""
        if final_report:
            self.close()
            self.say(final=True)
        self.is_running = False
        exited = {"finishedAt": stamp(at or self._api.now), "startedAt": stamp(self._api.now)}
        gateway = exited | {"exitCode": 0, "message": termination_message(self.state).decode() if final_report else ""}
        self.report(
            initContainerStatuses=[{"name": GATEWAY_CONTAINER, "state": {"terminated": gateway}}],
            containerStatuses=[{"name": "agent", "state": {"terminated": exited | {"exitCode": code}}}],
            **{"phase": "Failed" if code else "Succeeded", **status},
        )
        if self.raw and "deletionTimestamp" in self.raw["metadata"]:
            self._api.remove(PODS, self.name)
