"""However a run ends, its calls are cancelled at the tool and its status says what happened."""

from datetime import datetime

import pytest

from curfew.api.labels import GATEWAY_CONTAINER
from e2e.clusters import api
from e2e.clusters.workloads import condition, ending
from tests.support.polling import until

pytestmark = pytest.mark.kubelet


def test_a_stop_cancels_the_call_with_its_reason_and_then_ends_the_agent(hanging, tools):
    run = hanging()

    run.namespace.kubectl("annotate", "agentrun", run.name, 'curfew.dev/stop=wrong "dataset" $(HOME) é')

    status, cancelled = run.finished(), tools.wait("cancelled", run)
    assert ending(status) == ("Stopped", "StopRequested")
    assert 'wrong "dataset" $(HOME) é' in cancelled["reason"]
    assert condition(status, "TeardownConfirmed") == "True"
    assert [(call["tool"], call["outcome"]) for call in status["unresolvedCalls"]] == [("hang", "Cancelled")]
    assert run.agent_said("answer")["answer"]["result"]["isError"]
    assert [event["event"] for event in run.agent_events()] == ["started", "answer", "SIGTERM"]
    assert status["exitCode"] == 143
    assert [line["reason"] for line in run.ledger(event="run.ended")] == ["StopRequested"]


def test_an_agent_that_exits_0_succeeds_and_its_forgotten_call_is_cancelled(start, tools):
    run = start("background('hang'); call('echo', seconds=1)", toolServers=[tools.entry()])

    status = run.finished()

    assert ending(status) == ("Succeeded", "Completed")
    assert condition(status, "TeardownConfirmed") == "True"
    assert tools.wait("cancelled", run)["tool"] == "hang"
    assert [call["tool"] for call in status["unresolvedCalls"]] == ["hang"]


def test_the_deadline_cancels_the_call_and_the_logs_stay(hanging, tools, short_timeout):
    run = hanging(budget={"timeout": short_timeout})

    status = run.finished()

    assert ending(status) == ("Stopped", "DeadlineExceeded")
    assert datetime.fromisoformat(status["completionTime"]) >= datetime.fromisoformat(status["deadline"])
    assert tools.wait("cancelled", run)["reason"]
    assert [(line["outcome"], line["clock"]) for line in run.ledger(event="call.ended", tool="hang")] == [
        ("TimedOut", "Run")
    ]
    assert run.agent_said("SIGTERM")


def test_an_agent_that_ignores_sigterm_gets_no_more_calls_and_is_killed(hanging, tools):
    script = "on_sigterm(None)\ncall('hang')\nwhile True: call('echo'); sleep(0.5)"
    run = hanging(script, budget={"timeout": "10m", "gracePeriod": "4s"})

    run.stop()

    status = run.finished()
    assert (*ending(status), status["exitCode"]) == ("Stopped", "StopRequested", 137)
    assert condition(status, "TeardownConfirmed") == "True"
    assert run.agent_events(tool="echo")[-1]["time"] > run.agent_said("SIGTERM")["time"]
    assert [event["event"] for event in tools.events(tag=run.tag)] == ["started", "cancelled"]


def test_deleting_the_run_cancels_its_call_and_removes_its_pod(hanging, tools, namespace):
    run = hanging()
    pod = run.pod_name

    namespace.kubectl("delete", "agentrun", run.name)

    assert tools.wait("cancelled", run)["reason"]
    namespace.wait_gone("pods", pod)


def test_deleting_the_pod_cancels_the_call_without_waiting_for_the_agent(hanging, tools, namespace):
    run = hanging("on_sigterm(None); call('hang'); sleep(600)", budget={"timeout": "10m", "gracePeriod": "5m"})

    namespace.delete("pods", run.pod_name)

    assert tools.wait("cancelled", run)["reason"]
    namespace.delete("pods", run.pod_name, gracePeriodSeconds=0)
    assert ending(run.finished()) == ("Failed", "PodLost")
    assert namespace.list("pods") == []


def test_an_evicted_run_is_lost_even_if_its_agent_exits_0(hanging, tools, cluster, namespace):
    run = hanging("on_sigterm(0); call('hang'); sleep(600)")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": run.pod_name}}

    cluster.request("POST", api.path("pods", run.pod_name, namespace.name) + "/eviction", eviction)

    status = run.finished()
    assert ending(status) == ("Failed", "PodLost")
    assert "evict" in status["message"].lower()
    assert tools.wait("cancelled", run)["reason"]


def test_a_crashed_gateway_comes_back_cancels_the_open_call_and_keeps_the_count(hanging, tools, cluster):
    script = "call('hang')\nwhile not call('echo'): sleep(1)\ncall('echo'); sleep(600)"
    run = hanging(script, budget={"timeout": "10m", "toolCalls": 2, "gracePeriod": "2s"})

    cluster.kill_container(run.pod(), GATEWAY_CONTAINER)

    status = run.finished()
    assert ending(status) == ("Stopped", "ToolCallsExhausted")
    assert [event["tool"] for event in tools.events(tag=run.tag, event="started")] == ["hang", "echo"]
    assert tools.wait("cancelled", run)["tool"] == "hang"
    assert [(call["tool"], call["outcome"]) for call in status["unresolvedCalls"]] == [("hang", "UpstreamLost")]
    assert len(run.agent_events(event="started")) == 1


def test_an_image_that_cannot_be_pulled_is_named_until_and_after_the_deadline(start, short_timeout):
    run = start("", budget={"timeout": short_timeout}, agent={"image": "localhost/absent:1"})

    waiting = run.wait(lambda status: status["reason"] in {"ErrImagePull", "ImagePullBackOff"})
    status = run.finished()

    assert waiting["phase"] == "Pending"
    assert ending(status) == ("Stopped", "DeadlineExceeded")
    assert "localhost/absent:1" in status["message"]
    assert "exitCode" not in status
    run.pod(lambda pod: pod["status"]["phase"] == "Failed")


@pytest.mark.disruptive
def test_with_the_operator_dead_clocks_ceilings_and_the_pods_annotation_still_work(
    hanging, tools, operator, namespace, short_timeout
):
    told = hanging(name="told")
    script = "while True: call('hang'); sleep(0.2)"
    # Read-only, or the retry guard would refuse every call after the first.
    server = {"timeout": "2s", "tools": [{"name": "hang", "semantics": "ReadOnly"}]}
    timed = hanging(script, budget={"timeout": short_timeout, "gracePeriod": "1s"}, server=server)

    with operator.down():
        before = len(timed.ledger(event="call.ended", clock="Total"))
        until(lambda: len(timed.ledger(event="call.ended", clock="Total")) > before, "a call's clock")
        namespace.kubectl("annotate", "pod", told.pod_name, "curfew.dev/stop=by way of the pod")
        assert "by way of the pod" in tools.wait("cancelled", told)["reason"]
        timed.pod(lambda pod: pod["status"]["phase"] == "Failed")
        assert [line["reason"] for line in timed.ledger(event="run.ended")] == ["DeadlineExceeded"]
        assert condition(timed.status(), "Finished") == "False"

    assert ending(timed.finished()) == ("Stopped", "DeadlineExceeded")
    assert ending(told.finished()) == ("Stopped", "StopRequested")
