"""Runs with a parentRef: they end with their ancestors, and spend out of their budgets."""

import json

import pytest

from e2e.clusters.workloads import condition
from tests.support.polling import until

IDLE = "sleep(600)"
NOWHERE = {"nodeSelector": {"no-node-has": "this"}}


def calls(count):
    return {"timeout": "10m", "toolCalls": count}


def under(parent):
    return {"parentRef": {"name": parent}}


def accounts(run):
    return json.loads(run.pod()["metadata"]["annotations"].get("curfew.dev/children", "{}"))


def wait_settled(parent, spent):
    until(
        lambda: (now := accounts(parent)).keys() - {"estimatedUSD"} == {"spent"} and now["spent"]["toolCalls"] == spent,
        "the settlement",
    )


def test_a_stop_reaches_all_descendants_without_waiting_for_a_grace_period(start, tools):
    stubborn = {"toolServers": [tools.entry()], "budget": {"timeout": "10m", "gracePeriod": "5m"}}
    root = start("on_sigterm(None); sleep(600)", name="root", **stubborn)
    child = start("on_sigterm(None); sleep(600)", name="child", **stubborn, **under("root"))
    leaf = start("call('hang'); sleep(600)", name="leaf", toolServers=[tools.entry()], **under("child"))
    root.agent_said("started"), child.agent_said("started"), tools.wait("started", leaf)
    root.stop("wrong dataset")
    why = "the ancestor root ended (StopRequested): wrong dataset"
    assert why in tools.wait("cancelled", leaf)["reason"]
    status = leaf.finished()
    assert (status["phase"], status["reason"], status["message"]) == ("Stopped", "ParentEnded", why)
    assert [run.status()["phase"] for run in (root, child)] == ["Stopping", "Stopping"]


def test_a_child_created_first_waits_then_gets_its_parents_deadline_and_ends_with_it(start, namespace):
    child = start(IDLE, name="child", budget={"timeout": "1h"}, **under("root"))
    assert child.wait(lambda status: status["reason"] == "WaitingForParent")["message"].endswith("does not exist yet")
    assert namespace.list("pods") == []
    root = start(IDLE, name="root")
    assert child.running()["deadline"] == root.running()["deadline"]
    assert child.ledger(event="run.started")[0]["deadline"] == root.status()["deadline"]
    namespace.delete("agentruns", "root")
    assert child.finished()["message"] == "the ancestor root was deleted"


def test_a_parent_that_succeeds_or_has_finished_ends_its_children(start):
    start("pass", name="root").finished()
    status = start(IDLE, name="late", **under("root")).finished()
    assert status["message"] == "the ancestor root ended (Completed): the agent exited with code 0"
    assert "podName" not in status


@pytest.mark.disruptive
def test_a_parent_created_again_under_its_name_is_not_the_parent(start, namespace, operator):
    start(IDLE, name="root")
    child = start(IDLE, name="child", **under("root"))
    child.running()
    with operator.down():
        namespace.delete("agentruns", "root")
        second = start(IDLE, name="root")
    assert child.finished()["message"] == "the ancestor root was deleted"
    second.running()
    assert accounts(second) == {}


def test_cycles_are_rejected(start):
    assert (
        start(IDLE, name="self", **under("self")).finished()["message"] == "spec.parentRef: makes a cycle: self -> self"
    )
    ring = [start(IDLE, name=name, **under(parent)) for name, parent in ("ab", "bc", "ca")]
    messages = [run.finished()["message"] for run in ring]
    assert all("makes a cycle" in message for message in messages)


def test_a_tree_has_eight_levels_at_most(start):
    levels = [start(IDLE, name="level-1", pod=NOWHERE)]
    levels += [start(IDLE, name=f"level-{n}", pod=NOWHERE, **under(f"level-{n - 1}")) for n in range(2, 10)]
    status = levels[8].finished()
    assert status["reason"] == "Rejected" and "8 levels at most" in status["message"]
    levels[7].wait(lambda status: status["reason"] == "Unschedulable")


