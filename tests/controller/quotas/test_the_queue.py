"""Who may pass whom, what a run that waits is told, and what a long queue costs."""

from unittest.mock import patch

import pytest

from curfew.controller.quotas.decide import decide_quotas
from curfew.kube import CLUSTER_QUOTAS, QUOTAS, RUNS
from curfew.rules.quotas.count import Balance
from tests.controller.quotas.kit import DAY, admitted, dollars, spend, status, submit
from tests.controller.simulation import Operator, complete
from tests.support.teams import cluster_quota, quota


def of_team(name, **spec):
    return quota(name, selector={"matchLabels": {name: "yes"}}, **spec)


def under(*names):
    return dict.fromkeys(names, "yes")


def leave_four_dollars(sim):
    submit(sim, "early", 6)
    sim.settle()
    spend(sim, "early", 6)


@pytest.mark.parametrize("second_team", ["a", "b"])
def test_a_run_that_cannot_fit_before_a_reset_blocks_nobody_and_is_told_why_once(sim, second_team):
    sim.api.add(CLUSTER_QUOTAS, cluster_quota("company", limits=dollars(10, "Month")))
    for name in "ab":
        sim.api.add(QUOTAS, of_team(name, limits=dollars(50)))
    leave_four_dollars(sim)
    submit(sim, "large", 5, under("a"))
    submit(sim, "small", 0.2, under(second_team))
    sim.settle()
    assert (admitted(sim), status(sim, "company", CLUSTER_QUOTAS)["queued"]) == (["early", "small"], 1)
    assert sim.status("large")["message"] == (
        "the run needs $5.00, and until 2030-02-01T00:00:00Z "
        "the month of ClusterAgentRunQuota company has at most $4.00 left"
    )
    version = sim.api.objects[RUNS]["large"]["metadata"]["resourceVersion"]
    spend(sim, "small", 0.2)
    sim.restart_operator()
    sim.settle()
    assert sim.api.objects[RUNS]["large"]["metadata"]["resourceVersion"] == version


def test_a_run_steps_out_of_line_when_the_money_is_spent_and_is_first_after_the_reset(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    for name, cost in {"early": 6, "large": 9, "small": 3, "later": 3}.items():
        submit(sim, name, cost)
    sim.settle()
    assert admitted(sim) == ["early"], "the large run may yet fit"
    spend(sim, "early", 6)
    assert admitted(sim) == ["early", "small"] and "has at most $4.00 left" in sim.status("large")["message"]
    sim.settle(after=DAY)
    assert admitted(sim) == ["early", "small", "large"]


def test_a_run_comes_back_in_line_when_the_limit_is_raised(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    leave_four_dollars(sim)
    submit(sim, "large", 5)
    sim.settle()
    sim.api.change(QUOTAS, "team", {"spec": {"limits": dollars(11)}})
    sim.settle()
    assert admitted(sim) == ["early", "large"]


def test_the_message_names_the_quota_that_is_full(sim):
    sim.api.add(CLUSTER_QUOTAS, cluster_quota(limits=dollars(100)))
    sim.api.add(QUOTAS, quota(maxRunning=1))
    for name in "first", "second":
        submit(sim, name)
        sim.settle()
    assert sim.status("second")["message"] == "queued under AgentRunQuota team (1 at once)"


def test_newer_runs_cannot_fill_two_overlapping_quotas_by_turns_for_ever(sim):
    for name in "ab":
        sim.api.add(QUOTAS, of_team(name, maxRunning=1))
    for name in "a1", "b1", "ab", "a2", "b2":
        submit(sim, name, labels=under(*name.strip("12")))
        sim.settle()
    spend(sim, "a1", 1)
    spend(sim, "b1", 1)
    assert admitted(sim) == ["a1", "b1", "ab"]


@pytest.mark.parametrize("change", [{"maxRunning": 0}, {"suspend": True}])
def test_a_run_that_waits_for_an_edit_keeps_no_room_elsewhere(sim, change):
    for name in "ab":
        sim.api.add(QUOTAS, of_team(name, maxRunning=1))
    submit(sim, "a", labels=under("a"))
    sim.settle()
    sim.api.change(QUOTAS, "a", {"spec": change})
    submit(sim, "ab", labels=under("a", "b"))
    submit(sim, "b", labels=under("b"))
    sim.settle()
    assert admitted(sim) == ["a", "b"]


def test_a_round_looks_at_no_more_runs_for_a_longer_queue_with_blocked_runs_at_its_head(sim):
    sim.api.add(QUOTAS, quota(maxRunning=1, limits=dollars(10)))
    leave_four_dollars(sim)
    submit(sim, "live", 1)
    looks = []
    for first, last in (0, 4), (4, 60):
        for number in range(first, last):
            submit(sim, f"run-{number}", 5 + number / 100 if number < last - 2 else 1)
        sim.settle()
        with patch.object(Balance, "lack", autospec=True, side_effect=Balance.lack) as lack:
            decide_quotas(sim.operator.world, sim.api.now, recount=True)
        looks.append(lack.call_count)
    assert (looks, status(sim)["queued"]) == ([1, 1], 60)


def test_an_admission_reads_no_run_and_counts_no_other_quota_anew(sim):
    for name in "ab":
        sim.api.add(QUOTAS, of_team(name, maxRunning=5))
    sim.settle()
    for name in "first", "second":
        submit(sim, name, labels=under("a"))
    with patch.object(Operator, "is_round_due", return_value=False):
        sim.settle()
    with (
        patch.object(sim.api, "get", side_effect=AssertionError),
        patch.object(Balance, "__init__", autospec=True, side_effect=Balance.__init__) as counted,
    ):
        for step in sim.operator.quota_steps(recount=False):
            complete(step())
    assert (status(sim, "a")["running"], counted.call_count) == (2, 1)
