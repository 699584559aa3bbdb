"""A parent's books where its views of its pod and its children are odd or behind."""

from dataclasses import replace as with_facts
from decimal import Decimal

import pytest
from msgspec.structs import replace

from curfew.api.codes import Phase, Reason
from curfew.api.resources.status import Usage
from curfew.api.wire.amounts import Amount, Ceilings
from curfew.api.wire.orders import EditedLimits
from curfew.api.wire.state import Cause
from curfew.controller.facts import FinalCost
from curfew.controller.pod.annotations import ChildBudgets
from curfew.controller.tree.child_budgets import final_cost, is_open, needs_larger_claim, write
from tests.controller.fake_api import START


def calls(count):
    return Amount(tool_calls=count)


def with_pod(facts, **fields):
    return with_facts(facts, pod=replace(facts.pod, **fields))


def with_books(facts, books):
    return with_pod(facts, notes=replace(facts.pod.notes, children=books))


def with_child(parent, **fields):
    [(uid, child)] = parent.children.items()
    return with_facts(parent, children={uid: replace(child, **fields)})


@pytest.fixture
def claiming(sim):
    """A parent of 10 calls, whose gateway has just granted the claim of a child for 3."""
    root = sim.running("root", budget={"toolCalls": 10})
    sim.create("child", "root", budget={"toolCalls": 3})
    sim.settle()
    root.obey()
    sim.operator.listen()
    assert write(sim.facts("root")).notes.children.let_start
    return sim.facts("root")


def test_nothing_is_written_on_a_pod_that_is_gone_or_locked(claiming):
    assert write(with_pod(claiming, gone=True)) is None
    assert write(with_facts(claiming, pod=None)) is write(with_facts(claiming, pod_is_locked=True)) is None


def test_any_one_sign_of_its_end_closes_a_parent(claiming):
    run, state, cause = claiming.run, claiming.polled, Cause(reason=Reason.IDLE, message="", time=START)
    ending = [
        with_facts(claiming, pod=None),
        with_pod(claiming, ended=True),
        with_pod(claiming, notes=replace(claiming.pod.notes, stop="")),
        with_facts(claiming, polled=replace(state, cause=cause)),
        with_facts(claiming, polled=replace(state, closed_at=START)),
        with_facts(claiming, run=replace(run, status=run.status.model_copy(update={"phase": Phase.STOPPING}))),
    ]
    assert is_open(claiming) and not any(map(is_open, ending))


@pytest.mark.parametrize(("spent", "is_let_start"), [(7, True), (8, False)])
def test_a_grant_is_checked_against_what_earlier_children_spent_and_that_counts_once(claiming, spent, is_let_start):
    status = claiming.run.status.model_copy(update={"usage": Usage(tool_calls=spent)})
    parent = with_facts(claiming, run=replace(claiming.run, status=status))
    assert bool(write(with_books(parent, replace(claiming.child_budgets, spent=calls(spent))))) is is_let_start


def test_the_oldest_child_claims_first_and_one_that_is_over_or_unasked_for_not_at_all(claiming):
    [child], newer = claiming.children.values(), START.replace(year=START.year + 1)
    children = {
        "1": replace(child, created=newer, name="a"),
        "2": replace(child, name="b"),
        "3": replace(child, is_pending=False),
        "4": replace(child, request=7),
    }
    parent = with_facts(with_books(claiming, ChildBudgets()), children=children)
    assert list(write(parent).notes.children.claims) == ["2", "1"]


def test_what_is_assumed_and_estimated_of_lost_children_adds_up(claiming):
    [uid], dollar = claiming.children, Amount(cost_usd=Decimal(1))
    books = ChildBudgets(claims={uid: dollar}, let_start=[uid], spent=dollar, assumed=dollar, estimated_usd=Decimal(1))
    lost = with_child(with_books(claiming, books), final_cost=FinalCost(Amount(), is_proven=False))
    after = write(lost).notes.children
    assert (after.assumed.cost_usd, after.estimated_usd) == (2, 2)


@pytest.mark.parametrize(
    ("last_edit", "generation", "is_pending", "claim"),
    [(None, 2, False, 6), (None, 2, True, 5), (3, 2, True, 6), (3, 3, False, 3), (3, None, False, 6)],
    ids=["never raised", "a raise", "a view that is behind", "a raise that was refused", "no annotation"],
)
def test_a_claim_follows_only_the_childs_newest_edit(claiming, last_edit, generation, is_pending, claim):
    [(uid, child)] = claiming.children.items()
    books = ChildBudgets(claims={uid: calls(6)}, let_start=[uid], edits={uid: last_edit} if last_edit else {})
    pending = EditedLimits(generation=2, timeout=1, ceilings=Ceilings(tool_calls=5)) if is_pending else None
    edits = generation and replace(child.edits, generation=generation, pending=pending)
    step = write(with_child(with_books(claiming, books), edits=edits))
    assert (step.notes.children if step else books).claims[uid] == calls(claim)


def test_a_run_with_no_parent_needs_no_claim(claiming):
    assert not needs_larger_claim(claiming, Ceilings(tool_calls=99))


def test_a_final_report_is_proof_only_if_the_pods_last_view_was_seen(claiming):
    books = ChildBudgets(claims={"a": calls(2)}, let_start=["a", "one without a claim"], assumed=calls(1))
    reported = with_facts(with_books(claiming, books), polled=replace(claiming.polled, final=True))
    proven = FinalCost(calls(2), is_proven=True, assumed=calls(3))
    for view in {"gone": True}, {"ended": True, "vanished": True}, {"gone": True, "node": None}:
        assert final_cost(with_pod(reported, **view)) == proven
    assert final_cost(with_pod(reported, gone=True, vanished=True)) == FinalCost(Amount(), False, calls(1))
