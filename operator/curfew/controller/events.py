"""Tells of a change of status, once it is written: in the log, and as an Event for `kubectl describe`."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from datetime import datetime

from curfew.api.codes import Phase, Reason
from curfew.api.resources.base import API_VERSION
from curfew.api.resources.budget import EDITABLE
from curfew.api.resources.status import RunStatus
from curfew.api.text import clip
from curfew.controller.facts import RunView
from curfew.controller.status import STARTING
from curfew.controller.tree.child_budgets import WAITING_FOR_GRANT, WAITING_FOR_PARENT
from curfew.kube import EVENTS, Json, Kube, KubeError
from curfew.rules.quotas.count import WAITING_FOR_QUOTA
from curfew.rules.run.conclusion import BUDGET_IN_FORCE, HELD, doubts_of_teardown
from curfew.rules.spec.limits import WRITTEN, Limit

log = logging.getLogger(__name__)

_MAX_BACKLOG = 2000
_MAX_MESSAGE_BYTES = 1024
_STARTED = "Started"
_RESUMED, _BUDGET_CHANGED = "Resumed", "BudgetChanged"
_UNREMARKABLE = (
    _STARTED,
    _RESUMED,
    _BUDGET_CHANGED,
    WAITING_FOR_PARENT,
    Reason.COMPLETED,
    Reason.STOP_REQUESTED,
    Reason.PARENT_ENDED,
)


class Announcer:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._backlog = asyncio.Queue[tuple[str, Json]](_MAX_BACKLOG)
        self.on_written: Callable[[RunView, RunStatus], None] = lambda run, after: None

    def announce(self, run: RunView, after: RunStatus, now: datetime) -> None:
        """`run` is as it was before the write."""
        self.on_written(run, after)
        before, name = run.status, f"{run.namespace}/{run.name}"
        for warning in after.warnings or ():
            if warning not in (before.warnings or ()):
                self._post(run, warning.reason, warning.message, now)
        for reason, message in _budget_events(before, after):
            self._post(run, reason, message, now)
        if before.phase.is_final or (before.phase, before.reason) == (after.phase, after.reason):
            return
        if after.phase.is_final:
            log_ending(run, after)
            self._post(run, str(after.reason), _summary(after), now)
            return
        log.info("%s: %s", name, ": ".join(filter(None, (after.phase, after.reason, after.message))))
        if after.phase is Phase.RUNNING and before.phase is not Phase.RUNNING:
            self._post(run, _STARTED, f"the agent started in the pod {after.pod_name}", now)
        elif after.phase is Phase.PENDING and after.reason not in (
            None,
            STARTING.reason,
            WAITING_FOR_GRANT,
            WAITING_FOR_QUOTA,
        ):
            self._post(run, str(after.reason), str(after.message), now)

    async def run(self) -> None:
        """One at a time, so that Events never crowd out stops."""
        while True:
            namespace, event = await self._backlog.get()
            try:
                await self._kube.create(EVENTS, namespace, event)
            except KubeError as error:
                log.warning("%s: an Event was not posted: %s", namespace, error)

    def _post(self, run: RunView, reason: str, message: str, now: datetime) -> None:
        if self._backlog.full():
            log.warning("%s/%s: an Event was dropped, since too many wait", run.namespace, run.name)
            return
        subject = {"namespace": run.namespace, "name": run.name, "uid": run.uid}
        event = {
            "metadata": {"generateName": f"{run.pod_name}-"},
            "involvedObject": {"apiVersion": API_VERSION, "kind": "AgentRun", **subject},
            "type": "Normal" if reason in _UNREMARKABLE else "Warning",
            "reason": reason,
            "message": clip(message, _MAX_MESSAGE_BYTES),
            "source": {"component": "curfew"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        self._backlog.put_nowait((run.namespace, event))


def _budget_events(before: RunStatus, after: RunStatus) -> Iterator[tuple[str, str]]:
    known = {(one.type, one.reason, one.message) for one in before.conditions}
    for one in after.conditions:
        if one.type in (HELD, BUDGET_IN_FORCE) and (one.type, one.reason, one.message) not in known:
            if one.reason == "Refused":
                yield "EditRefused", one.message
            elif one.type == HELD and one.reason != "Ended":
                yield (HELD, one.message) if one.status == "True" else (_RESUMED, "the run is no longer held")
    if before.pod_uid and before.budget and after.budget:
        for name in EDITABLE:
            old, new = (Limit(budget.editable.get(name), WRITTEN) for budget in (before.budget, after.budget))
            if old != new:
                yield _BUDGET_CHANGED, f"budget.{name} is now {new}; it was {old}"


def log_ending(run: RunView, final: RunStatus) -> None:
    """The whole status, since the run may be deleted long before anyone asks."""
    record = {"namespace": run.namespace, "name": run.name, "uid": run.uid, **final.as_json()}
    record["labels"] = run.labels | (final.labels or {})
    # The agent's answer and the spec are its user's, and no business of those who read this log.
    for field in "output", "inherited":
        record.pop(field, None)
    log.info("%s/%s: finished", run.namespace, run.name, extra={"run": record})


def _summary(status: RunStatus) -> str:
    parts = [f"{status.phase}: {clip(status.message or '', _MAX_MESSAGE_BYTES // 2)}"]
    if status.unresolved_call_count:
        parts.append(f"unresolved calls: {status.unresolved_call_count}")
    if status.usage and status.usage.unknown_side_effects:
        parts.append(f"unknown side effects: {status.usage.unknown_side_effects}")
    parts += doubts_of_teardown(status)
    return "; ".join(parts)
