"""What people do to a run is on record, and their answers reach its gateway."""

import pytest

from curfew.api.codes import Outcome, SideEffect, Work
from curfew.api.wire.answers import Answers, Approval, Resolution, WaitingCall
from curfew.api.wire.orders import Orders
from curfew.api.wire.state import CutCall
from curfew.kube import RUNS
from tests.controller.simulation import Operator
from tests.support.manifests import manifest


@pytest.fixture
def vouching(sim):
    sim.config.names_are_vouched = True
    sim.restart_operator()


def annotate(sim, by=None, name="run", **annotations):
    written = {key.replace("__", ".curfew.dev/").replace("_", "-"): value for key, value in annotations.items()}
    written = {key if "/" in key else f"curfew.dev/{key}": value for key, value in written.items()}
    names = {f"by.curfew.dev/{act}": who for act, who in (by or {}).items()}
    sim.api.change(RUNS, name, {"metadata": {"annotations": written | names}})


def actions(sim):
    return [(one["action"], one.get("by"), one.get("call"), one.get("text")) for one in sim.status()["actions"]]


def wait_for(sim, pod, *ids):
    now = sim.api.now
    calls = [
        WaitingCall(id=one, call=int(one[0]), server="crm", method="tools/call", since=now, deadline=now) for one in ids
    ]
    pod.say(pending_approvals=calls, pending_approval_count=len(calls))
    sim.settle()


def cut(pod, *numbers):
    doubt = {"outcome": Outcome.TIMED_OUT, "work": Work.UNKNOWN, "side_effect": SideEffect.UNKNOWN}
    calls = [CutCall(call=number, server="crm", method="tools/call", tool="pay", **doubt) for number in numbers]
    pod.say(unresolved_calls=calls, unresolved_call_count=len(calls))


def told(pod):
    return Orders.read(pod.annotations).answers or Answers()


def test_each_action_is_recorded_once_with_its_own_name_or_none(sim, vouching):
    run = manifest("run", budget={"toolCalls": 5})
    run["metadata"]["annotations"] = {"by.curfew.dev/created": "ada"}
    sim.api.add(RUNS, run)
    sim.settle()
    pod = sim.pod().start()
    for by, change in ({"hold": "bo"}, {"hold": "wait"}), ({"hold": None}, {"hold": None}):
        annotate(sim, by, **change)
        sim.settle()
    for by, calls in ({"budget-2": "cy"}, 8), ({}, 7):
        annotate(sim, by)
        sim.api.change(RUNS, "run", {"spec": {"budget": {"toolCalls": calls}}})
        sim.settle()
        pod.obey()
        sim.settle()
        sim.restart_operator()
    annotate(sim, {"stop": "di"}, stop="enough")
    sim.settle()
    pod.end()
    sim.settle()

    assert actions(sim) == [
        ("Created", "ada", None, None),
        ("Held", "bo", None, "wait"),
        ("Released", None, None, None),
        ("Extended", "cy", None, "toolCalls 8"),
        ("Lowered", None, None, "toolCalls 7"),
        ("Stopped", "di", None, "enough"),
    ]


def test_a_name_that_no_policy_vouches_for_is_left_out(sim):
    sim.running()
    annotate(sim, {"stop": "the boss"}, stop="")
    sim.settle()
    assert actions(sim)[1:] == [("Stopped", None, None, None)]


def test_an_answer_reaches_only_its_own_call_and_only_the_first_counts(sim, vouching):
    pod = sim.running()
    annotate(sim, call__2="approved", call__2_guess="approved")
    wait_for(sim, pod, "1-aaa", "2-bbb", "3-ccc")
    assert told(pod) == Answers() and sim.status()["pendingApprovalCount"] == 3

    annotate(sim, {"1-aaa": "ada"}, call__1_aaa="denied: not today", call__3_ccc="yes please")
    sim.settle()
    annotate(sim, call__1_aaa="approved")
    sim.settle()

    assert told(pod).approvals == {"1-aaa": Approval(is_approved=False, reason="not today", by="ada")}
    assert actions(sim)[1:] == [("Denied", "ada", 1, "not today")]


def test_an_approval_does_not_pass_to_a_later_call_of_the_same_number(sim):
    pod = sim.running()
    wait_for(sim, pod, "1-forged")
    annotate(sim, call__1_forged="approved")
    sim.settle()
    wait_for(sim, pod, "1-real")
    assert "1-real" not in told(pod).approvals


def test_a_stop_wins_over_an_approval_that_comes_with_it(sim):
    pod = sim.running()
    wait_for(sim, pod, "1-aaa")
    annotate(sim, call__1_aaa="approved", stop="no")
    sim.settle()
    pod.end()
    sim.settle()

    assert told(pod) == Answers() and "pendingApprovals" not in sim.status()
    assert [action for action, *_ in actions(sim)] == ["Created", "Stopped"]


def test_two_operators_pass_on_the_one_answer_that_is_on_record(sim):
    pod = sim.running()
    wait_for(sim, pod, "1-aaa")
    annotate(sim, call__1_aaa="approved")
    behind = Operator(sim)
    annotate(sim, call__1_aaa="denied")
    sim.settle()
    behind.listen()
    for _ in range(5):
        behind.step(behind.world.entries[pod.plan.run_uid])

    assert not told(pod).approvals["1-aaa"].is_approved and actions(sim)[1:] == [("Denied", None, 1, None)]


def test_a_write_is_resolved_while_the_run_lives_and_after_and_its_successor_is_told(sim, vouching):
    pod = sim.running(workspace={})
    cut(pod, 1, 2, 3)
    annotate(sim, {"1": "ada"}, call__1="applied", call__9="applied")
    sim.settle()
    assert told(pod).resolutions == {1: Resolution(is_applied=True, by="ada")}
    sim.stop()
    sim.settle()
    pod.end()
    sim.settle()
    annotate(sim, call__2="not-applied")
    sim.settle()

    assert ([one["call"] for one in sim.status()["unresolvedCalls"]], sim.status()["unresolvedCallCount"]) == ([3], 1)
    sim.api.add(RUNS, manifest("second") | {"spec": {"resumeFrom": {"name": "run"}}})
    sim.settle()
    resume = sim.pod("second").plan.resume
    assert (resume.previous, resume.resolutions) == ("run", {1: True, 2: False})
    assert "(call 3 of run): it may have" in resume.notice and "has found that it changed nothing" in resume.notice


def test_a_long_record_keeps_who_created_the_run(sim):
    sim.running()
    for turn in range(110):
        annotate(sim, hold=None if turn % 2 else "wait")
        sim.settle()
    assert len(actions(sim)) == 101 and (actions(sim)[0][0], actions(sim)[-1][0]) == ("Created", "Released")
