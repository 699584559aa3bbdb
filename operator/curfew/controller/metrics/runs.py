"""The operator's Prometheus metrics. Run pods are too short-lived to scrape, so their counts are added up here.

A gateway reports running totals, and only their growth is counted. For a run that was under way when this
process started, the first totals seen are the baseline: a restart may miss counts, but never repeats any.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from typing import TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from curfew.api.codes import RUN_REASONS, Clock, Reason, SideEffect
from curfew.api.resources.status import RunStatus
from curfew.api.text import clip, printable
from curfew.api.wire.state import DURATION_BUCKETS, Durations, GatewayState, Tallies, Totals
from curfew.controller.metrics.quotas import QuotaGauges
from curfew.rules.quotas.count import Quota
from curfew.rules.run.conclusion import HELD, NEAR_LIMIT, final_phase

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

OTHER = "(other)"
MAX_LABEL_BYTES = 64
MAX_NAMESPACES = 200
MAX_REASONS = 50
MAX_SERVERS = 100
MAX_TOOLS = 300
# Agents choose tool names, and one that invents them must not use up the room of all other servers.
MAX_TOOLS_PER_SERVER = 50

_STOP_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
# Stops that reach a gateway through the controller. It sees deadlines and spent budgets for itself.
_ORDERED_STOPS = (Reason.STOP_REQUESTED, Reason.PARENT_ENDED)

# A deleted run's writes can be resolved no more. They stay this long, so that an alert sees them.
_DELETED_WRITES_SECONDS = 15 * 60

_Code = TypeVar("_Code", Clock, Reason)


@dataclass(slots=True)
class _Run:
    namespace: str
    # An earlier operator may have counted part of it.
    inherited: bool
    finished: bool
    labels: tuple[str, str, str] | None = None
    # The gauges of conditions that count it, each with its reason.
    conditions: frozenset[tuple[str, str]] = frozenset()
    usage: Totals | None = None
    tallies: Tallies | None = None
    version: int = -1
    stopped_at: datetime | None = None
    stop_timed: bool = False
    # Its shares of two gauges.
    approvals: int = 0
    writes: int = 0


class Metrics:
    """Call the methods from one thread. `render` alone may run in another."""

    def __init__(self, queue_depth: Callable[[], float] = lambda: 0, quotas: Callable[[], list[Quota]] = list) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        self._runs: dict[str, _Run] = {}
        self._namespaces = _Cap(MAX_NAMESPACES)
        self._reasons = _Cap(MAX_REASONS)
        self._call_codes = _Cap(MAX_REASONS)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"curfew_{name}", text, ("namespace", *labels), registry=registry)

        self._present = Gauge("curfew_runs", "Runs that exist.", ("namespace", "phase", "reason"), registry=registry)
        self._in_condition = {
            kind: Gauge(f"curfew_runs_{name}", text, ("namespace", "reason"), registry=registry)
            for kind, name, text in (
                (NEAR_LIMIT, "near_limit", "Unfinished runs that have passed their warnAt."),
                (HELD, "held", "Runs whose calls wait for a raise or a release."),
            )
        }
        self._approvals = Gauge(
            "curfew_pending_approvals", "Calls that wait for a person.", ("namespace",), registry=registry
        )
        self._writes = Gauge(
            "curfew_unresolved_writes",
            "Cut calls of finished runs that may have written, until a person resolves them.",
            ("namespace",),
            registry=registry,
        )
        self._deleted_writes = deque[tuple[float, str, int]]()
        self._finished = counter("runs_finished", "Runs that finished.", "phase", "reason")
        self._timeouts = counter("call_timeouts", "Calls that a clock ended.", "clock")
        self._cancellations = counter("call_cancellations", "Calls cancelled by the agent or the run's end.", "reason")
        self._refusals = counter("call_refusals", "Calls that were never sent, blocked retries among them.", "reason")
        self._late_results = counter("late_results", "Results that came after their call's ending.")
        self._unknown = counter("unknown_side_effects", "Cut calls that may have written, counted at their run's end.")
        self._tokens = counter("tokens", "Model tokens, input and output.")
        self._cost = counter("cost_usd", "Dollars spent on models and paid tools.")
        self._durations = _CallDurations()
        registry.register(self._durations)
        self._stop_seconds = Histogram(
            "curfew_stop_to_cancellation_seconds",
            "From the operator seeing a stop until the gateway had sent cancellation for all calls in flight.",
            buckets=_STOP_BUCKETS,
            registry=registry,
        )
        self._errors = Counter("curfew_operator_errors", "Steps that failed and are tried again.", registry=registry)
        self._reconcile_seconds = Histogram(
            "curfew_operator_reconcile_seconds", "How long one look at a run took.", registry=registry
        )
        Gauge("curfew_operator_queue_depth", "Runs that wait for a look.", registry=registry).set_function(queue_depth)
        registry.register(QuotaGauges(quotas))
        ProcessCollector(registry=registry)

    def render(self) -> bytes:
        while self._deleted_writes and self._deleted_writes[0][0] < time.monotonic():
            _, namespace, writes = self._deleted_writes.popleft()
            self._writes.labels(namespace).dec(writes)
        return generate_latest(self._registry)

    def run_seen(self, uid: str, namespace: str, status: RunStatus | None) -> None:
        """Take a run's status, as often as it is read or written. A run must be seen before its gateway is."""
        status = status or RunStatus()
        run = self._runs.get(uid)
        if run is None:
            run = self._runs[uid] = _Run(self._namespace(namespace), bool(status.pod_uid), status.phase.is_final)
        elif run.finished:
            self._count_needs(run, status)
            return
        elif status.phase.is_final:
            run.finished, run.usage, run.tallies = True, None, None
            self._finished.labels(run.namespace, status.phase.value, self._reasons.label(status.reason or "")).inc()
            # Only now, since a late answer can still settle a side effect while the run lives.
            self._unknown.labels(run.namespace).inc(max(0, status.usage.unknown_side_effects) if status.usage else 0)
        self._move(run, (run.namespace, status.phase.value, self._reasons.label(status.reason or "")))
        self._count_needs(run, status)
        holding = (one for one in status.conditions if one.type in self._in_condition and one.status == "True")
        self._mark(run, () if run.finished else ((one.type, self._reasons.label(one.reason)) for one in holding))

    def run_gone(self, uid: str) -> None:
        if run := self._runs.pop(uid, None):
            self._move(run, None)
            self._mark(run, ())
            # Deleting a live run is its end too, and leaves no status to tell of such calls.
            self._unknown.labels(run.namespace).inc(
                unknown := max(0, run.usage.unknown_side_effects) if run.usage else 0
            )
            self._writes.labels(run.namespace).inc(unknown)
            self._approvals.labels(run.namespace).dec(run.approvals)
            if writes := run.writes + unknown:
                self._deleted_writes.append((time.monotonic() + _DELETED_WRITES_SECONDS, run.namespace, writes))

    def stop_ordered(self, uid: str, now: datetime) -> None:
        """Start the clock from a stop to its cancellation. Only the first call for a run counts."""
        if run := self._runs.get(uid):
            run.stopped_at = run.stopped_at or now

    def gateway_seen(self, uid: str, state: GatewayState) -> None:
        """Take a gateway's state, from its port or its termination message. Repeats and stale ones add nothing."""
        run = self._runs.get(uid)
        if run is None or run.finished or state.version < run.version:
            return
        run.version = state.version
        self._count_usage(run, state.usage)
        if state.tallies:
            self._count_tallies(run, state.tallies)
        if run.stopped_at and state.closed_at and not run.stop_timed:
            run.stop_timed = True
            seconds = (state.closed_at - run.stopped_at).total_seconds()
            # Below zero the gateway had closed before the order: nothing was waited for.
            if seconds >= 0 and state.cause and state.cause.reason in _ORDERED_STOPS:
                self._stop_seconds.observe(seconds)

    def reconciled(self, seconds: float) -> None:
        self._reconcile_seconds.observe(seconds)

    def failed(self) -> None:
        self._errors.inc()

    def _namespace(self, name: str) -> str:
        label = self._namespaces.label(name)
        # Prometheus sees no increase in a series that first appears at 1.
        for counter in (self._late_results, self._unknown, self._tokens, self._cost):
            counter.labels(label)
        self._in_condition[HELD].labels(label, Reason.COST_EXHAUSTED.value)
        for clock in Clock:
            self._timeouts.labels(label, clock.value)
        self._refusals.labels(label, Reason.RETRY_BLOCKED.value)
        for reason in (*_ORDERED_STOPS, Reason.AGENT_CANCELLED, Reason.RUN_ENDED):
            self._cancellations.labels(label, reason.value)
        for reason in RUN_REASONS:
            self._finished.labels(label, final_phase(reason).value, self._reasons.label(reason.value))
        return label

    def _count_needs(self, run: _Run, status: RunStatus) -> None:
        cuts = status.unresolved_calls if run.finished else None
        approvals, writes = (
            status.pending_approval_count or 0,
            sum(one.side_effect == SideEffect.UNKNOWN for one in cuts or ()),
        )
        self._approvals.labels(run.namespace).inc(approvals - run.approvals)
        self._writes.labels(run.namespace).inc(writes - run.writes)
        run.approvals, run.writes = approvals, writes

    def _move(self, run: _Run, labels: tuple[str, str, str] | None) -> None:
        if run.labels:
            self._present.labels(*run.labels).dec()
        if labels:
            self._present.labels(*labels).inc()
        run.labels = labels

    def _mark(self, run: _Run, conditions: Iterable[tuple[str, str]]) -> None:
        before, run.conditions = run.conditions, frozenset(conditions)
        for kind, reason in before ^ run.conditions:
            self._in_condition[kind].labels(run.namespace, reason).inc(1 if (kind, reason) in run.conditions else -1)

    def _count_usage(self, run: _Run, usage: Totals) -> None:
        before, run.usage = run.usage or (usage if run.inherited else Totals()), usage
        self._tokens.labels(run.namespace).inc(max(0, usage.tokens - before.tokens))
        self._cost.labels(run.namespace).inc(max(0.0, float(usage.cost_usd - before.cost_usd)))
        self._late_results.labels(run.namespace).inc(max(0, usage.late_results - before.late_results))

    def _count_tallies(self, run: _Run, tallies: Tallies) -> None:
        before, run.tallies = run.tallies or (tallies if run.inherited else Tallies()), tallies
        self._count_growth(self._timeouts, run.namespace, before.timeouts, tallies.timeouts)
        self._count_growth(self._cancellations, run.namespace, before.cancellations, tallies.cancellations)
        self._count_growth(self._refusals, run.namespace, before.refusals, tallies.refusals)
        earlier = {(row.kind, row.server, row.name, row.outcome): row for row in before.durations}
        for row in tallies.durations:
            self._durations.add_growth(earlier.get((row.kind, row.server, row.name, row.outcome)), row)

    def _count_growth(
        self, counter: Counter, namespace: str, before: dict[_Code, int], after: dict[_Code, int]
    ) -> None:
        for code, count in after.items():
            counter.labels(namespace, self._call_codes.label(code.value)).inc(max(0, count - before.get(code, 0)))


