"""A run's life, as its status, Events and pod show it."""

import json
import re
import subprocess

import pytest

from e2e.clusters.api import Refused
from e2e.clusters.workloads import RESTRICTED, condition
from tests.support.polling import until
from tests.support.programs import REPO

NOWHERE = {"nodeSelector": {"no-node-has": "this"}}


def events(namespace, run):
    found = namespace.list("events", fieldSelector=f"involvedObject.kind=AgentRun,involvedObject.name={run.name}")
    return {event["reason"]: event for event in found}


def test_an_agent_that_exits_0_succeeds_and_its_report_and_usage_are_kept(start, tools, namespace):
    script = "call('echo'); call('report_result', 'curfew', achieved=False, summary='no data'); sleep(1)"
    run = start(script, toolServers=[tools.entry()])
    status = run.finished()
    assert (status["phase"], status["reason"], status["exitCode"]) == ("Succeeded", "Completed", 0)
    assert [condition(status, kind) for kind in ("Succeeded", "TeardownConfirmed")] == ["True", "True"]
    assert status["report"] == {"achieved": False, "summary": "no data"}
    assert status["usage"]["toolCalls"] == 1
    assert run.pod()["status"]["phase"] == "Succeeded"
    assert until(lambda: events(namespace, run).get("Completed"), "the Event")["type"] == "Normal"


def test_a_failed_agent_is_not_started_again_and_is_told_of_in_an_event_and_the_log(start, namespace, cluster):
    run = start("sys.exit(3)")
    status = run.finished()
    assert (status["phase"], status["reason"], status["exitCode"]) == ("Failed", "AgentFailed", 3)
    event = until(lambda: events(namespace, run).get("AgentFailed"), "the Event")
    assert (event["type"], event["message"]) == ("Warning", "Failed: the agent exited with code 3")
    assert f"{run.tag}: finished: " in cluster.operator.logs()
    assert len(run.agent_events(event="started")) == 1


def test_the_run_ends_with_its_agent_whatever_the_other_containers_do(start, cluster):
    helper = {
        "name": "helper",
        "image": cluster.agent_image,
        "command": ["sleep", "600"],
        "securityContext": RESTRICTED,
    }
    status = start("pass", pod={"containers": [helper]}, budget={"timeout": "10m", "gracePeriod": "1s"}).finished()
    assert (status["phase"], condition(status, "TeardownConfirmed")) == ("Succeeded", "True")


def test_a_failed_init_container_fails_the_run(start, cluster):
    init = {"name": "fetch", "image": cluster.agent_image, "command": ["sh", "-c", "exit 7"]}
    status = start("pass", pod={"initContainers": [init]}).finished()
    assert (status["reason"], status["message"]) == ("AgentFailed", "the init container fetch exited with code 7")


def test_a_pod_that_no_node_takes_says_why_and_keeps_that_cause_at_its_deadline(start, namespace):
    run = start("pass", pod=NOWHERE, budget={"timeout": "12s"})
    status = run.finished()
    assert (status["reason"], condition(status, "TeardownConfirmed")) == ("DeadlineExceeded", "True")
    assert "Unschedulable" in status["message"] and "node affinity/selector" in status["message"]
    assert events(namespace, run)["Unschedulable"]["type"] == "Warning"
    assert namespace.list("pods") == []


def test_a_run_stopped_before_it_is_scheduled_never_starts(start, namespace):
    run = start("pass", pod=NOWHERE)
    assert condition(run.wait(lambda status: status["reason"] == "Unschedulable"), "Finished") == "False"
    run.stop("")
    status = run.finished()
    assert (status["reason"], status["message"]) == ("StopRequested", "no reason was given")
    assert "startTime" not in status and namespace.list("pods") == []


def test_time_spent_queueing_comes_off_the_pods_own_deadline(start, namespace):
    run = start("sleep(600)", pod={"schedulingGates": [{"name": "example.com/queue"}]})
    pod = run.pod(lambda pod: pod["spec"]["schedulingGates"] == [{"name": "example.com/queue"}])
    with pytest.raises(TimeoutError):
        run.wait(lambda status: status["phase"] != "Pending", timeout=6)
    namespace.patch("pods", run.pod_name, {"spec": {"schedulingGates": None}})
    run.pod(lambda now: now["spec"]["activeDeadlineSeconds"] <= pod["spec"]["activeDeadlineSeconds"] - 4)


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"budget": None}, "spec.budget.timeout: is required"),
        ({"agent": {"imagePullPolicy": "Sometimes"}}, "spec.containers[0].imagePullPolicy"),
        ({"agent": {"workDir": "/"}}, 'unknown field "spec.containers[0].workDir"'),
        ({"pod": {"nodeSelector": ["arm64"]}}, "spec.template"),
        (
            {
                "modelProviders": [
                    {"name": "m", "api": "OpenAI", "apiKey": {"secretKeyRef": {"name": "k", "key": "k"}}}
                ],
                "agent": {"envFrom": [{"secretRef": {"name": "k"}}]},
            },
            "spec.template.spec.containers[0].envFrom[0].secretRef",
        ),
    ],
)
def test_a_run_that_can_never_start_is_rejected_with_the_field_named(start, namespace, spec, named):
    status = start("pass", **spec).finished()
    assert (status["phase"], status["reason"]) == ("Failed", "Rejected")
    assert named in status["message"]
    assert namespace.list("pods") == []


