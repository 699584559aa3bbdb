from datetime import UTC, datetime
from decimal import Decimal
from unittest.mock import patch

import pytest

from curfew.api.wire.amounts import Amount
from curfew.api.wire.state import Totals
from curfew.kube import CLUSTER_QUOTAS, NAMESPACES, PODS, QUOTAS, RUNS, TEMPLATES
from curfew.submit.correct import correct
from tests.controller.quotas.kit import DAY, admitted, ask, count, dollars, spend, status, submit
from tests.controller.simulation import Operator, complete
from tests.support.manifests import manifest
from tests.support.teams import cluster_quota, quota, run_from, template_of


def test_runs_hold_their_budget_and_the_rest_start_oldest_first_as_money_comes_back(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    for name, cost in {"z": 5, "y": 5, "x": 5, "small": 1}.items():
        submit(sim, name, cost)
    sim.settle()
    assert (admitted(sim), count(sim), status(sim)["queued"]) == (["z", "y"], (0, 10), 2)
    assert sim.status("x")["reason"] == "WaitingForQuota"
    assert sim.status("x")["message"] == "queued under AgentRunQuota team ($10.00 a day, reset at 2030-01-02T00:00:00Z)"

    spend(sim, "z", 0.5)
    assert admitted(sim) == ["z", "y"], "the small run fits, and must not pass the older one"
    spend(sim, "y", 1.25)
    assert (admitted(sim), count(sim)) == (["z", "y", "x", "small"], (1.75, 6))
    shown = status(sim)["fullest"]
    assert (shown["spent"], shown["held"], shown["limit"]) == ("$1.75", "$6.00", "$10.00")
    assert sim.settle(after=60) == []


def test_max_running_of_zero_is_a_brake_that_leaves_live_runs_alone(sim):
    sim.api.add(QUOTAS, quota(maxRunning=1))
    live = sim.running("live")
    sim.api.change(QUOTAS, "team", {"spec": {"maxRunning": 0}})
    submit(sim, "next")
    sim.settle()
    assert sim.status("live")["phase"] == "Running"
    live.end()
    sim.settle()
    assert admitted(sim) == ["live"]
    sim.api.change(QUOTAS, "team", {"spec": {"maxRunning": 1}})
    sim.settle()
    assert admitted(sim) == ["live", "next"]


@pytest.mark.parametrize(
    ("cost", "said"),
    [
        (None, "spec.budget.costUSD: is required, since AgentRunQuota team allows $10.00 a day"),
        (11, "spec.budget.costUSD: $11.00 can never fit in the $10.00 a day of AgentRunQuota team"),
        (6, "AgentRunQuota team is full, and its whenFull is Reject: it has $5.00 left for this run until 2030-01-02T"),
    ],
)
def test_a_run_that_cannot_or_may_not_wait_is_rejected(sim, cost, said):
    sim.api.add(QUOTAS, quota(limits=dollars(10), whenFull="Reject" if cost == 6 else "Queue"))
    submit(sim, "first")
    submit(sim, "run", cost)
    submit(sim, "last")
    sim.settle()
    assert sim.ending() == ("Failed", "Rejected", "True") and sim.status()["message"].startswith(said)
    assert admitted(sim) == ["first", "last"]


def test_the_timeout_counts_in_the_queue_unless_the_wait_has_its_own(sim):
    sim.api.add(QUOTAS, quota(maxRunning=0))
    submit(sim, "plain", timeout="10m")
    submit(sim, "impatient", timeout="10m", queueTimeout="20m")
    submit(sim, "patient", timeout="10m", queueTimeout="2h")
    sim.settle()
    sim.until_woken("plain")
    assert "the agent never started (WaitingForQuota: queued under" in sim.status("plain")["message"]
    assert sim.status("impatient")["phase"] == "Pending"
    sim.restart_operator()
    sim.settle()
    sim.until_woken("impatient")
    assert sim.ending("impatient")[:2] == ("Stopped", "DeadlineExceeded")
    assert "queueTimeout of 20m" in sim.status("impatient")["message"]

    sim.api.now = datetime(2030, 1, 1, 1, tzinfo=UTC)
    sim.api.change(QUOTAS, "team", {"spec": {"maxRunning": 5}})
    sim.settle()
    assert admitted(sim) == ["patient"]
    assert sim.status("patient")["deadline"] == "2030-01-01T01:10:00Z"


def test_a_period_turns_at_midnight_in_its_zone_and_a_run_counts_in_the_one_that_admitted_it(sim):
    sim.api.now = datetime(2030, 3, 31, 12, tzinfo=UTC)  # Berlin's clocks went forward this morning.
    sim.api.add(QUOTAS, quota(limits=dollars(10) + dollars(100, "Month"), timeZone="Europe/Berlin"))
    for name in "done", "overnight", "tomorrow":
        submit(sim, name)
    sim.settle()
    spend(sim, "done", 4)
    sim.api.now = datetime(2030, 3, 31, 21, 59, 59, tzinfo=UTC)
    sim.settle()
    assert admitted(sim) == ["done", "overnight"]
    sim.settle(after=1)
    assert (admitted(sim)[-1], count(sim), status(sim)["running"]) == ("tomorrow", (0, 5), 2)
    spend(sim, "overnight", 5)
    assert count(sim) == (0, 5)
    assert [one["resetsAt"] for one in status(sim)["limits"]] == ["2030-04-01T22:00:00Z", "2030-04-30T22:00:00Z"]


def test_an_operator_whose_clock_is_behind_does_not_turn_a_period_twice(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    sim.settle()
    sim.settle(after=DAY)
    submit(sim, "run")
    sim.settle()
    spend(sim, "run", 3)
    sim.api.change(QUOTAS, "team", {"spec": {"maxRunning": 9}})
    sim.settle(after=-5)
    sim.settle(after=10)
    assert count(sim) == (3, 0)


def test_an_edited_quota_keeps_its_count_and_a_deleted_one_frees_its_queue(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    submit(sim, "first")
    sim.settle()
    spend(sim, "first", 4)
    sim.api.change(QUOTAS, "team", {"spec": {"limits": dollars(8, "Month"), "timeZone": "Asia/Tokyo"}})
    submit(sim, "second")
    sim.settle()
    assert (count(sim), status(sim)["limits"][0]["resetsAt"]) == ((4, 0), "2030-01-31T15:00:00Z")
    assert admitted(sim) == ["first"]
    sim.api.remove(QUOTAS, "team")
    sim.restart_operator()
    sim.settle()
    assert admitted(sim) == ["first"], "it may be about to be replaced"
    sim.settle(after=10)
    assert admitted(sim) == ["first", "second"]


def test_a_quota_that_cannot_be_understood_says_so_and_admits_nothing(sim):
    team = {"matchLabels": {"team": "a"}}
    sim.api.add(QUOTAS, quota(selector=team, limits=dollars(10), timeZone="Europe/Berln", whenFull="Reject"))
    submit(sim, "run", labels={"team": "a"})
    submit(sim, "other")
    sim.settle()
    assert admitted(sim) == ["other"]
    assert status(sim)["problem"].startswith("spec.timeZone: is not a known time zone")
    assert "it admits nothing: spec.timeZone" in sim.status()["message"]
    sim.api.change(QUOTAS, "team", {"spec": {"timeZone": "Europe/Berlin"}})
    sim.settle()
    assert admitted(sim) == ["other", "run"] and "problem" not in status(sim)


def test_a_quota_that_the_watch_has_not_brought_yet_still_counts(sim):
    sim.api.add(QUOTAS, quota(maxRunning=0))
    submit(sim, "run")
    sim.operator.watch(RUNS)
    assert sim.operator.step(*sim.operator.world.entries.values()) == "Admit"
    assert admitted(sim) == []


def test_labels_are_read_once_and_a_templates_cannot_be_left_out(sim):
    sim.api.add(QUOTAS, quota(selector={"matchLabels": {"team": "a"}}, maxRunning=0))
    sim.api.add(TEMPLATES, template_of(manifest(), labels={"team": "a"}))
    sim.api.add(RUNS, run_from("coder", "disguised", labels={"team": "b"}))
    submit(sim, "run", labels={"team": "a"})
    sim.settle()
    sim.api.change(RUNS, "run", {"metadata": {"labels": {"team": None}}})
    sim.restart_operator()
    sim.settle()
    assert (admitted(sim), status(sim)["queued"]) == ([], 2)


@pytest.mark.parametrize(("tier", "is_counted"), [("trial", True), ("paid", False)])
def test_a_clusters_quota_counts_the_namespaces_that_it_selects(sim, tier, is_counted):
    sim.api.add(NAMESPACES, {"metadata": {"name": "team", "labels": {"tier": tier}}})
    trials = {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["paid"]}]}
    sim.api.add(CLUSTER_QUOTAS, cluster_quota(namespaceSelector=trials, maxRunning=0))
    submit(sim, "run")
    sim.settle()
    assert admitted(sim) == ([] if is_counted else ["run"])


def test_a_team_that_is_out_of_money_keeps_no_shared_room_from_another(sim):
    sim.api.add(QUOTAS, quota("all", maxRunning=2))
    sim.api.add(QUOTAS, quota("broke", selector={"matchLabels": {"team": "a"}}, limits=dollars(5)))
    for name in "a1", "a2", "a3", "b1", "b2":
        submit(sim, name, labels={"team": name[0]})
    sim.settle()
    assert sorted(admitted(sim)) == ["a1", "b1"]
    spend(sim, "a1", 5)
    assert admitted(sim)[2:] == ["b2"]


def test_a_reservation_that_waits_over_midnight_for_another_quota_counts_in_the_day_that_it_starts(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(5)))
    sim.api.add(CLUSTER_QUOTAS, cluster_quota())
    sim.settle()
    submit(sim, "first")
    submit(sim, "second")
    with patch.object(Operator, "is_round_due", return_value=False):
        sim.settle()
    for step in sim.operator.quota_steps():
        complete(step())
    sim.api.change(CLUSTER_QUOTAS, "all", {"spec": {"maxRunning": 0}})
    sim.settle()
    assert (admitted(sim), count(sim)) == ([], (0, 5))
    sim.api.change(CLUSTER_QUOTAS, "all", {"spec": {"maxRunning": None}})
    sim.settle(after=DAY)
    assert (admitted(sim), count(sim)) == (["first"], (0, 5))


