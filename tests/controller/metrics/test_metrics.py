import gc
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from curfew.api.codes import Clock, Kind, Outcome, Phase, Reason
from curfew.api.resources.status import RunStatus, Usage
from curfew.api.wire.state import DURATION_BUCKETS, Cause, Durations, GatewayState, Tallies, Totals
from curfew.controller.metrics.runs import (
    MAX_LABEL_BYTES,
    MAX_NAMESPACES,
    MAX_TOOLS,
    MAX_TOOLS_PER_SERVER,
    OTHER,
    Metrics,
)

NOW = datetime(2030, 1, 1, tzinfo=UTC)
RUNNING = RunStatus(phase=Phase.RUNNING, pod_uid="pod")
STOPPED = RunStatus(phase=Phase.STOPPED, reason="StopRequested", pod_uid="pod", usage=Usage(unknown_side_effects=2))


def samples(metrics, name):
    families = text_string_to_metric_families(metrics.render().decode())
    return [sample for family in families for sample in family.samples if sample.name == name]


def total(metrics, name, **labels):
    return sum(sample.value for sample in samples(metrics, name) if labels.items() <= sample.labels.items())


def durations(calls, server="crm", tool="search"):
    counts = [0] * (len(DURATION_BUCKETS) + 1)
    counts[DURATION_BUCKETS.index(2.5)] = calls
    return Durations(
        kind=Kind.TOOL, server=server, name=tool, outcome=Outcome.TIMED_OUT, counts=counts, seconds=2.0 * calls
    )


def state_after(calls, **fields):
    tallies = Tallies(
        durations=[durations(calls)],
        timeouts={Clock.IDLE: calls},
        cancellations={Reason.AGENT_CANCELLED: calls},
        refusals={Reason.RETRY_BLOCKED: calls},
    )
    usage = Totals(tokens=calls, cost_usd=Decimal(calls), late_results=calls, unknown_side_effects=calls)
    return GatewayState(pod_uid="pod", version=calls, seq=calls, usage=usage, **{"tallies": tallies} | fields)


def counted(metrics):
    """Every count that `state_after` raises by one a call; one value where they all agree."""
    return {
        total(metrics, "curfew_call_duration_seconds_count", server="crm", tool="search", outcome="TimedOut"),
        total(metrics, "curfew_call_duration_seconds_bucket", le="2.5"),
        total(metrics, "curfew_call_duration_seconds_sum") / 2,
        total(metrics, "curfew_call_timeouts_total", clock="Idle"),
        total(metrics, "curfew_call_cancellations_total", reason="AgentCancelled"),
        total(metrics, "curfew_call_refusals_total", reason="RetryBlocked"),
        total(metrics, "curfew_late_results_total"),
        total(metrics, "curfew_tokens_total"),
        total(metrics, "curfew_cost_usd_total"),
    }


def watching(status=None):
    metrics = Metrics()
    metrics.run_seen("run", "team", status)
    return metrics


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.integers(0, 50), min_size=1, max_size=10))
def test_repeated_and_stale_states_add_nothing(versions):
    metrics = watching()
    for calls in versions:
        metrics.gateway_seen("run", state_after(calls))
    assert counted(metrics) == {max(versions)}
    assert total(metrics, "curfew_call_duration_seconds_bucket", le="1.0") == 0


def test_a_restarted_operator_counts_only_what_is_new():
    metrics = watching(RUNNING)
    metrics.run_seen("old", "team", STOPPED)
    metrics.gateway_seen("old", state_after(9))
    metrics.gateway_seen("run", state_after(5))
    metrics.gateway_seen("run", state_after(7))
    assert counted(metrics) == {2}
    assert total(metrics, "curfew_runs", phase="Stopped", reason="StopRequested") == 1
    assert total(metrics, "curfew_runs_finished_total") == total(metrics, "curfew_unknown_side_effects_total") == 0


def test_a_termination_message_between_two_polls_repeats_nothing():
    metrics = watching()
    for state in (state_after(3), state_after(4, tallies=None), state_after(5)):
        metrics.gateway_seen("run", state)
    assert counted(metrics) == {5}


def test_a_run_finishes_once_and_only_then_adds_its_unknown_side_effects():
    metrics = watching()
    metrics.gateway_seen("run", state_after(5))
    assert total(metrics, "curfew_unknown_side_effects_total") == 0
    for status in (RUNNING, STOPPED, RUNNING, STOPPED):
        metrics.run_seen("run", "team", status)
    assert total(metrics, "curfew_runs") == total(metrics, "curfew_runs", phase="Stopped") == 1
    metrics.run_gone("run")
    assert total(metrics, "curfew_runs_finished_total", namespace="team", phase="Stopped", reason="StopRequested") == 1
    assert total(metrics, "curfew_unknown_side_effects_total") == 2
    assert total(metrics, "curfew_runs") == 0


