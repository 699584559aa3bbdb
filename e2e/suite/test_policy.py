"""Defaults and maximums, from the namespace's policies and the chart's."""

import json

import pytest


def policy(namespace, name, **spec):
    manifest = {"apiVersion": "curfew.dev/v1alpha1", "kind": "AgentRunPolicy", "metadata": {"name": name}, "spec": spec}
    namespace.create("agentrunpolicies", manifest)


def test_a_run_cannot_slip_in_just_after_a_policy(start, namespace):
    for number in range(5):
        policy(namespace, f"cap-{number}", max={"budget": {"timeout": f"{9 - number}m"}})
        status = start("pass", name=f"run-{number}").finished()
        assert (status["reason"], status["message"]) == (
            "Rejected",
            f"spec.budget.timeout: 10m is over the maximum of {9 - number}m set by AgentRunPolicy cap-{number}",
        )


def test_the_smallest_default_applies_and_what_is_absent_is_clamped(start, namespace, tools):
    policy(namespace, "a", default={"budget": {"timeout": "5m"}, "toolTimeout": "1s"})
    policy(namespace, "b", default={"budget": {"timeout": "3m"}}, max={"budget": {"costUSD": 2.5}})
    run = start("call('hang')", budget=None, toolServers=[{"name": "tools", "http": {"url": tools.url}}])
    status = run.finished()
    assert status["budget"] == {
        "timeout": "3m",
        "wrapUp": "0s",
        "gracePeriod": "10s",
        "costUSD": 2.5,
        "onExhausted": "Stop",
    }
    assert "1s" in json.dumps(run.agent_said("answer"))
    assert (status["phase"], status["usage"]["timeouts"]) == ("Succeeded", 1)


def test_a_policy_does_not_change_a_run_that_has_its_pod(start, namespace):
    run = start("sleep(600)")
    before = run.running()
    policy(namespace, "strict", max={"budget": {"timeout": "1s"}})
    run.stop()
    after = run.finished()
    assert (after["reason"], after["budget"], after["deadline"]) == (
        "StopRequested",
        before["budget"],
        before["deadline"],
    )


@pytest.mark.disruptive
def test_the_charts_policy_stands_behind_the_namespaces(start, namespace, operator):
    operator.install(
        policy={"default": {"budget": {"timeout": "7m", "tokens": 900}}, "max": {"budget": {"tokens": 1000}}}
    )
    policy(namespace, "team", default={"budget": {"timeout": "8m"}})
    budget = start("pass", budget=None).finished()["budget"]
    assert (budget["timeout"], budget["tokens"]) == ("8m", 900)
    assert "set by the cluster's policy" in start("pass", name="greedy", budget={"tokens": 1001}).finished()["message"]
