"""Counts endings for the operator's metrics, in bounded space."""

from bisect import bisect_left

from curfew.api.codes import Clock, Outcome, Reason
from curfew.api.text import clip
from curfew.api.wire.base import Wire
from curfew.api.wire.ledger import CallEnded
from curfew.api.wire.state import DURATION_BUCKETS, Durations, Tallies

MAX_SERIES = 200
OTHER = "other"


class Tally(Wire, kw_only=True):
    series: dict[str, Durations] = {}
    timeouts: dict[Clock, int] = {}
    cancellations: dict[Reason, int] = {}
    refusals: dict[Reason, int] = {}

    def count(self, line: CallEnded) -> None:
        series, seconds = self._series(line, line.tool or line.model or line.method), line.duration_ms / 1000
        series.counts[bisect_left(DURATION_BUCKETS, seconds)] += 1
        series.seconds += seconds
        if line.clock:
            self.timeouts[line.clock] = self.timeouts.get(line.clock, 0) + 1
        elif line.reason and line.outcome in (Outcome.CANCELLED, Outcome.REFUSED):
            counts = self.cancellations if line.outcome is Outcome.CANCELLED else self.refusals
            counts[line.reason] = counts.get(line.reason, 0) + 1

    def tallies(self) -> Tallies:
        return Tallies(
            durations=list(self.series.values()),
            timeouts=self.timeouts,
            cancellations=self.cancellations,
            refusals=self.refusals,
        )

    def _series(self, line: CallEnded, name: str) -> Durations:
        key = f"{line.kind}/{line.server}/{line.outcome}/{name}"
        if key not in self.series:
            if len(self.series) >= MAX_SERIES and name != OTHER:
                return self._series(line, OTHER)
            counts = [0] * (len(DURATION_BUCKETS) + 1)
            self.series[key] = Durations(
                kind=line.kind, server=line.server, name=clip(name, 128), outcome=line.outcome, counts=counts
            )
        return self.series[key]