def test_deleting_a_live_run_counts_its_unknown_side_effects():
    metrics = watching()
    metrics.gateway_seen("run", state_after(3))
    metrics.run_gone("run")
    assert total(metrics, "curfew_unknown_side_effects_total") == 3


def test_a_stop_is_timed_once_and_a_spent_budget_is_not():
    for reason, seconds in ((Reason.STOP_REQUESTED, 0.5), (Reason.COST_EXHAUSTED, 0)):
        metrics = watching()
        metrics.stop_ordered("run", NOW)
        metrics.stop_ordered("run", NOW + timedelta(seconds=0.25))
        cause = Cause(reason=reason, message="", time=NOW)
        for calls in (1, 2):
            metrics.gateway_seen("run", state_after(calls, cause=cause, closed_at=NOW + timedelta(seconds=0.5)))
        assert total(metrics, "curfew_stop_to_cancellation_seconds_sum") == seconds


def tool_labels(rows):
    metrics = watching()
    metrics.gateway_seen("run", state_after(1, tallies=Tallies(durations=rows)))
    counts = samples(metrics, "curfew_call_duration_seconds_count")
    assert sum(sample.value for sample in counts) == len(rows)
    return [sample.labels["tool"] for sample in counts]


def test_invented_tool_names_leave_room_for_other_servers():
    tools = tool_labels([*(durations(1, tool=f"t{n}") for n in range(1000)), durations(1, "billing", "charge")])
    assert len(tools) == MAX_TOOLS_PER_SERVER + 2
    assert tools[-2:] == [OTHER, "charge"]


def test_tool_labels_are_capped_across_servers():
    tools = tool_labels([durations(1, f"s{n % 20}", f"t{n}") for n in range(MAX_TOOLS + 100)])
    assert len(set(tools)) == MAX_TOOLS + 1


def test_a_hostile_tool_name_stays_one_short_label():
    [tool] = tool_labels([durations(1, tool='x"} 1\nforged\x1b[2J\ud800' + "é" * 999)])
    assert tool.startswith('x"} 1\\nforged\\x1b[2J\\ud800')
    assert len(tool.encode()) <= MAX_LABEL_BYTES


def test_namespaces_are_capped():
    metrics = Metrics()
    for number in range(MAX_NAMESPACES + 5):
        metrics.run_seen(f"run-{number}", f"team-{number}", None)
    assert total(metrics, "curfew_runs", namespace=OTHER) == 5


def test_deleted_runs_leave_no_memory_behind():
    metrics = Metrics()

    def objects_after(runs):
        for uid in map(str, runs):
            metrics.run_seen(uid, "team", None)
            metrics.gateway_seen(uid, state_after(1))
            metrics.run_gone(uid)
            metrics.gateway_seen(uid, state_after(2))
            metrics.stop_ordered(uid, NOW)
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(range(10))
    assert objects_after(range(10, 1010)) - before < 100


def test_the_operator_reports_its_queue_and_errors():
    metrics = Metrics(queue_depth=lambda: 7)
    metrics.failed()
    metrics.reconciled(0.25)
    assert total(metrics, "curfew_operator_queue_depth") == 7
    assert total(metrics, "curfew_operator_errors_total") == 1
    assert total(metrics, "curfew_operator_reconcile_seconds_sum") == 0.25


def test_held_runs_and_those_near_a_limit_are_counted_until_they_finish_or_go():
    def marked(phase, **holds):
        since = "2030-01-01T00:00:00Z"
        conditions = [
            {"type": kind, "status": value, "reason": "CostExhausted", "lastTransitionTime": since}
            for kind, value in holds.items()
        ]
        return RunStatus.model_validate({"phase": phase, "conditions": conditions})

    def gauges():
        lines = metrics.render().decode().splitlines()
        names = "curfew_runs_near_limit{", "curfew_runs_held{"
        return [sum(float(line.split()[-1]) for line in lines if line.startswith(name)) for name in names]

    metrics = Metrics()
    for uid in "abcc":
        metrics.run_seen(uid, "team", marked("Running", NearLimit="True", Held="True"))
    assert gauges() == [3, 3]
    metrics.run_seen("a", "team", marked("Running", NearLimit="True", Held="False"))
    metrics.run_seen("b", "team", marked("Stopped", NearLimit="True", Held="True"))
    metrics.run_gone("c")
    assert gauges() == [1, 0]
