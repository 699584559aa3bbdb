"""All that is known of a run. `RunState.apply` builds it, for the live gateway and for a restarted one alike."""

from datetime import datetime
from decimal import Decimal
from heapq import nsmallest
from itertools import islice

import msgspec

from curfew.api.codes import RUN_REASONS, Kind, Outcome, Reason, SideEffect, Work
from curfew.api.text import clip
from curfew.api.wire.amounts import Amount
from curfew.api.wire.answers import MAX_LISTED_APPROVALS, WaitingCall
from curfew.api.wire.base import Wire
from curfew.api.wire.handover import Conversation, Handover
from curfew.api.wire.ledger import (
    BudgetChanged,
    CallAnswered,
    CallEnded,
    CallResolved,
    CallSettled,
    CallWaiting,
    RunEnded,
    RunHeld,
    RunResumed,
    RunStarted,
)
from curfew.api.wire.state import MAX_UNRESOLVED_CALLS, AgentReport, CutCall, GatewayState, RunWarning, Totals
from curfew.rules.call.endings import settle
from curfew.rules.call.guard import Guard
from curfew.rules.call.loops import Loops
from curfew.rules.run import entries
from curfew.rules.run.bypass import ModelRecord
from curfew.rules.run.condition import RunCondition
from curfew.rules.run.tallies import Tally

# Past this, those that changed nothing are forgotten first.
MAX_REMEMBERED_CUTS = 10_000
MAX_OVERSPENDERS = 1000
# How long a cancellation may take to deliver.
CANCEL_TIMEOUT = 10.0

_NOTHING = Amount()
CUT_OUTCOMES = (Outcome.TIMED_OUT, Outcome.CANCELLED, Outcome.UPSTREAM_LOST)
_RUN_ENDS = (*RUN_REASONS, Reason.RUN_ENDED)
DOUBT_ORDER = (SideEffect.UNKNOWN, SideEffect.APPLIED, SideEffect.NONE)


def was_cut(line: CallEnded) -> bool:
    """Whether the call ended without a usable answer from its server."""
    return line.outcome in CUT_OUTCOMES or line.reason is Reason.BAD_ANSWER


def is_unresolved(line: CallEnded) -> bool:
    """Whether the call was cut by the run's end, or was cut and wrote or may have."""
    return was_cut(line) and (line.reason in _RUN_ENDS or line.side_effect is not SideEffect.NONE)


class Cut(Wire, kw_only=True):
    line: CallEnded
    explanation: str
    fingerprint: str | None = None
    # By a person's word.
    is_resolved: bool = False

    @property
    def is_unresolved(self) -> bool:
        return is_unresolved(self.line) and not self.is_resolved


class OwedCancellation(Wire, kw_only=True):
    opened: entries.Opened
    reason: str
    since: datetime


