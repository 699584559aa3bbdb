"""Edits of a live run's budget, and holds."""

import dataclasses
import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from curfew.api.codes import Reason
from curfew.api.wire.orders import BUDGET_ANNOTATION, HOLD_ANNOTATION
from curfew.api.wire.state import Cause, Tallies
from curfew.controller import edits
from curfew.controller.pod.annotations import GATE, AskedLimits
from curfew.controller.steps import JudgeEdit
from curfew.kube import PODS, POLICIES, QUOTAS, RUNS, TEMPLATES
from tests.controller.fake_api import START, stamp
from tests.controller.simulation import Operator, simulation
from tests.support.client import has
from tests.support.manifests import manifest
from tests.support.teams import policy, quota, run_from, template_of

PENDING = {"status": "Unknown", "reason": "Pending", "message": "the edit has not reached the gateway yet"}


def edit(sim, name="run", **budget):
    sim.api.change(RUNS, name, {"spec": {"budget": budget}})
    for _ in range(3):
        sim.settle()
        for pod in sim.pods():
            pod.obey()
    sim.settle()
    return condition(sim, "BudgetInForce", name)


def condition(sim, kind, name="run"):
    return next((one for one in sim.status(name)["conditions"] if one["type"] == kind), {})


def hold(sim, text, resource=RUNS, name="run"):
    sim.api.change(resource, name, {"metadata": {"annotations": {HOLD_ANNOTATION: text}}})
    sim.settle()


def test_a_raise_is_shown_once_the_gateway_has_it_and_moves_the_deadline(sim):
    pod = sim.running(budget={"costUSD": 5, "maxTimeout": "1h"})
    assert pod.raw["spec"]["activeDeadlineSeconds"] == 3602 and not condition(sim, "BudgetInForce")
    sim.events()
    sim.api.change(RUNS, "run", {"spec": {"budget": {"costUSD": 7.5, "timeout": "30m"}}})
    sim.settle()
    assert has(condition(sim, "BudgetInForce"), **PENDING) and sim.status()["budget"]["costUSD"] == 5

    pod.obey()
    sim.restart_operator()
    sim.settle(after=1000)
    assert has(sim.status()["budget"], costUSD=7.5, timeout="30m", maxTimeout="1h")
    assert has(condition(sim, "BudgetInForce"), status="True", reason="InForce") and sim.status()["phase"] == "Running"
    assert ("Normal", "BudgetChanged", "budget.costUSD is now $7.50; it was $5.00") in sim.events()
    sim.until_woken()
    assert has(sim.status(), reason="DeadlineExceeded", message="the run's timeout of 30m (budget.timeout) is over")


@pytest.mark.parametrize(
    ("budget", "why"),
    [
        (
            {"costUSD": 11, "tokens": 50},
            "spec.budget.costUSD: $11.00 is over the maximum of $10.00 set by AgentRunPolicy team",
        ),
        ({"timeout": "11m"}, "spec.budget.timeout: 11m is over the run's maxTimeout of 10m"),
        ({"timeout": "1m"}, "longer than the wrapUp of 1m"),
        ({"tokens": 101}, "does not fit in AgentRunQuota team: it has 100 tokens left"),
    ],
)
def test_a_refused_edit_changes_nothing_and_says_why_once(sim, budget, why):
    sim.api.add(POLICIES, policy(max={"budget": {"costUSD": 10}}))
    sim.api.add(QUOTAS, quota(limits=[{"period": "Day", "tokens": 100}]))
    sim.running(budget={"costUSD": 5, "tokens": 100, "wrapUp": "1m"})
    before, _ = sim.status()["budget"], sim.events()

    assert has(verdict := edit(sim, **budget), status="False", reason="Refused") and why in verdict["message"]
    assert sim.status()["budget"] == before and "limits" not in json.loads(sim.pod().annotations[BUDGET_ANNOTATION])
    assert sim.events() == [("Warning", "EditRefused", verdict["message"])]
    assert edit(sim, costUSD=4, tokens=100, timeout="10m")["status"] == "True"


