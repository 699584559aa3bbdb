from datetime import timedelta
from unittest.mock import patch

import pytest

from curfew.api.resources.providers import Price
from curfew.api.wire.base import encode
from curfew.api.wire.state import RunWarning
from curfew.kube import PODS, POLICIES, RUNS
from tests.controller.fake_api import START, refusal
from tests.controller.simulation import Operator


def test_a_pod_is_recorded_before_its_gate_is_lifted_and_a_quiet_run_costs_nothing(sim):
    sim.create()
    assert sim.settle() == ["Admit", "WriteStatus", "LiftGate"]
    assert sim.status()["podUID"] == sim.pod().uid
    sim.pod().start()
    assert sim.settle() == ["WriteStatus"]
    assert sim.ending() == ("Running", None, "Unknown")
    assert sim.operator.wake_at["run"] == START + timedelta(minutes=10)
    assert sim.settle(after=500) == []


def test_a_pod_that_a_dead_operator_left_is_adopted_with_the_limits_it_was_made_with(sim):
    sim.create()
    sim.operator.watch(RUNS)
    assert sim.operator.step(*sim.operator.world.entries.values()) == "Admit"
    sim.api.add(POLICIES, {"metadata": {"name": "later"}, "spec": {"max": {"budget": {"timeout": "1m"}}}})
    sim.restart_operator()
    assert sim.settle() == ["WriteStatus", "LiftGate"]
    assert (len(sim.pods()), sim.status()["budget"]["timeout"]) == (1, "10m")


def test_a_second_pod_from_an_operator_that_was_behind_never_starts(sim):
    sim.create()
    behind = Operator(sim)
    sim.settle()
    first = sim.pod().start()
    first.end()
    sim.settle()
    sim.api.remove(PODS, first.name)
    [entry] = behind.world.entries.values()
    assert [behind.step(entry) for _ in range(4)] == ["Admit", "WriteStatus", "DeletePod", None]
    assert sim.api.objects[PODS] == {} and sim.ending() == ("Succeeded", "Completed", "True")


def test_a_pod_that_the_watch_has_not_brought_yet_is_not_taken_for_lost(sim):
    sim.create()
    behind = Operator(sim)
    sim.settle()
    behind.watch(RUNS)
    [entry] = behind.world.entries.values()
    assert [behind.step(entry), behind.step(entry)] == ["Read", None]


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (refusal(403, 'pods "x" is forbidden: exceeded quota: team'), "QuotaExceeded"),
        (refusal(403, 'User "curfew" cannot create resource "pods"'), "PodNotCreated"),
        (refusal(500, "failed calling webhook"), "PodNotCreated"),
    ],
)
def test_a_refusal_that_may_pass_waits_and_says_so(sim, error, reason):
    sim.api.pod_refusal = error
    sim.create()
    sim.settle()
    assert (sim.status()["phase"], sim.status()["reason"], sim.status()["message"]) == ("Pending", reason, str(error))
    sim.api.pod_refusal = None
    assert "LiftGate" in sim.until_woken()


def test_a_run_that_never_gets_its_quota_ends_at_its_deadline_with_that_cause(sim):
    sim.api.pod_refusal = refusal(403, "exceeded quota: team")
    sim.create()
    sim.settle()
    sim.settle(after=600)
    assert sim.ending() == ("Stopped", "DeadlineExceeded", "True")
    assert sim.status()["message"].endswith("the agent never started (QuotaExceeded: exceeded quota: team)")


def test_a_pod_that_is_forbidden_for_good_is_rejected(sim):
    sim.api.pod_refusal = refusal(403, 'violates PodSecurity "restricted"')
    sim.create()
    sim.settle()
    assert sim.ending() == ("Failed", "Rejected", "True") and "PodSecurity" in sim.status()["message"]


def test_a_run_whose_time_passed_with_no_operator_gets_no_pod(sim):
    sim.create()
    sim.settle(after=601)
    assert sim.ending() == ("Stopped", "DeadlineExceeded", "True") and sim.pods() == []


def test_queueing_comes_off_the_pods_own_deadline(sim):
    sim.create()
    sim.settle()
    assert sim.pod().raw["spec"]["activeDeadlineSeconds"] == 602
    sim.pass_time(100)
    sim.pod().bind()
    sim.settle()
    assert sim.pod().raw["spec"]["activeDeadlineSeconds"] == 502


def test_a_ttl_counts_from_the_end(sim):
    pod = sim.running(ttlAfterFinished="1h")
    sim.pass_time(60)
    pod.end()
    sim.settle()
    assert sim.until_woken() == ["DeleteRun"]
    assert sim.api.now == START + timedelta(minutes=61)


@pytest.mark.parametrize(("ttl", "minutes"), [("0s", 5), ("1h", 60)])
def test_a_short_ttl_leaves_the_archive_time_to_restart(sim, ttl, minutes):
    sim.config.keep_finished_runs = 300
    sim.restart_operator()
    sim.running(ttlAfterFinished=ttl).end()
    assert "DeleteRun" not in sim.settle()
    assert sim.until_woken() == ["DeleteRun"]
    assert sim.api.now == START + timedelta(minutes=minutes)


def test_a_bug_in_building_the_pod_is_called_curfews_own_and_the_run_still_ends(sim, caplog):
    with patch("curfew.controller.admission.build_pod", side_effect=KeyError("name")):
        sim.create()
        sim.settle()
        assert sim.status()["reason"] == "OperatorFailed" and "a bug in Curfew" in sim.status()["message"]
        assert "KeyError: 'name'" in caplog.text
        sim.settle(after=600)
    assert sim.ending() == ("Stopped", "DeadlineExceeded", "True")


def test_the_clusters_prices_reach_the_plan(sim):
    price = {"model": "in-house-*", "inputUSDPerMillionTokens": 0.5, "outputUSDPerMillionTokens": 2}
    sim.config.prices = [Price.model_validate(price)]
    [planned] = sim.running().plan.cluster_prices
    assert (planned.model, planned.input_usd_per_million_tokens) == ("in-house-*", 0.5)


def test_each_warning_of_a_gateway_is_one_event_whoever_hears_it(sim):
    pod, warnings = sim.running(), [RunWarning(reason="Unpriced", message=model) for model in "ab"]
    sim.events()
    for heard in warnings[:1], warnings, warnings[:1], warnings:
        pod.say(warnings=heard)
        sim.restart_operator()
        sim.settle()
    assert sim.events() == [("Warning", "Unpriced", "a"), ("Warning", "Unpriced", "b")]


def test_a_pods_plan_refuses_other_endpoints_in_the_words_of_every_release(sim):
    plan = sim.running(modelProviders=[{"name": "openai", "api": "OpenAI"}]).plan
    assert b'"refusesOtherEndpoints":true' in encode(plan.providers)
