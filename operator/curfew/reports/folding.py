"""Keeps a long waterfall readable: the calls that tell the story keep a row, and those between are folded."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from curfew.api.codes import Outcome, SideEffect
from curfew.api.wire.amounts import Amount
from curfew.reports.timeline import TimelineCall, TimelineRun, spent_by
from curfew.reports.wording import group_name

MAX_ROWS = 40
MAX_UNRESOLVED_ROWS = 20
MAX_SHARE_ROWS = 10
MAX_MARK_ROWS = 10
# A run that is too long to show whole needs about a row for a fold beside each row for a call.
_CALLS_KEPT = MAX_ROWS // 2
_FAILURES_KEPT_OF_A_KIND = 3


@dataclass
class Fold:
    calls: list[TimelineCall]

    @property
    def start_ms(self) -> float:
        return min(call.start_ms for call in self.calls)

    @property
    def duration_ms(self) -> float:
        return max(call.start_ms + call.duration_ms for call in self.calls) - self.start_ms

    @property
    def name(self) -> str:
        return f"{len(self.calls):,} {'requests' if all(call.line.url for call in self.calls) else 'calls'}"

    @property
    def outcomes(self) -> Counter[Outcome | None]:
        return Counter(call.outcome for call in self.calls)

    @property
    def spent(self) -> Amount:
        return spent_by(self.calls)


def rows(run: TimelineRun) -> list[TimelineCall | Fold]:
    # One `pip install` makes hundreds of requests.
    kept = {call.line.call for call in run.calls if not _is_routine(call)}
    if len(kept) > MAX_ROWS:
        kept = _telling_calls(run)
    result: list[TimelineCall | Fold] = []
    for is_kept, group in groupby(run.calls, key=lambda call: call.line.call in kept):
        calls = list(group)
        result += calls if is_kept or len(calls) == 1 else [Fold(calls)]
    return result


def _is_routine(call: TimelineCall) -> bool:
    """A request that ended well, and is not known to have written."""
    ended = call.ended
    return bool(
        ended and ended.url and ended.outcome is Outcome.COMPLETED and ended.side_effect is not SideEffect.APPLIED
    )


def _telling_calls(run: TimelineRun) -> set[int]:
    """The slowest of each tool and outcome: unresolved calls first, then others that went wrong."""
    unresolved = {cut.call for cut in run.unresolved}
    ranked = sorted(
        run.calls,
        key=lambda call: (call.line.call not in unresolved, call.outcome is Outcome.COMPLETED, -call.duration_ms),
    )
    kept: set[int] = set()
    seen: Counter[tuple[str, Outcome | None]] = Counter()
    for call in ranked:
        kind = group_name(call.line), call.outcome
        seen[kind] += 1
        if seen[kind] <= (1 if call.outcome is Outcome.COMPLETED else _FAILURES_KEPT_OF_A_KIND):
            kept.add(call.line.call)
        if len(kept) == _CALLS_KEPT:
            break
    return kept