def test_lowering_needs_no_policys_consent_and_removing_a_limit_leaves_it(sim):
    sim.running(budget={"costUSD": 50, "tokens": 100})
    sim.api.add(POLICIES, policy(max={"budget": {"costUSD": 10}}))
    assert edit(sim, costUSD=20, tokens=None, toolCalls=5)["status"] == "True"
    assert has(sim.status()["budget"], costUSD=20, tokens=100, toolCalls=5)
    assert edit(sim, toolCalls=6)["status"] == "True", "the dollars over the policy's maximum are not raised"


def test_the_pod_notes_each_spec_that_was_accepted_even_one_that_changes_no_limit(sim):
    sim.running(budget={"costUSD": 5, "tokens": 100})
    for change in {"costUSD": 6}, {"tokens": None, "timeout": None}:
        sim.api.change(RUNS, "run", {"spec": {"budget": change}})
        assert sim.settle().count("JudgeEdit") == 1 and edit(sim)["status"] == "True"
        assert sim.facts().pod.notes.budget.accepted == sim.facts().run.asked
    assert has(sim.status()["budget"], costUSD=6, tokens=100, timeout="10m")


def test_an_edit_is_pending_and_unjudged_until_its_pod_can_take_it(sim):
    sim.running("root")
    sim.running("run", "root")
    sim.api.change(RUNS, "run", {"spec": {"budget": {"costUSD": 6}}})
    sim.operator.watch(RUNS)
    facts = sim.facts()
    assert edits.next_step(facts) == JudgeEdit()
    assert edits.with_edits(facts.run.status, facts).condition("BudgetInForce").reason == "Pending"
    for change in (
        {"pod_is_locked": True},
        {"pod": replace(facts.pod, limits=None)},
        {"pod": replace(facts.pod, gates=(GATE,))},
        {"parent": replace(facts.parent, limits=None)},
    ):
        assert edits.next_step(dataclasses.replace(facts, **change)) is None, change


@pytest.mark.parametrize(("generation", "asked"), [(1, AskedLimits(tokens=5)), (2, AskedLimits())])
def test_a_spec_that_is_new_or_asks_for_nothing_is_no_edit_though_the_annotation_is_lost(sim, generation, asked):
    pod = sim.running()
    sim.api.change(PODS, pod.name, {"metadata": {"annotations": {BUDGET_ANNOTATION: None}}})
    sim.settle()
    run = replace(sim.facts().run, generation=generation, asked=asked)
    assert edits.next_step(dataclasses.replace(sim.facts(), run=run)) is None


@pytest.mark.parametrize(
    ("budget", "most", "why"),
    [({"maxTimeout": "5m"}, {}, "must be at least 10m"), ({"maxTimeout": "2h"}, {"timeout": "1h"}, "over the maximum")],
)
def test_max_timeout_lies_between_the_timeout_and_the_policys_maximum(sim, budget, most, why):
    sim.api.add(POLICIES, policy(max={"budget": most}))
    sim.create(budget=budget)
    sim.settle()
    assert sim.status()["reason"] == "Rejected" and why in sim.status()["message"]


def test_a_templates_user_stays_within_it_unless_someone_lets_the_run_exceed_it(sim):
    sim.api.add(TEMPLATES, template_of(manifest(budget={"costUSD": 5})))
    sim.api.add(RUNS, run_from("coder", budget={"costUSD": 2}))
    sim.api.add(RUNS, run_from("coder", "long", budget={"maxTimeout": "1h"}))
    sim.settle()
    sim.pod().start()
    assert "not within the 10m" in sim.status("long")["message"]
    assert edit(sim, costUSD=5)["status"] == "True"
    assert "not within the $5.00 of AgentRunTemplate coder" in edit(sim, costUSD=6)["message"]
    sim.api.change(RUNS, "run", {"spec": {"templateRef": {"exceedBudget": True}}})
    assert (edit(sim)["status"], sim.status()["budget"]["costUSD"]) == ("True", 6)


