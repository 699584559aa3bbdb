from datetime import timedelta

import msgspec
import pytest

from curfew.api.codes import Reason
from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.wire.orders import STOP_ANNOTATION
from curfew.api.wire.state import AgentReport, CutCall, Totals, termination_message
from curfew.kube import PODS, RUNS
from tests.controller.fake_api import START, stamp


def test_a_stop_orders_the_gateway_first_and_terminates_on_its_word(sim):
    pod = sim.running()
    sim.stop(why="wrong\ndataset")
    assert sim.settle() == ["OrderStop", "WriteStatus"]
    assert pod.annotations[STOP_ANNOTATION] == sim.status()["message"] == "wrong\\ndataset"
    pod.obey()
    assert sim.settle() == ["Terminate"]
    pod.end(143)
    sim.settle()
    assert sim.ending() == ("Stopped", "StopRequested", "True") and pod.raw


def test_a_silent_gateway_delays_the_sigterm_by_two_seconds_across_a_restart(sim):
    sim.running()
    sim.stop()
    sim.settle()
    sim.restart_operator()
    assert sim.settle(after=1) == []
    assert sim.until_woken() == ["Terminate"] and sim.api.now == START + timedelta(seconds=2)


def test_removing_the_annotation_undoes_nothing(sim):
    pod = sim.running()
    sim.stop()
    sim.settle()
    sim.api.change(RUNS, "run", {"metadata": {"annotations": None}})
    pod.end(0)
    sim.settle()
    assert sim.ending() == ("Stopped", "StopRequested", "True")


def test_a_stop_written_on_the_pod_stops_the_run(sim):
    pod = sim.running()
    sim.api.change(PODS, pod.name, {"metadata": {"annotations": {STOP_ANNOTATION: "by hand"}}})
    sim.settle()
    assert (sim.status()["reason"], sim.status()["message"]) == ("StopRequested", "by hand")


def test_a_lost_node_is_given_the_grace_period_and_a_margin_and_then_a_live_read(sim):
    sim.running(budget={"gracePeriod": "30s"})
    sim.stop()
    sim.settle()
    assert sim.settle(after=3600) == ["Terminate"]
    assert sim.until_woken() == ["Reread", "WriteStatus"]
    assert sim.api.now == START + timedelta(seconds=3650)
    assert sim.ending() == ("Stopped", "StopRequested", "False")


def test_an_exit_that_was_reported_late_still_counts(sim):
    pod = sim.running()
    sim.settle(after=600)
    assert sim.status()["reason"] == "DeadlineExceeded"
    pod.end(0, at=START + timedelta(seconds=599.5))
    sim.settle()
    assert sim.ending() == ("Succeeded", "Completed", "True")


def test_an_exit_0_in_answer_to_the_deadline_is_no_success(sim):
    pod = sim.running()
    sim.pass_time(600.5)
    pod.end(0)
    sim.settle()
    assert sim.ending() == ("Stopped", "DeadlineExceeded", "True")


def test_a_cause_that_the_gateway_found_after_the_exit_does_not_count(sim):
    pod = sim.running()
    sim.pass_time(5)
    pod.find_cause(Reason.STOP_REQUESTED)
    pod.end(0, at=START + timedelta(seconds=3))
    sim.settle()
    assert sim.ending() == ("Succeeded", "Completed", "True")


def test_a_spent_budget_that_is_heard_of_after_the_exit_still_counts(sim):
    sim.is_port_open = False
    pod = sim.running()
    pod.find_cause(Reason.COST_EXHAUSTED)
    pod.exit(0)
    sim.settle()
    pod.end(0)
    sim.settle()
    assert sim.ending() == ("Stopped", "CostExhausted", "True")


@pytest.mark.parametrize("ended_by", ["the gateway", "a stop"])
def test_a_spent_budget_leaves_admitted_calls_their_time(sim, ended_by):
    pod = sim.running()
    pod.find_cause(Reason.TOKENS_EXHAUSTED)
    assert sim.settle() == ["WriteStatus"]
    sim.restart_operator()
    sim.is_port_open = False
    assert sim.settle(after=8) == []
    sim.is_port_open = True
    pod.close() if ended_by == "the gateway" else sim.stop()
    assert "OrderStop" in sim.settle()
    assert sim.ending() == ("Stopping", "TokensExhausted", "Unknown")