@pytest.mark.parametrize(
    ("end", "paid"),
    [("deleted", 2), ("deleted unseen", 5), ("pod forced", 5), ("no final report", 5), ("never started", 0)],
)
def test_a_run_pays_what_it_spent_and_with_no_final_report_all_that_it_reserved(sim, end, paid):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    submit(sim, "run")
    sim.settle()
    pod = sim.pod()
    if end != "never started":
        pod.start().say(usage=Totals(cost_usd=Decimal(2)))
        sim.settle()
    match end:
        case "deleted" | "deleted unseen":
            sim.api.remove(RUNS, "run")
            sim.api.remove(PODS, pod.name)
            pod.end(143)
        case "pod forced":
            sim.api.remove(PODS, pod.name, force=True)
        case "no final report":
            pod.end(137, final_report=False)
        case "never started":
            sim.stop()
    if end == "deleted unseen":
        sim.restart_operator()
    sim.settle()
    sim.settle(after=10)
    assert (count(sim), status(sim)["running"]) == ((paid, 0), 0)
    assert status(sim)["limits"][0]["assumed"]["costUSD"] == {"deleted unseen": 5}.get(end, 3 * (paid == 5))


@pytest.mark.parametrize(("really", "left"), [(0, 1.3), (0.2, 1.5), (9, 6)])
def test_a_lost_childs_budget_is_shown_as_assumed_until_someone_corrects_it(sim, really, left):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    sim.running("root", budget={"costUSD": 8})
    sim.running("child", "root", budget={"costUSD": 5}).say(usage=Totals(cost_usd=Decimal("0.3")))
    sim.settle()
    sim.api.remove(PODS, sim.pod("child").name, force=True)
    sim.settle()
    spend(sim, "root", 1)
    submit(sim, "next")
    sim.settle()
    assert (count(sim), status(sim)["fullest"]["assumed"]) == ((6, 0), "$4.70")

    complete(correct(sim.api, "team", "team", Amount(cost_usd=Decimal(str(really)))))
    sim.settle()
    assert count(sim) == (left, 5 * (left <= 5)) and "assumed" not in status(sim)["fullest"]
    assert [one["spent"]["costUSD"] for one in status(sim)["otherPeriods"]] == [left, left]


