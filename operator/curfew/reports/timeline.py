"""A run's calls on one time axis, and what they add up to. The terminal, the page and the JSON all draw on it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec

from curfew.api.codes import Outcome, SideEffect
from curfew.api.people import CREATED
from curfew.api.resources.status import Action, PendingApproval
from curfew.api.wire.amounts import Amount
from curfew.api.wire.ledger import CallEnded, CallStarted
from curfew.api.wire.state import AgentReport, CutCall
from curfew.reports.family import chain, tree
from curfew.reports.history import Histories, RunHistory
from curfew.reports.marks import Mark, marks
from curfew.reports.wording import count_text, group_name, shown
from curfew.rules.run.actions import resolutions
from curfew.rules.run.run_state import DOUBT_ORDER, is_unresolved, summary
from curfew.rules.run.spending import is_tool_call, spent_on
from curfew.rules.run.trees import sub_agent_of

_MILLISECOND = timedelta(milliseconds=1)


@dataclass(slots=True)
class TimelineCall:
    # The latest that is known: the ending, else the start.
    line: CallStarted | CallEnded
    started: CallStarted | None
    # From the start of the timeline.
    start_ms: float
    # Until the end of the run's ledger, for a call with no ending.
    duration_ms: float
    # Set where the ending's line is missing, but the run's final report or status has the call.
    cut: CutCall | None = None

    @property
    def ended(self) -> CallEnded | None:
        return self.line if isinstance(self.line, CallEnded) else None

    @property
    def recorded(self) -> dict[str, Any]:
        return (self.started.recorded if self.started else {}) | self.line.recorded

    @property
    def outcome(self) -> Outcome | None:
        known = self.ended or self.cut
        return known.outcome if known else None


@dataclass
class TimelineRun:
    history: RunHistory
    # 0 for the root, 1 for its children.
    depth: int
    start_ms: float
    duration_ms: float
    calls: list[TimelineCall]
    marks: list[Mark]
    unresolved: list[CutCall]
    # With its descendants', as in a status.
    spent: Amount

    @property
    def cause(self) -> tuple[str | None, str | None]:
        """The reason and message. A status knows more than the gateway did, such as the agent's exit code."""
        status, ended = self.history.status, self.history.ended
        if status and not self.history.is_deleted and (status.reason or not ended):
            return status.reason, status.message
        return (ended.reason.value, ended.message) if ended else (None, None)

    @property
    def report(self) -> AgentReport | None:
        status, ended = self.history.status, self.history.ended
        if status and status.report:
            return AgentReport(achieved=status.report.achieved, summary=status.report.summary)
        return ended.report if ended else None

    @property
    def output(self) -> str | None:
        """The agent's answer. Only a status has it."""
        return self.history.status.output if self.history.status else None

    @property
    def waiting(self) -> list[PendingApproval]:
        status = self.history.status
        return (status.pending_approvals or []) if status and self.history.is_live else []

    @property
    def unlisted(self) -> int:
        """Unresolved calls that the run counted, but whose lines are missing."""
        counts = [source.unresolved_call_count or 0 for source in (self.history.ended, self.history.status) if source]
        return max(0, counts[0] - len(self.unresolved)) if counts else 0


@dataclass
class Unresolved:
    run: TimelineRun
    # The start, for a tool call of which no ending is known.
    cut: CutCall | CallStarted
    # None where the ledger has no line of it.
    call: TimelineCall | None
    # A person's word on it, which changes nothing of what was seen.
    said: Action | None = None

    @property
    def side_effect(self) -> SideEffect:
        if isinstance(self.cut, CutCall) and self.cut.side_effect in DOUBT_ORDER:
            return self.cut.side_effect
        return SideEffect.UNKNOWN


@dataclass
class Share:
    """All calls of one tool or model."""

    name: str
    milliseconds: float = 0
    spent: Amount = field(default_factory=Amount)
    outcomes: Counter[Outcome | None] = field(default_factory=Counter)


@dataclass
class Timeline:
    # The run that was asked for.
    root: TimelineRun
    # Each run of its chain with its descendants, the first one first. Most chains have one run.
    trees: list[list[TimelineRun]]
    warnings: list[str]

    @property
    def runs(self) -> list[TimelineRun]:
        return [run for runs in self.trees for run in runs]

    @property
    def chain(self) -> list[TimelineRun]:
        return [runs[0] for runs in self.trees]

    @property
    def descendants(self) -> list[TimelineRun]:
        return [run for run in self.runs if run.depth]

    @property
    def span_ms(self) -> float:
        return max(1.0, *(run.start_ms + run.duration_ms for run in self.runs))

    def unresolved(self) -> list[Unresolved]:
        """Of the whole tree, unknown side effects first."""
        return [item for item in self._cuts() if not item.said]

    def resolved(self) -> list[Unresolved]:
        return [item for item in self._cuts() if item.said]

    def actions(self) -> list[tuple[Action, TimelineRun]]:
        """Of the whole tree, in order. The operator makes children, and no person."""
        done = [(one, run) for run in self.runs for one in run.history.actions if not run.depth or one.id != CREATED]
        return sorted(done, key=lambda pair: pair[0].time)

    def _cuts(self) -> list[Unresolved]:
        found = []
        for run in self.runs:
            calls = {call.line.call: call for call in run.calls}
            said = resolutions(run.history.actions)
            found += [Unresolved(run, cut, calls.get(cut.call), said.get(cut.call)) for cut in run.unresolved]
            if not run.history.is_live:
                unended = (
                    call for call in run.calls if not call.outcome and (is_tool_call(call.line) or call.line.url)
                )
                found += [
                    Unresolved(run, call.started, call) for call in unended if call.started and call.line.admitted
                ]
        return sorted(found, key=lambda item: DOUBT_ORDER.index(item.side_effect))

    def shares(self) -> list[Share]:
        """Of the whole tree, the most time first."""
        shares: dict[str, Share] = {}
        for call in (call for run in self.runs for call in run.calls):
            name = group_name(call.line)
            share = shares.get(name) or shares.setdefault(name, Share(name))
            share.milliseconds += call.duration_ms
            share.spent += spent_on(call.line)
            share.outcomes[call.outcome] += 1
        return sorted(shares.values(), key=lambda share: -share.milliseconds)