def test_with_the_port_blocked_readiness_ends_the_run_and_the_final_report_says_why(sim):
    sim.is_port_open = False
    pod = sim.running()
    pod.find_cause(Reason.TOOL_CALLS_EXHAUSTED)
    pod.report_container(GATEWAY_CONTAINER, ready=False)
    assert sim.settle() == []
    sim.until_woken()
    assert sim.until_woken() == ["Terminate"]
    pod.end(143)
    sim.settle()
    assert sim.ending() == ("Stopped", "ToolCallsExhausted", "True")


def test_with_the_port_blocked_a_spent_run_ends_though_its_restarted_gateway_passes_no_probe(sim):
    sim.is_port_open = False
    pod = sim.running(budget={"timeout": "1h", "gracePeriod": "20s"})
    pod.find_cause(Reason.COST_EXHAUSTED)
    crash = {"exitCode": 137, "finishedAt": stamp(sim.api.now), "message": termination_message(pod.state).decode()}
    pod.report_container(GATEWAY_CONTAINER, started=False, ready=False, restartCount=1, lastState={"terminated": crash})
    assert sim.settle() == ["WriteStatus"]
    assert sim.settle(after=20) == []
    assert "OrderStop" in sim.until_woken()
    assert sim.api.now < START + timedelta(seconds=30)
    assert sim.ending() == ("Stopping", "CostExhausted", "Unknown")


@pytest.mark.parametrize("restarts", [0, 1])
@pytest.mark.parametrize(("gets_ready", "phase"), [(True, "Running"), (False, "Stopping")])
def test_with_the_port_blocked_late_news_of_a_first_readiness_ends_no_run(sim, restarts, gets_ready, phase):
    sim.is_port_open = False
    if restarts:
        pod = sim.running()
    else:
        sim.create()
        sim.settle()
        pod = sim.pod().start()
    pod.report_container(GATEWAY_CONTAINER, ready=False, restartCount=restarts)
    if not restarts:
        sim.restart_operator()  # so that it never saw this gateway ready
    sim.settle()
    assert "OrderStop" not in sim.settle(after=30)
    pod.report_container(GATEWAY_CONTAINER, ready=gets_ready)
    sim.settle()
    sim.settle(after=31)
    assert sim.status()["phase"] == phase


def test_a_new_operator_learns_from_the_pod_that_a_gateway_out_of_reach_was_ready(sim):
    sim.is_port_open = False
    pod = sim.running()
    sim.pass_time(10)
    pod.report_container(GATEWAY_CONTAINER, ready=False)
    pod.report(conditions=[{"type": "Ready", "status": "False", "lastTransitionTime": stamp(sim.api.now)}])
    sim.restart_operator()
    sim.settle()
    assert "OrderStop" in sim.settle(after=6)


def test_a_failed_probe_does_not_end_a_run_whose_gateway_answers(sim):
    sim.running().report_container(GATEWAY_CONTAINER, ready=False)
    assert sim.settle() == sim.settle(after=60) == []


@pytest.mark.parametrize(("exit_after", "reason"), [(0, "Completed"), (11, "GatewayFailed")])
def test_a_gateway_that_closes_unasked_has_failed_only_if_its_agent_lives_on(sim, exit_after, reason):
    pod = sim.running()
    pod.close()
    assert sim.settle() == []
    sim.until_woken()
    pod.end(0, at=START + timedelta(seconds=exit_after))
    sim.settle()
    assert sim.status()["reason"] == reason


@pytest.mark.parametrize("comes_up", [False, True])
def test_a_gateway_that_crashed_before_its_first_probe_has_failed_unless_it_comes_up(sim, comes_up):
    sim.create()
    sim.settle()
    pod = sim.pod()
    pod.bind()
    crash = {"exitCode": 137, "reason": "OOMKilled", "finishedAt": stamp(START)}
    again = {"running": {"startedAt": stamp(START)}}
    pod.report_container(GATEWAY_CONTAINER, state=again, lastState={"terminated": crash}, restartCount=1)
    sim.settle()
    pod.report_container(GATEWAY_CONTAINER, started=comes_up, ready=comes_up)
    sim.until_woken()
    assert sim.status()["reason"] == ("Starting" if comes_up else "GatewayFailed")
    assert comes_up or sim.status()["message"].endswith("exit code 137 and did not come up again (OOMKilled)")


