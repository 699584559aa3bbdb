"""The things that the controller can do. Each is one request to the API server, or nearly."""

from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from curfew.api.resources.status import RunStatus
from curfew.api.wire.state import Cause
from curfew.api.wire.sub_agents import SubAgentReport
from curfew.controller.pod.annotations import ChildBudgets, Edits, HoldCopy


class Priority(IntEnum):
    STOP = 0
    TEARDOWN = 1
    START = 2
    # Usage and the like, which is coalesced.
    ROUTINE = 3


@dataclass(frozen=True)
class Admit:
    """Resolve the run's limits and create its pod, behind a scheduling gate."""

    priority = Priority.START


@dataclass(frozen=True)
class LiftGate:
    priority = Priority.START


@dataclass(frozen=True)
class LowerDeadline:
    """Take the time that the pod spent queueing off its activeDeadlineSeconds."""

    seconds: int
    priority = Priority.START


@dataclass(frozen=True)
class WriteAccounts:
    accounts: ChildBudgets
    priority = Priority.START


@dataclass(frozen=True)
class MakeSubAgent:
    request: int
    priority = Priority.START


@dataclass(frozen=True)
class WriteBulletin:
    bulletin: SubAgentReport
    priority = Priority.START


@dataclass(frozen=True)
class CopyHold:
    copy: HoldCopy
    priority = Priority.START


@dataclass(frozen=True)
class JudgeEdit:
    """Read the policies and the template, and write what becomes of an edit of the budget."""

    priority = Priority.START


@dataclass(frozen=True)
class WriteEdits:
    edits: Edits
    priority = Priority.START


@dataclass(frozen=True)
class WriteStatus:
    status: RunStatus
    priority: Priority


@dataclass(frozen=True)
class OrderStop:
    """Annotate the pod, so that its gateway cancels all calls."""

    cause: Cause
    priority = Priority.STOP


@dataclass(frozen=True)
class Terminate:
    """Have the kubelet end the containers, and keep the pod with its logs."""

    priority = Priority.TEARDOWN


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


Step = (
    Admit
    | LiftGate
    | LowerDeadline
    | WriteAccounts
    | MakeSubAgent
    | WriteBulletin
    | CopyHold
    | JudgeEdit
    | WriteEdits
    | WriteStatus
    | OrderStop
    | Terminate
    | DeletePod
    | Reread
    | DeleteRun
)


class Decision(NamedTuple):
    step: Step | None = None
    # When to decide again, even if nothing is seen to change.
    wake_at: datetime | None = None


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)
