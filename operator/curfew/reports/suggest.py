"""Measures each tool's tail, and derives timeouts from it.

Only completed calls are samples. A call that was cut would have taken longer than it did, and an error
usually comes early, so either would pull the percentiles down.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from curfew.api.codes import Clock, Kind, Outcome
from curfew.api.wire.base import Wire
from curfew.api.wire.ledger import CallEnded
from curfew.reports.history import RunHistory
from curfew.reports.wording import count_text, span_text
from curfew.rules.run.spending import is_tool_call

# With fewer samples, p99 is simply the largest.
_SAMPLES_FOR_P99 = 100
_LONGEST_TIMEOUT_SECONDS = 720 * 3600


class Measure(Wire, kw_only=True):
    outcome: Outcome
    count: int
    p50_ms: float
    p99_ms: float
    longest_gap_ms: int


class Suggestion(Wire, kw_only=True):
    kind: Kind
    server: str
    # The tool, or the model.
    name: str
    outcomes: list[Measure]
    # In seconds; None with too few samples.
    timeout_seconds: int | None = None
    idle_timeout_seconds: int | None = None
    notes: list[str] = []


@dataclass
class _Calls:
    by_outcome: defaultdict[Outcome, list[CallEnded]] = field(default_factory=lambda: defaultdict(list))
    had_idle_timeout: bool = False


def suggest(runs: Iterable[RunHistory], headroom: float, min_calls: int) -> list[Suggestion]:
    """`headroom` is a share of p99: 0.5 adds half."""
    groups: defaultdict[tuple[Kind, str, str], _Calls] = defaultdict(_Calls)
    for run in runs:
        for number, call in run.endings().items():
            if name := call.tool if is_tool_call(call) else call.model:
                calls = groups[call.kind, call.server, name]
                calls.by_outcome[call.outcome].append(call)
                calls.had_idle_timeout |= bool((started := run.starts.get(number)) and started.idle_timeout_ms)
    return [_suggestion(*key, groups[key], headroom, min_calls) for key in sorted(groups)]


def _suggestion(kind: Kind, server: str, name: str, calls: _Calls, headroom: float, min_calls: int) -> Suggestion:
    measures = [_measure(outcome, calls.by_outcome[outcome]) for outcome in Outcome if outcome in calls.by_outcome]
    result = Suggestion(kind=kind, server=server, name=name, outcomes=measures)
    samples = calls.by_outcome.get(Outcome.COMPLETED, [])
    completed = count_text(len(samples), "completed call")
    if len(samples) < min_calls:
        result.notes.append(f"too few to tell: {completed}, and --min-calls is {min_calls}")
    else:
        result.timeout_seconds = _limit((call.duration_ms for call in samples), headroom)
        idle = _limit((call.longest_gap_ms for call in samples), headroom)
        # A tool that inherits an idle timeout needs its own even if it is silent, or the inherited one cuts it.
        if calls.had_idle_timeout or (idle < result.timeout_seconds and any(call.progress_count for call in samples)):
            result.idle_timeout_seconds = min(idle, result.timeout_seconds)
        if len(samples) < _SAMPLES_FOR_P99:
            result.notes.append(f"only {completed}: p99 is just the slowest, until there are {_SAMPLES_FOR_P99}")
    if timed_out := calls.by_outcome.get(Outcome.TIMED_OUT):
        result.notes += _lower_bounds(timed_out, len(samples))
    return result


def _measure(outcome: Outcome, calls: list[CallEnded]) -> Measure:
    durations = [call.duration_ms for call in calls]
    return Measure(
        outcome=outcome,
        count=len(calls),
        p50_ms=_percentile(durations, 50),
        p99_ms=_percentile(durations, 99),
        longest_gap_ms=max(call.longest_gap_ms for call in calls),
    )


def _lower_bounds(timed_out: list[CallEnded], samples: int) -> list[str]:
    clocks = ", ".join(clock for clock in Clock if any(call.clock is clock for call in timed_out))
    longest = span_text(max(call.duration_ms for call in timed_out))
    notes = [
        f"{count_text(len(timed_out), 'call')} timed out ({clocks}) after up to {longest}: lower bounds, not samples"
    ]
    if samples and len(timed_out) * 99 > samples:
        notes.append(
            "that is over 1%, so the true p99 is unknown: if they were slow, not hung, raise the limit and rerun"
        )
    return notes


def _percentile(values: Iterable[float], percent: int) -> float:
    """By nearest rank, so it is always a value that was measured."""
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


def _limit(milliseconds: Iterable[float], headroom: float) -> int:
    """p99 plus headroom, rounded up to a number that a person would write."""
    seconds = max(1.0, _percentile(milliseconds, 99) * (1 + headroom) / 1000)
    step = 1 if seconds <= 20 else 5 if seconds <= 60 else 30 if seconds <= 600 else 60
    return min(math.ceil(seconds / step) * step, _LONGEST_TIMEOUT_SECONDS)