@pytest.mark.parametrize(("restarts", "lived", "reason"), [(2, 1, None), (3, 1, "GatewayFailed"), (9, 3600, None)])
def test_a_gateway_has_failed_when_it_keeps_crashing(sim, restarts, lived, reason):
    pod = sim.running(budget={"timeout": "2h"})
    sim.pass_time(lived)
    crash = {"exitCode": 137, "reason": "OOMKilled", "startedAt": stamp(START), "finishedAt": stamp(sim.api.now)}
    down = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "started": False, "ready": False}
    pod.report_container(GATEWAY_CONTAINER, **down, lastState={"terminated": crash}, restartCount=restarts)
    sim.settle()
    assert sim.status().get("reason") == reason
    assert reason is None or "OOMKilled" in sim.status()["message"]


def test_an_agent_that_exits_keeps_its_pods_phase(sim):
    sim.running().exit(0)
    assert "Terminate" not in sim.settle() + sim.settle(after=5)


def test_exit_0_after_an_eviction_by_the_kubelet_is_a_lost_pod(sim):
    sim.running().end(0, phase="Failed", reason="Evicted", message="The node was low on memory")
    sim.settle()
    assert sim.ending() == ("Failed", "PodLost", "True") and "low on memory" in sim.status()["message"]


def test_a_pod_that_was_removed_by_force_proves_nothing(sim):
    sim.api.remove(PODS, sim.running().name, force=True)
    sim.settle()
    assert sim.ending() == ("Failed", "PodLost", "False")


def test_teardown_is_not_confirmed_without_the_gateways_final_report(sim):
    sim.running().end(0, final_report=False)
    sim.settle()
    assert sim.ending() == ("Succeeded", "Completed", "False")


def test_the_pod_of_a_run_deleted_with_no_operator_is_stopped_even_if_orphaned(sim):
    pod = sim.running()
    sim.api.remove(RUNS, "run")
    sim.restart_operator()
    assert sim.settle() == ["Read", "OrderStop"]
    assert pod.annotations[STOP_ANNOTATION] == "the run was deleted"
    assert sim.until_woken() == ["Terminate"]


def test_usage_beyond_what_a_status_holds_does_not_keep_a_run_from_finishing(sim):
    pod = sim.running()
    pod.say(usage=Totals(tokens=10**18))
    pod.end()
    sim.settle()
    assert sim.status()["usage"]["tokens"] == 10**15 and sim.status()["phase"] == "Succeeded"


def test_a_reason_that_only_a_newer_gateway_knows_ends_the_run_as_that_text(sim):
    pod = sim.running()
    call = {"call": 1, "server": "s", "method": "m", "outcome": "Cancelled", "reason": "MoonSet"}
    call |= {"work": "Unknown", "sideEffect": "None"}
    pod.say(unresolved_calls=[msgspec.convert(call, CutCall)], unresolved_call_count=1)
    pod.find_cause(Reason("MoonSet"), "the moon has set")
    pod.close()
    sim.settle()
    sim.restart_operator()
    pod.end(143)
    sim.settle()
    assert (*sim.ending(), sim.status()["message"]) == ("Stopped", "MoonSet", "True", "the moon has set")
    assert call.items() <= sim.status()["unresolvedCalls"][0].items()


@pytest.mark.parametrize("is_heard_live", [True, False])
@pytest.mark.parametrize(
    ("report", "ending"),
    [(None, ("Stopped", "WrappedUp")), (AgentReport(achieved=True, summary="done"), ("Succeeded", "Completed"))],
)
def test_an_exit_0_after_tools_were_refused_is_a_success_only_by_the_agents_report(sim, is_heard_live, report, ending):
    pod = sim.running()
    pod.say(wrapped_up_calls=2, output="half done", report=report)
    if is_heard_live:
        pod.exit(0)
        sim.settle()
    pod.end(0)
    sim.settle()
    assert sim.ending() == (*ending, "True") and sim.status()["output"] == "half done"
    [wrapping_up] = [one for one in sim.status()["conditions"] if one["type"] == "WrappingUp"]
    assert wrapping_up["status"] == "True" and "2 tool calls were cut or refused" in wrapping_up["message"]


def test_a_run_that_went_back_to_work_after_a_raise_succeeds(sim):
    pod = sim.running()
    pod.say(wrapped_up_calls=1)
    sim.settle(after=60)
    assert "WrappingUp" in [one["type"] for one in sim.status()["conditions"]]
    pod.say(wrapped_up_calls=0)
    pod.end(0)
    sim.settle()
    assert sim.ending() == ("Succeeded", "Completed", "True")