def test_a_run_that_never_ran_pays_nothing_to_an_operator_that_never_saw_its_pod(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    submit(sim, "run")
    sim.settle()
    sim.stop()
    with patch.object(Operator, "is_round_due", return_value=False):
        sim.settle()
    sim.restart_operator()
    sim.settle()
    assert (count(sim), status(sim)["running"]) == ((0, 0), 0)


def test_a_ttl_waits_until_the_quota_has_read_the_run(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    sim.running(budget={"costUSD": 5}, ttlAfterFinished="0s")
    with patch.object(Operator, "is_round_due", return_value=False):
        spend(sim, "run", 1)
    sim.restart_operator()
    sim.settle()
    assert count(sim) == (1, 0) and not sim.api.objects[RUNS]


def test_a_tree_counts_once_and_inherits_the_floor_under_prices(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10), maxRunning=1))
    root = sim.running("root", budget={"costUSD": 8})
    child = sim.running("child", "root", budget={"costUSD": 4})
    assert root.plan.has_price_floor and child.plan.has_price_floor
    spend(sim, "root", 1)
    assert count(sim) == (0, 8), "the child may still be spending"
    spend(sim, "child", 2)
    assert count(sim) == (3, 0)


def test_a_budget_that_is_raised_while_the_run_waits_stays_within_its_hold(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10), maxRunning=0))
    sim.api.add(TEMPLATES, template_of(manifest(budget={"costUSD": 2})))
    sim.api.add(RUNS, run_from("coder"))
    sim.settle()
    sim.api.change(TEMPLATES, "coder", {"spec": {"budget": {"costUSD": 50}}})
    sim.api.change(QUOTAS, "team", {"spec": {"maxRunning": 1}})
    sim.settle()
    assert (sim.pod().plan.ceilings.cost_usd, count(sim)) == (2, (0, 2))


