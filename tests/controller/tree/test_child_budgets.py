import json
from dataclasses import replace
from decimal import Decimal
from uuid import uuid4

from msgspec import structs

from curfew.api.wire.amounts import Amount
from curfew.api.wire.base import encode
from curfew.api.wire.orders import CHILDREN_ANNOTATION
from curfew.api.wire.state import Totals
from curfew.controller.pod.annotations import ChildBudgets
from curfew.controller.tree import child_budgets
from curfew.kube import PODS, RUNS
from curfew.rules.run.trees import TOO_DEEP


def calls(count):
    return {"budget": {"toolCalls": count}}


def books(pod):
    return json.loads(pod.annotations[CHILDREN_ANNOTATION])


def spent(pod):
    return books(pod).get("spent", {}).get("toolCalls", 0)


def said(sim):
    return sim.status("child")["reason"], sim.status("child")["message"]


def test_a_child_starts_only_on_its_parents_grant(sim):
    root = sim.running("root", **calls(5))
    sim.create("child", "root", **calls(3))
    sim.settle()
    assert said(sim) == ("WaitingForGrant", "the parent root has not yet granted this run's budget")
    assert not sim.pod("child").can_start
    root.obey()
    sim.settle()
    assert sim.pod("child").can_start


def test_a_child_waits_for_room_that_may_come_back_and_is_rejected_for_what_is_spent(sim):
    root = sim.running("root", **calls(5))
    sim.running("sibling", "root", **calls(3))
    sim.create("child", "root", **calls(3))
    sim.settle()
    root.obey()
    sim.settle()
    assert said(sim) == ("WaitingForGrant", "3 of the parent's budget.toolCalls is needed, and is reserved for others")
    for _ in range(2):
        root.call()
    sim.pod("sibling").call()
    sim.pod("sibling").end()
    sim.settle()
    root.obey()
    sim.settle()
    assert said(sim)[0] == "Rejected" and "can never fit" in said(sim)[1]


def test_a_child_says_what_its_parent_still_lacks(sim):
    sim.create("child", "root")
    sim.settle()
    assert said(sim) == ("WaitingForParent", "the parent root does not exist yet")
    sim.create("root", "nobody")
    sim.settle(after=60)
    assert said(sim) == ("WaitingForParent", "the parent root has no pod yet")


def test_a_cycle_is_named_once_round_and_a_tree_has_only_so_many_levels(sim):
    sim.running("root")
    sim.running("child", "root")
    child = sim.facts("child")

    def ending(*lineage):
        return child_budgets.ending_from_above(replace(child, parent=structs.replace(child.parent, lineage=lineage)))

    assert ending("root", "child", "root", "child") == (
        "Rejected",
        "spec.parentRef: makes a cycle: child -> root -> child",
    )
    assert (ending(*"1234567"), ending(*"12345678")) == (None, ("Rejected", TOO_DEEP))
    assert ending(*"12121212") is None, "a cycle above is rejected where it is"


def test_under_a_parent_with_no_counted_limit_a_child_needs_no_verdict_and_is_still_counted(sim):
    sim.is_port_open = False
    root = sim.running("root")
    child = sim.running("child", "root")
    child.call()
    child.end()
    root.end()
    sim.settle()
    assert sim.status("root")["usage"]["toolCalls"] == 1


def test_a_child_that_never_started_costs_nothing_though_it_vanished_unseen(sim):
    root = sim.running("root", **calls(5))
    sim.create("child", "root", **calls(3))
    sim.settle()
    sim.api.remove(RUNS, "child"), sim.api.remove(PODS, sim.pod("child").name)
    sim.restart_operator()
    sim.settle()
    assert books(root) == {}


def test_a_child_that_started_and_vanished_unseen_costs_its_whole_claim(sim):
    root = sim.running("root", **calls(5))
    child = sim.running("child", "root", **calls(3))
    sim.api.remove(RUNS, "child"), sim.api.remove(PODS, child.name, force=True)
    sim.restart_operator()
    sim.settle()
    assert spent(root) == 3 and "claims" not in books(root)


def test_a_child_answers_in_full_for_its_own_children_that_still_run(sim):
    root = sim.running("root", **calls(10))
    child = sim.running("child", "root", **calls(8))
    sim.running("leaf", "child", **calls(4))
    child.call()
    child.end()
    sim.settle()
    assert spent(root) == 1 + 4


def test_a_finished_parent_counts_what_its_children_spent_while_they_were_being_stopped(sim):
    root = sim.running("root", **calls(10))
    child = sim.running("child", "root", **calls(8))
    root.end()
    sim.settle()
    child.call()
    child.end(143)
    sim.settle()
    assert (sim.status("root")["phase"], sim.status("root")["usage"]["toolCalls"]) == ("Succeeded", 1)


def test_children_beyond_the_cap_on_claims_wait_their_turn(sim, monkeypatch):
    monkeypatch.setattr(child_budgets, "MAX_CLAIMS", 1)
    sim.running("root")
    first = sim.running("first", "root")
    sim.create("second", "root")
    sim.settle()
    assert not sim.pod("second").can_start
    first.end()
    sim.settle()
    assert sim.pod("second").can_start


def test_the_most_claims_fit_in_a_pods_annotations():
    claim = Amount(tool_calls=10**15, tokens=10**15, cost_usd=Decimal("999999999.123456789"))
    uids = [str(uuid4()) for _ in range(child_budgets.MAX_CLAIMS)]
    full = ChildBudgets(claims=dict.fromkeys(uids, claim), names=dict.fromkeys(uids, "n" * 63), let_start=uids)
    assert len(encode(full)) < 200 * 1024


def test_a_parents_estimate_includes_its_childrens_and_what_a_lost_one_is_assumed_to_have_spent(sim):
    sim.running("root", budget={"costUSD": 10})
    known, lost = (sim.running(name, "root", budget={"costUSD": 3}) for name in ("known", "lost"))
    known.say(usage=Totals(cost_usd=Decimal(2), estimated_cost_usd=Decimal("0.5")))
    lost.say(usage=Totals(cost_usd=Decimal(1)))
    sim.settle()
    assert sim.status("root")["usage"]["estimatedCostUSD"] == 0.5
    known.end()
    lost.end(final_report=False)
    sim.settle()
    usage = sim.status("root")["usage"]
    assert (usage["costUSD"], usage["estimatedCostUSD"]) == (5, 2.5)