def test_a_childs_raise_comes_out_of_its_parents_remainder(sim):
    parent = sim.running(budget={"toolCalls": 10, "maxTimeout": "1h"})
    sim.running("a", "run", budget={"toolCalls": 3, "maxTimeout": "1h"})
    sim.running("b", "run", budget={"toolCalls": 3})

    assert "is reserved for others" in edit(sim, "a", toolCalls=8)["message"]
    assert "can never fit" in edit(sim, "a", toolCalls=11)["message"]
    assert parent.reserved_for_children == 6
    assert edit(sim, "a", toolCalls=7)["status"] == edit(sim, "a", toolCalls=1)["status"] == "True"
    assert parent.reserved_for_children == 10, "it may have spent them before it was lowered"
    assert "would outlast the parent run" in edit(sim, "a", timeout="20m")["message"]
    why = "spec.budget: a new limit cannot be added while the run has children, which would not obey it"
    assert edit(sim, tokens=5)["message"] == f"the edit changed nothing: {why}"
    assert edit(sim, tokens=None, timeout="30m")["status"] == edit(sim, "a", timeout="30m")["status"] == "True"


STEP = st.tuples(st.sampled_from(["edit", "obey", "runs", "pods", "listen", "step", "step", "step"]), st.integers(0, 9))


@settings(max_examples=20)
@given(st.lists(STEP, min_size=40, max_size=120))
def test_two_operators_that_are_behind_never_order_more_for_children_than_their_parent_holds(steps):
    with simulation() as sim:
        parent = sim.running(budget={"toolCalls": 10})
        children = [sim.running(name, "run", budget={"toolCalls": 2}) for name in "ab"]
        operators = [sim.operator, Operator(sim)]
        for step, pick in steps:
            operator = operators[pick % 2]
            if step == "edit":
                sim.api.change(RUNS, "ab"[pick % 2], {"spec": {"budget": {"toolCalls": pick + 1}}})
                operator.watch(RUNS)
            elif step == "obey":
                parent.obey()
            elif step == "step":
                for entry in list(operator.world.entries.values()):
                    operator.step(entry)
            else:
                operator.listen() if step == "listen" else operator.watch(RUNS if step == "runs" else PODS)
            orders = (json.loads(child.annotations[BUDGET_ANNOTATION]).get("most") for child in children)
            assert sum(most["toolCalls"] if most else 2 for most in orders) <= parent.reserved_for_children <= 10


def test_a_hold_is_on_the_pod_before_it_starts_and_one_put_there_by_hand_is_left(sim):
    sim.create()
    hold(sim, "review")
    ungated = next(pod for pod, _ in sim.api.history[PODS] if not pod["spec"].get("schedulingGates"))
    assert ungated["metadata"]["annotations"][HOLD_ANNOTATION] == "review"
    hold(sim, None)
    assert HOLD_ANNOTATION not in sim.pod().annotations
    hold(sim, "by hand", PODS, sim.pod().name)
    assert sim.pod().annotations[HOLD_ANNOTATION] == "by hand"


def test_a_held_run_shows_it_and_its_deadline_says_what_it_was_held_for(sim):
    pod, _ = sim.running(), sim.events()
    held = Cause(reason=Reason.COST_EXHAUSTED, message="the money is spent", time=sim.api.now)
    for state in held, None, held:
        pod.say(hold=state, near_limits=["nearly"], tallies=Tallies())
        sim.settle()
    assert has(sim.status(), phase="Running", reason="Held", message="the money is spent")
    assert has(condition(sim, "Held"), status="True", reason="CostExhausted")
    assert [reason for _, reason, _ in sim.events()] == ["Held", "Resumed", "Held"]

    sim.until_woken()
    assert sim.status()["message"].endswith("is over, while it was held because the money is spent")
    assert (condition(sim, "Held")["status"], condition(sim, "NearLimit")["status"]) == ("False", "True")


def test_a_run_whose_pod_lost_its_budget_annotation_can_still_be_edited(sim):
    pod = sim.running(budget={"costUSD": 5})
    sim.api.change(PODS, pod.name, {"metadata": {"annotations": {BUDGET_ANNOTATION: None}}})
    assert edit(sim, costUSD=6)["status"] == "True" and sim.status()["budget"]["costUSD"] == 6


def test_a_timeout_cut_to_the_past_is_the_reason_though_the_gateway_hears_the_stop_first(sim):
    pod = sim.running(budget={"timeout": "10m"})
    sim.settle(after=60)
    sim.api.change(RUNS, "run", {"spec": {"budget": {"timeout": "30s"}}})
    sim.settle()
    sim.settle(after=3)
    pod.end(143)
    sim.settle()
    assert has(sim.status(), phase="Stopped", reason="DeadlineExceeded", deadline=stamp(START + timedelta(seconds=30)))
