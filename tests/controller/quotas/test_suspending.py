"""`suspend` on a quota: what it holds, who cannot undo it, and what lifting it gives back."""

import pytest

from curfew.api.wire.orders import HOLD_ANNOTATION
from curfew.api.wire.state import Tallies
from curfew.kube import CLUSTER_QUOTAS, PODS, QUOTAS, RUNS
from tests.controller.quotas.kit import admitted, ask, dollars, obey, submit
from tests.controller.simulation import Operator
from tests.support.teams import cluster_quota, quota

SUSPENDED = "AgentRunQuota team is suspended"


def suspend(sim, value=True):
    sim.api.change(QUOTAS, "team", {"spec": {"suspend": value}})
    obey(sim)


def hold(sim, text, resource=RUNS, name="run"):
    sim.api.change(resource, name, {"metadata": {"annotations": {HOLD_ANNOTATION: text}}})
    obey(sim)


def can_spend(pod):
    before = pod.state.usage.tool_calls
    pod.call()
    return pod.state.usage.tool_calls > before


def why(sim, name="run"):
    return sim.status(name).get("reason"), sim.status(name).get("message")


@pytest.fixture
def run(sim):
    sim.api.add(QUOTAS, quota(limits=dollars(20), whenFull="Reject"))
    return sim.running(budget={"timeout": "1h", "maxTimeout": "2h", "costUSD": 5})


def test_it_holds_a_whole_tree_and_no_other_run_until_it_is_lifted(sim):
    sim.api.add(
        CLUSTER_QUOTAS, cluster_quota(selector={"matchExpressions": [{"key": "x", "operator": "DoesNotExist"}]})
    )
    submit(sim, "stranger", labels={"x": ""})
    tree = [sim.running("root"), sim.running("child", "root"), sim.running("grandchild", "child")]
    stranger = sim.pod("stranger").start()

    sim.api.change(CLUSTER_QUOTAS, "all", {"spec": {"suspend": True}})
    obey(sim)
    sim.restart_operator()
    obey(sim)
    assert not any(map(can_spend, tree)) and can_spend(stranger)
    assert {why(sim, pod.plan.run) for pod in tree} == {("Suspended", "ClusterAgentRunQuota all is suspended")}

    sim.api.change(CLUSTER_QUOTAS, "all", {"spec": {"suspend": False}})
    obey(sim)
    assert all(map(can_spend, tree)) and {why(sim, pod.plan.run) for pod in tree} == {(None, None)}


def test_runs_and_children_wait_and_are_not_rejected(sim, run):
    suspend(sim)
    submit(sim, "new")
    submit(sim, "too-much-now", 20)
    sim.create("child", "run", budget={"costUSD": 1})
    obey(sim)
    assert not sim.pod("child").can_start and admitted(sim) == ["run", "child"]
    assert {why(sim, name) for name in ("new", "too-much-now", "child")} == {("WaitingForQuota", SUSPENDED)}
    suspend(sim, False)
    assert sim.pod("child").can_start and sim.pod("new").can_start
    assert HOLD_ANNOTATION not in sim.pod("child").annotations


def test_a_successor_waits(sim):
    sim.api.add(QUOTAS, quota())
    pod = sim.running(workspace={}, resumeAfterDisruption=1)
    suspend(sim)
    pod.evict()
    sim.settle()
    pod.end(143)
    sim.settle()
    successor = sim.status()["resumedBy"]["name"]
    assert (admitted(sim), why(sim, successor)) == (["run"], ("WaitingForQuota", SUSPENDED))
    suspend(sim, False)
    assert sim.pod(successor).can_start


def test_only_time_can_be_added_meanwhile(sim, run):
    sim.running("child", "run", budget={"costUSD": 1})
    suspend(sim)
    assert (ask(sim, 2, "child"), ask(sim, 6)) == (1, 5)
    assert f"only the timeout can be raised while {SUSPENDED}" in sim.events()[-1][2]
    sim.api.change(RUNS, "run", {"spec": {"budget": {"timeout": "2h"}}})
    assert (ask(sim, 4), sim.status()["deadline"]) == (4, "2030-01-01T02:00:00Z")


def test_a_member_cannot_undo_it(sim, run):
    hold(sim, "mine")
    suspend(sim)
    for text in None, "", SUSPENDED, None:
        hold(sim, text)
        assert not can_spend(run) and why(sim) == ("Suspended", SUSPENDED)
    suspend(sim, False)
    assert can_spend(run)


@pytest.mark.parametrize("resource", [RUNS, PODS], ids=["on the run", "on the pod"])
@pytest.mark.parametrize("is_before", [True, False], ids=["before", "meanwhile"])
def test_a_persons_hold_outlasts_it(sim, run, resource, is_before):
    name = run.name if resource is PODS else "run"
    steps = [lambda: hold(sim, "mine", resource, name), lambda: suspend(sim)]
    for step in steps if is_before else reversed(steps):
        step()
    suspend(sim, False)
    assert not can_spend(run) and run.annotations[HOLD_ANNOTATION] == "mine"
    hold(sim, None, resource, name)
    assert can_spend(run)


def test_the_status_names_the_hold_that_is_left(sim, run):
    suspend(sim)
    hold(sim, "mine")
    run.say(tallies=Tallies())
    suspend(sim, False)
    assert why(sim) == ("Held", "curfew.dev/hold is set: mine")


def test_it_is_told_in_one_event_and_its_end_in_another(sim, run):
    run.say(tallies=Tallies())
    sim.events()
    suspend(sim)
    suspend(sim, False)
    assert [event[1:] for event in sim.events()] == [("Held", SUSPENDED), ("Resumed", "the run is no longer held")]


def test_it_lasts_while_any_of_a_runs_quotas_is_suspended(sim, run):
    suspend(sim)
    sim.api.add(CLUSTER_QUOTAS, cluster_quota(suspend=True))
    suspend(sim, False)
    assert not can_spend(run) and why(sim) == ("Suspended", "ClusterAgentRunQuota all is suspended")


@pytest.mark.parametrize("is_suspended", [True, False])
def test_an_operator_that_is_behind_undoes_nothing(sim, run, is_suspended):
    suspend(sim, not is_suspended)
    behind = Operator(sim)
    suspend(sim, is_suspended)
    for resource in RUNS, PODS:
        behind.watch(resource)
    for entry in behind.world.entries.values():
        behind.step(entry)
    assert (HOLD_ANNOTATION in run.annotations) == is_suspended


def test_replacing_the_quota_lets_nothing_through_and_deleting_it_lifts_it(sim, run):
    suspend(sim)
    first_version = len(sim.api.history[PODS])
    sim.api.remove(QUOTAS, "team")
    sim.settle()
    sim.api.add(QUOTAS, quota(suspend=True))
    sim.settle()
    assert all(HOLD_ANNOTATION in pod["metadata"]["annotations"] for pod, _ in sim.api.history[PODS][first_version:])

    # As if the operator had died before it wrote the new quota into the status.
    sim.api.change(RUNS, "run", {"status": {"quotas": sim.status()["quotas"][:1]}})
    sim.api.remove(QUOTAS, "team")
    sim.restart_operator()
    obey(sim)
    assert not can_spend(run)
    sim.pass_time(10)
    obey(sim)
    assert can_spend(run)