class RunState(Wire, kw_only=True):
    version: int = 0
    seq: int = 0
    last_call: int = 0
    condition: RunCondition = msgspec.field(default_factory=RunCondition)
    report: AgentReport | None = None
    output: str | None = None
    is_output_reported: bool = False
    warnings: list[RunWarning] = []
    usage: Totals = msgspec.field(default_factory=Totals)
    reserved: Amount = msgspec.field(default_factory=Amount)
    shares: entries.Shares = msgspec.field(default_factory=entries.Shares)
    # By `server/tool`, for tools that have `maxCalls`.
    calls_by_tool: dict[str, int] = {}
    # As `provider/model`: models of which a call cost more than it had reserved.
    overspenders: set[str] = set()
    # By call: those that are not admitted yet, and those that are.
    waiting: dict[int, CallWaiting] = {}
    open: dict[int, entries.Opened] = {}
    cut: dict[int, Cut] = {}
    # By call: those that wait for a person.
    asked: dict[int, WaitingCall] = {}
    # By call: the newest cuts. Should the gateway die now, their cancellations may never have left.
    owed: dict[int, OwedCancellation] = {}
    task_ids: dict[int, str] = {}
    unresolved_count: int = 0
    wrapped_up_calls: int = 0
    # The last edit of the budget.
    change: BudgetChanged | None = None
    # By label: the limits that are past `warnAt`, and those of them that the model has not been told of.
    near: dict[str, str] = {}
    untold: list[str] = []
    # With `onExhausted: Finish`: the most that a last turn needs.
    turn: Amount = msgspec.field(default_factory=Amount)
    # The agent's conversation as it was handed over, and as it is now.
    earlier_conversation: Conversation | None = None
    conversation: Conversation | None = None
    has_taken_over: bool = False
    was_told_of_earlier_runs: bool = False
    guard: Guard = msgspec.field(default_factory=Guard)
    loops: Loops = msgspec.field(default_factory=Loops)
    models: ModelRecord = msgspec.field(default_factory=ModelRecord)
    listed_tools: dict[str, set[str]] = {}
    tally: Tally = msgspec.field(default_factory=Tally)

    def apply(self, entry: entries.Entry) -> None:
        self.version += 1
        match entry:
            case entries.Opened():
                self._open(entry)
            case entries.Ended():
                self._end(entry)
            case CallSettled():
                self._settle(entry)
            case CallWaiting():
                self.seq, self.last_call, self.waiting[entry.call] = entry.seq, entry.call, entry
                self.usage.in_flight += 1
            case entries.Asked():
                self.asked[entry.waiting.call] = entry.waiting
            case CallAnswered():
                self.seq = entry.seq
                del self.asked[entry.call]
            case CallResolved():
                self._resolve(entry)
            case entries.Streaming():
                self.open[entry.call].if_cut = entry.if_cut
            case entries.Rehandled():
                self.open[entry.call].handle = entry.handle
                if entry.task_id:
                    self.task_ids[entry.call] = entry.task_id
            case entries.Caused() | entries.Closing() | entries.Finishing():
                self.condition.apply(entry)
            case entries.Closed():
                self.condition.apply(entry)
                self.owed = {}
            case RunHeld() | RunResumed() | RunEnded():
                self.condition.apply(entry)
                self.seq = entry.seq
            case BudgetChanged():
                self.condition.apply(entry)
                self.seq, self.change = entry.seq, entry
            case entries.OutputGiven():
                self.output, self.is_output_reported = entry.output, not entry.is_last_message
            case entries.ToolAskedFor():
                self.models.note_tool(entry.id, entry.name)
            case entries.TookOver():
                self.has_taken_over = True
                self.guard.inherit(entry.handover.writes)
                self.conversation = self.earlier_conversation = entry.handover.conversation
            case entries.Conversing():
                self.conversation = entry.conversation
            case entries.ToldOfEarlierRuns():
                self.was_told_of_earlier_runs = True
            case entries.Bypassed():
                self.usage.incomplete = True
            case entries.Reported():
                self.report = entry.report
            case entries.Warned():
                self.warnings.append(entry.warning)
            case entries.Returned():
                self.loops.note(entry.fingerprint, entry.result, entry.waiting)
            case entries.Looped():
                self.loops.strikes += 1
            case entries.Listed():
                self.listed_tools.setdefault(entry.server, set()).update(entry.tools)
            case entries.LimitsNear():
                self.untold = [label for label in entry.limits if label in self.untold or label not in self.near]
                self.near = entry.limits
            case entries.Noticed():
                self.untold = []
            case entries.Turned():
                self.turn = self.turn.at_least(entry.turn)
            case entries.Shares():
                self.shares = entry
            case RunStarted():
                self.seq = entry.seq

    @property
    def spent(self) -> Amount:
        """What can never come back: the run's own spending and that of its finished children."""
        return self.usage + (self.shares.spent or _NOTHING)

    @property
    def committed(self) -> Amount:
        """That, and what calls in flight and running children may still spend."""
        return sum(self.shares.reserved.values(), self.spent + self.reserved)

    def cut_task(self, server: str, task_id: str) -> Cut | None:
        cuts = reversed(self.cut.values())
        return next((cut for cut in cuts if cut.line.task_id == task_id and cut.line.server == server), None)

    def unresolved_calls(self) -> list[CutCall]:
        lines = (cut.line for cut in self.cut.values() if cut.is_unresolved)
        first = nsmallest(MAX_UNRESOLVED_CALLS, lines, key=lambda line: DOUBT_ORDER.index(line.side_effect))
        return [summary(line) for line in first]

    def handover(self, run: str) -> Handover:
        writes = list(self.guard.to_hand_over(run, self.open.values()))
        # Until a model is called, the agent has saved nothing that it could go on with.
        conversation = (self.conversation or Conversation()) if self.models.calls else self.earlier_conversation
        return Handover(writes=writes[-MAX_REMEMBERED_CUTS:], conversation=conversation)

    def state(self, pod_uid: str) -> GatewayState:
        return GatewayState(
            pod_uid=pod_uid,
            version=self.version,
            seq=self.seq,
            usage=self.usage,
            cause=self.condition.cause,
            closed_at=self.condition.closed_at,
            final=self.condition.has_ended,
            unresolved_call_count=self.unresolved_count,
            unresolved_calls=self.unresolved_calls(),
            pending_approval_count=len(self.asked),
            pending_approvals=list(islice(self.asked.values(), MAX_LISTED_APPROVALS)),
            wrapped_up_calls=self.wrapped_up_calls,
            report=self.report,
            output=self.output,
            warnings=self.warnings,
            hold=self.condition.hold,
            near_limits=list(self.near.values()),
            edit=self.change.generation if self.change else 0,
            grants=self.shares.grants,
            tallies=self.tally.tallies(),
        )

    def _open(self, opened: entries.Opened) -> None:
        line, charges = opened.line, opened.charges
        self.seq, self.open[line.call] = line.seq, opened
        self.asked.pop(line.call, None)
        if not self.waiting.pop(line.call, None):
            self.last_call = line.call
            self.usage.in_flight += 1
        self.models.calls += line.kind is Kind.MODEL
        self.usage.tool_calls += charges.is_tool_call
        if charges.fee:
            self.usage.cost_usd += charges.fee
        if charges.reservation:
            self.reserved += charges.reservation.amount
        for name in charges.counts_for:
            key = f"{line.server}/{name}"
            self.calls_by_tool[key] = self.calls_by_tool.get(key, 0) + 1
        if charges.ends_at_wrap_up:
            self.wrapped_up_calls = 0  # The budget was raised, and the agent is back at work.
        self.guard.opened(opened)

    def _end(self, ended: entries.Ended) -> None:
        line = ended.line
        opened = self.open.pop(line.call)
        charges = opened.charges
        self.seq = line.seq
        self.task_ids.pop(line.call, None)
        self.usage.in_flight -= 1
        self.usage.timeouts += line.outcome is Outcome.TIMED_OUT
        if charges.reservation:
            self._settle_reservation(charges.reservation.amount, line)
        if line.cost_usd or charges.fee:
            self.usage.cost_usd += (line.cost_usd or Decimal(0)) - (charges.fee or Decimal(0))
        self.wrapped_up_calls += line.reason is Reason.WRAP_UP
        self.tally.count(line)
        self.guard.ended(opened, line, was_cut=was_cut(line))
        if was_cut(line):
            explanation = ended.explanation or ""
            self._remember(Cut(line=line, explanation=explanation, fingerprint=charges.fingerprint))
            if line.work is Work.UNKNOWN:
                self._owe_cancellation(opened, line)

    def _settle_reservation(self, reserved: Amount, line: CallEnded) -> None:
        tokens, cost = (line.input_tokens or 0) + (line.output_tokens or 0), line.cost_usd or Decimal(0)
        self.reserved -= reserved
        self.usage.tokens += tokens
        self.usage.estimated_cost_usd += cost if line.estimated else 0
        self.usage.unpriced_calls += line.unpriced
        if (tokens > reserved.tokens or cost > reserved.cost_usd) and len(self.overspenders) < MAX_OVERSPENDERS:
            self.overspenders.add(f"{line.server}/{line.model}")

    def _owe_cancellation(self, opened: entries.Opened, line: CallEnded) -> None:
        self.owed[line.call] = OwedCancellation(opened=opened, reason=line.message or "", since=line.time)
        while (line.time - (oldest := next(iter(self.owed.values()))).since).total_seconds() > CANCEL_TIMEOUT:
            del self.owed[oldest.opened.line.call]

    def _settle(self, settled: CallSettled) -> None:
        self.seq = settled.seq
        if settled.work is not Work.UNKNOWN:
            self.owed.pop(settled.call, None)
        if cut := self.cut.get(settled.call):
            # A person's word gives way only to news that the write did happen.
            is_news = settled.side_effect is SideEffect.APPLIED and cut.line.side_effect is not SideEffect.APPLIED
            self._count(cut, -1)
            cut.line = settle(cut.line, settled)
            self._count(cut, +1)
            if cut.fingerprint and (is_news or not cut.is_resolved):
                self.guard.settled(cut.fingerprint, settled.call, settled.side_effect)

    def _resolve(self, resolved: CallResolved) -> None:
        cut = self.cut[resolved.call]
        self.seq, cut.is_resolved = resolved.seq, True
        self.unresolved_count -= 1
        if cut.fingerprint:
            self.guard.resolved(cut.fingerprint, resolved.call, is_applied=resolved.applied)

    def _remember(self, cut: Cut) -> None:
        if len(self.cut) >= MAX_REMEMBERED_CUTS:
            harmless = (call for call, old in self.cut.items() if old.line.side_effect is SideEffect.NONE)
            old = self.cut.pop(next(harmless, None) or next(iter(self.cut)))
            if old.fingerprint:
                self.guard.forget(old.fingerprint, old.line.call)
        self.cut[cut.line.call] = cut
        self._count(cut, +1)

    def _count(self, cut: Cut, sign: int) -> None:
        self.unresolved_count += sign * cut.is_unresolved
        self.usage.late_results += sign * cut.line.late_result
        self.usage.unknown_side_effects += sign * (cut.line.side_effect is SideEffect.UNKNOWN)


def summary(line: CallEnded) -> CutCall:
    return CutCall(
        call=line.call,
        server=line.server,
        method=clip(line.method, 64),
        tool=line.tool and clip(line.tool, 128),
        url=line.url and clip(line.url, 160),
        outcome=line.outcome,
        clock=line.clock,
        reason=line.reason,
        work=line.work,
        side_effect=line.side_effect,
    )
