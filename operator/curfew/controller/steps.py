"""The things that the controller can do. Each is one request to the API server, or nearly."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from curfew.api.resources.status import RunStatus
from curfew.controller.pod.annotations import PodNotes


class Priority(IntEnum):
    STOP = 0
    TEARDOWN = 1
    HOLD = 2
    START = 3
    # What follows a start, and keeps no other run from starting.
    STARTED = 4
    # Usage and the like, which is coalesced.
    ROUTINE = 5


@dataclass(frozen=True)
class Admit:
    """Resolve the run's limits and create its pod, behind a scheduling gate."""

    priority = Priority.START


@dataclass(frozen=True)
class WritePod:
    """Give the gateway orders, keep notes for the next operator, or change what the scheduler and the kubelet do."""

    # Only what is set here is written. What is set only in `replaced` is taken away.
    notes: PodNotes = field(default_factory=PodNotes)
    replaced: PodNotes | None = None
    spec: Mapping[str, object] = field(default_factory=dict)
    priority: Priority = Priority.START

    @property
    def ends_the_run(self) -> bool:
        return self.priority <= Priority.TEARDOWN


@dataclass(frozen=True)
class MakeSubAgent:
    request: int
    priority = Priority.START


@dataclass(frozen=True)
class MakeSuccessor:
    priority = Priority.START


@dataclass(frozen=True)
class JudgeEdit:
    """Read the policies and the template, and write what becomes of an edit of the budget."""

    priority = Priority.START


@dataclass(frozen=True)
class WriteStatus:
    status: RunStatus
    priority: Priority


@dataclass(frozen=True)
class DeletePod:
    """Only as it was seen, so a pod that has since been given a node stays."""

    uid: str
    version: int
    priority = Priority.TEARDOWN


@dataclass(frozen=True)
class Reread:
    priority = Priority.TEARDOWN


@dataclass(frozen=True)
class DeleteRun:
    priority = Priority.START


Step = Admit | WritePod | MakeSubAgent | MakeSuccessor | JudgeEdit | WriteStatus | DeletePod | Reread | DeleteRun


class Decision(NamedTuple):
    step: Step | None = None
    # When to decide again, even if nothing is seen to change.
    wake_at: datetime | None = None


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)
