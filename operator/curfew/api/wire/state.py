"""What a gateway says of its run: on its state port while it lives, in its termination message after.

The port serves `/startupz` and `/readyz`, which fail once the run is closed, and
`/state?after=VERSION&wait=SECONDS`, which answers when the state has another version. The agent and other
pods can reach that port, so `/state` answers only a request that has the plan's key.
"""

from datetime import datetime

import msgspec

from curfew.api.codes import Clock, Code, Kind, Outcome, Reason, SideEffect, Work
from curfew.api.text import clip
from curfew.api.wire.amounts import Amount
from curfew.api.wire.answers import WaitingCall
from curfew.api.wire.base import Wire, encode
from curfew.api.wire.sub_agents import Request

KEY_HEADER = "Curfew-State-Key"
MAX_UNRESOLVED_CALLS = 20
MAX_WARNINGS = 20
MAX_OUTPUT_BYTES = 16 * 1024
MAX_TERMINATION_MESSAGE_BYTES = 4096
DURATION_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0)


class Cause(Wire, kw_only=True):
    reason: Reason
    message: str
    time: datetime


class Totals(Amount, kw_only=True, omit_defaults=False):
    in_flight: int = 0
    timeouts: int = 0
    late_results: int = 0
    unknown_side_effects: int = 0


class CutCall(Wire, kw_only=True):
    call: int
    server: str
    method: str
    tool: str | None = None
    url: str | None = None
    outcome: Outcome
    clock: Clock | None = None
    reason: Reason | None = None
    work: Work
    side_effect: SideEffect


class AgentReport(Wire, kw_only=True):
    achieved: bool
    summary: str


class RunWarning(Wire, kw_only=True):
    """Something that the run's owner must hear of, since the agent may not say it."""

    reason: str
    message: str


class Verdict(Code):
    GRANTED = "Granted"
    WAITING = "Waiting"
    REFUSED = "Refused"


class Grant(Wire, kw_only=True):
    verdict: Verdict
    message: str = ""
    # On the answer to a claim that was changed: the generation of the child's edit.
    edit: int = 0


class Durations(Wire, kw_only=True):
    """How long one kind of call took. `counts` has a cell for each of DURATION_BUCKETS and one beyond."""

    kind: Kind
    server: str
    # The tool or model, else the method.
    name: str
    outcome: Outcome
    counts: list[int]
    seconds: float = 0.0


class Tallies(Wire, kw_only=True):
    """Counts for the operator's metrics. They only grow, across gateway restarts too."""

    durations: list[Durations] = []
    timeouts: dict[Clock, int] = {}
    cancellations: dict[Reason, int] = {}
    refusals: dict[Reason, int] = {}


class GatewayState(Wire, kw_only=True):
    pod_uid: str
    # Grows with each change, across gateway restarts too.
    version: int
    # The last ledger line so far.
    seq: int
    # The run's own, without its children's.
    usage: Totals
    # The first cause. An exhausted run has one before it is closed, while admitted calls finish.
    cause: Cause | None = None
    # When cancellation had gone out for all in flight. From then on the agent may be terminated.
    closed_at: datetime | None = None
    # The gateway's final report: nothing follows.
    final: bool = False
    unresolved_call_count: int = 0
    unresolved_calls: list[CutCall] = []
    # Calls that wait for a person. A termination message has none.
    pending_approval_count: int = 0
    pending_approvals: list[WaitingCall] = []
    # Tool calls that were cut or refused so that the agent finishes, since it could last work freely.
    wrapped_up_calls: int = 0
    report: AgentReport | None = None
    # The agent's answer. A termination message may hold only its start.
    output: str | None = None
    is_output_cut: bool = False
    warnings: list[RunWarning] = []
    # Why new calls wait. It stays when the run ends.
    hold: Cause | None = None
    # A sentence for each limit that is past `warnAt`.
    near_limits: list[str] = []
    # The generation of the last edit that is in force.
    edit: int = 0
    # By child UID; a claim that the gateway has not seen yet is absent.
    grants: dict[str, Grant] = {}
    sub_agents: dict[int, Request] = {}
    tallies: Tallies | None = None


def termination_message(state: GatewayState) -> bytes:
    """One line under 1 KiB that stands alone, then the report, unresolved calls, warnings and output, as fit.

    The kubelet keeps only the start of the message in a pod with many containers.
    """
    head = msgspec.structs.replace(
        state,
        unresolved_calls=[],
        pending_approval_count=0,
        pending_approvals=[],
        report=None,
        output=None,
        warnings=[],
        grants={},
        tallies=None,
        hold=None,
        near_limits=[],
    )
    message = encode(head) + b"\n"
    details = [_Detail(report=state.report)] if state.report else []
    details += [_Detail(call=call) for call in state.unresolved_calls]
    details += [_Detail(warning=warning) for warning in state.warnings]
    for line in map(encode, details):
        if len(message) + len(line) < MAX_TERMINATION_MESSAGE_BYTES:
            message += line + b"\n"
    if state.output is not None:
        message += _output_line(state.output, MAX_TERMINATION_MESSAGE_BYTES - len(message))
    return message


def _output_line(output: str, room: int) -> bytes:
    size = room
    while size > len("..."):
        start = clip(output, size)
        if len(line := encode(_Detail(output=start, is_cut=start != output)) + b"\n") <= room:
            return line
        # JSON's escapes make the text longer.
        size = size * 9 // 10
    return b""


def read_termination_message(message: str) -> GatewayState | None:
    """The state in a termination message, or None where the gateway left none."""
    head, *lines = message.split("\n")
    try:
        state = msgspec.json.decode(head, type=GatewayState)
    except msgspec.DecodeError:
        return None
    for line in lines:
        try:
            detail = msgspec.json.decode(line, type=_Detail)
        except msgspec.DecodeError:
            break  # The kubelet cut the message here.
        state.report = detail.report or state.report
        if detail.output is not None:
            state.output, state.is_output_cut = detail.output, detail.is_cut
        if detail.call:
            state.unresolved_calls.append(detail.call)
        if detail.warning:
            state.warnings.append(detail.warning)
    return state


class _Detail(Wire, kw_only=True):
    report: AgentReport | None = None
    call: CutCall | None = None
    warning: RunWarning | None = None
    output: str | None = None
    is_cut: bool = False