def test_a_child_that_omits_a_limit_or_can_never_fit_is_rejected_with_what_to_write(start, tools):
    root = start("call('echo'); sleep(600)", name="root", budget=calls(5), toolServers=[tools.entry()])
    root.agent_said("answer")
    wanted = {None: "is required, since the parent root has a limit of 5", 6: "can never fit", 5: "write 4 or less"}
    for count, words in wanted.items():
        status = start(IDLE, name=f"child-{count}".lower(), budget=calls(count), **under("root")).finished()
        assert status["reason"] == "Rejected" and words in status["message"]
    until(lambda: "claims" not in accounts(root), "the claim to be dropped")
    assert root.status()["phase"] == "Running"


def test_what_a_child_leaves_goes_back_and_its_parent_counts_what_it_spent(start, tools):
    use = {"toolServers": [tools.entry()]}
    root = start(IDLE, name="root", budget=calls(10))
    first = start("call('echo'); sleep(600)", name="first", budget=calls(9), **use, **under("root"))
    below = start("call('echo'); call('echo')", name="below", budget=calls(5), **use, **under("first"))
    below.finished()
    root.wait(lambda status: status["usage"]["toolCalls"] == 3)
    second = start("call('echo')", name="second", budget=calls(7), **use, **under("root"))
    waiting = second.wait(lambda status: "is reserved for others" in status["message"])
    assert waiting["reason"] == "WaitingForGrant"
    first.stop()
    assert second.finished()["phase"] == "Succeeded"
    root.wait(lambda status: status["usage"]["toolCalls"] == 4)
    wait_settled(root, spent=4)


def test_a_parent_finishes_though_a_child_was_deleted(start, namespace, tools):
    root = start(IDLE, name="root", budget=calls(10))
    child = start(
        "call('echo'); sleep(600)", name="child", budget=calls(6), toolServers=[tools.entry()], **under("root")
    )
    child.agent_said("answer")
    namespace.delete("agentruns", "child")
    wait_settled(root, spent=1)
    root.stop()
    assert root.finished()["usage"]["toolCalls"] == 1


def test_a_hundred_children_racing_for_a_budget_that_fits_ten_spend_no_more_than_it(start, namespace, tools):
    root = start(IDLE, name="root", budget=calls(20))
    root.running()
    greedy = "for _ in range(3): call('echo')"
    for number in range(100):
        start(greedy, name=f"child-{number}", budget=calls(2), toolServers=[tools.entry()], **under("root"))

    def endings():
        statuses = [run.get("status", {}) for run in namespace.list("agentruns") if run["metadata"]["name"] != "root"]
        return all(condition(status, "Finished") == "True" for status in statuses) and statuses

    reasons = [status["reason"] for status in until(endings, "all children to finish", timeout=240)]
    assert (reasons.count("ToolCallsExhausted"), reasons.count("Rejected")) == (10, 90)
    assert sum(event["tag"].startswith(f"{namespace.name}/") for event in tools.events(event="started")) == 20
    assert root.wait(lambda status: status["usage"]["toolCalls"] == 20)["phase"] == "Running"


@pytest.mark.local
def test_a_child_on_a_lost_node_finishes_unconfirmed_and_gives_nothing_back(start, cluster, tools):
    root = start(IDLE, name="root", budget=calls(10))
    with cluster.spare_node() as node:
        spec = {"budget": calls(6) | {"gracePeriod": "1s"}, "toolServers": [tools.entry()], "pod": node.placement}
        child = start("call('echo'); sleep(600)", name="child", **spec, **under("root"))
        child.wait(lambda status: status["usage"]["toolCalls"] == 1)
        node.lose()
        child.stop()
        status = child.finished()
    assert (status["reason"], condition(status, "TeardownConfirmed")) == ("StopRequested", "False")
    assert root.wait(lambda status: status["usage"]["toolCalls"] == 6)
    assert start(IDLE, name="next", budget=calls(5), **under("root")).finished()["reason"] == "Rejected"