@dataclass
class _Cap:
    """Lets the first so many values through."""

    room: int
    _known: set[Hashable] = field(default_factory=set)

    def admits(self, value: Hashable) -> bool:
        if len(self._known) < self.room:
            self._known.add(value)
        return value in self._known

    def label(self, text: str) -> str:
        label = clip(printable(text[: MAX_LABEL_BYTES + 1]), MAX_LABEL_BYTES)
        return label if self.admits(label) else OTHER


class _CallDurations(Collector):
    """A histogram that is fed whole buckets, which prometheus_client's own cannot be."""

    def __init__(self) -> None:
        self._codes = _Cap(MAX_REASONS)
        self._servers = _Cap(MAX_SERVERS)
        self._tools = _Cap(MAX_TOOLS)
        self._tools_by_server: defaultdict[str, _Cap] = defaultdict(lambda: _Cap(MAX_TOOLS_PER_SERVER))
        self._series: dict[tuple[str, ...], tuple[list[int], float]] = {}

    def add_growth(self, before: Durations | None, after: Durations) -> None:
        cells = len(DURATION_BUCKETS) + 1
        if after == before or len(after.counts) != cells:
            return
        server = self._servers.label(after.server)
        tool = self._tools_by_server[server].label(after.name)
        kind, outcome = (self._codes.label(code.value) for code in (after.kind, after.outcome))
        labels = (kind, server, tool if self._tools.admits((server, tool)) else OTHER, outcome)
        earlier_counts, earlier_seconds = (before.counts, before.seconds) if before else ([0] * cells, 0.0)
        counts, seconds = self._series.get(labels, ([0] * cells, 0.0))
        self._series[labels] = (
            [total + max(0, new - old) for total, new, old in zip(counts, after.counts, earlier_counts, strict=False)],
            seconds + max(0.0, after.seconds - earlier_seconds),
        )

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(
            "curfew_call_duration_seconds",
            "From a call's arrival at the gateway to its ending. `tool` is the tool or model, else the method.",
            labels=("kind", "server", "tool", "outcome"),
        )
        bounds = [*map(str, DURATION_BUCKETS), "+Inf"]
        for labels, (counts, seconds) in self._series.copy().items():
            family.add_metric(labels, list(zip(bounds, accumulate(counts), strict=False)), seconds)
        yield family
