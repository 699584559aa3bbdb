"""A quota that is made, or made anew, over runs that exist."""

from decimal import Decimal

import pytest

from curfew.api.wire.state import Totals
from curfew.controller.quotas import decide
from curfew.kube import CLUSTER_QUOTAS, NAMESPACES, PODS, QUOTAS, RUNS, TEMPLATES
from tests.controller.quotas.kit import DAY, admitted, ask, count, dollars, obey, spend, status, submit
from tests.controller.simulation import Operator
from tests.support.manifests import manifest
from tests.support.teams import cluster_quota, quota, run_from, template_of

TEAM = {"matchLabels": {"team": "a"}}


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_replaced_quota_counts_what_the_old_one_did_and_its_queue_goes_on_waiting(sim, is_watched):
    body = quota(limits=dollars(10) + dollars(100, "Month"))
    sim.api.add(QUOTAS, body)
    submit(sim, "yesterday")
    sim.settle()
    spend(sim, "yesterday", 4)
    sim.settle(after=DAY)
    for name in "done", "live", "queued":
        submit(sim, name)
    sim.settle()
    sim.pod("live").start()
    spend(sim, "done", 3)
    sim.api.remove(PODS, sim.pod("done").name)
    before = status(sim)

    sim.api.remove(QUOTAS, "team")
    if is_watched:
        sim.settle()
    sim.pass_time(5)
    uid = sim.api.add(QUOTAS, body)["metadata"]["uid"]
    if not is_watched:
        sim.restart_operator()
    sim.settle()
    sim.settle(after=60)

    assert admitted(sim) == ["yesterday", "done", "live"] and count(sim) == (3, 5)
    assert status(sim) | {"holds": None} == before | {"holds": None}
    assert all(sim.status(name)["quotas"][-1]["uid"] == uid for name in ("live", "queued"))
    spend(sim, "live", 1)
    assert (admitted(sim)[-1], count(sim)) == ("queued", (4, 5))


def test_a_live_run_is_counted_though_it_does_not_fit_and_its_raise_is_bound(sim):
    sim.running(budget={"costUSD": 5})
    sim.running("child", "run", budget={"costUSD": 2})
    sim.api.add(QUOTAS, quota(limits=dollars(4)))
    assert (ask(sim, 6), count(sim), status(sim)["running"]) == (5, (0, 5), 1)
    spend(sim, "child", 1)
    spend(sim, "run", 2)
    assert count(sim) == (3, 0)


def test_it_selects_by_the_labels_that_a_run_was_admitted_with(sim):
    sim.api.add(TEMPLATES, template_of(manifest(budget={"costUSD": 2}), labels={"team": "a"}))
    sim.api.add(RUNS, run_from("coder", "templated"))
    for name, cost in ("leaver", 3), ("joiner", 4), ("old", 5):
        submit(sim, name, cost, {"team": "b" if name == "joiner" else "a"})
    sim.settle()
    sim.api.change(RUNS, "leaver", {"metadata": {"labels": None}})
    sim.api.change(RUNS, "joiner", {"metadata": {"labels": {"team": "a"}}})
    # As the release before left it.
    sim.api.change(RUNS, "old", {"status": {"labels": None}})
    sim.api.add(QUOTAS, quota(selector=TEAM, limits=dollars(50)))
    sim.settle()
    assert sorted(one["name"] for one in status(sim)["holds"].values()) == ["leaver", "old", "templated"]


@pytest.mark.parametrize(("tier", "is_held"), [("trial", True), ("paid", False)])
def test_a_new_quota_of_the_cluster_suspends_the_live_runs_of_its_namespaces(sim, tier, is_held):
    sim.api.add(NAMESPACES, {"metadata": {"name": "team", "labels": {"tier": tier}}})
    pods = sim.running(), sim.running("child", "run")
    sim.api.add(CLUSTER_QUOTAS, cluster_quota(namespaceSelector={"matchLabels": {"tier": "trial"}}, suspend=True))
    obey(sim)
    assert [bool(pod.state.hold) for pod in pods] == [is_held] * 2


def test_the_first_count_has_a_run_that_the_watch_has_not_brought(sim):
    behind = Operator(sim)
    sim.running(budget={"costUSD": 5})
    spend(sim, "run", 2)
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    behind.watch(QUOTAS)
    while behind.keep_quotas():
        pass
    assert count(sim) == (2, 0)
    sim.settle()
    assert count(sim) == (2, 0)


def test_a_run_that_an_operator_starts_without_having_seen_the_quota_is_counted_then(sim):
    submit(sim, "run")
    behind = Operator(sim)
    [entry] = behind.world.entries.values()
    assert behind.step(entry) == "Admit"
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    sim.operator.watch(QUOTAS)
    while sim.operator.keep_quotas():
        pass
    assert (count(sim), behind.step(entry)) == ((0, 0), "WriteStatus")
    sim.settle()
    assert count(sim) == (0, 5)


def test_a_run_that_was_lost_before_is_assumed_by_the_new_quota_too(sim):
    sim.running(budget={"costUSD": 5}).say(usage=Totals(cost_usd=Decimal(1)))
    sim.settle()
    sim.api.remove(PODS, sim.pod().name, force=True)
    sim.settle()
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    sim.settle()
    assert (count(sim), status(sim)["fullest"]["assumed"]) == ((5, 0), "$4.00")


def test_so_is_a_lost_child_of_a_run_that_has_ended(sim):
    sim.running(budget={"costUSD": 5})
    sim.running("child", "run", budget={"costUSD": 2}).end(final_report=False)
    sim.settle()
    spend(sim, "run", 1)
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    sim.settle()
    assert (count(sim), status(sim)["fullest"]["assumed"]) == ((3, 0), "$2.00")


def test_a_live_run_counts_in_the_day_that_it_started(sim):
    sim.running(budget={"costUSD": 5, "timeout": "100h"})
    sim.settle(after=DAY)
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    sim.settle()
    assert (count(sim), status(sim)["running"]) == ((0, 0), 1)


def test_it_adopts_no_more_runs_than_its_status_can_hold(sim, monkeypatch):
    monkeypatch.setattr(decide, "MAX_RESERVATIONS", 1)
    for name in "ab":
        sim.running(name, budget={"costUSD": 5})
    sim.api.add(QUOTAS, quota(limits=dollars(10)))
    sim.settle()
    assert status(sim)["running"] == 1
