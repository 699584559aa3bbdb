"""Builds a call's one ending, and what is learned after it, from the evidence."""

from datetime import datetime
from typing import Any, TypedDict

import msgspec

from curfew.api.codes import Work
from curfew.api.wire.ledger import CallEnded, CallLine, CallSettled
from curfew.rules.call.evidence import Evidence
from curfew.rules.call.lifecycle import Ending as Ending
from curfew.rules.run.entries import Opened


class Stamp(TypedDict):
    """The fields that every ledger line starts with."""

    v: int
    seq: int
    time: datetime
    namespace: str
    run: str
    run_uid: str


def ended_line(
    stamp: Stamp, opened: Opened, ending: Ending, evidence: Evidence, duration: float, longest_gap: float
) -> CallEnded:
    start, charges = opened.line, opened.charges
    line = CallEnded(
        **stamp,
        **identity(start),
        recorded=start.recorded | evidence.recorded,
        outcome=ending.outcome,
        reason=ending.reason,
        message=ending.message,
        clock=ending.clock,
        work=evidence.work,
        side_effect=evidence.side_effect(writes=charges.writes),
        duration_ms=round(duration * 1000, 1),
        phases=evidence.phases(round(duration * 1000)),
        progress_count=evidence.progress_count,
        longest_gap_ms=round(longest_gap * 1000),
        task_id=evidence.task_id,
        task_status=evidence.task_status,
        server_version=evidence.server_version,
    )
    if evidence.work is Work.NOT_STARTED:
        return line
    if reservation := charges.reservation:
        bill = (evidence.bill and evidence.bill()) or msgspec.structs.replace(reservation, is_estimate=True)
        line.input_tokens, line.output_tokens, line.cost_usd = bill.input_tokens, bill.output_tokens, bill.cost_usd
        line.estimated, line.unpriced, line.output_cap = bill.is_estimate, bill.cost_usd is None, reservation.output_cap
    else:
        line.cost_usd = charges.fee
    return line


def settlement(
    stamp: Stamp, known: CallEnded, evidence: Evidence, *, writes: bool, late_result: bool
) -> CallSettled | None:
    """A line for what `evidence` adds to what is known, if it adds anything."""
    line = CallSettled(
        **stamp,
        **identity(known),
        recorded=known.recorded | evidence.recorded,
        outcome=known.outcome,
        work=evidence.work,
        side_effect=evidence.side_effect(writes=writes),
        late_result=late_result or known.late_result,
        task_id=evidence.task_id,
        task_status=evidence.task_status,
    )
    return None if settle(known, line) == known else line


def settle(ended: CallEnded, settled: CallSettled) -> CallEnded:
    """The call as it is now known."""
    return msgspec.structs.replace(
        ended,
        work=settled.work,
        side_effect=settled.side_effect,
        late_result=ended.late_result or settled.late_result,
        recorded=ended.recorded | settled.recorded,
        task_id=settled.task_id or ended.task_id,
        task_status=settled.task_status or ended.task_status,
    )


def identity(line: CallLine) -> dict[str, Any]:
    return {
        "call": line.call,
        "kind": line.kind,
        "server": line.server,
        "method": line.method,
        "tool": line.tool,
        "model": line.model,
        "url": line.url,
        "request_id": line.request_id,
        "retry_of": line.retry_of,
        "admitted": line.admitted,
    }