def build_timeline(histories: Histories, root: RunHistory, now: datetime) -> Timeline:
    """`now` is where a live run's open calls end. For a file it is not used."""
    trees: list[list[TimelineRun]] = []
    for link in chain(root, histories.runs.values()):
        # The wait for a resume may be days, and is left out.
        start_ms = max(run.start_ms + run.duration_ms for run in trees[-1]) if trees else 0.0
        trees.append(_tree(histories, link, now, start_ms))
    [asked_for] = (runs[0] for runs in trees if runs[0].history is root)
    warnings = (warning for runs in trees for run in runs for warning in run.history.warnings())
    return Timeline(asked_for, trees, [*histories.warnings, *warnings, *_absent_sub_agents(trees)])


def _absent_sub_agents(trees: list[list[TimelineRun]]) -> Iterator[str]:
    histories = [run.history for runs in trees for run in runs]
    names = {history.name for history in histories}
    # A status counts them anyway.
    for history in (one for one in histories if not one.status):
        if absent := set(filter(None, map(sub_agent_of, history.endings().values()))) - names:
            yield (
                f"{shown(history.name)}: no ledger was found for {count_text(len(absent), 'sub-agent')}, such as "
                f"{shown(min(absent))}, so its total may be too low"
            )


def _tree(histories: Histories, root: RunHistory, now: datetime, start_ms: float) -> list[TimelineRun]:
    runs = [_run(history, depth, root.first_time, now) for depth, history in tree(root, histories.runs.values())]
    # A call whose start is missing, or a child on a node whose clock is behind, may lie before the root's first line.
    earliest = min(0.0, *(run.start_ms for run in runs), *(call.start_ms for run in runs for call in run.calls))
    earliest -= start_ms
    by_uid = {run.history.uid: run for run in runs}
    for run in reversed(runs):
        reported = run.history.status.spent if run.history.status else Amount()
        if (ended := run.history.ended) and ended.usage and ended.children_usage:
            reported = reported.at_least(ended.children_usage + ended.usage)
        run.spent = run.spent.at_least(reported).at_least(run.history.archived)
        if run.depth and run.history.parent_uid:
            by_uid[run.history.parent_uid].spent += run.spent
        run.start_ms -= earliest
        for call in run.calls:
            call.start_ms -= earliest
        for mark in run.marks:
            mark.start_ms -= earliest
    return runs


def _run(history: RunHistory, depth: int, origin: datetime, now: datetime) -> TimelineRun:
    end = max(now, history.last_time) if history.is_live else history.last_time
    endings, listed = history.endings(), _listed_as_unresolved(history)
    calls = []
    for number in sorted(history.starts.keys() | endings.keys()):
        started = history.starts.get(number)
        if ended := endings.get(number):
            start_ms = (ended.time - origin) / _MILLISECOND - ended.duration_ms
            calls.append(TimelineCall(ended, started, start_ms, ended.duration_ms))
        elif started:
            start_ms, duration_ms = (started.time - origin) / _MILLISECOND, (end - started.time) / _MILLISECOND
            calls.append(TimelineCall(started, started, start_ms, duration_ms, listed.get(number)))
    unresolved = {number: cut for number, cut in listed.items() if number not in endings}
    unresolved |= {number: summary(ended) for number, ended in endings.items() if is_unresolved(ended)}
    return TimelineRun(
        history,
        depth,
        (history.first_time - origin) / _MILLISECOND,
        (end - history.first_time) / _MILLISECOND,
        calls,
        marks(history, origin, end),
        [unresolved[number] for number in sorted(unresolved)],
        history.ended.usage if history.ended and history.ended.usage else spent_by(calls),
    )


def _listed_as_unresolved(history: RunHistory) -> dict[int, CutCall]:
    if history.ended:
        return {cut.call: cut for cut in history.ended.unresolved_calls}
    listed = (history.status and history.status.unresolved_calls) or []
    return {call.call: msgspec.convert(call.as_json(), CutCall) for call in listed}


def spent_by(calls: Iterable[TimelineCall]) -> Amount:
    return sum((spent_on(call.line) for call in calls), Amount())
