"""The controller makes a run for each request of a gateway's, whatever that gateway says and whoever dies."""

from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curfew.api.codes import Phase
from curfew.api.wire.state import Grant, Verdict
from curfew.api.wire.sub_agents import REQUEST_ANNOTATION, SubAgentOutcome
from curfew.kube import CLUSTER_TEMPLATES, PODS, RUNS, TEMPLATES
from tests.controller.fake_api import refusal
from tests.controller.pods import container, environment
from tests.controller.simulation import Operator, simulation
from tests.controller.test_any_order import move_operator
from tests.support.manifests import manifest
from tests.support.teams import cluster_template, team, template_of


def parent_of(sim, budget=None, **helper):
    sim.api.add(TEMPLATES, template_of(manifest(**{"budget": {"toolCalls": 4}, **helper}), "helper"))
    return sim.running("root", toolServers=[team("helper")], budget=budget or {"toolCalls": 10})


def made(sim):
    """All that ever were, as (name, UID)."""
    found = (run["metadata"] for run, _ in sim.api.history[RUNS])
    return list(dict.fromkeys((one["name"], one["uid"]) for one in found if one["name"].startswith("helper")))


def started(sim, parent, number):
    sim.settle()
    parent.obey()
    sim.settle()
    child = sim.pod(parent.statuses[number].name).start()
    sim.settle()
    return child


def test_a_request_becomes_a_child_with_its_input_and_its_output_is_the_answer(sim):
    root = parent_of(sim)
    number = root.ask("helper", "the $(task)")
    child = started(sim, root, number)
    assert environment(container(child.raw["spec"], "agent"))["CURFEW_INPUT"] == "the $(task)"
    assert root.raw["spec"]["automountServiceAccountToken"] is False
    assert (child.plan.parent.uid, root.reserved_for_children) == (root.plan.run_uid, 4)

    child.call()
    child.say(output="the answer")
    child.end()
    sim.settle()
    root.obey()
    assert (root.statuses[number].answer.outcome, root.statuses[number].answer.text) == (
        SubAgentOutcome.SUCCEEDED,
        b"the answer",
    )
    assert (sim.status("root")["usage"]["toolCalls"], root.reserved_for_children) == (1, 0)
    root.forget(number)
    sim.settle()
    assert root.statuses == {}


def test_a_sub_agent_may_be_a_cluster_template(sim):
    sim.api.add(TEMPLATES, template_of(manifest(budget={"toolCalls": 4}), "helper"))
    sim.api.add(CLUSTER_TEMPLATES, cluster_template(manifest(budget={"toolCalls": 3}), "helper"))
    shared = team() | {"runs": {"kind": "ClusterAgentRunTemplate", "templates": ["helper"]}}
    root = sim.running("root", toolServers=[shared], budget={"toolCalls": 10})

    assert started(sim, root, root.ask("helper")).plan.ceilings.tool_calls == 3


def test_a_call_may_ask_for_less_and_never_for_more(sim):
    root = parent_of(sim)
    less, more = root.ask("helper", tool_calls=2, timeout="1m"), root.ask("helper", tool_calls=5)
    plan = started(sim, root, less).plan
    assert (plan.ceilings.tool_calls, plan.timeout) == (2, 60)
    assert b"spec.budget.toolCalls" in root.statuses[more].answer.text
    assert len(sim.pods()) == 2


def test_a_call_may_give_its_child_dollars_and_tokens(sim):
    root = parent_of(sim)
    ceilings = started(sim, root, root.ask("helper", cost_usd=Decimal("0.5"), tokens=900)).plan.ceilings
    assert ceilings.by_name() == {"toolCalls": 4, "tokens": 900, "costUSD": Decimal("0.5")}


def test_a_failed_child_answers_with_its_reason_and_usage(sim):
    root = parent_of(sim)
    child = started(sim, root, number := root.ask("helper"))
    child.call()
    child.end(3)
    sim.settle()
    answer = root.statuses[number].answer
    assert (
        answer.outcome is SubAgentOutcome.FAILED and b"AgentFailed" in answer.text and b"tool calls: 1," in answer.text
    )


def test_a_cancelled_call_stops_its_child_and_is_answered_only_after_the_teardown(sim):
    root = parent_of(sim)
    child = started(sim, root, number := root.ask("helper"))
    root.cancel(number, "it took too long")
    sim.settle()
    child.obey()
    sim.settle()
    assert child.state.cause.message == "the parent root no longer waits for this run: it took too long"
    assert root.statuses[number].answer is None
    child.end(143)
    sim.settle()
    assert root.statuses[number].answer.outcome is SubAgentOutcome.STOPPED


def test_a_child_on_a_lost_node_is_not_said_to_have_stopped(sim):
    root = parent_of(sim)
    child = started(sim, root, number := root.ask("helper"))
    root.cancel(number)
    sim.api.remove(PODS, child.name, force=True)
    child.is_running = False
    for _ in range(3):
        sim.settle(after=100)
    assert root.statuses[number].answer.outcome is SubAgentOutcome.UNCONFIRMED


def test_a_request_that_a_restart_dropped_leaves_no_orphan(sim):
    root = parent_of(sim)
    child = started(sim, root, number := root.ask("helper"))
    root.forget(number)
    sim.restart_operator()
    sim.settle()
    child.obey()
    assert child.state.cause.message == "the parent root no longer waits for this run"


def test_a_childs_activity_is_reported_once_a_second_at_most(sim):
    root = parent_of(sim)
    child = started(sim, root, number := root.ask("helper"))
    sim.settle(after=1)
    seen = []
    for _ in range(30):
        child.call()
        child.say()
        sim.settle(after=0.1)
        seen.append(root.statuses[number].activity)
    assert 3 <= len(set(seen)) <= 4 and seen == sorted(seen)


