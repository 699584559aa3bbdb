"""The sentences of a timeline, the same in the terminal and on the page. All come back fit to show."""

from collections import Counter
from datetime import UTC, tzinfo
from typing import Literal

from curfew.api.codes import ActionKind, Clock, Outcome, Reason, SideEffect, Work
from curfew.api.resources.status import Action, PendingApproval
from curfew.api.text import INCOMPLETE, cost_text, dollar_text, duration_text, printable
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.base import encode
from curfew.api.wire.ledger import CallEnded, RunHeld
from curfew.api.wire.plan import AGENT_SERVER
from curfew.api.wire.state import CutCall
from curfew.reports.folding import Fold
from curfew.reports.marks import Mark
from curfew.reports.timeline import Share, Timeline, TimelineCall, TimelineRun, Unresolved
from curfew.reports.wording import count_text, shown, span_text, time_text
from curfew.rules.run.chains import resume_command
from curfew.rules.run.conclusion import final_phase

Tone = Literal["good", "error", "timeout", "cancelled", "refused", "open"]

_TONES: dict[Outcome | None, Tone] = {
    Outcome.COMPLETED: "good",
    Outcome.TOOL_ERROR: "error",
    Outcome.PROTOCOL_ERROR: "error",
    Outcome.UPSTREAM_LOST: "error",
    Outcome.TIMED_OUT: "timeout",
    Outcome.CANCELLED: "cancelled",
    Outcome.REFUSED: "refused",
    None: "open",
}
_PHASE_TONES: dict[str, Tone] = {
    "Succeeded": "good",
    "Failed": "error",
    "Stopping": "cancelled",
    "Stopped": "cancelled",
    "Deleted": "cancelled",
    "Ended": "refused",
}
_VERDICTS: dict[SideEffect, tuple[str, Tone]] = {
    SideEffect.UNKNOWN: ("may have written", "error"),
    SideEffect.APPLIED: ("did write", "timeout"),
    SideEffect.NONE: ("wrote nothing", "refused"),
}
_WORK = {
    Work.NOT_STARTED: "the call was never sent",
    Work.COMPLETED: "the server finished the work",
    Work.STOPPED: "the server said that it stopped",
    Work.UNKNOWN: "the server never said how it ended",
}
_RESOLVED = {ActionKind.APPLIED: "Resolved as applied", ActionKind.NOT_APPLIED: "Resolved as not applied"}
_MAX_PHASES_TOLD = 3
_LEAST_SHARE_TOLD = 0.05


def run_state(run: TimelineRun) -> tuple[str, Tone]:
    """`Stopped (StopRequested)`."""
    status, ended = run.history.status, run.history.ended
    if run.history.is_deleted:
        return phase_state("Deleted", None)
    if status:
        phase = status.phase.value
    elif ended and ended.reason is not Reason.RUN_ENDED:
        phase = final_phase(ended.reason).value
    else:
        return phase_state("Ended" if ended else "No ending", None)
    return phase_state(phase, run.cause[0])


def phase_state(phase: str, reason: str | None) -> tuple[str, Tone]:
    text = f"{phase} ({shown(reason)})" if reason and reason != Reason.COMPLETED else phase
    return text, _PHASE_TONES.get(phase, "open")


def run_facts(run: TimelineRun, zone: tzinfo = UTC) -> list[tuple[str, str]]:
    budget = run.history.budget or Ceilings()
    facts = [("Started", time_text(run.history.first_time, zone))]
    facts.append(("Took" if run.history.is_over else "So far", span_text(run.duration_ms)))
    facts.append(("Tool calls", _of(f"{run.spent.tool_calls:,}", budget.tool_calls)))
    if run.spent.tokens or budget.tokens is not None:
        facts.append(("Tokens", _of(f"{run.spent.tokens:,}", budget.tokens)))
    if run.spent.cost_usd or run.spent.unpriced_calls or budget.cost_usd is not None:
        limit = "" if budget.cost_usd is None else f" of {dollar_text(budget.cost_usd)}"
        facts.append(("Cost", cost(run.spent) + limit))
    return facts


def _of(used: str, limit: int | None) -> str:
    return used if limit is None else f"{used} of {limit:,}"