def test_a_pod_from_an_operator_that_saw_no_quota_waits_for_the_hold(sim):
    submit(sim, "run")
    behind = Operator(sim)
    [entry] = behind.world.entries.values()
    complete(behind.quotas.over(entry))
    sim.api.add(QUOTAS, quota(maxRunning=0))
    sim.settle()
    assert behind.step(entry) == "Admit"
    sim.settle()
    assert not sim.pod().can_start and "podUID" not in sim.status()


def test_a_raise_takes_from_all_its_quotas_first_or_from_none(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(20), maxRunning=1))
    sim.api.add(CLUSTER_QUOTAS, cluster_quota(limits=dollars(10)))
    sim.running(budget={"costUSD": 5})
    with patch.object(Operator, "is_round_due", return_value=False):
        assert ask(sim, 8) == 5
    sim.restart_operator()
    assert (ask(sim, 8), count(sim), count(sim, "all", CLUSTER_QUOTAS)) == (8, (0, 8), (0, 8))
    assert (ask(sim, 11), count(sim)) == (8, (0, 8))
    assert "does not fit in ClusterAgentRunQuota all: it has $10.00 left" in sim.events()[-1][2]
    assert (ask(sim, 7), count(sim)) == (7, (0, 8))
    spend(sim, "run", 6.5)
    assert count(sim) == (6.5, 0)


def test_a_run_that_is_raised_after_midnight_counts_in_the_new_day(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    sim.running(budget={"timeout": "100h", "costUSD": 5})
    sim.settle(after=DAY)
    sim.running("other", budget={"costUSD": 4})
    assert (ask(sim, 7), count(sim)) == (5, (0, 4))
    assert (ask(sim, 6), count(sim)) == (6, (0, 10))


def test_what_a_run_spent_before_a_raise_stays_in_the_period_that_had_reserved_it(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(2) + dollars(50, "Month")))
    sim.running(budget={"timeout": "100h", "costUSD": 2}).say(usage=Totals(cost_usd=Decimal(2)))
    sim.settle(after=DAY)
    submit(sim, "other", 1)
    sim.settle()
    assert (ask(sim, 3.5), count(sim)) == (2, (0, 1))
    assert (ask(sim, 2.5), count(sim)) == (2.5, (0, 1.5))
    sim.pod().say(usage=Totals(cost_usd=Decimal("2.1")))
    assert (ask(sim, 3), count(sim)) == (3, (0, 2)), "a second raise moves nothing out of the day"
    sim.restart_operator()
    spend(sim, "run", 2.2)
    spend(sim, "other", 0.5)
    assert [one["spent"]["costUSD"] for one in status(sim)["limits"]] == [0.7, 2.7]


def test_a_gateway_that_claims_to_have_spent_more_than_it_had_gains_no_room_by_that(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(2)))
    sim.running(budget={"timeout": "100h", "costUSD": 2}).say(usage=Totals(cost_usd=Decimal(99)))
    sim.settle(after=DAY)
    assert (ask(sim, 100), ask(sim, 4), count(sim)) == (2, 4, (0, 2))


def test_a_queued_run_starts_once_its_budget_is_lowered_to_fit(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(8)))
    submit(sim, "first")
    submit(sim, "run")
    sim.settle()
    assert (ask(sim, 3), admitted(sim), count(sim)) == (3, ["first", "run"], (0, 8))


def test_an_operator_that_still_sees_a_run_waiting_does_not_count_it_again(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    submit(sim, "run")
    with patch.object(Operator, "is_round_due", return_value=False):
        sim.settle()
    behind = Operator(sim)
    sim.settle()
    spend(sim, "run", 2)
    behind.watch(QUOTAS)
    for step in behind.quota_steps():
        complete(step())
    sim.settle()
    assert count(sim) == (2, 0)


def test_operators_that_disagree_on_who_is_next_leave_no_two_runs_waiting_for_each_other(sim):
    sim.api.add(QUOTAS, quota(maxRunning=1))
    sim.api.add(CLUSTER_QUOTAS, cluster_quota(maxRunning=1))
    sim.settle()
    sim.pass_time(20)
    submit(sim, "younger")
    with patch.object(Operator, "is_round_due", return_value=False):
        sim.settle()
        behind = Operator(sim)
        sim.pass_time(-10)
        submit(sim, "older")
        sim.settle()
    for step in behind.quota_steps()[0], sim.operator.quota_steps()[1]:
        complete(step())
    sim.settle()
    spend(sim, "younger", 1)
    assert admitted(sim) == ["younger", "older"]
