"""Templates as tools: each call is a child run, which the controller makes."""

import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from e2e.clusters.workloads import Run, condition, ending
from tests.support.polling import until
from tests.support.teams import team, template_of

VERBS = """
TASK = os.environ.get("CURFEW_INPUT")
ask = lambda template, task: call(template, "team", input=task)["result"]["content"][0]["text"]
answer = lambda output: call("report_result", "curfew", achieved=True, summary="done", output=output)
"""


@pytest.fixture
def template(namespace):
    def create(name, script, **spec):
        namespace.create("agentruntemplates", template_of(Run(namespace, name).manifest(VERBS + script, **spec), name))
        return Run(namespace, name)

    return create


def runs_of(template):
    names = (run["metadata"]["name"] for run in template.namespace.list("agentruns"))
    return [Run(template.namespace, name) for name in names if name.startswith(f"{template.name}-")]


def calls(count):
    return {"timeout": "10m", "toolCalls": count}


@pytest.mark.kubelet
def test_a_tree_of_three_levels_answers_with_no_token_and_counts_each_call_once(start, template, tools, namespace):
    leaf = template("leaf", "call('echo'); answer(TASK.upper())", toolServers=[tools.entry()], budget=calls(2))
    template("middle", "answer('[' + ask('leaf', TASK + '!') + ']')", toolServers=[team("leaf")], budget=calls(5))
    root = start(VERBS + "answer(ask('middle', 'say $(it) 🌙'))", toolServers=[team("middle")], budget=calls(10))

    status = root.finished(timeout=280)
    assert (ending(status), status["output"]) == (("Succeeded", "Completed"), "[SAY $(IT) 🌙!]")
    assert root.wait(lambda status: status["usage"]["toolCalls"] >= 3)["usage"]["toolCalls"] == 3
    assert "serviceAccountToken" not in json.dumps(root.pod()["spec"]["volumes"])
    assert len(namespace.list("agentruns")) == 3 and len(tools.events(event="started", tag=leaf.tag)) == 1


def test_a_timeout_stops_the_child_and_its_descendants_and_only_then_is_the_work_stopped(start, template, tools):
    leaf = template("leaf", "call('hang'); sleep(600)", toolServers=[tools.entry()])
    middle = template("middle", "ask('leaf', 'go'); sleep(600)", toolServers=[team("leaf")])
    root = start(VERBS + "ask('middle', 'go'); sleep(600)", toolServers=[team("middle", idleTimeout="20s")])

    assert "no longer waits" in tools.wait("cancelled", leaf)["reason"]
    [resolved] = until(lambda: root.ledger(event="call.settled", work="Stopped"), "the call's resolution")
    [child], [grandchild] = runs_of(middle), runs_of(leaf)
    assert resolved["taskId"] == child.name
    assert condition(child.status(), "TeardownConfirmed") == "True"
    assert [ending(run.finished()) for run in (child, grandchild)] == [
        ("Stopped", "StopRequested"),
        ("Stopped", "ParentEnded"),
    ]
    assert root.status()["phase"] == "Running"


@pytest.mark.local
def test_the_open_port_answers_others_only_its_probes(start, template):
    helper = template("helper", "answer('private answer'); log('answered'); sleep(600)")
    root = start(VERBS + "ask('helper', 'private task')", toolServers=[team("helper")])
    [child] = until(lambda: runs_of(helper), "the child")
    assert child.wait(lambda status: status["output"])["output"] == "private answer"
    for run in root, child:
        origin = f"http://{run.pod()['status']['podIP']}:7472"
        with urlopen(f"{origin}/readyz") as response:
            assert response.status == 200
        with pytest.raises(HTTPError, match="403") as refusal:
            urlopen(f"{origin}/state")
        refusal.value.close()


@pytest.mark.disruptive
@pytest.mark.timeout(400)
def test_fifty_calls_at_once_each_get_their_16_kib(start, template):
    template("helper", "answer(TASK.ljust(16384, '\"'))", budget=calls(1))
    script = """
from concurrent.futures import ThreadPoolExecutor
connect("team")
log = lambda *_, **__: None
tasks = [f"task {number}" for number in range(50)]
answers = ThreadPoolExecutor(50).map(lambda task: ask("helper", task), tasks)
answer(str([task for task, got in zip(tasks, answers) if got != task.ljust(16384, '"')]))
"""
    root = start(VERBS + script, toolServers=[team("helper")], budget=calls(100))
    assert root.finished(timeout=360)["output"] == "[]"
    assert len(root.ledger(event="call.ended", tool="helper", outcome="Completed")) == 50


@pytest.mark.disruptive
def test_with_the_operator_down_a_call_waits_on_its_own_clock(start, template, operator):
    helper = template("helper", "answer('here')")
    script = "for number in range(1000): log('said', text=ask('helper', f'task {number}'))"
    root = start(VERBS + script, toolServers=[team("helper", timeout="15s")])
    root.agent_said("said", text="here")
    with operator.down():
        until(lambda: root.ledger(event="call.ended", outcome="TimedOut"), "a timeout")
        answered = len(root.agent_events(text="here"))
    until(lambda: len(root.agent_events(text="here")) > answered, "an answer after the outage")
    root.stop()
    assert all(run.finished() for run in runs_of(helper))
    assert len(runs_of(helper)) <= len(root.ledger(event="call.ended", tool="helper"))