def run_notes(run: TimelineRun) -> list[str]:
    _, message = run.cause
    status = run.history.status
    # A long message is cut, and a command at its end must not be.
    command = resume_command(status) if status else None
    notes = [shown(part) for part in ((message or "").removesuffix(command or "").rstrip(), command) if part]
    if report := run.report:
        notes.append(f"the agent reports {'success' if report.achieved else 'failure'}: {shown(report.summary, 1024)}")
    usages = (source.usage for source in (run.history.ended, run.history.status) if source)
    if any(usage and usage.incomplete for usage in usages):
        notes.append(INCOMPLETE)
    warnings = (run.history.status and run.history.status.warnings) or []
    return notes + [f"warning: {shown(warning.message, 1024)}" for warning in warnings]


def chain_note(timeline: Timeline) -> str | None:
    """Runs that were deleted may be missing from the timeline, but not from the last one's status."""
    links, last = timeline.chain, timeline.chain[-1].history.status
    count, total = len(links), sum((run.spent for run in links), Amount())
    if last and last.chain:
        count, total = max(count, last.chain.runs), total.at_least(last.chain.usage.spent)
    missing = f"; {count - len(links)} of them cannot be found" if count > len(links) else ""
    return f"one of a chain of {count} runs, which come to {spending(total)}{missing}" if count > 1 else None


def whereabouts(run: TimelineRun, timeline: Timeline) -> str:
    return "" if run is timeline.root else f" in {shown(run.history.name)}"


def request_lines(call: PendingApproval, zone: tzinfo = UTC) -> list[str]:
    """All of the arguments, since they are what a person approves."""
    arguments = [printable(line) for line in call.arguments.split("\n") if line]
    return [*arguments, f"waits since {time_text(call.since, zone)}, and is denied at {time_text(call.deadline, zone)}"]


def action_row(action: Action, run: TimelineRun, timeline: Timeline, zone: tzinfo = UTC) -> tuple[str, str]:
    """When, and what was done by whom."""
    call, by = f"#{action.call} " if action.call else "", f" by {shown(action.by)}" if action.by else ""
    done = _RESOLVED.get(action.action, action.action)
    text = f": {shown(action.text)}" if action.text else ""
    return time_text(action.time, zone), f"{call}{done}{by}{whereabouts(run, timeline)}{text}"


def answer_lines(run: TimelineRun) -> list[str]:
    return [printable(line.expandtabs(4)) for line in (run.output or "").splitlines()]


def cost(spent: Amount) -> str:
    return cost_text(spent.cost_usd, spent.estimated_cost_usd, spent.unpriced_calls)


def spending(spent: Amount) -> str:
    return ", ".join([count_text(spent.tool_calls, "tool call"), *_tokens_and_cost(spent)])


def fold_notes(fold: Fold) -> list[str]:
    parts = _tokens_and_cost(fold.spent)
    return [f"in all {', '.join(parts)}"] if parts else []


def _tokens_and_cost(spent: Amount) -> list[str]:
    parts = [count_text(spent.tokens, "token")] if spent.tokens else []
    return [*parts, cost(spent)] if spent.cost_usd or spent.unpriced_calls else parts


def mark_row(mark: Mark, run: TimelineRun, zone: tzinfo = UTC) -> tuple[str, str, str, str]:
    """Its name, how long it took, how it ended, and a note."""
    line = mark.line
    if isinstance(line, RunHeld):
        state = "Resumed" if mark.is_resumed else "Held" if run.history.is_live else "Never resumed"
        return "hold", span_text(mark.duration_ms), shown(f"{state} ({line.reason})"), shown(line.message)
    budget = line.budget
    limits = [] if budget.tool_calls is None else [count_text(budget.tool_calls, "tool call")]
    limits += [] if budget.tokens is None else [count_text(budget.tokens, "token")]
    limits += [] if budget.cost_usd is None else [dollar_text(budget.cost_usd)]
    return "budget", "", "Changed", "now " + ", ".join([*limits, f"until {time_text(line.deadline, zone)}"])


def call_tone(call: TimelineCall) -> Tone:
    return _TONES.get(call.outcome, "refused")