def test_a_child_outlives_its_ttl_until_its_answer_is_passed_on(sim):
    root = parent_of(sim, ttlAfterFinished="0s")
    child = started(sim, root, number := root.ask("helper"))
    child.say(output="kept")
    child.end()
    sim.settle()
    assert root.statuses[number].answer.text == b"kept"
    assert list(sim.api.objects[RUNS]) == ["root"] and len(made(sim)) == 1


def test_a_refusal_by_the_api_server_is_the_answer(sim):
    root = parent_of(sim)
    sim.api.pod_refusal = refusal(403, "exceeded quota: count/agentruns")
    number = root.ask("helper")
    sim.settle()
    assert (
        root.statuses[number].answer.outcome is SubAgentOutcome.NEVER_MADE
        and b"exceeded quota" in root.statuses[number].answer.text
    )


def test_a_parent_waits_for_the_templates_that_it_lists(sim):
    sim.create("root", toolServers=[team("helper")])
    sim.settle()
    assert sim.status("root")["message"] == "the AgentRunTemplate helper does not exist yet" and not sim.pods()


def test_large_answers_take_turns_within_the_limit_on_annotations(sim):
    root = parent_of(sim, budget={"toolCalls": 500})
    numbers = {root.ask("helper") for _ in range(50)}
    started(sim, root, min(numbers))
    children = [pod.start() if pod.can_start else pod for pod in sim.pods() if pod is not root]
    sim.settle()
    for child in children:
        child.say(output="\x01" * 16384)
        sim.operator.listen()
        child.end()
    while numbers:
        sim.settle()
        assert sum(len(key) + len(value) for key, value in root.annotations.items()) < 128 * 1024
        answered = {number for number, statuses in root.statuses.items() if statuses.answer}
        assert {root.statuses[number].answer.text for number in answered} == {b"\x01" * 16384}
        for number in answered:
            root.forget(number)
        numbers -= answered


class TestAnAgentInItsGatewaysPlace:
    def test_it_starts_no_template_that_is_not_listed(self, sim):
        root = parent_of(sim)
        sim.api.add(TEMPLATES, template_of(manifest(), "admin"))
        number = root.ask("admin")
        sim.settle()
        assert root.statuses[number].answer.outcome is SubAgentOutcome.NEVER_MADE and list(sim.api.objects[RUNS]) == [
            "root"
        ]

    def test_its_grants_count_only_as_far_as_the_budget_goes(self, sim):
        root = parent_of(sim)
        for _ in range(30):
            root.ask("helper")
        sim.settle()
        root.say(grants={uid: Grant(verdict=Verdict.GRANTED) for _, uid in made(sim)})
        sim.settle()
        assert (len(made(sim)), sum(pod.can_start for pod in sim.pods())) == (10, 2)

    @pytest.mark.parametrize("asked", [{"timeout": "soon"}, {"timeout": "1h"}, {"tool_calls": 5}])
    def test_a_budget_that_the_template_does_not_allow_starts_nothing(self, sim, asked):
        root = parent_of(sim, budget={"toolCalls": 10, "timeout": "2h"})
        number = root.ask("helper", **asked)
        sim.settle()
        assert b"spec.budget" in root.statuses[number].answer.text and len(sim.pods()) == 1


def move_parent(root, random):
    root.obey()
    asked = list(root.state.sub_agents)
    for number in asked:
        if number in root.statuses and root.statuses[number].answer:
            root.forget(number)
    match random.choices(["ask", "cancel", "restart", "wait"], [5, 1, 0.5, 10])[0]:
        case "ask" if len(asked) < 3:
            root.ask("helper")
        case "cancel" if root.state.sub_agents:
            root.cancel(random.choice(list(root.state.sub_agents)))
        case "restart":
            root.say(sub_agents={})


def move_child(pod, random):
    if pod.can_start:
        pod.start()
    elif pod.is_running:
        if pod.raw:
            pod.obey()
        pod.call()
        if pod.state.closed_at or random.random() < 0.2:
            pod.end(random.choice([0, 1]))


@settings(max_examples=15)
@given(st.randoms(use_true_random=True), st.sampled_from(["0s", "1h"]))
def test_whoever_lags_or_dies_a_request_starts_one_agent_at_most_and_leaves_no_orphan(random, ttl):
    with simulation() as sim:
        root = parent_of(sim, budget={"toolCalls": 30}, ttlAfterFinished=ttl)
        operators = [Operator(sim), Operator(sim)]
        for _ in range(1200):
            move_operator(sim, operators, random)
            if random.random() < 0.1:
                move_parent(root, random)
            if random.random() < 0.2 and (children := [pod for pod in sim.pods() if pod.raw and pod is not root]):
                move_child(random.choice(children), random)

        root.say(sub_agents={})
        sim.operator = operators[0]
        for _ in range(3):
            sim.settle(after=1)
            for pod in sim.pods():
                if pod.is_running and pod.raw:
                    pod.obey()
                    if pod.state.closed_at:
                        pod.end(143)
        sim.settle(after=1)
        ran = [pod for pod in sim.pods() if pod.state and pod is not root]
        assert set(Counter(pod.plan.run for pod in ran).values()) <= {1}
        assert sum(pod.state.usage.tool_calls for pod in ran) <= 30
        left = [run for run in sim.api.objects[RUNS].values() if REQUEST_ANNOTATION in str(run["metadata"])]
        assert all(Phase(run["status"]["phase"]).is_final for run in left)
        assert [pod for pod in sim.pods() if pod.is_running or pod.can_start] == [root]
