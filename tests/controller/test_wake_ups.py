"""Who is woken when a run changes."""

from unittest.mock import patch

import pytest

from curfew.controller.observe.world import World
from curfew.controller.quotas.known import KnownQuotas
from curfew.kube import QUOTAS, RUNS
from tests.support.teams import quota


def looked_at(sim):
    """The runs that the operator looks at until it rests."""
    with patch.object(World, "look", autospec=True, side_effect=World.look) as look:
        sim.settle()
    return {call.args[1].name for call in look.call_args_list}


@pytest.fixture
def tree(sim):
    sim.running("root", budget={"toolCalls": 9})
    for name in "a", "b":
        sim.running(name, "root", budget={"toolCalls": 2})
    sim.running("stranger")
    return sim


def test_a_parents_own_calls_wake_no_child(tree):
    tree.pod("root").call()
    assert looked_at(tree) == {"root"}


def test_a_childs_spending_wakes_its_parent_and_no_sibling(tree):
    tree.pod("a").call()
    assert looked_at(tree) == {"a", "root"}
    assert tree.status("root")["usage"]["toolCalls"] == 1


def test_a_grant_wakes_only_the_child_that_it_is_for(tree):
    tree.create("c", "root", budget={"toolCalls": 2})
    tree.settle()
    tree.pod("root").obey()
    assert looked_at(tree) == {"root", "c"}
    assert tree.pod("c").can_start


def test_a_live_runs_calls_start_no_round_of_the_quotas(sim):
    sim.api.add(QUOTAS, quota(maxRunning=1))
    sim.running().call()
    assert sim.settle() == ["WriteStatus"]
    sim.pod().call()
    sim.operator.listen()
    assert not sim.operator.is_round_due()


@pytest.mark.parametrize(("changed", "forgotten"), [("root", "a"), ("a", "root")])
def test_the_simulation_fails_when_a_relative_is_not_woken(tree, changed, forgotten):
    world = tree.operator.world
    wake = world._wake
    world._wake = lambda entry: entry.name == forgotten or wake(entry)
    if changed == "root":
        tree.api.remove(RUNS, "root")
    else:
        tree.pod("a").end()
    with pytest.raises(AssertionError, match=f"a wake-up was forgotten: {{'{forgotten}'"):
        tree.settle()


def test_the_simulation_admits_nobody_when_the_quotas_are_not_woken(sim):
    sim.api.add(QUOTAS, quota(maxRunning=1))
    first = sim.running("first")
    sim.create("second")
    sim.settle()
    first.end()
    with patch.object(KnownQuotas, "note", lambda known, uid, facts: facts and known.ended.update({uid: facts})):
        sim.settle()
    assert sim.status("second")["reason"] == "WaitingForQuota"
    sim.settle(after=2)
    assert sim.pod("second").can_start


def test_the_watch_wakes_no_run_with_what_a_write_has_answered_already(sim):
    sim.create()
    sim.operator.watch(RUNS)
    [entry] = sim.operator.world.entries.values()
    assert [sim.operator.step(entry) for _ in range(4)] == ["Admit", "WriteStatus", "LiftGate", None]
    assert looked_at(sim) == set()