def ending(call: TimelineCall, run: TimelineRun) -> str:
    """`TimedOut (Idle, 10s)`."""
    if known := call.ended or call.cut:
        return shown(_ending(known, call))
    if not call.line.admitted:
        return "Waiting" if run.history.is_live else "Not sent"
    return "In flight" if run.history.is_live else "No ending"


def _ending(known: CallEnded | CutCall, call: TimelineCall | None) -> str:
    if known.clock:
        started = call and call.started
        limits = {Clock.TOTAL: started.timeout_ms, Clock.IDLE: started.idle_timeout_ms} if started else {}
        limit = limits.get(known.clock)
        return f"{known.outcome} ({known.clock}{f', {duration_text(limit / 1000)}' if limit else ''})"
    return f"{known.outcome} ({known.reason})" if known.reason else known.outcome.value


def _is_dropped_when_late(ended: CallEnded) -> bool:
    """The result of one of the agent's own tools does not pass the gateway, so the model may have read it."""
    return ended.server != AGENT_SERVER


def call_notes(call: TimelineCall) -> list[str]:
    ended, notes = call.ended, []
    if call.line.retry_of is not None:
        notes.append(f"retry of #{call.line.retry_of}")
    if ended:
        notes += _phases(ended)
        # A clock's and a retry's message repeat what the row shows.
        if ended.message and not ended.clock and ended.reason is not Reason.RETRY_BLOCKED:
            notes.append(shown(ended.message))
        if ended.late_result:
            notes.append("late result dropped" if _is_dropped_when_late(ended) else "returned late")
        if ended.task_id:
            notes.append(shown(f"task {ended.task_id} {ended.task_status or ''}".rstrip()))
        notes += _charges(ended)
    return notes + _recorded(call)


def _phases(ended: CallEnded) -> list[str]:
    waits: Counter[str] = Counter()
    for phase in ended.phases:
        waits[phase.name.removeprefix("waiting on ")] += phase.duration_ms
    return [
        f"{span_text(milliseconds)} of {span_text(ended.duration_ms)} waiting on {shown(name)}"
        for name, milliseconds in waits.most_common(_MAX_PHASES_TOLD)
        if milliseconds >= ended.duration_ms * _LEAST_SHARE_TOLD
    ]


def _charges(ended: CallEnded) -> list[str]:
    parts = []
    if ended.input_tokens or ended.output_tokens:
        parts.append(f"{ended.input_tokens or 0:,} tokens in, {ended.output_tokens or 0:,} out")
    if ended.cost_usd:
        parts.append(dollar_text(ended.cost_usd))
    if ended.unpriced:
        parts.append("unpriced")
    return [", ".join(parts) + (" (estimated)" if ended.estimated else "")] if parts else []


def _recorded(call: TimelineCall) -> list[str]:
    return [f"{shown(path, 128)} = {shown(encode(value).decode())}" for path, value in call.recorded.items()]


def verdict(item: Unresolved) -> tuple[str, Tone]:
    if not (said := item.said):
        return _VERDICTS[item.side_effect]
    effect = "took effect" if said.action is ActionKind.APPLIED else "changed nothing"
    return f"{shown(said.by or 'a person')} found that it {effect}", "refused"


def evidence(item: Unresolved) -> list[str]:
    """How an unresolved call was cut, and what to look it up by."""
    call, recorded = item.call, _recorded(item.call) if item.call else []
    if not isinstance(item.cut, CutCall):
        return ["the ledger has its start but no ending", *recorded]
    after = f" after {span_text(call.duration_ms)}" if call and call.ended else ""
    late = ""
    if call and call.ended and call.ended.late_result:
        late = ", and its late result was dropped" if _is_dropped_when_late(call.ended) else ", and it returned late"
    work = _WORK.get(item.cut.work, f"the server's work is {item.cut.work}")
    return [shown(f"{_ending(item.cut, call)}{after}; {work}{late}"), *recorded]


def outcomes(counts: Counter[Outcome | None]) -> str:
    return shown(", ".join(f"{count:,} {outcome or 'with no ending'}" for outcome, count in counts.most_common()))


def share_summary(share: Share) -> str:
    has_cost = share.spent.cost_usd or share.spent.unpriced_calls
    return outcomes(share.outcomes) + (f"; {cost(share.spent)}" if has_cost else "")