def test_a_run_waits_for_its_service_account(start, namespace):
    run = start("pass", pod={"serviceAccountName": "later"})
    run.wait(lambda status: status["reason"] == "ServiceAccountMissing")
    namespace.create("serviceaccounts", {"metadata": {"name": "later"}})
    assert run.finished()["phase"] == "Succeeded"


def test_a_ttl_deletes_the_run_and_its_pod_and_can_be_shortened(start, namespace):
    run = start("pass", ttlAfterFinished="1h")
    pod = run.finished()["podName"]
    assert namespace.get("pods", pod)
    namespace.patch("agentruns", run.name, {"spec": {"ttlAfterFinished": "2s"}})
    namespace.wait_gone("agentruns", run.name)
    namespace.wait_gone("pods", pod)


def test_a_spent_budget_lets_admitted_calls_finish_and_then_stops_the_run(start, tools):
    script = "background('echo', seconds=4); sleep(1.5); call('echo'); sleep(600)"
    run = start(script, toolServers=[tools.entry()], budget={"timeout": "10m", "toolCalls": 1, "wrapUp": "15s"})
    assert run.wait(lambda status: status["phase"] not in ("Pending", "Running"))["reason"] == "ToolCallsExhausted"
    status = run.finished()
    assert (status["phase"], status["reason"]) == ("Stopped", "ToolCallsExhausted")
    assert [event["event"] for event in tools.events(tag=run.tag)] == ["started", "finished"]


def test_an_agent_that_exits_0_once_its_budget_is_spent_still_ends_stopped(start, tools):
    status = start("call('echo')", toolServers=[tools.entry()], budget={"timeout": "10m", "toolCalls": 0}).finished()
    assert (status["phase"], status["reason"], status["exitCode"]) == ("Stopped", "ToolCallsExhausted", 0)


def test_status_stays_small_however_many_calls_were_cut(start, tools):
    script = "for n in range(30): background('hang', tag=f'{os.environ[\"E2E_TAG\"]}/{n}')\nsleep(600)"
    run = start(script, toolServers=[tools.entry()])
    run.wait(lambda status: status["usage"]["inFlight"] == 30)
    run.stop()
    status = run.finished()
    assert status["unresolvedCallCount"] == 30 and 0 < len(status["unresolvedCalls"]) <= 20


def test_a_pod_that_may_not_be_changed_is_deleted_to_stop_it(start, namespace, cluster):
    run = start("sleep(600)")
    run.running()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}}
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace.name}}
    policy = {"matchConstraints": {"resourceRules": [rule], "namespaceSelector": here}}
    namespace.apply(
        common | {"kind": "ValidatingAdmissionPolicy", "spec": policy | {"validations": [{"expression": "false"}]}},
        common
        | {
            "kind": "ValidatingAdmissionPolicyBinding",
            "spec": {"policyName": namespace.name, "validationActions": ["Deny"]},
        },
    )
    try:
        until(
            lambda: is_refused(namespace.patch, "pods", run.pod_name, {"metadata": {"labels": {"a": "b"}}}), "the rule"
        )
        run.stop("locked in")
        status = run.finished()
    finally:
        cluster.kubectl("delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", namespace.name)
    assert (status["reason"], status["message"]) == ("StopRequested", "locked in")
    namespace.wait_gone("pods", status["podName"])


def is_refused(request, *arguments):
    try:
        request(*arguments)
    except Refused:
        return True
    return False


def test_a_run_that_is_deleted_in_flight_leaves_a_last_line_with_its_usage_and_labels(hanging, namespace, cluster):
    run = hanging()
    namespace.kubectl("label", "agentrun", run.name, "team=search")
    namespace.delete("agentruns", run.name)

    [line] = until(lambda: re.findall(f"{run.tag}: finished: (.*)", cluster.operator.logs()), "the last line")

    last = json.loads(line)
    assert (last["phase"], last["labels"], last["usage"]["toolCalls"]) == ("Stopped", {"team": "search"}, 1)


def test_runs_can_be_selected_by_phase_and_sorted_by_cost_as_the_manual_says(start, tools, namespace):
    paid = tools.entry(tools=[{"name": "echo", "costPerCallUSD": 0.25}])
    start("pass", name="free").finished()
    start("call('echo'); sleep(600)", name="paid", toolServers=[paid]).wait(lambda status: status["usage"]["costUSD"])
    [(options, sort)] = re.findall(
        r"`kubectl (get agentruns [^`]*) \\\| (sort [^`]*)`", (REPO / "docs/runs.md").read_text()
    )

    rows = subprocess.check_output(sort.split(), input=namespace.kubectl(*options.split()), text=True)
    running = namespace.kubectl("get", "agentruns", "--field-selector=status.phase=Running", "--output=name")

    assert rows.split() == ["0.25", "paid", "0", "free"]
    assert running == "agentrun.curfew.dev/paid\n"
