"""A timeline as JSON. A call keeps the ledger's field names, with what was learned later folded in."""

import json
from decimal import Decimal
from typing import Any

import msgspec

from curfew.api.wire.base import encode
from curfew.api.wire.ledger import BudgetChanged, RunHeld
from curfew.reports.marks import Mark
from curfew.reports.timeline import Timeline, TimelineCall, TimelineRun
from curfew.rules.run.actions import resolutions

_LINE_FIELDS = ("event", "v", "seq", "time", "namespace", "run", "runUID")


def timeline_json(timeline: Timeline) -> str:
    trees = [_run(root) | {"descendants": list(map(_run, below))} for root, *below in timeline.trees]
    [own] = (tree for tree in trees if tree["runUID"] == timeline.root.history.uid)
    return json_text(own | {"chain": trees if len(trees) > 1 else [], "warnings": timeline.warnings})


def json_text(document: object) -> str:
    """Indented, and in ASCII, so that no control character in a tool's text reaches a terminal."""
    return json.dumps(json.loads(encode(document)), indent=2)


def _run(run: TimelineRun) -> dict[str, Any]:
    history, (reason, message) = run.history, run.cause
    said = resolutions(history.actions)
    unresolved = [cut for cut in run.unresolved if cut.call not in said]
    return {
        "namespace": history.namespace,
        "run": history.name,
        "runUID": history.uid,
        "parentUID": history.parent_uid,
        "finished": history.is_over,
        "reason": reason,
        "message": message,
        "startTime": history.first_time,
        "startMs": round(run.start_ms, 3),
        "durationMs": round(run.duration_ms, 3),
        "budget": history.budget,
        "usage": run.spent.in_full(),
        "report": run.report,
        "output": run.output,
        "unresolvedCalls": unresolved,
        "unresolvedCallCount": len(unresolved) + run.unlisted,
        "pendingApprovals": [call.as_json() for call in run.waiting],
        "actions": [action.as_json() for action in history.actions],
        "calls": [_call(call) for call in run.calls],
        "holds": [_mark(mark) | {"resumed": mark.is_resumed} for mark in run.marks if isinstance(mark.line, RunHeld)],
        "budgetChanges": [_mark(mark) for mark in run.marks if isinstance(mark.line, BudgetChanged)],
    }


def _call(call: TimelineCall) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for part in filter(None, (call.started, call.ended or call.cut)):
        fields |= msgspec.to_builtins(part, builtin_types=[Decimal])
    if call.recorded:
        fields["recorded"] = call.recorded
    return _placed(fields, call)


def _mark(mark: Mark) -> dict[str, Any]:
    return _placed(msgspec.to_builtins(mark.line, builtin_types=[Decimal]), mark)


def _placed(fields: dict[str, Any], item: TimelineCall | Mark) -> dict[str, Any]:
    own = {name: value for name, value in fields.items() if name not in _LINE_FIELDS}
    return own | {"startMs": round(item.start_ms, 3), "durationMs": round(item.duration_ms, 3)}
