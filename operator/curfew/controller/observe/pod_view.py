"""The little that the controller keeps of a pod."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from curfew.api.codes import Reason
from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.text import clip, printable
from curfew.api.wire.plan import PLAN_VARIABLE, RunLimits
from curfew.api.wire.state import Cause, GatewayState, read_termination_message
from curfew.controller.pod import annotations
from curfew.controller.pod.annotations import PodNotes

Raw = Mapping[str, Any]

_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing", "SchedulingGated")
_MAX_DETAIL_BYTES = 600


class Obstacle(NamedTuple):
    """Why a run is still Pending."""

    reason: str
    message: str


class Exit(msgspec.Struct, kw_only=True):
    code: int
    # Kubernetes cuts these to whole seconds.
    started_at: datetime | None = None
    time: datetime
    # What the runtime adds, such as OOMKilled.
    detail: str = ""


class ContainerView(msgspec.Struct, kw_only=True):
    name: str
    running_since: datetime | None = None
    exit: Exit | None = None
    previous_exit: Exit | None = None
    restarts: int = 0
    started: bool = False
    ready: bool = False

    @property
    def last_exit(self) -> Exit | None:
        return self.exit or self.previous_exit

    @property
    def ever_ran(self) -> bool:
        return bool(self.running_since or self.exit or self.previous_exit or self.restarts)


class PodView(msgspec.Struct, kw_only=True):
    name: str
    uid: str
    version: int = 0
    seen_at: datetime
    gone: bool = False
    # It was found missing, so what became of it after this view is unknown.
    vanished: bool = False
    # Those of its plan, and those that are ordered now.
    planned: RunLimits | None = None
    limits: RunLimits | None = None
    notes: PodNotes = msgspec.field(default_factory=PodNotes)
    gates: tuple[str, ...] = ()
    node: str | None = None
    ip: str | None = None
    start_time: datetime | None = None
    active_deadline_seconds: int | None = None
    obstacle: Obstacle | None = None
    agent: ContainerView
    gateway: ContainerView
    failed_init: ContainerView | None = None
    # Whether a container other than the agent and the sidecars keeps the pod alive.
    has_stragglers: bool = False
    # Its kubelet has reported that nothing runs or will.
    ended: bool = False
    # Something other than Curfew is ending the pod.
    loss: Cause | None = None
    # By a drain, an eviction, a preemption or its node's shutdown.
    is_disrupted: bool = False
    # For a pod that is being deleted: when its grace is over.
    deletion_deadline: datetime | None = None
    # Since when this operator has seen the gateway fail its readiness probe.
    unready_since: datetime | None = None
    # Whether the gateway is known to have passed that probe since it last started.
    was_ready: bool = False
    termination_state: GatewayState | None = None

    @property
    def is_gated(self) -> bool:
        return annotations.GATE in self.gates

    @property
    def never_ran(self) -> bool:
        """For a pod that is over: whether its agent provably never started."""
        if self.ended:
            return not (self.gateway.ever_ran or self.agent.ever_ran)
        return self.node is None and not self.vanished

    @property
    def is_over(self) -> bool:
        # A pod that is being deleted can no longer be given a node.
        return self.ended or self.gone or (self.deletion_deadline is not None and self.node is None)


def vanished_pod(name: str, uid: str, now: datetime) -> PodView:
    agent, gateway = ContainerView(name=""), ContainerView(name=GATEWAY_CONTAINER)
    return PodView(name=name, uid=uid, seen_at=now, gone=True, vanished=True, agent=agent, gateway=gateway)


def view_pod(pod: Raw, now: datetime, before: PodView | None = None) -> PodView:
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
    notes = PodNotes.read(metadata.get("annotations", {}))
    main, init = _by_name(status.get("containerStatuses")), _by_name(status.get("initContainerStatuses"))
    agent_name = notes.agent or spec["containers"][0]["name"]
    gateway = _container(GATEWAY_CONTAINER, init, now)
    unready = gateway.running_since and gateway.started and not gateway.ready
    running = any("running" in container.get("state", {}) for container in (*init.values(), *main.values()))
    planned = (before and before.planned) or _limits(spec)
    return PodView(
        name=metadata["name"],
        uid=metadata["uid"],
        version=int(metadata["resourceVersion"]),
        seen_at=now,
        planned=planned,
        limits=planned.edited(edited) if planned and (edited := notes.budget and notes.budget.limits) else planned,
        notes=notes,
        gates=tuple(gate["name"] for gate in spec.get("schedulingGates", ())),
        node=spec.get("nodeName"),
        ip=status.get("podIP"),
        start_time=_time(status.get("startTime")),
        active_deadline_seconds=spec.get("activeDeadlineSeconds"),
        obstacle=_obstacle(status, init | main),
        agent=_container(agent_name, main, now),
        gateway=gateway,
        failed_init=_failed_init(spec, init, now),
        has_stragglers=any(
            "terminated" not in one.get("state", {}) for name, one in main.items() if name != agent_name
        ),
        # The control plane also marks the pods of a node that has gone as Failed, with their containers "running".
        ended=status.get("phase") in ("Succeeded", "Failed") and not running,
        # The first sight has the true time: the last step of a deletion overwrites it.
        loss=(before and before.loss) or _loss(metadata, status, now),
        is_disrupted=bool((before and before.is_disrupted) or _condition(status, "DisruptionTarget", "True")),
        deletion_deadline=_time(metadata.get("deletionTimestamp")),
        unready_since=((before and before.unready_since) or now) if unready else None,
        was_ready=_was_ready(gateway, status, before),
        termination_state=_termination_state(init.get(GATEWAY_CONTAINER, {})),
    )


def _was_ready(gateway: ContainerView, status: Raw, before: PodView | None) -> bool:
    if gateway.ready or (before and before.was_ready and before.gateway.restarts == gateway.restarts):
        return True
    # An operator that has just started has only the pod's own record.
    lost = _time(_condition(status, "Ready", "False").get("lastTransitionTime"))
    return bool(lost and gateway.running_since and lost > gateway.running_since)


def _by_name(statuses: list[Raw] | None) -> dict[str, Raw]:
    return {status["name"]: status for status in statuses or ()}


def _container(name: str, statuses: dict[str, Raw], now: datetime) -> ContainerView:
    status = statuses.get(name, {})
    state = status.get("state", {})
    return ContainerView(
        name=name,
        running_since=(_time(state["running"].get("startedAt")) or now) if "running" in state else None,
        exit=_exit(state, now),
        previous_exit=_exit(status.get("lastState", {}), now),
        restarts=status.get("restartCount", 0),
        started=bool(status.get("started")),
        ready=bool(status.get("ready")),
    )


def _exit(state: Raw, now: datetime) -> Exit | None:
    end = state.get("terminated")
    # The kubelet makes up an exit for a container that it never started or cannot find.
    if not end or end.get("reason") == "ContainerStatusUnknown":
        return None
    reason, last_line = end.get("reason", ""), end.get("message", "").strip().rpartition("\n")[2]
    details = ("" if reason in ("Completed", "Error") else reason, "" if last_line.startswith("{") else last_line)
    return Exit(
        code=end["exitCode"],
        started_at=None if reason == "StartError" else _time(end.get("startedAt")),
        time=_time(end.get("finishedAt")) or now,
        detail=_sentence(*details),
    )


def _failed_init(spec: Raw, statuses: dict[str, Raw], now: datetime) -> ContainerView | None:
    names = (init["name"] for init in spec.get("initContainers", ()) if init.get("restartPolicy") != "Always")
    views = (_container(name, statuses, now) for name in names)
    return next((view for view in views if view.exit and view.exit.code), None)


def _obstacle(status: Raw, containers: dict[str, Raw]) -> Obstacle | None:
    for name, container in containers.items():
        waiting = container.get("state", {}).get("waiting", {})
        if waiting.get("reason") not in (None, *_ORDINARY_WAITS):
            return Obstacle(waiting["reason"], _sentence(f"container {name}", waiting.get("message", "")))
    scheduled = _condition(status, "PodScheduled", "False")
    if scheduled.get("reason") not in (None, *_ORDINARY_WAITS):
        return Obstacle(scheduled["reason"], _sentence(scheduled.get("message", "")))
    return None


def _loss(metadata: Raw, status: Raw, now: datetime) -> Cause | None:
    # The condition alone only says that the pod may be ended.
    disruption = _condition(status, "DisruptionTarget", "True")
    why = disruption or status
    if deadline := _time(metadata.get("deletionTimestamp")):
        time = deadline - timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
        message = _sentence("the pod was deleted", disruption.get("reason", ""), disruption.get("message", ""))
    elif status.get("phase") == "Failed" and why.get("reason") not in (None, "DeadlineExceeded"):
        # A kubelet tells of its own eviction only after the containers have exited, so it comes before any exit.
        time = _time(metadata.get("creationTimestamp")) or now
        message = _sentence("the pod was ended", why["reason"], why.get("message", ""))
    else:
        return None
    return Cause(reason=Reason.POD_LOST, message=message, time=time)


def _condition(status: Raw, kind: str, holds: str) -> Raw:
    return next((c for c in status.get("conditions", ()) if c["type"] == kind and c["status"] == holds), {})


def _termination_state(gateway: Raw) -> GatewayState | None:
    messages = (gateway.get(when, {}).get("terminated", {}).get("message") for when in ("state", "lastState"))
    return next(filter(None, map(read_termination_message, filter(None, messages))), None)


def _limits(spec: Raw) -> RunLimits | None:
    gateway = _by_name(spec.get("initContainers")).get(GATEWAY_CONTAINER, {})
    try:
        return msgspec.json.decode(_by_name(gateway.get("env")).get(PLAN_VARIABLE, {}).get("value", ""), type=RunLimits)
    except msgspec.DecodeError:
        return None  # Anyone may put a run's label on a pod.


def _sentence(*parts: str) -> str:
    return clip(printable(": ".join(filter(None, parts))), _MAX_DETAIL_BYTES)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
